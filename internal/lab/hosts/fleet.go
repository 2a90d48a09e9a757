// Package hosts plays freshly flashed Raspberry Pis. Each is a real OpenSSH
// server in a jail, with stand-ins for systemd and k3s that run in this
// process. Hosts need root. A table begins with Start, and a journey with
// lab.StartWithHosts. See docs/lab.md.
package hosts

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/mirror"
	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
)

// Config says what a Fleet works with.
type Config struct {
	// Dir holds the hosts' files, and LogDir their logs.
	Dir, LogDir string
	// Kubectl, if set, is the program behind `k3s kubectl`.
	Kubectl string
	// ControlPlane, if set, runs the first cluster. All other clusters are fakes.
	ControlPlane k3s.ControlPlane
	// T is the test that fails when the fleet cannot do its job. Without one, the error goes to Fail.
	T    testing.TB
	Fail func(error)
}

// Fleet is a number of hosts on one network. Its methods, and those of its
// hosts, may be called from any goroutine.
type Fleet struct {
	// KeyFile is the private key of the user pi.
	KeyFile string
	// KnownHostsFile has the hosts' keys as of the last Trust.
	KnownHostsFile string
	// Mirror serves the releases of k3s.
	Mirror *mirror.Server

	config   Config
	key      ssh.Signer
	network  *k3s.Network
	buildUsr func() error

	mu    sync.Mutex
	hosts []*Host
}

// Start runs trusted hosts until the test ends. Their clusters are fakes, which start at once, and they have no kubectl.
func Start(t testing.TB, specs ...Spec) *Fleet {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("hosts: %v", err)
		}
	}
	check(CheckMachine())
	dir, err := os.MkdirTemp("", "pilotlight-hosts-")
	check(err)
	sweeper, err := process.NewSweeper(dir)
	check(err)
	t.Cleanup(func() { check(sweeper.Sweep()) })

	f, err := New(Config{Dir: dir, LogDir: dir, T: t}, specs...)
	check(err)
	t.Cleanup(f.Stop)
	return f
}

// ownEnv is the environment from before any test changed it.
var ownEnv = os.Environ()

// CheckMachine says what this machine lacks to run hosts.
func CheckMachine() error {
	if os.Geteuid() != 0 {
		return errors.New("the lab's hosts need root")
	}
	for _, program := range []string{sshd, "/usr/bin/sudo", "/usr/bin/setpriv", "/usr/bin/ss", "gcc"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("the lab's hosts need %s, which .ci/run installs", program)
		}
	}
	return nil
}

// New makes trusted hosts. It is quick and needs no root, since a host boots on its first connection.
func New(config Config, specs ...Spec) (f *Fleet, err error) {
	f = &Fleet{
		KeyFile: filepath.Join(config.Dir, "id_ed25519"), KnownHostsFile: filepath.Join(config.Dir, "known_hosts"),
		config: config, network: k3s.NewNetwork(config.T, config.ControlPlane),
	}
	f.buildUsr = sync.OnceValue(func() error { return buildUsr(f.usr()) })
	key := newKey(ssh.KeyAlgoED25519)
	f.key = key.Signer
	if err := errors.Join(os.MkdirAll(config.Dir, 0o700), os.WriteFile(f.KeyFile, key.pem, 0o600)); err != nil {
		return nil, err
	}
	if f.Mirror, err = mirror.New(); err != nil {
		return nil, err
	}
	for _, spec := range specs {
		if _, err := f.add(spec); err != nil {
			f.Stop()
			return nil, err
		}
	}
	f.Trust()
	return f, nil
}

// Stop ends all hosts and clusters.
func (f *Fleet) Stop() {
	f.network.Stop()
	for _, h := range f.All() {
		h.retire()
	}
	f.Mirror.Stop()
}

// Add gives the fleet another host, which is not trusted yet.
func (f *Fleet) Add(spec Spec) *Host {
	h, err := f.add(spec)
	f.check(err)
	return h
}

func (f *Fleet) add(spec Spec) (*Host, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	h, err := newHost(f, len(f.hosts)+1, spec)
	if err == nil {
		f.hosts = append(f.hosts, h)
	}
	return h, err
}

// All lists the hosts in order.
func (f *Fleet) All() []*Host {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.hosts)
}

// Host returns a host by its number, from 1.
func (f *Fleet) Host(number int) *Host { return f.All()[number-1] }

// Env has the variables that lead pilotlight to the hosts.
func (f *Fleet) Env() []string {
	var targets []string
	for _, h := range f.All() {
		targets = append(targets, h.Target())
	}
	return []string{
		"LAB_HOSTS=" + strings.Join(targets, " "),
		"PILOTLIGHT_SSH_KEY_FILE=" + f.KeyFile,
		"PILOTLIGHT_SSH_KNOWN_HOSTS_FILE=" + f.KnownHostsFile,
		"PILOTLIGHT_K3S_MIRROR=" + f.Mirror.URL,
	}
}

// Trust replaces the known-hosts file with the hosts' current keys.
func (f *Fleet) Trust() {
	var lines []byte
	for _, h := range f.All() {
		lines = fmt.Appendln(lines, knownhosts.Line([]string{h.Addr}, h.HostKey()))
	}
	f.check(os.WriteFile(f.KnownHostsFile, lines, 0o600))
}

// Flash makes the hosts with these numbers blank, or all of them if none is given.
func (f *Fleet) Flash(numbers ...int) {
	for i, h := range f.All() {
		if len(numbers) == 0 || slices.Contains(numbers, i+1) {
			h.Flash()
		}
	}
}

// Clusters lists, from the oldest, the clusters whose data still exists.
func (f *Fleet) Clusters() []*k3s.Cluster { return f.network.Clusters() }

// Commands has the Commands of all hosts.
func (f *Fleet) Commands() (commands []string) {
	for _, h := range f.All() {
		commands = append(commands, h.Commands()...)
	}
	return commands
}

// ChangesDuring lists the lines that the hosts' fingerprints gain and lose while act runs.
func (f *Fleet) ChangesDuring(act func()) (changes []string) {
	hosts := f.All()
	before := make([][]string, len(hosts))
	for i, h := range hosts {
		before[i] = h.Fingerprint()
	}
	act()
	for i, h := range hosts {
		after := h.Fingerprint()
		for _, line := range sets.Without(before[i], after) {
			changes = append(changes, fmt.Sprintf("host %d: -%s", i+1, line))
		}
		for _, line := range sets.Without(after, before[i]) {
			changes = append(changes, fmt.Sprintf("host %d: +%s", i+1, line))
		}
	}
	return changes
}

func (f *Fleet) usr() string { return filepath.Join(f.config.Dir, "usr") }

func (f *Fleet) check(err error) {
	switch {
	case err == nil:
	case f.config.T != nil:
		f.config.T.Errorf("hosts: %v", err)
	default:
		f.config.Fail(err)
	}
}
