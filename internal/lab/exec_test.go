//go:build lab

package lab_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

func labExec(t *testing.T, script string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "scripts/lab.sh", "exec", "--", "sh", "-euc", script)
	cmd.Dir, cmd.Stderr = lab.Root(), t.Output()
	cmd.Env = append(os.Environ(), "LAB_KEEP=", "PILOTLIGHT_CONTEXT=production")
	return cmd
}

const onFirstHost = `ssh -F /dev/null -o BatchMode=yes -o IdentityAgent=none -i "$PILOTLIGHT_SSH_KEY_FILE" \
	-o UserKnownHostsFile="$PILOTLIGHT_SSH_KNOWN_HOSTS_FILE" "ssh://${LAB_HOSTS%% *}"`

func TestExecWipesFlashesAndPassesTheStatusOn(t *testing.T) {
	t.Parallel()
	cmd := labExec(t, `
		test ! -e "$SOPS_AGE_KEY_FILE"
		test -z "${PILOTLIGHT_CONTEXT-}"
		kubectl create namespace doomed >/dev/null
		echo kept | git -C "$LAB_GIT_DIR" hash-object -w --stdin >"$LAB_DIR/blob"
		scripts/lab.sh wipe
		kubectl get namespace doomed default --ignore-not-found -o name
		git -C "$LAB_GIT_DIR" cat-file blob "$(cat "$LAB_DIR/blob")"
		scripts/lab.sh flash
		kubectl get namespace default 2>/dev/null && exit 1
		`+onFirstHost+` true 2>/dev/null && exit 1
		scripts/lab.sh trust
		`+onFirstHost+` hostname
		echo "$LAB_DIR"
		exit 7`)
	out, _ := cmd.Output()
	if code := cmd.ProcessState.ExitCode(); code != 7 {
		t.Fatalf("exit status %d, want the command's 7; output:\n%s", code, out)
	}
	dir, ok := strings.CutPrefix(strings.TrimSpace(string(out)), "namespace/default\nkept\npi1\n")
	if !ok {
		t.Fatalf("want only the default namespace and the git object to outlast the wipe, and then the host's name, got:\n%s", out)
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the lab's folder is still there: %v", err)
	}
}

func TestNothingSurvivesAKill(t *testing.T) {
	t.Parallel()
	cmd := labExec(t, onFirstHost+` true
		kubectl run real --image=busybox -- sh -c 'echo started; exec /bin/tail -f /dev/null' >/dev/null
		kubectl wait --for=condition=Ready --timeout=5m pod/real >/dev/null
		until kubectl logs real | grep -q started; do sleep 0.1; done
		sleep 1000 &
		until [ "$(cat /proc/$!/comm)" = sleep ]; do sleep 0.1; done
		echo "$LAB_DIR" "$LAB_NAS_DIR" $(find /sys/fs/cgroup -name "*$(kubectl get pod/real -o jsonpath={.metadata.uid} | tr - _)*" 2>/dev/null | sed s,/kubepods.slice.*,,)
		wait`)
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("the lab did not start: %v", errors.Join(err, cmd.Wait()))
	}
	dirs := strings.Fields(line)
	if len(dirs) != 3 {
		t.Fatalf("want the lab's folder, its NAS and its cgroup, got %q", dirs)
	}

	started := descendants(cmd.Process.Pid)
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller", "sshd", "sandbox", "tail", "sleep"} {
		if !strings.Contains(fmt.Sprint(started), name) {
			t.Fatalf("%s is not among the lab's processes %v", name, started)
		}
	}
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}

	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		var left []string
		for pid, name := range started {
			if now, _ := inspect(pid); now == name {
				left = append(left, name)
			}
		}
		for _, dir := range dirs {
			if absent(dir) != nil {
				left = append(left, dir)
			}
		}
		if len(left) == 0 {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("left behind: %q", left)
		}
	}
	_ = cmd.Wait()
}

// descendants maps the processes below root to their names.
func descendants(root int) map[int]string {
	found := map[int]string{}
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		name, ancestor := inspect(pid)
		for ancestor != 0 && ancestor != root {
			_, ancestor = inspect(ancestor)
		}
		if ancestor == root {
			found[pid] = name
		}
	}
	return found
}

// inspect returns nothing for a process that has ended.
func inspect(pid int) (name string, parent int) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "", 0
	}
	begin, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	var state string
	if _, err := fmt.Sscan(string(stat[end+1:]), &state, &parent); err != nil || state == "Z" {
		return "", 0
	}
	return string(stat[begin+1 : end]), parent
}
