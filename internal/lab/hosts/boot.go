package hosts

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/jail"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/mirror"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/systemd"
)

const sshd = "/usr/sbin/sshd"

// boot is a host from power on to power off.
type boot struct {
	*Host
	id        string
	jail      *jail.Jail
	systemd   *systemd.Manager
	k3s       *k3s.Machine
	listeners []io.Closer
	// killedAll is set once k3s-killall.sh has run.
	killedAll atomic.Bool
}

func (h *Host) boot() (*boot, error) {
	if err := CheckMachine(); err != nil {
		return nil, err
	}
	spec := locked(h, &h.spec)
	flags, _, _ := strings.Cut(h.ReadFile("/boot/firmware/cmdline.txt"), "\n")
	b := &boot{Host: h, id: string(uuid.NewUUID())}
	b.k3s = &k3s.Machine{
		Network: h.fleet.network, Root: h.root, IP: h.IP, BootID: b.id, Arch: spec.kernelArch(), ReadStored: h.readStored,
		Hostname:     strings.TrimSpace(h.ReadFile("/etc/hostname")),
		MemoryCgroup: spec.MemoryCgroup || slices.Contains(strings.Fields(flags), "cgroup_enable=memory"),
	}
	b.systemd = systemd.New(h.root, b.k3s.Hostname, b.runService)
	err := errors.Join(h.fleet.buildUsr(), h.moveDataDisk(spec.mountedDisk()), b.writeRuntimeFiles(spec, flags),
		h.root.Lchown("home/pi", 1000, 1000), h.root.Lchown("home/pi/.ssh", 1000, 1000))
	for _, step := range []func(Spec) error{b.startJail, b.openPorts} {
		if err == nil {
			err = step(spec)
		}
	}
	if err != nil {
		b.end()
		return nil, err
	}
	h.mu.Lock()
	h.boots++
	h.mu.Unlock()
	b.systemd.StartEnabled()
	return b, nil
}

func (b *boot) end() {
	if b.jail != nil {
		b.jail.Kill()
	}
	b.systemd.Shutdown()
	b.k3s.KillPods()
	for _, listener := range b.listeners {
		_ = listener.Close()
	}
}

// shared gives a path in the folder that the host sees, and cannot change, at /run/lab.
func (b *boot) shared(name string) string { return filepath.Join(b.dir, "run", name) }

// writeRuntimeFiles writes what the kernel and systemd would tell of this boot.
func (b *boot) writeRuntimeFiles(spec Spec, flags string) (err error) {
	err = errors.Join(os.RemoveAll(b.shared("")), os.MkdirAll(b.shared("systemd/system"), 0o755), os.MkdirAll(b.shared("systemd/timesync"), 0o755))
	if spec.ClockOffset == 0 {
		err = errors.Join(err, os.WriteFile(b.shared("systemd/timesync/synchronized"), nil, 0o644))
	}
	memory, kibibytes := b.k3s.MemoryCgroup, cmp.Or(spec.MemoryMiB, 3796)*1024
	for name, text := range map[string]string{
		"root.pub": b.fleet.publicKey(),
		"boot_id":  b.id + "\n",
		// A Pi's firmware turns the memory cgroup off ahead of the flags in cmdline.txt.
		"cmdline": "coherent_pool=1M cgroup_disable=memory " + flags + "\n",
		"cgroups": "#subsys_name\thierarchy\tnum_cgroups\tenabled\ncpu\t0\t60\t1\npids\t0\t60\t1\n",
		"meminfo": fmt.Sprintf("MemTotal:       %[1]d kB\nMemFree:        %[2]d kB\nMemAvailable:   %[2]d kB\n", kibibytes, kibibytes*9/10),

		"sys/fs/cgroup/cgroup.controllers":   "cpuset cpu io " + when(memory, "memory ") + "pids\n",
		"sys/firmware/devicetree/base/model": "Raspberry Pi " + cmp.Or(when(spec.PageSize == 16384, "5"), "4") + " Model B Rev 1.1\x00",
	} {
		err = errors.Join(err, os.MkdirAll(filepath.Dir(b.shared(name)), 0o755), os.WriteFile(b.shared(name), []byte(text), 0o644))
	}
	return err
}

// startJail returns once the host's first program, which is sshd, has reported to the lab.
func (b *boot) startJail(spec Spec) error {
	socket, err := net.Listen("unix", b.shared("socket"))
	if err != nil {
		return err
	}
	b.listeners = append(b.listeners, socket)
	if err := os.Chmod(b.shared("socket"), 0o666); err != nil {
		return err
	}
	started := make(chan struct{})
	markStarted := sync.OnceFunc(func() { close(started) })
	go serve(socket, func(conn net.Conn) {
		markStarted()
		b.intercept(conn)
	})

	logFile := filepath.Join(b.fleet.config.LogDir, fmt.Sprintf("host-%d.log", b.number))
	b.jail, err = jail.Start(jail.Config{
		Root: b.Root, Usr: b.fleet.usr(), Hostname: b.k3s.Hostname, LogFile: logFile,
		MountPoints: []string{"/boot/firmware", spec.mountedDisk()},
		Server:      sshd + " -De -oListenAddress=" + b.Addr + when(!spec.PasswordLogin, " -oPasswordAuthentication=no") + withoutPenalties(),
		ReadOnly: map[string]string{
			"/run/lab": b.shared(""), "/run/systemd": b.shared("systemd"), "/sys": b.shared("sys"),
			"/proc/cmdline": b.shared("cmdline"), "/proc/cgroups": b.shared("cgroups"), "/proc/meminfo": b.shared("meminfo"),
			"/proc/sys/kernel/random/boot_id": b.shared("boot_id"),
			"/etc/alternatives":               "/etc/alternatives",
			"/usr/lib/lab/kubectl":            cmp.Or(b.fleet.config.Kubectl, "/dev/null"),
		},
	})
	if err != nil {
		return err
	}
	b.k3s.Listen = b.jail.Listen
	select {
	case <-started:
		return nil
	case <-b.jail.Done():
		log, _ := os.ReadFile(logFile)
		return fmt.Errorf("its jail did not start:\n%s", log)
	}
}

// withoutPenalties keeps a new sshd from locking a test out after a few wrong passwords. An old one refuses the option.
var withoutPenalties = sync.OnceValue(func() string {
	program, _ := os.ReadFile(sshd)
	return when(bytes.Contains(program, []byte("persourcepenalties")), " -oPerSourcePenalties=no")
})

// openPorts occupies the ports that are in use, and lets the host be a jump to the others.
func (b *boot) openPorts(spec Spec) error {
	destinations := map[string]func() (net.Conn, error){}
	for _, port := range spec.PortsInUse {
		destinations[fmt.Sprint("127.0.0.1:", port)] = func() (net.Conn, error) { return nil, net.ErrClosed }
	}
	for _, other := range b.fleet.All() {
		if other != b.Host {
			destinations[other.Addr] = func() (net.Conn, error) { return net.Dial("tcp", other.Addr) }
		}
	}
	for addr, dial := range destinations {
		listener, err := b.jail.Listen(addr)
		if err != nil {
			return err
		}
		b.listeners = append(b.listeners, listener)
		go forward(listener, dial)
	}
	return nil
}

// runService runs a unit's program, which must be a k3s from the mirror.
func (b *boot) runService(ctx context.Context, service systemd.Service) error {
	release, whole := mirror.Identify(b.ReadFile(service.Args[0]))
	if !whole || release.Arch != b.k3s.Arch {
		return fmt.Errorf("%w %s: Exec format error", systemd.ErrExec, service.Args[0])
	}
	return b.k3s.Run(ctx, k3s.Process{
		Version: release.Version, Args: service.Args[1:], Env: service.Env,
		Fault: locked(b.Host, &b.spec).K3sFails, Log: service.Log, Ready: service.Ready,
	})
}
