package ssh

import (
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// link is one connection to a host, from its login until it is lost.
type link struct {
	*ssh.Client
	wire *wire
}

// keepAlive makes a healthy host say something, however long a command is quiet.
func (l *link) keepAlive() {
	ticks := time.NewTicker(l.wire.silence / 8)
	defer ticks.Stop()
	for range ticks.C {
		if _, _, err := l.SendRequest("keepalive@openssh.com", true, nil); err != nil {
			return
		}
	}
}

// wire is a connection that fails when its host has sent nothing for too long.
// A host that loses its power says no goodbye.
type wire struct {
	net.Conn
	silence time.Duration
	lost    atomic.Bool
	// timedOut says that it was lost to silence.
	timedOut atomic.Bool

	mu     sync.Mutex
	paused bool
}

func (w *wire) Read(p []byte) (int, error) {
	w.renewDeadline()
	n, err := w.Conn.Read(p)
	if err != nil {
		if os.IsTimeout(err) {
			w.timedOut.Store(true)
		}
		_ = w.Close() // It ends a write that is stuck.
	}
	return n, err
}

func (w *wire) Close() error {
	w.lost.Store(true)
	return w.Conn.Close()
}

// pause stops the clock while the host waits for the user.
func (w *wire) pause(paused bool) {
	w.mu.Lock()
	w.paused = paused
	w.mu.Unlock()
	w.renewDeadline()
}

func (w *wire) renewDeadline() {
	w.mu.Lock()
	defer w.mu.Unlock()
	var deadline time.Time
	if !w.paused {
		deadline = time.Now().Add(w.silence)
	}
	_ = w.SetReadDeadline(deadline) // If it fails, so does Read.
}

// ip is not valid behind a jump host or a proxy.
func (w *wire) ip() (none netip.Addr) {
	if direct, ok := w.Conn.(*net.TCPConn); ok {
		return direct.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	}
	return none
}
