//go:build lab

package lab_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

// TestVolumes runs the pods of testdata/volumes.yaml, whose scripts check what they see.
func TestVolumes(t *testing.T) {
	t.Parallel()
	l := lab.Start(t)
	l.AddNode("second")
	l.Kubectl("create", "secret", "generic", "store", "--from-env-file="+l.Getenv("LAB_BACKUP_ENV_FILE"))
	l.Kubectl("create", "configmap", "store", "--from-literal=RESTIC_REPOSITORY="+l.Getenv("LAB_BACKUP_URL"), "--from-literal=RESTIC_PASSWORD=secret")
	l.Kubectl("apply", "-f", filepath.Join(lab.Root(), "internal", "lab", "testdata", "volumes.yaml"))
	equal := func(what, got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}
	read := func(elem ...string) string {
		text, _ := os.ReadFile(filepath.Join(elem...))
		return string(text)
	}
	succeeds := func(pod string) {
		t.Helper()
		await(l, "ed", "pod/"+pod, "{.status.phase}")
		if l.Kubectl("get", "pod/"+pod, "-o=jsonpath={.status.phase}") != "Succeeded" {
			t.Fatalf("the pod %s has failed:\n%s", pod, l.Kubectl("logs", "--all-containers", pod))
		}
	}

	// A claim gets a folder on the Node of its first pod, and draws the next pod there.
	dir := l.VolumeDir("default", "data")
	equal("the volume's folder", dir, filepath.Join(l.NodeRoot("second"), "var/lib/rancher/k3s/storage", l.Kubectl("get", "pvc/data", "-o=jsonpath={.spec.volumeName}")+"_default_data"))
	await(l, "Running", "pod/app", "{.status.phase}")
	follower := l.Command("kubectl", "logs", "--follow", "app", "-c", "main").Start()
	l.Eventually("the app's first line", func() error { return lacks(follower.Stdout(), "started") })
	equal("what the app wrote", read(dir, "notes", "first"), "app 1000 hello\n")
	l.Kubectl("patch", "pod/backup", "--type=merge", `-p={"spec":{"schedulingGates":null}}`)
	succeeds("backup")
	equal("the termination message", l.Kubectl("get", "pod/backup", "-o=jsonpath={..terminated.message}"), "second")
	equal("what a pod wrote to its host's /etc", read(l.NodeRoot("second"), "etc", "pilotlight-was-here"), "backup\n")
	succeeds("databases")
	await(l, "1", "job/retried", "{.status.succeeded}")
	equal("what a Job's two runs wrote to a static volume", read(l.NAS, "nas", "share", "runs"), "2000\n2000\n")
	await(l, "Failed 3 last words", "pod/failing", "{.status.phase} {..terminated.exitCode} {..terminated.message}")
	await(l, "hostPath type check failed: /nowhere is not a directory", "events", "{.items[*].message}")

	// A power cut kills at once, and a deletion asks first.
	pids := l.Processes("default", "app")
	l.PowerOff("second")
	follower.Wait()
	if len(pids) == 0 || slices.ContainsFunc(pids, func(pid int) bool { name, _ := inspect(pid); return name != "" }) {
		t.Errorf("a power cut has left some of the processes %v", pids)
	}
	await(l, "False", "pod/app", ready("status"))
	l.AddNode("second")
	await(l, "1", "pod/app", "{.status.containerStatuses[0].restartCount}")
	l.Eventually("the app's second start", func() error { return lacks(l.Kubectl("logs", "app", "-c", "main"), "started") })
	l.Kubectl("delete", "pod/app")
	equal("the app's last words", read(dir, "notes", "last"), "stopped\n")

	scratch := l.VolumeDir("default", "scratch")
	l.Kubectl("delete", "pod/databases", "pvc/scratch")
	l.Eventually("a deleted claim's folder to go", func() error { return absent(scratch) })
	l.Wipe()
	if err := absent(dir); err != nil {
		t.Error("after a wipe:", err)
	}

	writes := len(l.Store.Writes())
	equal("the file in the store", l.Restic("secret", "--no-lock", "dump", "latest", "/data/notes/first").Expect(0).Stdout, "app 1000 hello\n")
	if writes == 0 || len(l.Store.Writes()) != writes {
		t.Errorf("want the backup's writes and none since, got %q", l.Store.Writes())
	}
	refuses := func(words string, restic *lab.Command) {
		t.Helper()
		running := restic.Start() // It would try again for minutes.
		defer running.Kill()
		l.Eventually("the store to refuse", func() error { return lacks(running.Stderr(), words) })
	}
	refuses("does not exist in our records", l.Restic("secret", "snapshots").Env("AWS_ACCESS_KEY_ID=stranger"))
	refuses("does not match the signature", l.Restic("secret", "snapshots").Env("AWS_SECRET_ACCESS_KEY=guess"))
	l.Store.SetFull(true)
	refuses("minimum free drive threshold", l.Restic("secret", "snapshots"))
}

func lacks(text, words string) error {
	if !strings.Contains(text, words) {
		return fmt.Errorf("%q lacks %q", text, words)
	}
	return nil
}

func absent(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is still there", path)
	}
	return nil
}
