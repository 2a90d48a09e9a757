package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pilotlight-sh/pilotlight/internal/lab/sandbox"
)

// grantable lacks whatever would reach this machine's mounts, devices, network, clock or kernel.
var grantable = map[uintptr]string{
	unix.CAP_CHOWN: "CHOWN", unix.CAP_DAC_OVERRIDE: "DAC_OVERRIDE", unix.CAP_DAC_READ_SEARCH: "DAC_READ_SEARCH",
	unix.CAP_FOWNER: "FOWNER", unix.CAP_FSETID: "FSETID", unix.CAP_KILL: "KILL",
	unix.CAP_SETGID: "SETGID", unix.CAP_SETUID: "SETUID", unix.CAP_SETPCAP: "SETPCAP", unix.CAP_SETFCAP: "SETFCAP",
	unix.CAP_SYS_CHROOT: "SYS_CHROOT", unix.CAP_SYS_PTRACE: "SYS_PTRACE",
}

// runContainer turns this process into the container's command.
func runContainer() error {
	var spec sandbox.Spec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return err
	}
	namespaces := unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC
	if !spec.Privileged {
		namespaces |= unix.CLONE_NEWCGROUP
	}
	if err := unix.Unshare(namespaces); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	unix.Umask(0o022)
	for _, step := range []func(sandbox.Spec) error{enterFiles, takeStreams, dropRights} {
		if err := step(spec); err != nil {
			return err
		}
	}
	for _, variable := range spec.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			_ = os.Setenv("PATH", path)
		}
	}
	program, err := exec.LookPath(spec.Args[0])
	if err != nil {
		return err
	}
	return os.NewSyscallError("exec "+program, syscall.Exec(program, spec.Args, spec.Env))
}

// takeStreams gives the command no input, and lets its user open /dev/stdout and /dev/stderr.
func takeStreams(spec sandbox.Spec) error {
	null, err := unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.Dup3(null, 0, 0), unix.Fchown(1, spec.UID, -1), unix.Fchown(2, spec.UID, -1))
}

func dropRights(spec sandbox.Spec) error {
	if err := unix.Sethostname([]byte(spec.Hostname)); err != nil {
		return os.NewSyscallError("sethostname", err)
	}
	for capability := range uintptr(64) {
		if name, ok := grantable[capability]; ok && (spec.Privileged || slices.Contains(spec.Capabilities, name)) {
			continue
		}
		// The kernel knows fewer than 64.
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil && !errors.Is(err, unix.EINVAL) {
			return os.NewSyscallError("dropping a capability", err)
		}
	}
	// Root would get back, at exec, those that are marked as inheritable.
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return errors.Join(unix.Capset(&header, &sets[0]), syscall.Setgroups(spec.Groups), syscall.Setgid(spec.GID), syscall.Setuid(spec.UID))
}
