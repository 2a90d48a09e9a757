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
`

// TestNetBird follows one cluster from its first key to the pruning after its rebuild.
func TestNetBird(t *testing.T) {
	w := start(t)
	keyed := func(c *lab.Command, key string) *lab.Command { return c.Env("NB_API_KEY=" + key) }
	network := []string{"--netbird-zone=Home.Internal.", "--netbird-allow-group=admins"}
	operatorPod := func(w world) string {
		return w.get("netbird", "deployment/netbird-operator", ".spec.template.metadata.annotations")
	}
	w.NetBird.AddGroup("admins")
	w.NetBird.AddGroup("family")
	key, router := w.NetBird.Token, ""

	w.step("add netbird opens the cluster", func(w world) {
		w.Repo.Commit(w.t, "Add Services", files{"clusters/home/web.yaml": netBirdServices})
		w.up("--wait=flux").Expect(0)
		add := func() *lab.Command { return keyed(w.amendCommand("add netbird", network...), key) }
		w.contains(add().Expect(0).Stderr, "https://kubernetes.default.home.internal", "expires on "+time.Now().AddDate(1, 0, 0).Format("2006"))
		w.equal("the key", w.secret("netbird", "netbird-mgmt-api-key"), map[string]string{"NB_API_KEY": key})
		router = w.get("netbird", "networkrouters.netbird.io", ".items[0].metadata.name")
		w.contains(strings.Join(w.NetBird.Inventory(), "\n"), "zone home.internal for admins", "accept all from admins to "+router)

		asked := len(w.NetBird.Requests())
		w.untouched(add(), 0)
		w.equal("writes to NetBird", slices.ContainsFunc(w.NetBird.Requests()[asked:], func(r netbirdapi.Request) bool { return r.Method != http.MethodGet }), false)
	})

	w.step("expose", func(w world) {
		w.contains(w.amendCommand("expose web/app").Expect(0).Stderr, "app.web.home.internal")
		w.amendCommand("expose web/app --remove").Expect(0)
		w.await("web", "networkresources.netbird.io/app", ".metadata.name", "")
		w.amendCommand("expose web/app").Expect(0)
		w.untouched(w.amendCommand("expose web/app"), 0)
		w.untouched(w.amendCommand("expose --list"), 0, "app.web.home.internal", "kubernetes.default.home.internal")
		checkout := w.t.TempDir()
		w.Command("git", "clone", "--quiet", w.Getenv("LAB_GIT_DIR"), checkout).Expect(0)
		w.lacks(w.Command("pilotlight", "check", checkout, "-o", "json").Expect(0).Stdout, `"warning"`)
	})

	w.step("a new key and new groups", func(w world) {
		key = w.NetBird.NewToken(netbirdapi.Admin)
		before := operatorPod(w)
		result := keyed(w.up("--update", "--netbird-allow-group=family,admins"), key).Expect(0)
		w.equal("the key", w.secret("netbird", "netbird-mgmt-api-key"), map[string]string{"NB_API_KEY": key})
		w.equal("a restart", operatorPod(w) != before, true)
		w.contains(strings.Join(w.NetBird.Inventory(), "\n"), "accept all from admins,family to "+router)
		w.lacks(result.Stdout+result.Stderr+w.Repo.Objects(w.t), key)
	})

	w.step("the run that rebuilds removes what the old cluster left", func(w world) {
		old := w.NetBird.Enrol(router, "home.internal", "default/kubernetes 10.43.0.1", "web/app 10.43.0.7")
		w.NetBird.Disconnect(old)
		w.Wipe()
		head := w.Repo.Head(w.t)
		changes := w.outcome(w.recoverCommand("-o", "json").Expect(0)).summary()
		w.contains(strings.Join(changes, "\n"), "delete NetBirdRecord", "delete NetBirdSetupKey", "delete NetBirdNetwork "+router)
		w.lacks(strings.Join(w.NetBird.Inventory(), "\n"), old.NetworkID)
		w.equal("the head", w.Repo.Head(w.t), head)
		w.equal("the router", w.get("web", "networkresources.netbird.io/app", ".spec.networkRouterRef.name"), router)
	})
}
