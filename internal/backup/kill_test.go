//go:build lab

package backup

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestKilledAtEachStage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.initCheaply(s.Store.Dir)
	s.app("shop", busybox, ledger, "a", "b")

	// Each run starts from what the kill before it has left, and gets further.
	for _, stage := range []struct {
		name, request string
		nth           int
	}{
		{"saving the Secrets", "PUT /snapshots/", 1},
		{"reading live", "PUT /snapshots/", 2},
		{"uploading the copy", "PUT /snapshots/", 4},
		{"marking snapshots as good", "DELETE /snapshots/", 1},
		{"pruning", "DELETE /data/", 1},
	} {
		s.run(t, stage.name, func(t *testing.T, s *site) {
			reached, release := s.holdRequest(stage.request, stage.nth)
			job := s.startBackup(NowOptions{})
			s.await(stage.name, reached)
			if s.isPaused() {
				t.Error("the app is paused while restic talks to the store")
			}
			s.signal(syscall.SIGKILL, func(pod string) bool { return !strings.HasSuffix(pod, "-watchdog") })
			release()
			s.awaitPod(Namespace, job, corev1.PodFailed)
		})
	}
	s.run(t, "in the pause", testKilledInThePause)

	if r := s.backUp(); r.of("shop", "a").PausedSeconds == 0 || s.isPaused() {
		t.Errorf("after the kills: %+v", r)
	}
	must(t, ReadVerify(s.do(s.store.Verify(VerifyOptions{}))))
	if locks, _ := filepath.Glob(filepath.Join(s.Store.Dir, "locks/*")); len(locks) > 0 {
		t.Errorf("locks are left: %v", locks)
	}
	s.restoreLedger("shop")
	s.run(t, "a restore", func(t *testing.T, s *site) { testKilledRestore(t, s, s.latest("shop", "b")) })
}

func testKilledInThePause(t *testing.T, s *site) {
	s.install("catch_up_paused() {", "catch_up_paused() { sleep 999;")
	defer s.install()
	isWorker := func(pod string) bool { return strings.HasSuffix(pod, "-1") }
	awaitPaused := func(want bool) {
		s.Eventually(fmt.Sprint("the app's pause to be ", want), func() error {
			if s.isPaused() != want {
				return errors.New("it is not")
			}
			return nil
		})
	}

	job := s.startBackup(NowOptions{})
	awaitPaused(true)
	s.signal(syscall.SIGKILL, isWorker)
	awaitPaused(false)
	if got := s.reportOf(job).of("shop", "a"); got.State != Failed || got.Reason != WorkerFailed {
		t.Errorf("the worker was killed: %+v", got)
	}

	// With the worker hung and the run dead, only the watchdog is left to notice the time.
	s.startBackup(NowOptions{})
	awaitPaused(true)
	s.signal(syscall.SIGSTOP, isWorker)
	s.signal(syscall.SIGKILL, func(pod string) bool { return strings.HasPrefix(pod, CronJob+"-now-") })
	awaitPaused(false)
	s.signal(syscall.SIGKILL, isWorker)
}

func testKilledRestore(t *testing.T, s *site, snapshot Snapshot) {
	want, folder := describe(t, s.restore(snapshot)), s.newFolder()
	options := RestoreOptions{Snapshot: snapshot, Target: into(folder)}
	reached, release := s.holdRequest("GET /data/", 2)
	job := s.startTask(s.store.Restore(options))
	s.await("the restore", reached)
	s.signal(syscall.SIGKILL, func(pod string) bool { return strings.HasPrefix(pod, "restore-") })
	release()
	lines, _ := s.logOf(job)
	if _, statErr := os.Stat(filepath.Join(folder, Marker)); statErr != nil {
		t.Fatal(statErr)
	}
	if got, err := ReadRestore(lines); err == nil || !got.Touched {
		t.Errorf("killed: %+v, %v", got, err)
	}

	// This is what restic leaves: a file of the right size, with the wrong content.
	s.write(folder, map[string]string{"log": strings.Repeat("\x00", int(snapshot.Bytes)), "stray": ""})
	_, err := ReadRestore(s.do(s.store.Restore(options)))
	must(t, err)
	wantSame(t, describe(t, folder), want)
}

// holdRequest keeps the store from answering the nth request such as "PUT /data/", and those after it.
func (s *site) holdRequest(request string, nth int) (reached <-chan struct{}, release func()) {
	method, folder, _ := strings.Cut(request, " ")
	arrived, released := make(chan struct{}), make(chan struct{})
	var mu sync.Mutex
	s.Store.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			if r.Method == method && strings.Contains(r.URL.Path, folder) {
				if nth--; nth == 0 {
					close(arrived)
				}
			}
			held := nth <= 0
			mu.Unlock()
			if held {
				<-released
			}
			next.ServeHTTP(w, r)
		})
	})
	release = sync.OnceFunc(func() { s.Store.Intercept(nil); close(released) })
	s.t.Cleanup(release)
	return arrived, release
}

// signal reaches all the processes of some of the add-on's running pods.
func (s *site) signal(signal syscall.Signal, chosen func(pod string) bool) {
	pods, err := s.kube.CoreV1().Pods(Namespace).List(s.t.Context(), metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"})
	must(s.t, err)
	for _, pod := range pods.Items {
		if chosen(pod.Name) {
			for _, pid := range processesOf(pod) {
				_ = syscall.Kill(pid, signal) // It may have ended.
			}
		}
	}
}

// processesOf gives none for a pod that has just gone, where the lab's Processes fails the test.
func processesOf(pod corev1.Pod) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cgroup")
	for _, file := range files {
		if cgroup, _ := os.ReadFile(file); strings.Contains(string(cgroup), "pod"+strings.ReplaceAll(string(pod.UID), "-", "_")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func (s *site) isPaused() bool {
	return slices.ContainsFunc(s.Processes("shop", "app"), func(pid int) bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		return strings.Contains(string(status), "State:\tT")
	})
}
