//go:build lab

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

// notesOnPi2 adds a line to a file in its volume each time that it starts.
const notesOnPi2 = `apiVersion: v1
kind: Namespace
metadata: {name: notes}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: notes}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: notes, namespace: notes}
spec:
  selector: {matchLabels: {app: notes}}
  template:
    metadata: {labels: {app: notes}}
    spec:
      nodeSelector: {disk: ssd}
      terminationGracePeriodSeconds: 1
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
      containers:
        - name: notes
          image: docker.io/library/busybox:1.37
          command: [sh, -c, "cat /data/note >> /data/seen; sleep 9999"]
          volumeMounts: [{name: data, mountPath: /data}]
`

func TestFromBlankHosts(t *testing.T) {
	t.Parallel()
	const nodesFile, storeKey = "clusters/home/pilotlight-nodes/nodes.yaml", "hunter2-of-etcd"
	w := world{lab.StartWithHosts(t), t}
	hosts, newKey := strings.Fields(w.Getenv("LAB_HOSTS")), filepath.Join(t.TempDir(), "new-key.txt")
	reflash := func(numbers ...int) {
		w.Flash(numbers...)
		w.Hosts.Trust()
	}
	inVolume := func(w world, name string) string {
		return filepath.Join(w.Hosts.Host(2).Root, w.VolumeDir("notes", "data"), name)
	}
	writeNote := func(w world, text string) {
		w.succeeds(os.WriteFile(inVolume(w, "note"), []byte(text), 0o644))
	}
	// The app must have had the note at its start, and not merely have it now.
	sawNote := func(w world, text string) {
		w.Eventually("the app to have read its note", func() error {
			seen, err := os.ReadFile(inVolume(w, "seen"))
			if err == nil && !strings.HasSuffix(string(seen), text) {
				err = fmt.Errorf("it has read %q", seen)
			}
			return err
		})
	}

	w.step("a first run is killed, and the next finishes", func(w world) {
		first := func() *lab.Command {
			return w.up("--yes", "--server", hosts[0], "--agent", hosts[1], "--agent", hosts[2], "--k3s-config", w.file("config.yaml", "etcd-s3-secret-key: "+storeKey))
		}
		installing := make(chan struct{})
		signal := sync.OnceFunc(func() { close(installing) })
		w.Hosts.Host(1).BeforeCommand(func(command string) {
			if strings.Contains(command, "systemctl start") {
				signal()
			}
		})
		running := first().Start()
		select {
		case <-installing:
			running.Kill()
		case <-running.Done():
			w.t.Fatalf("it ended too early: %s", running.Wait())
		}
		first().Expect(0)
		w.equal("the nodes", w.Kubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}"), "pi1 pi2 pi3")
	})

	w.step("an app gets a Secret and a volume", func(w world) {
		w.Command("pilotlight", "secrets", "set", "default/login", "password").Stdin("open sesame").Expect(0)
		labelled := strings.Replace(w.Repo.Read(w.t, nodesFile), "role: agent", "role: agent\n    labels: {disk: ssd}", 1)
		w.Repo.Commit(w.t, "Add notes", files{"clusters/home/notes.yaml": notesOnPi2, nodesFile: labelled})
		logins := w.Hosts.Host(1).Logins()
		w.up().Expect(0)
		w.untouched(w.up(), 0, "Nothing to change")
		w.equal("the logins to the server", w.Hosts.Host(1).Logins(), logins)
	})

	w.step("the only server is re-flashed, and the agent's volume is used again", func(w world) {
		writeNote(w, "never backed up")
		reflash(1)
		w.recoverCommand().Expect(0)
		sawNote(w, "never backed up")
	})

	w.step("all are re-flashed, and come back from git and a new age key", func(w world) {
		writeNote(w, "in the backup")
		w.Pilotlight("add", "backup", "--repository", w.Getenv("LAB_BACKUP_URL"), "--repository-env-file", w.Getenv("LAB_BACKUP_ENV_FILE"))
		w.Pilotlight("secrets", "rotate", "--new-age-key-file", newKey)
		reflash()
		changes := w.Hosts.ChangesDuring(func() { w.contains(w.recoverCommand().Expect(3).Stderr, "the age key does not open") })
		w.equal("what the old key has changed", len(changes), 0)

		w.recoverCommand("--age-key-file", newKey).Expect(0)
		sawNote(w, "in the backup")
		w.equal("the Secret", w.secret("default", "login")["password"], "open sesame")
		w.contains(w.Hosts.Host(1).ReadFile("/etc/rancher/k3s/config.yaml.d/pilotlight.yaml"), storeKey)
		w.lacks(w.Repo.Objects(w.t)+strings.Join(w.Hosts.Commands(), "\n"), storeKey, w.Hosts.Host(1).Token())
	})

	w.step("one agent is re-flashed, and its volume is restored in place", func(w world) {
		claim := w.get("notes", "pvc/data", ".metadata.uid")
		reflash(2)
		w.recoverCommand("--age-key-file", newKey).Expect(0)
		sawNote(w, "in the backup")
		w.equal("the claim", w.get("notes", "pvc/data", ".metadata.uid"), claim)
	})
}
