// Package loopback gives the lab its network: a private address in 127.0.0.0/8
// (NewHost), certificates for it (NewAuthority) and HTTPS servers that can be
// stopped, started and intercepted (Serve).
package loopback

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
	"time"
)

// Host is a loopback address that one lab has to itself, so that a port which
// it finds free stays free until a child process binds it.
type Host struct {
	IP string

	mu    sync.Mutex
	taken map[string]bool
}

// NewHost picks a random address from 127.64.0.0 up.
func NewHost() *Host {
	ip := fmt.Sprintf("127.%d.%d.%d", 64+rand.IntN(191), rand.IntN(256), 1+rand.IntN(254))
	return &Host{IP: ip, taken: map[string]bool{}}
}

// Reserve returns a free ip:port that it has never returned before.
func (h *Host) Reserve() (string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for {
		listener, err := net.Listen("tcp", net.JoinHostPort(h.IP, "0"))
		if err != nil {
			return "", err
		}
		addr := listener.Addr().String()
		if err := listener.Close(); err != nil {
			return "", err
		}
		if !h.taken[addr] {
			h.taken[addr] = true
			return addr, nil
		}
	}
}

// Listen takes an address that this process may have just let go of. A child that
// is being started holds a copy of every socket for a moment.
func Listen(addr string) (net.Listener, error) {
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if listener, err := net.Listen("tcp", addr); !errors.Is(err, syscall.EADDRINUSE) || time.Now().After(deadline) {
			return listener, err
		}
	}
}
