//go:build lab

package e2e

import (
	"strings"
	"testing"
)

func TestGitWins(t *testing.T) {
	w := start(t)
	w.Repo.Commit(t, "Start", files{"clusters/home/shop.yaml": workloadYAML("shop")})
	w.up("--operator-version=0.58.1").Env(w.netBirdKey()).Expect(0)
	byHand := strings.Replace(w.Repo.Read(t, instanceFile), "    size: small\n", "    size: small # a Pi 4\n\n    networkPolicy: true\n", 1)
	w.contains(byHand, "version: 2.9.4", "a Pi 4")
	w.Repo.Commit(t, "Edit by hand", files{instanceFile: byHand})
	w.up().Expect(0)
	workloads := w.uids("shop")
	newKey := w.NetBird.NewToken("admin")

	w.step("options that disagree are refused together, with both values", func(w world) {
		refused := w.untouched(w.up("--cluster-size=medium", "--version=2.9.5", "--components-extra=source-watcher",
			"--operator-version=0.59.0", "--cluster-name=attic").Env("NB_API_KEY="+newKey), 3,
			"given:  medium", "in git: small ("+instanceFile+")", "given:  2.9.5", "in git: 2.9.4", "source-watcher",
			"in git: 0.58.1", "given:  attic", "in git: home", "NetBird API key", "--update")
		w.lacks(refused.Stderr, newKey, w.Getenv("LAB_NETBIRD_API_KEY"))
		w.untouched(w.up("--cluster-size=small", "--version=v2.9.4", "--cluster-type=kubernetes", "--cluster-name=home").Env(w.netBirdKey()), 0)
	})

	w.step("an update commits just its change", func(w world) {
		w.untouched(w.up("--update", "--dry-run", "--cluster-size=medium"), 0, "-    size: small # a Pi 4", "+    size: medium # a Pi 4")
		w.up("--update").Env("NB_API_KEY=" + newKey).Expect(0)
		w.equal("files", strings.Fields(w.Repo.Git(w.t, "show", "--name-only", "--format=", "HEAD")),
			[]string{"clusters/home/addons/netbird/app/api-key.sops.yaml", "clusters/home/addons/netbird/app/release.yaml"}) // A new key restarts the operator.
		w.equal("key", w.secret("netbird", "netbird-mgmt-api-key")["NB_API_KEY"], newKey)
		w.lacks(w.Repo.Objects(w.t), newKey)
	})

	w.step("an upgrade moves the operator first, then Flux", func(w world) {
		w.up("--update", "--version=2.9.5").Expect(0)
		log := w.Repo.Log(w.t)
		w.equal("commits", []string{log[1].Subject, log[0].Subject}, []string{"Set the Flux Operator's version to 0.59.0", "Set Flux's distribution.version to 2.9.5"})
		w.equal("the instance's file", w.Repo.Read(w.t, instanceFile), strings.Replace(byHand, "2.9.4", "2.9.5", 1))
		w.contains(w.get("flux-system", "fluxinstance/flux", ".status.lastAppliedRevision"), "v2.9.5@")
		w.contains(w.get("flux-system", "deployment/flux-operator", "..image"), ":v0.59.0")
	})

	w.step("what Flux has upgraded is not taken back", func(w world) {
		w.Repo.Commit(w.t, "Upgrade", files{operatorFile: strings.Replace(w.Repo.Read(w.t, operatorFile), "0.59.0", "0.60.0", 1)})
		w.up().Expect(0)
		w.contains(w.get("flux-system", "helmrelease/flux-operator", ".status.history[0].chartVersion"), "0.60.0+")
		w.untouched(w.up("--update"), 0, "Flux manages the Flux Operator, at 0.60.0+")
		w.untouched(w.up("--update", "--version=2.8.8"), 3, "downgrade Flux from 2.9.5 to 2.8.8", "pilotlight down")
		w.equal("workloads", w.uids("shop"), workloads)
	})
}
