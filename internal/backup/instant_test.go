//go:build lab

package backup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// ledger writes to the claim a and then to b, so at any instant a has as much or one byte more.
const ledger = "mkdir -p /a/busy/logs; while :; do echo >>/a/busy/logs/log; echo >>/b/log; sleep 0.1; done"

// restoreLedger checks the latest snapshots of the ledger, and gives the folder of the claim a.
func (s *site) restoreLedger(namespace string) string {
	s.t.Helper()
	catalog := s.catalog()
	a, _ := catalog.Of(namespace, "a").Latest()
	b, _ := catalog.Of(namespace, "b").Latest()
	folder := s.restore(a)
	inA, err := os.ReadFile(filepath.Join(folder, "busy/logs/log"))
	must(s.t, err)
	inB, err := os.ReadFile(filepath.Join(s.restore(b), "log"))
	must(s.t, err)
	if ahead := len(inA) - len(inB); len(inB) == 0 || ahead != 0 && ahead != 1 {
		s.t.Errorf("the two claims are not of one instant: %d and %d", len(inA), len(inB))
	}
	return folder
}

// testManyFiles lowers the limits, and changes a file out of scope just before the first pause.
func testManyFiles(t *testing.T, s *site) {
	s.install("whole_entries=20000", "whole_entries=5", "full_listing_ticks=100", "full_listing_ticks=0",
		"copy_while_paused() {", `copy_while_paused() { [ -e /scratch/go ] || { : >/scratch/waiting; until [ -e /scratch/go ]; do sleep 0.2; done; };`)
	defer s.install()
	folder := s.app("many", busybox, ledger, "a", "b")[0]
	defer s.retire("many")
	s.fill(folder)
	scratch := filepath.Join(folder, "../.pilotlight-backup")

	job := s.startBackup(NowOptions{})
	s.awaitFile(filepath.Join(scratch, "waiting"))
	s.write(folder, map[string]string{"private/deep/key": "out of scope"})
	s.write(scratch, map[string]string{"go": ""})
	r := s.reportOf(job)
	if must(t, r.Err()); r.of("many", "a").PausedSeconds == 0 {
		t.Errorf("got %+v", r)
	}
	withoutLog := func(folder string) string {
		lines := strings.SplitAfter(describe(t, folder), "\n")
		return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, `"/busy/logs/log"`) }), "")
	}
	wantSame(t, withoutLog(s.restoreLedger("many")), withoutLog(folder))
}

// testNeverPaused has a busy storage pod. Only its claim that settles for a live snapshot gets a good one.
func testNeverPaused(t *testing.T, s *site) {
	s.install("catch_up 8 3", "catch_up 2 0")
	defer s.install()
	s.app("longhorn-system", busybox, ledger, "a", "b")
	defer s.retire("longhorn-system")
	s.Kubectl("annotate", "pvc", "b", "-n", "longhorn-system", Annotation+"=live")

	r := s.reportOf(s.startBackup(NowOptions{}))
	a, b := r.of("longhorn-system", "a"), r.of("longhorn-system", "b")
	if a.Reason != KeptChanging || !strings.Contains(a.Why(), "never paused") || !a.LastGood.IsZero() || b.State != Saved || a.PausedSeconds+b.PausedSeconds > 0 {
		t.Errorf("got %+v and %+v", a, b)
	}
	s.restore(s.latest("longhorn-system", "b"))
}

func testNoRoomForTheCopy(t *testing.T, s *site) {
	s.install("spare_bytes() {", "spare_bytes() { echo 0; return;")
	defer s.install()
	s.app("cramped", busybox, ledger, "a", "b", "idle")
	defer s.retire("cramped")

	r := s.reportOf(s.startBackup(NowOptions{}))
	if busy := r.of("cramped", "a"); Cause(busy.Reason) != NoRoom || busy.PausedSeconds > 0 || r.of("cramped", "idle").State != Saved {
		t.Errorf("got %+v", r)
	}
}

func (s *site) awaitFile(path string) {
	s.t.Helper()
	s.Eventually(path, func() error { _, err := os.Stat(path); return err })
}
