package hosts

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/mirror"
)

// Try runs a script of `sh -e` as root, and returns both its outputs and its exit status. Commands does not list it.
func (h *Host) Try(script string) (output string, status int) {
	out, err := h.overSSH(script)
	if exit, exited := errors.AsType[*ssh.ExitError](err); exited {
		return string(out), exit.ExitStatus()
	}
	h.fleet.check(err)
	return string(out), 0
}

// Run is Try for a script that must succeed.
func (h *Host) Run(script string) string {
	output, status := h.Try(script)
	if status != 0 {
		h.fleet.check(fmt.Errorf("host %d: exit status %d from %.300s\n%s", h.number, status, script, output))
	}
	return output
}

func (h *Host) overSSH(script string) ([]byte, error) {
	conn, err := h.dialSSH()
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	secured, channels, requests, err := ssh.NewClientConn(conn, h.Addr, &ssh.ClientConfig{
		User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(h.fleet.key)},
		HostKeyCallback: ssh.FixedHostKey(h.HostKey()), HostKeyAlgorithms: []string{ssh.KeyAlgoED25519},
	})
	if err != nil {
		return nil, err
	}
	session, err := ssh.NewClient(secured, channels, requests).NewSession()
	if err != nil {
		return nil, err
	}
	session.Stdin = strings.NewReader(script)
	return session.CombinedOutput(unrecorded)
}

// ReadFile returns one of the host's files, or nothing if it is not there.
func (h *Host) ReadFile(name string) string {
	text, _ := h.root.ReadFile(strings.TrimPrefix(name, "/"))
	return string(text)
}

// WriteFile puts a file of root's on the host, and makes its folder.
func (h *Host) WriteFile(name, text string, mode fs.FileMode) {
	h.fleet.check(write(h.root, strings.TrimPrefix(name, "/"), text, mode))
}

// InstallK3s does what a user would do by hand. It turns the memory cgroup on, runs install.sh
// with these NAME=value variables and arguments, and returns once k3s is ready.
func (h *Host) InstallK3s(version string, env []string, args ...string) {
	if b := h.running(); b != nil && !b.k3s.MemoryCgroup {
		const cmdline = "/boot/firmware/cmdline.txt"
		h.WriteFile(cmdline, strings.TrimSpace(h.ReadFile(cmdline))+" cgroup_memory=1 cgroup_enable=memory\n", 0o644)
		h.Reboot()
	}
	h.WriteFile("/usr/local/bin/k3s", mirror.Release{Version: version, Arch: locked(h, &h.spec).kernelArch()}.Binary(), 0o755)
	h.WriteFile("/root/install.sh", h.fleet.Mirror.Installer, 0o755)
	words := slices.Concat([]string{"env", "INSTALL_K3S_SKIP_DOWNLOAD=true"}, env, []string{"/root/install.sh"}, args)
	h.Run(strings.Join(sets.Map(words, quote), " "))
}

// Token is the token of a server with the default data folder.
func (h *Host) Token() string {
	return strings.TrimSpace(h.ReadFile("/var/lib/rancher/k3s/server/token"))
}

// Kubeconfig returns a file with a server's k3s.yaml, changed to reach it from this machine.
func (h *Host) Kubeconfig() string {
	file := filepath.Join(h.dir, "kubeconfig")
	text := strings.ReplaceAll(h.ReadFile("/etc/rancher/k3s/k3s.yaml"), "//127.0.0.1:", "//"+h.IP+":")
	h.fleet.check(os.WriteFile(file, []byte(text), 0o600))
	return file
}

// Commands has the command line of each program that has run on the host, also within scripts, through all flashes.
func (h *Host) Commands() []string { return slices.Clone(locked(h, &h.commands)) }

// BeforeCommand has each program wait until hook has seen its command line. Nil removes the hook.
func (h *Host) BeforeCommand(hook func(command string)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.beforeCommand = hook
}

// Fingerprint has a line for the boot, for each start of a unit and for each file, with its mode, owner, time and content.
func (h *Host) Fingerprint() (lines []string) {
	if b := h.running(); b != nil {
		lines = append(b.systemd.Starts(), "boot "+b.id)
	}
	h.fleet.check(fs.WalkDir(h.root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == "var/lib/kubelet" {
			return fs.SkipDir // Pods come and go there.
		}
		if err == nil {
			var line string
			line, err = h.describe(name, entry)
			lines = append(lines, line)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // A pod has just removed it.
		}
		return err
	}))
	return lines
}

func (h *Host) describe(name string, entry fs.DirEntry) (string, error) {
	info, err := entry.Info()
	if err != nil {
		return "", err
	}
	owner := info.Sys().(*syscall.Stat_t)
	line := fmt.Sprintf("/%s %s %d:%d", name, info.Mode(), owner.Uid, owner.Gid)
	switch info.Mode().Type() {
	case 0:
		content, err := h.root.ReadFile(name)
		sum := sha256.Sum256(content)
		return fmt.Sprintf("%s %s %x", line, info.ModTime().Format("15:04:05.000"), sum[:6]), err
	case fs.ModeSymlink:
		target, err := h.root.Readlink(name)
		return line + " " + target, err
	}
	return line, nil
}
