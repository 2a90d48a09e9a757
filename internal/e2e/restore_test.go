//go:build lab

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestDataComesBack loses a cluster three times, and a claim's files once.
func TestDataComesBack(t *testing.T) {
	w := start(t)
	starts := w.backedUpApps()

	w.step("a store that cannot be read stops the rebuild", func(w world) {
		w.Wipe()
		w.RemoveNode("lab")
		w.AddNode("a-new-name")
		w.Store.Intercept(func(http.Handler) http.Handler {
			return http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) { response.WriteHeader(http.StatusForbidden) })
		})
		w.contains(w.up().Expect(1).Stderr, "cannot read the backups", "only --no-restore")
		w.lacks(w.Kubectl("get", "namespaces", "-o", "name"), "apps")
		w.Store.Intercept(nil)
	})

	w.step("a killed rebuild keeps holding, and outlasts the chart's timeout", func(w world) {
		w.Repo.Commit(w.t, "Grow a claim, and hurry the chart", files{
			"apps/plain.yaml": namespaceYAML("apps") + witnessApp("plain", "late", "2Gi"),
			"apps/db.yaml":    w.databaseRelease("timeout: 15s, install: {remediation: {retries: -1}}"),
		})
		storeWrites, resume := len(w.Store.Writes()), w.stallRestores()
		w.killWhen(w.up(), "three restores side by side", func() bool { return w.halfRestored() == 3 })
		first := w.get("apps", "pvc/db", ".metadata.uid")
		w.Eventually("Helm to make its claim and its password anew", func() error {
			if now := w.get("apps", "pvc/db", ".metadata.uid"); now == first || now == "" {
				return fmt.Errorf("the claim is %q", now)
			}
			return nil
		})
		w.contains(w.Command("pilotlight", "status").Expect(4).Stdout, "PersistentVolumeClaim apps/plain", "apps/data-set-0", "it is held", "`pilotlight up` finishes")
		w.equal("the starts meanwhile", len(w.takeStarts(0)), 0)

		resume()
		w.Repo.Commit(w.t, "Give the chart time", files{"apps/db.yaml": w.databaseRelease("timeout: 10m, install: {remediation: {retries: -1}}")})
		w.contains(w.up().Expect(0).Stderr, "Restore apps/plain: 8 B from", "gets its saved values again")
		w.equal("the starts", w.takeStarts(3), starts)
		w.equal("the chart's password", "db note of-db "+w.secret("apps", "db")["password"], starts[0])
		dir := w.VolumeDir("apps", "plain")
		w.equal("owners and modes", []string{w.ownerAndMode(dir), w.ownerAndMode(filepath.Join(dir, "note"))}, []string{"70:70 750", "1000:2000 640"})
		w.equal("the grown claim", w.get("apps", "pvc/plain", ".status.capacity.storage"), "2Gi")
		w.equal("the writes to the store", len(w.Store.Writes()), storeWrites)
		w.isWhole()
		w.untouched(w.up(), 0, "Nothing to change.")
	})

	w.step("a restore in place is killed, and Flux does not start the app meanwhile", func(w world) {
		dir := w.VolumeDir("apps", "plain")
		w.succeeds(os.Rename(filepath.Join(dir, "note"), filepath.Join(dir, "mistake")))
		w.untouched(w.Command("pilotlight", "backup", "restore", "apps/plain"), 2, "--yes")
		resume := w.stallRestores()
		w.killWhen(w.Command("pilotlight", "backup", "restore", "apps/plain", "--yes"), "half a volume", func() bool { return w.halfRestored() == 1 })
		w.Kubectl("annotate", "-n", "flux-system", "kustomization/apps", "reconcile.fluxcd.io/requestedAt=now", "--overwrite")
		w.await("flux-system", "kustomization/apps", ".status.lastHandledReconcileAt", "now")
		w.equal("the app's pods", w.Kubectl("get", "pods", "-n", "apps", "-l", "app=plain", "-o", "name"), "")

		resume()
		said := w.Command("pilotlight", "backup", "restore", "apps/plain", "--yes").Expect(0).Stderr
		w.equal("the starts", w.takeStarts(1), starts[1:2])
		w.isWhole()

		_, before, _ := strings.Cut(said, "is now the snapshot ")
		w.Command("pilotlight", "backup", "restore", "apps/plain", "--yes", "--at", fmt.Sprintf("%.8s", before)).Expect(0)
		w.equal("the start on what was replaced", w.takeStarts(1), []string{"plain mistake"})
	})

	w.step("--no-restore gives up a rebuild, and no app sees half a volume", func(w world) {
		w.Wipe()
		w.takeStarts(0)
		resume := w.stallRestores()
		w.killWhen(w.up(), "three restores", func() bool { return w.halfRestored() == 3 })
		w.up("--no-restore").Expect(0)
		resume()
		w.equal("the starts", w.takeStarts(3), []string{strings.Replace(starts[0], "note of-db ", "", 1), "plain", "set"})
		w.isWhole()
		w.untouched(w.up(), 0)
	})
}

// TestStaticVolumesComeBack has git name the volumes: one on a disk that survives,
// and one that moves to a CSI driver with the rebuild.
func TestStaticVolumesComeBack(t *testing.T) {
	soakOnly(t, "it takes a lab of its own")
	w := start(t)
	app := func(name, source string) files {
		return files{"clusters/home/" + name + ".yaml": witnessApp(name, name, "1Gi") + fmt.Sprintf(`---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {storageClassName: %[1]s, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], %[2]s}}
`, name, source)}
	}
	w.succeeds(os.MkdirAll(filepath.Dir(w.startsFile()), 0o755))
	w.Repo.Commit(t, "Add a namespace", files{"clusters/home/apps.yaml": namespaceYAML("apps")})
	folders := map[string]string{"csi": filepath.Join(w.NAS, "csi"), "usb": filepath.Join(w.NAS, "usb")}
	for name, folder := range folders {
		w.succeeds(os.Mkdir(folder, 0o755))
		w.Repo.Commit(t, "Add an app", app(name, "hostPath: {path: "+folder+"}"))
	}
	w.up().Expect(0)
	w.takeStarts(2)
	for _, folder := range folders {
		w.succeeds(os.WriteFile(filepath.Join(folder, "note"), []byte("saved"), 0o644))
	}
	addBackupOfVolumes(w.Lab)
	w.succeeds(os.WriteFile(filepath.Join(folders["usb"], "note"), []byte("newer"), 0o644))

	w.Wipe()
	w.Repo.Commit(t, "Change the storage", app("csi", "csi: {driver: csi.example.com, volumeHandle: disk}"))
	w.contains(w.up().Expect(0).Stderr, "apps/usb: its volume has files already")
	w.equal("the starts", w.takeStarts(2), []string{"csi note saved", "usb note newer"})
	w.equal("the volumes", strings.Fields(w.Kubectl("get", "pv", "-o", "name")), []string{"persistentvolume/csi", "persistentvolume/usb"})
	w.untouched(w.up(), 0)
}

// TestRehearsalProvesTheBackup also releases the add-on, as a careless user might.
func TestRehearsalProvesTheBackup(t *testing.T) {
	soakOnly(t, "it takes a lab of its own")
	w := start(t)
	w.backedUpApps()
	w.Wipe()
	w.EnforceNetworkPolicies()
	storeWrites := len(w.Store.Writes())
	result := w.up("--rehearse", "--verify-backup", "--include", "CronJob/pilotlight-backup/backup", "-o", "json").Expect(0)
	w.equal("what was restored", len(w.outcome(result).Rehearsal.Restored), 4)

	w.Kubectl("create", "job", "-n", "pilotlight-backup", "nightly", "--from", "cronjob/backup")
	again := w.up("--rehearse", "--include", "CronJob/pilotlight-backup/backup").Expect(0)
	w.contains(again.Stdout, "it would write to the store", "--verify-backup restores each volume")
	w.equal("the writes to the store", len(w.Store.Writes()), storeWrites)
	w.equal("the starts", len(w.takeStarts(0)), 0)
	w.equal("what is left of the trial", w.Kubectl("get", "secrets,jobs", "-n", "pilotlight-rehearsal-backup", "-o", "name"), "")
}

func soakOnly(t *testing.T, why string) {
	t.Helper()
	if os.Getenv("SOAK") != "1" {
		t.Skip(why + ", so it runs only with SOAK=1")
	}
}

// TestKilledRestores cuts a rebuild off at each of its writes from the hold on,
// and a restore in place at each of its own. One more run has to finish the job.
func TestKilledRestores(t *testing.T) {
	soakOnly(t, "this sweep rebuilds a cluster for each write")
	w := start(t)
	starts := w.backedUpApps()
	// cutAt reports whether the command had a write with that number.
	cutAt := func(w world, write int, args ...string) (reached bool) {
		c := &cutter{at: write, lands: true, cut: make(chan struct{})}
		running := w.Command("pilotlight", append(args, "--kubeconfig", w.Proxy(onlyRestores(c)))...).Start()
		select {
		case <-c.cut:
			running.Kill()
			w.Kubectl("delete", "lease", "-n", "kube-system", "pilotlight", "--ignore-not-found")
			return true
		case <-running.Done():
			w.equal("the exit status of a run that was not cut", running.Wait().Code, 0)
			return false
		}
	}
	// Each sweep ends with the first number that its command does not reach. go test -run can pick some.
	for write, more := 1, true; more && write < 100; write++ {
		w.step(fmt.Sprint("in place, at write ", write), func(w world) {
			more = cutAt(w, write, "backup", "restore", "apps/plain", "--yes")
			w.Command("pilotlight", "backup", "restore", "apps/plain", "--yes").Expect(0)
			w.equal("the starts", w.takeStarts(1), starts[1:2])
			w.isWhole()
		})
	}
	for write, more := 1, true; more && write < 100; write++ {
		w.step(fmt.Sprint("rebuild, at write ", write), func(w world) {
			w.Wipe()
			more = cutAt(w, write, "up")
			w.up().Expect(0)
			w.equal("the starts", w.takeStarts(3), starts)
			w.isWhole()
		})
	}
}

var restorePaths = regexp.MustCompile(`persistentvolume|validatingadmissionpolic|/namespaces/(pilotlight-backup|apps)/`)

// onlyRestores spares a sweep the writes that install Flux, which have one of their own.
func onlyRestores(c *cutter) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		cutting := c.wrap(next)
		return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
			if restorePaths.MatchString(request.URL.Path) {
				cutting.ServeHTTP(response, request)
			} else {
				next.ServeHTTP(response, request)
			}
		})
	}
}
