package builtin

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
	"github.com/pilotlight-sh/pilotlight/internal/lab/netbirdapi"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/steps/expose"
)

// netBirdScene has a NetBird account, in which another cluster has left a network.
type netBirdScene struct {
	scene
	account *netbirdapi.Server
}

func startNetBird(t *testing.T) netBirdScene {
	s := start(t, files{"clusters/home/services.yaml": services}, "")
	account := must(netbirdapi.Serve(loopback.NewHost(), s.PublicAuthority(), log.New(io.Discard, "", 0)))(t)
	t.Cleanup(account.Stop)
	account.AddGroup("admins")
	account.AddGroup("family")
	account.Disconnect(account.Enrol("home-99999999", "garage.internal", "default/kubernetes 10.43.0.1"))
	return netBirdScene{s, account}
}

// up is NetBird's part in `up`.
func (s netBirdScene) up(options netbird.Options) *pipelinetest.Outcome {
	s.t.Helper()
	all := All(must(netbird.Parse(options, "", nil))(s.t))
	return s.commit(func(c addon.Context) pipeline.Step { return c.Restore(all) })
}

func (s netBirdScene) network(zone string, groups ...string) netbird.Options {
	return netbird.Options{APIKey: s.account.Token, ManagementURL: s.account.URL(), Zone: zone, AllowGroups: groups}
}

// withNetwork also returns the name of the router.
func withNetwork(t *testing.T) (netBirdScene, string) {
	s := startNetBird(t)
	s.commitsOnce(func() *pipelinetest.Outcome { return s.up(s.network("Home.Internal.", "admins")) })
	return s, s.tree().OfKind("netbird.io", "NetworkRouter")[0].GetName()
}

func TestNetBirdOptionsAreChecked(t *testing.T) {
	for want, options := range map[string]netbird.Options{
		"setup key":              {APIKey: "6F1B2C3D-0000-4ABC-9DEF-0123456789AB"},
		"not a domain":           {Zone: "not a domain"},
		"not a server's address": {ManagementURL: "netbird.example.com"},
	} {
		if _, err := netbird.Parse(options, "", nil); report.CodeOf(err) != report.Usage || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := expose.Parse(expose.Options{Target: "default/wiki:80"}); report.CodeOf(err) != report.Usage || !strings.Contains(err.Error(), "all of a Service's ports") {
		t.Errorf("a port gives %v", err)
	}
}

func TestNetBirdRefusesBeforeItWrites(t *testing.T) {
	s := startNetBird(t)
	before, revoked := s.account.Inventory(), s.account.NewToken(netbirdapi.Admin)
	s.account.Revoke(revoked)
	for _, test := range []struct {
		options netbird.Options
		code    report.Code
		words   []string
	}{
		{netbird.Options{APIKey: revoked, ManagementURL: s.account.URL()}, report.Refused, []string{s.account.URL(), "401"}},
		{netbird.Options{APIKey: s.account.NewToken(netbirdapi.User), ManagementURL: s.account.URL()}, report.Refused, []string{`role "user"`}},
		{s.network("home.internal"), report.Usage, []string{"go together"}},
		{s.network("home.internal", "admin"), report.Refused, []string{`no group "admin"`}},
		{s.network("garage.internal", "admins"), report.Refused, []string{"serves another cluster"}},
	} {
		s.up(test.options).Refused(test.code, test.words...).NeverSaid(test.options.APIKey)
	}
	s.add("netbird").Refused(report.Usage, "no NetBird API key")
	s.expose(expose.Options{Target: "default/wiki"}).Refused(report.Refused, "--netbird-zone")

	s.DryRun = true
	planned := s.up(s.network("home.internal", "admins")).Succeeded().Untouched().Said("kind: NetworkRouter")
	pipelinetest.Contains(t, strings.Join(planned.Writes(), "\n"), "create NetBirdZone", "create NetBirdPolicy")
	s.equal("the account", s.account.Inventory(), before)
}

func TestExposeOnNetBird(t *testing.T) {
	s, router := withNetwork(t)
	pipelinetest.Contains(t, strings.Join(s.account.Inventory(), "\n"), "zone home.internal for admins", "accept all from admins to "+router)
	s.equal("the API's group", nested.Text(nested.Maps(s.Cluster.Get("NetworkResource", "default", "kubernetes"), "spec", "groups")[0], "name"), router)
	s.equal("routing peers", fmt.Sprint(nested.Int(s.Cluster.Get("NetworkRouter", "netbird", router), "spec", "workloadOverride", "replicas")), "1")
	s.expose(expose.Options{Target: "default/wik"}).Refused(report.Refused, "default/wiki")
	s.expose(expose.Options{Target: "default/peers"}).Refused(report.Refused, "headless")

	before := s.Repo.Files(t)
	s.exposeOnce(expose.Options{Target: "default/wiki"}).Said("wiki.default.home.internal")
	s.exposeOnce(expose.Options{Target: "default/wiki", Remove: true})
	s.equal("the files", s.Repo.Files(t), before)
}

func TestTheNetBirdKeyGoesToGitsServerAlone(t *testing.T) {
	s, _ := withNetwork(t)
	const file = addons + "netbird/app/release.yaml"
	asked := len(s.account.Requests())
	s.up(netbird.Options{ManagementURL: s.Registry.URL()}).Refused(report.Refused, "management URL")
	s.up(netbird.Options{APIKey: s.account.NewToken(netbirdapi.Admin)}).Refused(report.Refused, "the NetBird API key", "--update")

	s.Repo.Commit(t, "Name no server", files{file: strings.Replace(s.read(file), "managementURL:", "# managementURL:", 1)})
	s.up(netbird.Options{ManagementURL: s.account.URL()}).Refused(report.Refused, "in git: https://api.netbird.io")
	s.up(netbird.Options{}).WroteNothing().Said("is not tried")
	s.equal("requests", len(s.account.Requests()), asked)
}

func TestNetBirdDoesNotStopARebuild(t *testing.T) {
	s, _ := withNetwork(t)
	s.Cluster.Delete("Secret", "netbird", "netbird-mgmt-api-key")
	s.account.ExpireAt(s.account.Token, time.Now())
	s.up(netbird.Options{}).Wrote("create Secret netbird/netbird-mgmt-api-key").Said("401", "up --update --netbird-api-key-file")

	s.account.Intercept(func(http.Handler) http.Handler {
		return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	})
	s.up(netbird.Options{}).WroteNothing().Said("no answer from NetBird")

	// A group that is taken out of git must not keep its access behind a warning.
	s.account.Stop()
	s.Update = true
	s.up(netbird.Options{AllowGroups: []string{"family"}}).Refused(report.Failed, "no answer from NetBird")
}

func TestNetBirdLeftoversArePrunedAndTheOperatorIsWoken(t *testing.T) {
	s, router := withNetwork(t)
	kept := s.account.Inventory()
	old := s.account.Enrol(router, "home.internal", "default/kubernetes 10.43.0.1", "default/wiki 10.43.0.7")
	present := s.account.Enrol(router, "home.internal", "default/kubernetes 10.43.0.1")
	s.Cluster.Put(fmt.Sprintf("{apiVersion: netbird.io/v1alpha1, kind: NetworkRouter, metadata: {name: %s, namespace: netbird}, status: {networkID: %q}}", router, present.NetworkID))
	before := s.account.Inventory()

	s.up(netbird.Options{}).WroteNothing().Said("still runs this one's NetBird network")
	s.up(netbird.Options{Prune: true}).Refused(report.Refused, "is connected")
	s.account.Disconnect(old)
	s.DryRun = true
	pipelinetest.Contains(t, strings.Join(s.up(netbird.Options{}).Succeeded().Untouched().Writes(), "\n"),
		"delete NetBirdRecord", "wiki.default.home.internal", "delete NetBirdSetupKey", "delete NetBirdNetwork", "update NetworkResource")
	s.DryRun = false

	s.account.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodDelete {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	s.up(netbird.Options{}).Wrote().Said("cut short")
	s.up(netbird.Options{Prune: true}).Failed(report.Failed, "502")
	s.account.Intercept(nil)
	s.equal("the account", s.account.Inventory(), before)

	s.up(netbird.Options{}).Succeeded()
	pipelinetest.Contains(t, fmt.Sprint(s.Cluster.Get("NetworkResource", "default", "kubernetes").GetAnnotations()), "pilotlight.sh/woken-at")
	s.equal("the account", s.account.Inventory(), slices.DeleteFunc(before, func(line string) bool {
		return strings.Contains(line, old.NetworkID) || strings.HasPrefix(line, "record ") && !slices.Contains(kept, line)
	}))
}

func TestANetBirdKeyThatIsNotInGitRestartsTheOperator(t *testing.T) {
	s, _ := withNetwork(t)
	undecrypted, _, _ := strings.Cut(s.read(addons+"netbird/sync.yaml"), "  decryption:")
	s.Repo.Commit(t, "Keep the key out of git", files{
		addons + "netbird/sync.yaml": undecrypted, addons + "netbird/app/kustomization.yaml": "resources: [namespace.yaml, release.yaml]\n",
	})
	s.Cluster.Put(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: netbird-operator, namespace: netbird},
  spec: {template: {spec: {containers: [{name: a, env: [{name: KEY, valueFrom: {secretKeyRef: {name: netbird-mgmt-api-key}}}]}]}}}}`)

	key := s.account.NewToken(netbirdapi.Admin)
	s.up(netbird.Options{APIKey: key}).Wrote("update Secret netbird/netbird-mgmt-api-key", "update Deployment netbird/netbird-operator").Said("not into git")
	s.equal("the key", s.Cluster.Secret("netbird", "netbird-mgmt-api-key"), files{"NB_API_KEY": key})
}
