// Package jail runs a server as if on a machine of its own: it has its own
// root folder, processes, name and network, and its root user has no power over
// this machine. It needs root. Begin with Start.
package jail

import (
	_ "embed"
	"errors"
	"net"
	"os"
	"os/exec"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
)

//go:embed enter.sh
var enter string

// Config describes a jail.
type Config struct {
	// Root becomes /. It is the only folder of this machine that the jail can write to.
	Root string
	// Usr is laid over this machine's /usr. The jail has its own /usr/local.
	Usr string
	// ReadOnly has the files and folders to show, by their paths in the jail.
	ReadOnly map[string]string
	// MountPoints are folders of the jail, with no space in their paths, that look like disks of their own.
	MountPoints []string
	Hostname    string
	// Server is a command line of plain words, and LogFile takes its output.
	Server, LogFile string
}

// Jail is a running jail.
type Jail struct {
	init    *process.Process
	network *os.File
}

// Start returns before the server is ready. The jail ends with this process at the latest.
func Start(config Config) (s *Jail, err error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("the lab's hosts need root")
	}
	cmd := exec.Command("sh", "-c", enter, "lab-host", config.Root, config.Usr, strings.Join(config.MountPoints, " "), config.Hostname, config.Server)
	for target, source := range config.ReadOnly {
		cmd.Args = append(cmd.Args, source, target)
	}
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin"}
	s = &Jail{}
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

// Done is closed once the jail has ended.
func (s *Jail) Done() <-chan struct{} { return s.init.Done() }

// Kill ends every process in the jail, and waits for that.
func (s *Jail) Kill() {
	s.init.Kill()
	_ = s.network.Close()
}

// Dial connects to an ip:port of the jail's network.
func (s *Jail) Dial(addr string) (conn net.Conn, err error) {
	err = inNetwork(s.network, func() error {
		conn, err = net.Dial("tcp", addr)
		return err
	})
	return conn, err
}

// Listen opens an ip:port in the jail's network.
func (s *Jail) Listen(addr string) (listener net.Listener, err error) {
	err = inNetwork(s.network, func() error {
		listener, err = net.Listen("tcp", addr)
		return err
	})
	return listener, err
}
