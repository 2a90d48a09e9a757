// Package sandbox runs a server as if on a machine of its own: it has its own
// root folder, processes, name and network, and its root user has no power over
// this machine. It needs root. Begin with Start.
package sandbox

import (
	_ "embed"
	"errors"
	"net"
	"os"
	"os/exec"

	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
)

//go:embed enter.sh
var enter string

// Config describes a sandbox.
type Config struct {
	// Root becomes /. It is the only folder of this machine that the sandbox can write to.
	Root string
	// Usr is laid over this machine's /usr. The sandbox has its own /usr/local.
	Usr string
	// ReadOnly has the files and folders to show, by their paths in the sandbox.
	ReadOnly map[string]string
	// MountPoint, if set, is a folder of the sandbox that looks like a disk of its own.
	MountPoint string
	Hostname   string
	// Server is a command line of plain words, and LogFile takes its output.
	Server, LogFile string
}

// Sandbox is a running sandbox.
type Sandbox struct {
	init    *process.Process
	network *os.File
}

// Start returns before the server is ready. The sandbox ends with this process at the latest.
func Start(config Config) (s *Sandbox, err error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("the lab's hosts need root")
	}
	cmd := exec.Command("sh", "-c", enter, "lab-host", config.Root, config.Usr, config.MountPoint, config.Hostname, config.Server)
	for target, source := range config.ReadOnly {
		cmd.Args = append(cmd.Args, source, target)
	}
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin"}
	s = &Sandbox{}
	if cmd.SysProcAttr, err = newNamespaces(); err != nil {
		return nil, err
	}
	if s.init, err = process.StartLogged(cmd, config.LogFile); err != nil {
		return nil, err
	}
	if s.network, err = openNetwork(s.init.PID()); err != nil {
		s.init.Kill()
		return nil, err
	}
	return s, nil
}

// Done is closed once the sandbox has ended.
func (s *Sandbox) Done() <-chan struct{} { return s.init.Done() }

// Kill ends every process in the sandbox, and waits for that.
func (s *Sandbox) Kill() {
	s.init.Kill()
	_ = s.network.Close()
}

// Dial connects to an ip:port of the sandbox's network.
func (s *Sandbox) Dial(addr string) (conn net.Conn, err error) {
	err = inNetwork(s.network, func() error {
		conn, err = net.Dial("tcp", addr)
		return err
	})
	return conn, err
}

// Listen opens an ip:port in the sandbox's network.
func (s *Sandbox) Listen(addr string) (listener net.Listener, err error) {
	err = inNetwork(s.network, func() error {
		listener, err = net.Listen("tcp", addr)
		return err
	})
	return listener, err
}
