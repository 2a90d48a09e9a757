//go:build lab

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/netbirdapi"
)

const netBirdServices = `apiVersion: v1
kind: Namespace
metadata: {name: web}
---
apiVersion: v1
kind: Service
metadata: {name: app, namespace: web}
spec: {ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: peers, namespace: web}
spec: {clusterIP: None}
`

// TestNetBird follows one cluster from its first key to the pruning after its rebuild.
func TestNetBird(t *testing.T) {
	w := start(t)
	const addons = "clusters/home/addons/"
	command := func(w world, args ...string) *lab.Command {
		return w.Command("pilotlight", append(args, "--timeout=5m")...)
	}
	keyed := func(c *lab.Command, key string) *lab.Command { return c.Env("NB_API_KEY=" + key) }
	network := []string{"--netbird-zone=Home.Internal.", "--netbird-allow-group=admins"}
	operatorPod := func(w world) string {
		return w.get("netbird", "deployment/netbird-operator", ".spec.template.metadata.annotations")
	}
	w.NetBird.AddGroup("admins")
	w.NetBird.AddGroup("family")
	w.NetBird.Disconnect(w.NetBird.Enrol("home-99999999", "garage.internal", "default/kubernetes 10.43.0.1"))
	others, key, router := w.NetBird.Inventory(), w.NetBird.Token, ""

	w.step("bad input writes nothing", func(w world) {
		revoked := w.NetBird.NewToken(netbirdapi.Admin)
		w.NetBird.Revoke(revoked)
		w.untouched(keyed(w.up(), "6F1B2C3D-0000-4ABC-9DEF-0123456789AB"), 2, "setup key")
		w.untouched(keyed(w.up(), revoked), 3, w.NetBird.URL(), "401")
		w.untouched(keyed(w.up(), w.NetBird.NewToken(netbirdapi.User)), 3, `role "user"`)
		w.untouched(keyed(w.up("--netbird-zone=not a domain"), key), 2, "not a domain")
		w.untouched(keyed(w.up(network[0]), key), 2, "go together")
		w.untouched(keyed(w.up(network[0], "--netbird-allow-group=admin"), key), 3, `no group "admin"`)
		w.untouched(keyed(w.up("--netbird-zone=garage.internal", network[1]), key), 3, "serves another cluster")
		w.untouched(keyed(w.up(append(network, "--dry-run")...), key), 0, "NetBirdZone", "NetBirdPolicy", "kind: NetworkRouter")
		w.equal("the account", w.NetBird.Inventory(), others)
	})

	w.step("add netbird opens the cluster", func(w world) {
		w.Repo.Commit(w.t, "Add Services", files{"clusters/home/web.yaml": netBirdServices})
		w.up("--wait=flux").Expect(0)
		w.untouched(command(w, "add", "netbird"), 2, "no NetBird API key")
		w.untouched(command(w, "expose", "web/app"), 3, "--netbird-zone")
		add := func() *lab.Command { return keyed(command(w, append([]string{"add", "netbird"}, network...)...), key) }
		w.contains(add().Expect(0).Stderr, "https://kubernetes.default.home.internal", "expires on "+time.Now().AddDate(1, 0, 0).Format("2006"))
		w.equal("the key", w.secret("netbird", "netbird-mgmt-api-key"), map[string]string{"NB_API_KEY": key})
		router = w.get("netbird", "networkrouters.netbird.io", ".items[0].metadata.name")
		w.equal("routing peers", w.get("netbird", "networkrouters.netbird.io/"+router, ".spec.workloadOverride.replicas"), "1")
		w.equal("the API's group", w.get("default", "networkresources.netbird.io/kubernetes", ".spec.groups[0].name"), router)
		w.contains(strings.Join(w.NetBird.Inventory(), "\n"), "zone home.internal for admins", "accept all from admins to "+router)

		asked := len(w.NetBird.Requests())
		w.untouched(add(), 0)
		w.equal("writes to NetBird", slices.ContainsFunc(w.NetBird.Requests()[asked:], func(r netbirdapi.Request) bool { return r.Method != http.MethodGet }), false)
	})

	w.step("expose", func(w world) {
		w.untouched(command(w, "expose", "web/ap"), 3, "web/app")
		w.untouched(command(w, "expose", "web/peers"), 3, "headless")
		w.untouched(command(w, "expose", "web/app:80"), 2, "all of a Service's ports")
		before := w.Repo.Files(w.t)
		w.contains(command(w, "expose", "web/app").Expect(0).Stderr, "app.web.home.internal")
		command(w, "expose", "web/app", "--remove").Expect(0)
		w.equal("the files after --remove", w.Repo.Files(w.t), before)
		w.await("web", "networkresources.netbird.io/app", ".metadata.name", "")
		command(w, "expose", "web/app").Expect(0)
		w.untouched(command(w, "expose", "web/app"), 0)
		w.untouched(command(w, "expose", "--list"), 0, "app.web.home.internal", "kubernetes.default.home.internal")
		checkout := w.t.TempDir()
		w.Command("git", "clone", "--quiet", w.Getenv("LAB_GIT_DIR"), checkout).Expect(0)
		w.lacks(w.Command("pilotlight", "check", checkout, "-o", "json").Expect(0).Stdout, `"warning"`)
	})

	w.step("the key goes to git's server alone", func(w world) {
		asked := len(w.NetBird.Requests())
		w.untouched(w.up("--netbird-management-url="+w.Registry.URL()), 3, "management URL")

		const file = addons + "netbird/app/release.yaml"
		release := w.Repo.Read(w.t, file)
		w.Repo.Commit(w.t, "Name no server", files{file: strings.Replace(release, "managementURL:", "# managementURL:", 1)})
		w.untouched(w.up("--dry-run"), 3, "in git: https://api.netbird.io")
		w.untouched(w.recoverCommand("--dry-run"), 0, "is not tried", "sets no managementURL")
		w.Repo.Commit(w.t, "Name the server again", files{file: release})
		w.equal("requests", len(w.NetBird.Requests()), asked)
	})

	var old, live netbirdapi.Enrolment
	w.step("an expired key does not stop a rebuild", func(w world) {
		old = w.NetBird.Enrol(router, "home.internal", "default/kubernetes 10.43.0.1", "web/app 10.43.0.7")
		w.NetBird.ExpireAt(key, time.Now())
		w.Wipe()
		head := w.Repo.Head(w.t)
		w.contains(w.recoverCommand().Expect(0).Stderr, "401", "up --update --netbird-api-key-file")
		w.equal("the head", w.Repo.Head(w.t), head)
		w.equal("the router", w.get("web", "networkresources.netbird.io/app", ".spec.networkRouterRef.name"), router)
	})

	w.step("nor does a silent server", func(w world) {
		w.NetBird.Intercept(func(http.Handler) http.Handler {
			return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		})
		defer w.NetBird.Intercept(nil)
		w.untouched(w.up(), 0, "no answer from NetBird")
		w.untouched(w.up("--update", "--netbird-allow-group=family"), 1, "no answer from NetBird")
	})

	w.step("a new key and new groups", func(w world) {
		key = w.NetBird.NewToken(netbirdapi.Admin)
		before := operatorPod(w)
		w.untouched(keyed(w.up(), key), 3, "--update")
		result := keyed(w.up("--update", "--netbird-allow-group=family,admins"), key).Expect(0)
		w.contains(result.Stderr, "still runs this one's NetBird network")
		w.equal("the key", w.secret("netbird", "netbird-mgmt-api-key"), map[string]string{"NB_API_KEY": key})
		w.equal("a restart", operatorPod(w) != before, true)
		w.contains(strings.Join(w.NetBird.Inventory(), "\n"), "accept all from admins,family to "+router)
		w.lacks(result.Stdout+result.Stderr+w.Repo.Objects(w.t), key)
	})

	w.step("pruning", func(w world) {
		live = w.NetBird.Enrol(router, "home.internal", "default/kubernetes 10.43.0.1")
		w.Kubectl("patch", "-n", "netbird", "networkrouters.netbird.io", router, "--subresource=status", "--type=merge", "-p", `{"status":{"networkID":"`+live.NetworkID+`"}}`)
		before := w.NetBird.Inventory()
		w.untouched(w.up("--netbird-prune"), 3, "is connected")
		w.NetBird.Disconnect(old)
		w.untouched(w.up("--dry-run"), 0, "NetBirdRecord", "app.web.home.internal", "NetBirdSetupKey", "NetBirdNetwork", "NetworkResource")
		w.NetBird.Intercept(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodDelete {
					answer.WriteHeader(http.StatusBadGateway)
					return
				}
				next.ServeHTTP(answer, r)
			})
		})
		cutShort := w.up("--wait=none", "-o", "json").Expect(0)
		w.contains(cutShort.Stderr, "cut short")
		w.equal("the changes", w.outcome(cutShort).summary(), []string{})
		w.up("--wait=none", "--netbird-prune").Expect(1)
		w.NetBird.Intercept(nil)
		w.equal("the account", w.NetBird.Inventory(), before)

		w.up("--wait=none").Expect(0)
		w.contains(w.get("web", "networkresources.netbird.io/app", ".metadata.annotations"), "pilotlight.sh/woken-at")
		w.equal("the account", w.NetBird.Inventory(), slices.DeleteFunc(before, func(line string) bool {
			return strings.Contains(line, old.NetworkID) || strings.HasPrefix(line, "record ") && !slices.Contains(others, line)
		}))
	})

	w.step("the run that rebuilds removes what the old cluster left", func(w world) {
		w.NetBird.Disconnect(live)
		w.Wipe()
		changes := w.outcome(w.recoverCommand("-o", "json").Expect(0)).summary()
		w.contains(strings.Join(changes, "\n"), "delete NetBirdSetupKey", "delete NetBirdNetwork "+router)
		w.lacks(strings.Join(w.NetBird.Inventory(), "\n"), live.NetworkID)
	})

	w.step("a key that is not in git", func(w world) {
		sync, _, _ := strings.Cut(w.Repo.Read(w.t, addons+"netbird/sync.yaml"), "  decryption:")
		w.Repo.Commit(w.t, "Keep the key out of git", files{
			addons + "netbird/sync.yaml":              strings.Replace(sync, "prune: true", "prune: false", 1),
			addons + "netbird/app/kustomization.yaml": "resources: [namespace.yaml, release.yaml]\n",
		})
		before, key := operatorPod(w), w.NetBird.NewToken(netbirdapi.Admin)
		keyed(w.up("--wait=none"), key).Expect(0)
		w.equal("the key", w.secret("netbird", "netbird-mgmt-api-key"), map[string]string{"NB_API_KEY": key})
		w.equal("a restart", operatorPod(w) != before, true)
	})
}
