package hosts

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

// Host is one machine.
type Host struct {
	// IP is its own loopback address, and Addr the ip:port of its sshd.
	IP, Addr string
	// Root is its / as a folder of this machine.
	Root string
	// Password is that of the user pi, for sshd and sudo.
	Password string

	fleet  *Fleet
	number int
	dir    string
	root   *os.Root

	// power is held for as long as the host takes to boot, stop or be flashed. It guards the next fields.
	power sync.Mutex
	// door is nil while the host is off, and booted until it is first used.
	door    net.Listener
	booted  *boot
	diskAt  string
	retired bool

	mu            sync.Mutex
	spec          Spec
	key           ssh.PublicKey
	boots, logins int
	commands      []string
	beforeCommand func(command string)
}

func newHost(f *Fleet, number int, spec Spec) (h *Host, err error) {
	address, dir := loopback.NewHost(), filepath.Join(f.config.Dir, fmt.Sprint(number))
	h = &Host{IP: address.IP, Root: filepath.Join(dir, "root"), Password: rand.Text(), fleet: f, number: number, dir: dir, spec: spec}
	if h.Addr, err = address.Reserve(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(h.Root, 0o755); err != nil {
		return nil, err
	}
	if h.root, err = os.OpenRoot(h.Root); err != nil {
		return nil, err
	}
	if h.key, err = h.writeCard(spec); err != nil {
		return nil, err
	}
	return h, h.openDoor()
}

// Target is user@ip:port.
func (h *Host) Target() string { return "pi@" + h.Addr }

// HostKey is its Ed25519 key. It also has an ECDSA key.
func (h *Host) HostKey() ssh.PublicKey { return locked(h, &h.key) }

// Boots says how often it has booted.
func (h *Host) Boots() int { return locked(h, &h.boots) }

// Logins counts the connections to its sshd, other than those of Run and Try.
func (h *Host) Logins() int { return locked(h, &h.logins) }

func locked[T any](h *Host, field *T) T {
	h.mu.Lock()
	defer h.mu.Unlock()
	return *field
}

// Set changes what kind of machine it is.
func (h *Host) Set(change func(*Spec)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	earlier := h.spec
	change(&h.spec)
	h.fleet.check(h.writeSettings(&earlier, h.spec))
}

// PowerOff pulls the plug. Connections to it are then refused.
func (h *Host) PowerOff() {
	h.power.Lock()
	defer h.power.Unlock()
	h.fleet.check(h.turnOff())
}

// PowerOn boots it if it is off.
func (h *Host) PowerOn() {
	h.power.Lock()
	defer h.power.Unlock()
	h.fleet.check(h.turnOn())
}

// Reboot is PowerOff, then PowerOn.
func (h *Host) Reboot() {
	h.PowerOff()
	h.PowerOn()
}

// Flash makes it blank, with new host keys, and turns it on. Its Spec and its data disk stay.
func (h *Host) Flash() {
	h.power.Lock()
	defer h.power.Unlock()
	h.fleet.check(h.turnOff())
	key, err := h.writeCard(locked(h, &h.spec))
	h.mu.Lock()
	h.key = key
	h.mu.Unlock()
	h.fleet.network.StopErased()
	h.fleet.check(errors.Join(err, h.openDoor()))
}

// rebootItself gives the command that asked for it a moment to return.
func (h *Host) rebootItself(from *boot) {
	time.Sleep(100 * time.Millisecond)
	h.power.Lock()
	defer h.power.Unlock()
	if h.booted != from {
		return
	}
	h.fleet.check(h.turnOff())
	if !locked(h, &h.spec).StaysDown {
		time.Sleep(200 * time.Millisecond)
		h.fleet.check(h.turnOn())
	}
}

func (h *Host) retire() {
	h.power.Lock()
	defer h.power.Unlock()
	h.retired = true
	h.fleet.check(errors.Join(h.turnOff(), h.root.Close()))
}

func (h *Host) turnOn() (err error) {
	if h.booted != nil || h.retired {
		return nil
	}
	if h.booted, err = h.boot(); err != nil {
		return fmt.Errorf("booting host %d: %w", h.number, err)
	}
	return h.openDoor()
}

func (h *Host) turnOff() error {
	if h.door != nil {
		_ = h.door.Close()
	}
	if h.booted != nil {
		h.booted.end()
	}
	h.door, h.booted = nil, nil
	return h.moveDataDisk("")
}

// running boots the host on its first use, and returns nil if it is off.
func (h *Host) running() *boot {
	h.power.Lock()
	defer h.power.Unlock()
	if h.door != nil {
		h.fleet.check(h.turnOn())
	}
	return h.booted
}

// openDoor leads the host's address on this machine to the sshd in its jail.
func (h *Host) openDoor() (err error) {
	if h.door != nil {
		return nil
	}
	if h.door, err = loopback.Listen(h.Addr); err != nil {
		return err
	}
	go forward(h.door, func() (net.Conn, error) {
		h.mu.Lock()
		h.logins++
		h.mu.Unlock()
		return h.dialSSH()
	})
	return nil
}

func (h *Host) dialSSH() (net.Conn, error) {
	b := h.running()
	if b == nil {
		return nil, fmt.Errorf("host %d is off", h.number)
	}
	for {
		conn, err := b.jail.Dial(h.Addr)
		if err == nil {
			return conn, nil
		}
		select {
		case <-b.jail.Done():
			return nil, fmt.Errorf("the sshd of host %d has ended: %w", h.number, err)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// forward joins each connection of a listener to a new one, until the listener closes.
func forward(listener net.Listener, dial func() (net.Conn, error)) {
	serve(listener, func(client net.Conn) {
		server, err := dial()
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
	})
}

func serve(listener net.Listener, handle func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = conn.Close() }()
			handle(conn)
		}()
	}
}
