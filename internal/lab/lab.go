package lab

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

// Lab is a running lab, as a test sees it. Its methods fail the test when they
// cannot do their job, so call them from the test's goroutine.
type Lab struct {
	*rig
	t testing.TB
}

// Start runs a fresh lab until the test ends, and returns once its cluster is
// usable. It builds the lab's programs if they are missing. If the test fails,
// the end of each program's log goes into the test's.
func Start(t testing.TB) *Lab {
	t.Helper()
	return start(t, &rig{})
}

// StartWithoutNetwork is Start with a Node that stays NotReady, and runs only
// host-network pods, until a network plug-in runs. So it is after each wipe.
func StartWithoutNetwork(t testing.TB) *Lab {
	t.Helper()
	return start(t, &rig{noNetwork: true})
}

func start(t testing.TB, r *rig) *Lab {
	t.Helper()
	l := &Lab{rig: r, t: t}
	t.Cleanup(func() {
		if t.Failed() && l.Dir != "" {
			l.dumpLogs()
		}
		if err := l.close(); err != nil {
			t.Errorf("stopping the lab: %v", err)
		}
	})
	l.must(l.open(t.Context()))
	if keepFolder() {
		t.Log("the lab's folder is", l.Dir)
	}
	return l
}

// For returns the same lab for use in a subtest.
func (l *Lab) For(t testing.TB) *Lab { return &Lab{rig: l.rig, t: t} }

// Env returns the whole environment of a command in the lab: the variables of
// docs/lab.md, and a HOME and TMPDIR inside the lab's folder.
func (l *Lab) Env() []string {
	return append(l.variables(), "HOME="+l.path("home"), "TMPDIR="+l.path("tmp"))
}

// Getenv returns one variable of Env.
func (l *Lab) Getenv(name string) string {
	l.t.Helper()
	for _, entry := range l.Env() {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	l.t.Fatalf("the lab does not set %s", name)
	return ""
}

// RESTConfig returns a new configuration for the cluster's admin, with no rate
// limit. It stays good through a wipe.
func (l *Lab) RESTConfig() *rest.Config { return l.cluster.restConfig(l.cluster.admin) }

// Program returns the path of pilotlight, which it builds once per process, or of
// one of the lab's programs: kubectl, sops, flux-operator (the CLI), operator and so on.
func (l *Lab) Program(name string) string {
	l.t.Helper()
	if name != "pilotlight" {
		return l.programs.path(name)
	}
	l.must(buildPilotlight())
	return pilotlightPath()
}

// FluxManifests returns the operator's data folder, where flux/<version>/ holds
// the manifests of each Flux release.
func (l *Lab) FluxManifests() string { return l.programs.fluxManifests() }

// OperatorCRDs is the folder with the CRDs of the Flux Operator.
func (l *Lab) OperatorCRDs() string { return l.programs.operatorCRDs() }

// Wipe replaces the cluster with an empty one. Its volumes go. Git, the registry, NetBird, Store and NAS stay.
func (l *Lab) Wipe() {
	l.t.Helper()
	l.must(l.wipe(l.t.Context()))
}

// StopAPIServer kills the API server. Everything else runs on.
func (l *Lab) StopAPIServer() { l.cluster.apiServer.Kill() }

// StartAPIServer brings the API server back, with its data, after StopAPIServer.
func (l *Lab) StartAPIServer() {
	l.t.Helper()
	l.must(l.cluster.startAPIServer(l.t.Context()))
}

// RestartAPIServer is StopAPIServer, then StartAPIServer.
func (l *Lab) RestartAPIServer() {
	l.t.Helper()
	l.StopAPIServer()
	l.StartAPIServer()
}

// Eventually calls check, less and less often, until it returns nil. It fails the
// test with the last error if that takes more than five minutes.
func (l *Lab) Eventually(what string, check func() error) {
	l.t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			l.t.Fatalf("waited %s for %s: %v", patience, what, err)
		}
		time.Sleep(pause)
	}
}

func (l *Lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatalf("lab: %v", err)
	}
}

func (l *Lab) dumpLogs() {
	files, _ := filepath.Glob(l.path("logs", "*.log"))
	for _, file := range files {
		if lines := tail(file); lines != "" {
			l.t.Logf("--- end of %s\n%s", filepath.Base(file), lines)
		}
	}
}
