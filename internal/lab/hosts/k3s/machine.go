// Package k3s stands in for k3s. It reads a host's configuration and data
// folder, and starts, joins or refuses as upstream documents. A cluster's API is
// the lab's real control plane, or a fake. Begin with NewNetwork and Machine.Run.
package k3s

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"strings"
	"sync"
	"time"
)

// Machine is one boot of a host.
type Machine struct {
	Network *Network
	Root    *os.Root

	Hostname, IP, Arch, BootID string
	MemoryCgroup               bool
	// Listen opens an ip:port in the host's own network.
	Listen func(addr string) (net.Listener, error)
	// ReadStored reads a file of the host, also after this boot and from a disk that is not mounted.
	ReadStored func(name string) string

	mu sync.Mutex
	// pods is nil while none run.
	pods *pods
}

// Process is one start of k3s.
type Process struct {
	Version string
	// Args begin with server or agent.
	Args []string
	Env  map[string]string
	// Fault, if set, is a fatal error that it meets at once.
	Fault string

	Log   func(line string)
	Ready func()
}

// run is a Process on a Machine.
type run struct {
	*Machine
	Process
	config   config
	name     string
	isServer bool
	// exit ends the run with a fatal error.
	exit    context.CancelCauseFunc
	closers []func()

	cluster *Cluster
	// member is a server's name in its cluster's datastore.
	member string
}

// Run is k3s, until it fails or ctx ends.
func (m *Machine) Run(ctx context.Context, process Process) error {
	r := &run{Machine: m, Process: process}
	ctx, r.exit = context.WithCancelCause(ctx)
	defer r.exit(nil)
	r.log("info", "Starting k3s "+r.Version)
	err := r.start(ctx)
	if err == nil {
		r.log("info", "k3s is up and running")
		r.Ready()
		<-ctx.Done()
		err = context.Cause(ctx)
	}
	if !errors.Is(err, context.Canceled) {
		r.log("fatal", err.Error())
	}
	for _, closer := range r.closers {
		closer()
	}
	return err
}

func (r *run) start(ctx context.Context) (err error) {
	if len(r.Args) == 0 || r.Args[0] != "server" && r.Args[0] != "agent" {
		return fmt.Errorf("no help topic for %q", r.Args)
	}
	if r.config, err = readConfig(r.Root.FS(), r.Args[1:], r.Env); err != nil {
		return err
	}
	r.name, r.isServer = strings.ToLower(cmp.Or(r.config.text("node-name"), r.Hostname)), r.Args[0] == "server"
	steps := []func() error{r.checkMachine, r.joinAsAgent, r.registerNode}
	if r.isServer {
		steps = []func() error{r.checkMachine, r.openDatastore, r.serveAPI, r.awaitQuorum, r.registerNode}
	}
	for _, step := range steps {
		if err := r.untilDecided(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// waiting is an error after which k3s tries again, and does not exit.
type waiting string

func (w waiting) Error() string { return string(w) }

func (r *run) untilDecided(ctx context.Context, step func() error) error {
	var last waiting
	for {
		err := step()
		reason, waits := errors.AsType[waiting](err)
		if !waits {
			return err
		}
		if reason != last {
			last = reason
			r.log("error", string(reason))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (r *run) checkMachine() error {
	if r.Fault != "" {
		return errors.New(r.Fault)
	}
	if !r.MemoryCgroup {
		return errors.New(`failed to find memory cgroup (v2)`)
	}
	// These are the ports of the local load balancer and of the kubelet.
	for _, addr := range []string{"127.0.0.1:6444", "127.0.0.1:10250"} {
		listener, err := r.Listen(addr)
		if err != nil {
			return err
		}
		r.closers = append(r.closers, func() { _ = listener.Close() })
	}
	return nil
}

// secret gives a token, which its file overrides.
func (r *run) secret(flag string) (string, error) {
	file := r.config.text(flag + "-file")
	if file == "" {
		return r.config.text(flag), nil
	}
	if text := r.read(file); text != "" {
		return text, nil
	}
	return "", waiting(fmt.Sprintf("Waiting for file %q to be created", file))
}

// nodePassword is made on the first start, and lasts as long as the card.
func (m *Machine) nodePassword() (string, error) {
	const file = "/etc/rancher/node/password"
	password := cmp.Or(m.read(file), rand.Text())
	return password, m.write(file, password+"\n", 0o600)
}

func (r *run) log(level, message string) {
	r.Log(fmt.Sprintf("time=%q level=%s msg=%q", time.Now().Format(time.RFC3339), level, message))
}

// read gives nothing for a file that is not there.
func (m *Machine) read(name string) string {
	text, _ := m.Root.ReadFile(relative(name))
	return strings.TrimSpace(string(text))
}

func (m *Machine) write(name, text string, mode fs.FileMode) error {
	name = relative(name)
	return errors.Join(m.Root.MkdirAll(path.Dir(name), 0o755), m.Root.WriteFile(name, []byte(text), mode), m.Root.Chmod(name, mode))
}

// writeData writes files of the data folder, which only root may read.
func (r *run) writeData(files map[string]string) (err error) {
	for name, text := range files {
		err = errors.Join(err, r.write(r.config.data(name), text, 0o600))
	}
	return err
}
