package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

// Root returns the folder of the pilotlight checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// programs is the folder that scripts/lab-programs.sh fills.
type programs string

func (p programs) path(name string) string { return filepath.Join(string(p), "bin", name) }
func (p programs) fluxManifests() string   { return filepath.Join(string(p), "operator", "data") }
func (p programs) operatorCRDs() string    { return filepath.Join(string(p), "operator", "crd", "bases") }
func (p programs) artifact() string        { return filepath.Join(string(p), "manifests.tar.gz") }

// ownEnv is the environment from before any test changed it: builds need the user's HOME and caches.
var ownEnv = os.Environ()

var buildPrograms = sync.OnceValues(func() (programs, error) {
	if runtime.GOOS != "linux" {
		return "", fmt.Errorf("the lab runs only on Linux, not on %s", runtime.GOOS)
	}
	cmd := exec.Command(filepath.Join(Root(), "scripts", "lab-programs.sh"))
	cmd.Env, cmd.Stderr = ownEnv, os.Stderr
	dir, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("building the lab's programs: %w", err)
	}
	return programs(strings.TrimSpace(string(dir))), nil
})

func pilotlightPath() string { return filepath.Join(Root(), "bin", "pilotlight") }

// buildPilotlight takes a lock because test binaries and labs run side by side.
var buildPilotlight = sync.OnceValue(func() error {
	cmd := exec.Command("flock", "Makefile", "make", "-s", "build")
	cmd.Dir, cmd.Env = Root(), ownEnv
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("make build: %w\n%s", err, out)
	}
	return nil
})
