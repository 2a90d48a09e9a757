package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/lab/podrunner"
)

// Root returns the folder of the pilotlight checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// programs is the folder that scripts/lab-programs.sh fills, and the path of restic.
type programs struct{ dir, restic string }

func (p programs) path(name string) string {
	if name == "restic" {
		return p.restic
	}
	if other := os.Getenv("LAB_KUBERNETES"); other != "" && strings.HasPrefix(name, "kube-") {
		return filepath.Join(other, name)
	}
	return filepath.Join(p.dir, "bin", name)
}

func (p programs) fluxManifests() string { return filepath.Join(p.dir, "operator", "data") }
func (p programs) operatorCRDs() string  { return filepath.Join(p.dir, "operator", "crd", "bases") }
func (p programs) artifact() string      { return filepath.Join(p.dir, "manifests.tar.gz") }

// ownEnv is the environment from before any test changed it: builds need the user's HOME and caches.
var ownEnv = os.Environ()

// built returns a function that runs one of the lab's scripts, once, for the path that it prints.
func built(script string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		cmd := exec.Command(filepath.Join(Root(), "scripts", script))
		cmd.Env, cmd.Stderr = ownEnv, os.Stderr
		path, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("scripts/%s: %w", script, err)
		}
		return strings.TrimSpace(string(path)), nil
	})
}

var buildPrograms = sync.OnceValues(func() (p programs, err error) {
	if runtime.GOOS != "linux" {
		return p, fmt.Errorf("the lab runs only on Linux, not on %s", runtime.GOOS)
	}
	if p.dir, err = built("lab-programs.sh")(); err == nil {
		p.restic, err = built("lab-restic.sh")()
	}
	return p, err
})

// These are apart from the other programs, since few labs need them.
var (
	buildSealedSecrets = built("lab-sealed-secrets.sh")
	buildProvisioner   = built("lab-local-path.sh")
	buildRuntime       = sync.OnceValues(func() (podrunner.Runtime, error) {
		images, err := built("lab-images.sh")()
		return podrunner.Runtime{Images: images, Sandbox: filepath.Join(Root(), "bin", "sandbox")}, errors.Join(err, runMake("bin/sandbox"))
	})
)

func pilotlightPath() string { return filepath.Join(Root(), "bin", "pilotlight") }

var buildPilotlight = sync.OnceValue(func() error { return runMake("build") })

// runMake takes a lock because test binaries and labs run side by side.
func runMake(target string) error {
	cmd := exec.Command("flock", "Makefile", "make", "-s", target)
	cmd.Dir, cmd.Env = Root(), ownEnv
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("make %s: %w\n%s", target, err, out)
	}
	return nil
}
