package builtin

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/lab/headscaleapi"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/steps/expose"
	"github.com/pilotlight-sh/pilotlight/internal/steps/remove"
)

func (s scene) remove(options remove.Options) *pipelinetest.Outcome {
	s.t.Helper()
	return s.commit(func(addon.Context) pipeline.Step { return remove.Step(options, All(netbird.Wanted{})) })
}

func (s scene) removeOnce(options remove.Options) *pipelinetest.Outcome {
	s.t.Helper()
	return s.commitsOnce(func() *pipelinetest.Outcome { return s.remove(options) })
}

func (s scene) inOrder(outcome *pipelinetest.Outcome, writes ...string) {
	s.t.Helper()
	s.equal("the writes", slices.DeleteFunc(outcome.Writes(), func(write string) bool { return !slices.Contains(writes, write) }), writes)
}

const privateIngress = `apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: wiki, namespace: default}
spec: {ingressClassName: private}
`

func TestRemoveLeavesWhatIsUsed(t *testing.T) {
	s := start(t, files{"clusters/home/services.yaml": services}, "")
	before := s.Repo.Files(t)
	s.addOnce("private-ingress domain=home.example.com")
	s.exposeOnce(expose.Options{Target: "default/wiki", Host: "wiki"})
	s.remove(remove.Options{Name: "private-ingres"}).WroteNothing().Said("no add-on private-ingres", "private-ingress")
	s.remove(remove.Options{Name: "cert-manager"}).Refused(report.Refused, "still in use", "private-ingress-config", "depends on it")

	for _, user := range []struct{ file, content, words string }{
		{"clusters/home/user.yaml", privateIngress, "Ingress default/wiki in clusters/home/user.yaml refers to it"},
		{"clusters/home/user.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: private-ingress}}\n", "is in its namespace"},
	} {
		s.Repo.Commit(t, "Use it", files{user.file: user.content})
		s.remove(remove.Options{Name: "private-ingress"}).Refused(report.Refused, user.words)
		s.Repo.Remove(t, "Stop using it", user.file)
	}

	s.Repo.SetHook(t, "pre-receive", "exit 1")
	s.remove(remove.Options{Name: "private-ingress"}).Failed(report.Failed)
	s.Repo.SetHook(t, "pre-receive", "exit 0")
	part := s.Cluster.Get("Kustomization", "flux-system", "private-ingress")
	s.equal("the part after a rejected push", []any{len(part.GetAnnotations()), nested.Bool(part, "spec", "suspend")}, []any{0, false})

	removed := s.removeOnce(remove.Options{Name: "private-ingress"}).Said("Namespace private-ingress", "the add-on cert-manager stays")
	s.inOrder(removed, "create Commit main", "delete Certificate private-ingress/private-wildcard", "delete HelmRelease private-ingress/private-ingress", "delete Kustomization flux-system/private-ingress")

	const note = "clusters/home/note.yaml"
	s.Repo.Commit(t, "Ask for a certificate", files{note: "{apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: default, annotations: {cert-manager.io/issuer: own}}}\n"})
	s.remove(remove.Options{Name: "cert-manager"}).Refused(report.Refused, "ConfigMap default/note")
	s.Repo.Commit(t, "Only speak of it", files{note: "{apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: default}, data: {text: see cert-manager.io/docs}}\n"})
	s.removeOnce(remove.Options{Name: "cert-manager"})
	s.Repo.Remove(t, "Drop the note", note)
	s.equal("the files", withoutRules(s.Repo.Files(t)), withoutRules(before))
	s.equal("the namespace stays", s.Cluster.Get("Namespace", "", "cert-manager") != nil, true)
}

// withoutRules leaves out .sops.yaml, which the first encrypted file has brought.
func withoutRules(all files) files {
	delete(all, ".sops.yaml")
	return all
}

const ownAddon = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: db, namespace: flux-system, labels: {pilotlight.sh/addon: db}}
spec: {path: ./db, prune: true, sourceRef: {kind: GitRepository, name: flux-system}}
`

func TestRemoveKeepsData(t *testing.T) {
	objects := pipelinetest.CRD("example.com/v1", "Database") + "\n---\n" +
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: own, namespace: default}}\n---\n" +
		"{apiVersion: example.com/v1, kind: Database, metadata: {name: main, namespace: default}}\n"
	s := start(t, files{"clusters/home/db.yaml": ownAddon, "db/all.yaml": objects}, "")
	s.remove(remove.Options{Name: "db"}).Refused(report.Refused, "shares its folder")

	s.Repo.Remove(t, "Move it", "clusters/home/db.yaml")
	s.Repo.Commit(t, "Move it", files{"clusters/home/db/sync.yaml": ownAddon})
	claim := s.Cluster.Get("PersistentVolumeClaim", "default", "own")
	owner := string(s.Cluster.Get("Database", "default", "main").GetUID())
	s.Cluster.Put("{apiVersion: example.com/v1, kind: Database, metadata: {name: by-hand, namespace: default}}\n---\n" +
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: made, namespace: default, ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: main, uid: '" + owner + "'}]}}")
	s.remove(remove.Options{Name: "db"}).Refused(report.Refused, "would delete volumes", "PersistentVolumeClaim default/made belongs to Database default/main")

	s.Cluster.Put("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: made, namespace: default, ownerReferences: []}}")
	s.removeOnce(remove.Options{Name: "db"}).Said("CustomResourceDefinition", "PersistentVolumeClaim default/own")
	s.equal("the claim", s.Cluster.Get("PersistentVolumeClaim", "default", "own"), claim)
	s.equal("the objects", []bool{s.Cluster.Get("Database", "default", "main") != nil, s.Cluster.Get("Database", "default", "by-hand") != nil}, []bool{false, true})
}

func TestRemoveSeesWhatAnInnerKustomizationWouldDelete(t *testing.T) {
	const (
		ofInner = "labels: {kustomize.toolkit.fluxcd.io/name: inner, kustomize.toolkit.fluxcd.io/namespace: flux-system}"
		claim   = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: own, namespace: default, " + ofInner + "}}"
		chart   = "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: db, namespace: default, " + ofInner + "}}\n---\n" +
			"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: own, namespace: default, " +
			"labels: {helm.toolkit.fluxcd.io/name: db, helm.toolkit.fluxcd.io/namespace: default}, annotations: {meta.helm.sh/release-name: db, %s}}}"
	)
	for name, row := range map[string]struct {
		spec, living string
		isRefused    bool
	}{
		"its claim":                     {spec: "prune: true", living: claim, isRefused: true},
		"its claim, by deletionPolicy":  {spec: "prune: false, deletionPolicy: Delete", living: claim, isRefused: true},
		"its chart's claim":             {spec: "prune: true", living: fmt.Sprintf(chart, ""), isRefused: true},
		"a claim that its chart keeps":  {spec: "prune: true", living: fmt.Sprintf(chart, "helm.sh/resource-policy: keep")},
		"a claim that it leaves behind": {spec: "prune: true, deletionPolicy: Orphan", living: claim},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, files{
				"clusters/home/db/sync.yaml": ownAddon,
				"db/inner.yaml": "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: inner, namespace: flux-system}, " +
					"spec: {path: ./deploy, " + row.spec + ", sourceRef: {kind: OCIRepository, name: upstream}}}\n",
			}, row.living)
			if outcome := s.remove(remove.Options{Name: "db"}); row.isRefused {
				outcome.Refused(report.Refused, "would delete volumes", "default/own belongs to Kustomization flux-system/inner")
			} else {
				outcome.Succeeded()
			}
		})
	}
}

func TestRemoveClearsNetBird(t *testing.T) {
	for _, interrupted := range []bool{false, true} {
		s := startNetBird(t)
		before := s.account.Inventory()
		s.commitsOnce(func() *pipelinetest.Outcome { return s.up(s.network("home.internal", "admins")) })
		s.exposeOnce(expose.Options{Target: "default/wiki"})
		s.account.Enrol(s.tree().OfKind("netbird.io", "NetworkRouter")[0].GetName(), "home.internal", "default/kubernetes 10.43.0.1", "default/wiki 10.43.0.7")
		s.remove(remove.Options{Name: "netbird-network"}).Refused(report.Usage, "a part of the add-on netbird")

		if interrupted {
			for name := range s.Repo.Files(t) {
				if strings.HasPrefix(name, addons) {
					s.Repo.Remove(t, "Remove the add-on netbird", name)
				}
			}
			s.remove(remove.Options{Name: "netbird"}).Succeeded()
		} else {
			s.inOrder(s.removeOnce(remove.Options{Name: "netbird"}), "create Commit main", "delete NetBirdZone home.internal",
				"delete NetworkResource default/wiki", "delete HelmRelease netbird/netbird-operator", "delete Secret netbird/netbird-mgmt-api-key")
		}
		s.equal("the account", s.account.Inventory(), before)
		s.equal("the key is gone", s.Cluster.Get("Secret", "netbird", "netbird-mgmt-api-key") == nil, true)
	}
}

func TestRemoveWithADeadNetBirdKey(t *testing.T) {
	s, router := withNetwork(t)
	s.account.Revoke(s.account.Token)
	s.remove(remove.Options{Name: "netbird"}).Refused(report.Refused, "401", "--keep-account")
	s.removeOnce(remove.Options{Name: "netbird", KeepAccount: true}).Said("NetBird still has", router)
}

func TestRemoveClearsHeadscale(t *testing.T) {
	headscale := headscaleapi.New("home")
	server := httptest.NewServer(headscale)
	defer server.Close()
	s := start(t, nil, "")
	add := "tailscale subnet=10.43.0.0/16 user=home login-server=" + server.URL + " headscale-api-key=" + headscale.APIKey
	s.addOnce(add)
	headscale.ExpireKeys()
	s.addOnce(add)
	old, key := headscale.Keys()[0], headscale.Keys()[1]
	headscale.LogIn("home", "100.64.0.1", old)
	headscale.LogIn("home", "100.64.0.2", key)
	headscale.LogIn("home", "100.64.0.3", old)
	headscale.LogIn("laptop", "100.64.0.4", key)
	s.PutSecret(report.SecretRef("tailscale", "tailscale-state"), files{"device_ips": `["100.64.0.1"]`})

	s.remove(remove.Options{Name: "tailscale"}).Refused(report.Usage, "would stay valid", "--keep-account")
	s.removeOnce(remove.Options{Name: "tailscale", AccountKey: headscale.APIKey}).NeverSaid(key.Key, headscale.APIKey)
	nodes := headscale.Nodes()
	s.equal("the nodes that are not provably the router", []any{len(nodes), nodes[0].IPAddresses[0], nodes[1].Name}, []any{2, "100.64.0.3", "laptop"})
	s.equal("the key is valid", headscale.Keys()[1].Expiration.After(time.Now()), false)
}
