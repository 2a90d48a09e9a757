//go:build lab

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/podrunner"
	"github.com/pilotlight-sh/pilotlight/internal/lab/registry"
)

const heldPolicy = "validatingadmissionpolicy/pilotlight-restore"

// witnessPod is the template of a pod that tells a NAS what its volume held at each start.
func witnessPod(app, claim string) string {
	volumes := "[{name: nas, nfs: {server: nas, path: /witness}}"
	if claim != "" {
		volumes += ", {name: data, persistentVolumeClaim: {claimName: " + claim + "}}"
	}
	return fmt.Sprintf(`
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      terminationGracePeriodSeconds: 1
      volumes: %[2]s]
      containers:
        - name: app
          image: docker.io/library/busybox:1.37
          command: [sh, -c, 'echo %[1]s $(ls -A /data) $(cat /data/note) $PASSWORD >>/nas/starts; exec sleep 86400']
          env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: %[1]s, key: password, optional: true}}}]
          readinessProbe: {exec: {command: ["true"]}}
          volumeMounts: [{name: data, mountPath: /data}, {name: nas, mountPath: /nas}]
`, app, volumes)
}

func claimOf(name, class, size string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: %s, namespace: apps}\nspec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}\n",
		name, class, size)
}

// witnessApp is a Deployment with a claim of the same name.
func witnessApp(name, class, size string) string {
	return claimOf(name, class, size) + "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: " + name + ", namespace: apps}\nspec:" + witnessPod(name, name)
}

// databaseRelease installs a chart that has a claim, and generates its password once.
func (w world) databaseRelease(more string) string {
	w.succeeds(w.Registry.PushChart("db", "1.0.0", registry.Chart{"templates/db.yaml": witnessApp("db", "local-path", "1Gi") + `---
{{- $old := lookup "v1" "Secret" "apps" "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db, namespace: apps}
data: {password: "{{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}"}
`}))
	return fmt.Sprintf(`apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: db, namespace: apps}
spec: {interval: 1h, url: %q, ref: {tag: 1.0.0}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: db, namespace: apps}
spec: {interval: 1h, chartRef: {kind: OCIRepository, name: db}, driftDetection: {mode: enabled}, %s}
`, w.Registry.ChartURL("db"), more)
}

// claimsOfApps has the claim of each app of backedUpApps.
var claimsOfApps = map[string]string{"plain": "plain", "db": "db", "set": "data-set-0"}

// backedUpApps brings up a claim of git whose class Flux installs after it, one of
// a chart and one of a StatefulSet. It writes a note into each and backs them up.
// It returns what the apps say when they start on that data.
func (w world) backedUpApps() (starts []string) {
	w.succeeds(os.MkdirAll(filepath.Dir(w.startsFile()), 0o755))
	w.Repo.Commit(w.t, "Add the apps", files{
		"clusters/home/apps.yaml": syncYAML("flux-system", "apps", "apps") + syncYAML("flux-system", "storage", "storage", "dependsOn: [{name: apps}]"),
		"storage/class.yaml":      "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: late, annotations: {defaultVolumeType: local}}, provisioner: rancher.io/local-path, volumeBindingMode: WaitForFirstConsumer}",
		"apps/plain.yaml":         namespaceYAML("apps") + witnessApp("plain", "late", "1Gi"),
		"apps/db.yaml":            w.databaseRelease("timeout: 10m"),
		"apps/set.yaml": "apiVersion: apps/v1\nkind: StatefulSet\nmetadata: {name: set, namespace: apps}\nspec:" + witnessPod("set", "") +
			"  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]\n",
	})
	w.up().Expect(0)
	for app, claim := range claimsOfApps {
		dir := w.VolumeDir("apps", claim)
		note := filepath.Join(dir, "note")
		w.succeeds(errors.Join(os.WriteFile(note, []byte("of-"+app), 0o640), os.Chown(note, 1000, 2000), os.Chown(dir, 70, 70), os.Chmod(dir, 0o750)))
	}
	addBackupOfVolumes(w.Lab)
	w.takeStarts(3)
	return []string{"db note of-db " + w.secret("apps", "db")["password"], "plain note of-plain", "set note of-set"}
}

// addBackupOfVolumes takes one backup, and schedules the next for a leap day.
func addBackupOfVolumes(l *lab.Lab) {
	l.Command("pilotlight", "add", "backup", "--repository", l.Store.Repository, "--repository-env-file", l.Getenv("LAB_BACKUP_ENV_FILE"), "--schedule", "0 0 29 2 *").Expect(0)
}

func (w world) startsFile() string {
	return filepath.Join(w.NAS, "nas/witness/starts")
}

// takeStarts waits for a number of starts, and gives all that there have been since the last call, sorted.
func (w world) takeStarts(least int) (starts []string) {
	w.t.Helper()
	w.Eventually("the apps to start", func() error {
		text, _ := os.ReadFile(w.startsFile()) // The first start makes it.
		if starts = strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' }); len(starts) < least {
			return fmt.Errorf("the starts are %q", starts)
		}
		return nil
	})
	w.succeeds(os.RemoveAll(w.startsFile()))
	slices.Sort(starts)
	return slices.Compact(starts)
}

func (w world) ownerAndMode(path string) string {
	w.t.Helper()
	info, err := os.Stat(path)
	w.succeeds(err)
	owner := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%d:%d %o", owner.Uid, owner.Gid, info.Mode().Perm())
}

// stallRestores keeps the store from giving out data while a restore has a volume half done.
func (w world) stallRestores() (resume func()) {
	open := make(chan struct{})
	w.Store.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
			if request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/data/") && w.halfRestored() > 0 {
				<-open
			}
			next.ServeHTTP(response, request)
		})
	})
	resume = sync.OnceFunc(func() { close(open) })
	w.t.Cleanup(resume)
	return resume
}

// halfRestored counts the volumes that have a restore's marker.
func (w world) halfRestored() int {
	markers, _ := filepath.Glob(filepath.Join(w.Getenv("LAB_DIR"), "cluster/nodes/*", podrunner.StorageDir, "*", backup.Marker)) // The pattern is valid.
	return len(markers)
}

// killWhen kills a command once something is so.
func (w world) killWhen(command *lab.Command, what string, reached func() bool) {
	w.t.Helper()
	running := command.Start()
	w.Eventually(what, func() error {
		select {
		case <-running.Done():
			w.t.Fatalf("the command has ended before %s: %s", what, running.Wait())
		default:
		}
		if !reached() {
			return errors.New(running.Stderr())
		}
		return nil
	})
	running.Kill()
	// Its Lease would only cost the next run ten seconds.
	w.Kubectl("delete", "lease", "-n", "kube-system", "pilotlight", "--ignore-not-found")
}

// isWhole asserts that nothing of a restore is left in the cluster.
func (w world) isWhole() {
	w.t.Helper()
	w.equal("the hold", w.get("", heldPolicy, ".metadata.name"), "")
	w.lacks(w.Kubectl("get", "pv", "-o", "yaml"), "pilotlight.sh/", "Retain")
	w.lacks(w.Kubectl("get", "secrets,jobs", "-n", backup.Namespace, "-o", "name"), "spare-", "restore-")
}
