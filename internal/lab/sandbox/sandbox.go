package sandbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
)

// Node is what a machine's containers have in common.
type Node struct {
	// Cgroup is the folder of its topmost cgroup.
	Cgroup string

	program, root string
	init          *process.Process
	sweeper       *process.Sweeper
}

// Open boots a Node whose files are in root. Program is the built ../cmd/sandbox.
func Open(program, root string) (*Node, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("the lab needs root to run this pod: run it again under sudo")
	}
	parent, err := ownCgroup()
	if err != nil {
		return nil, err
	}
	n := &Node{program: program, root: root}
	if n.Cgroup, err = os.MkdirTemp(parent, "pilotlight-lab-"); err != nil {
		return nil, fmt.Errorf("the lab needs to make cgroups to run this pod: %w", err)
	}
	if n.sweeper, err = process.NewCgroupSweeper(n.Cgroup); err != nil {
		return nil, errors.Join(err, os.Remove(n.Cgroup))
	}
	if err = os.Chmod(n.Cgroup, 0o755); err == nil {
		n.init, err = n.startInit()
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Close kills all that runs on the Node.
func (n *Node) Close() error {
	n.init.Kill()
	return n.sweeper.Sweep()
}

// ownCgroup finds this process's folder in cgroup v2, which some machines mount beside v1.
func ownCgroup() (string, error) {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	_, path, _ := strings.Cut("\n"+string(memberships), "\n0::")
	for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		dir := filepath.Join(mount, strings.TrimSpace(path))
		if _, err := os.Stat(filepath.Join(dir, "cgroup.controllers")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the lab needs cgroup v2 under /sys/fs/cgroup to run this pod")
}

// Container is a command that has started on a Node.
type Container struct {
	// shim is the command's parent, which passes signals in and the exit status out.
	shim   *exec.Cmd
	cgroup string
	done   chan struct{}
}

// Start runs a container in a new cgroup, which it names from the Node's topmost.
func (n *Node) Start(spec Spec, cgroup string, stdout, stderr io.Writer) (*Container, error) {
	c := &Container{cgroup: filepath.Join(n.Cgroup, cgroup), done: make(chan struct{})}
	cgroups := Mount{Source: c.cgroup, Target: "/sys/fs/cgroup", ReadOnly: true}
	if spec.Privileged {
		cgroups.Source, cgroups.ReadOnly = n.Cgroup, false
	}
	spec.Mounts = append([]Mount{{Source: "/sys", Target: "/sys", ReadOnly: true}, cgroups}, spec.Mounts...)
	input, err := json.Marshal(spec)
	if err := errors.Join(err, os.MkdirAll(c.cgroup, 0o755)); err != nil {
		return nil, err
	}
	c.shim = n.command("shim", n.root, c.cgroup)
	c.shim.Stdin, c.shim.Stdout, c.shim.Stderr = bytes.NewReader(input), stdout, stderr
	// A process that has left the cgroup may hold the output open.
	c.shim.WaitDelay = 10 * time.Second
	if err := n.startWithin(c.shim); err != nil {
		return nil, err
	}
	go func() {
		_ = c.shim.Wait() // ExitCode reports it.
		c.killCgroup()
		_ = os.Remove(c.cgroup) // Close removes what is still busy.
		close(c.done)
	}()
	return c, nil
}

func (n *Node) command(args ...string) *exec.Cmd {
	cmd := exec.Command(n.program, args...)
	cmd.Env, cmd.Dir = []string{"GOMAXPROCS=1"}, "/"
	return cmd
}

// Done is closed once the command has exited and its output has been written.
func (c *Container) Done() <-chan struct{} { return c.done }

// ExitCode waits for the command and returns its status as a shell would.
func (c *Container) ExitCode() int {
	<-c.done
	return process.Status(c.shim.ProcessState)
}

// Signal sends SIGTERM or SIGINT to the command alone.
func (c *Container) Signal(sig syscall.Signal) { _ = c.shim.Process.Signal(sig) }

// Kill ends every process of the container and waits for the command.
func (c *Container) Kill() {
	// The shim may not have started the command yet.
	for {
		c.killCgroup()
		select {
		case <-c.done:
			return
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (c *Container) killCgroup() {
	_ = os.WriteFile(filepath.Join(c.cgroup, "cgroup.kill"), []byte("1"), 0) // It may be gone.
}

// Processes returns this machine's IDs of the container's processes.
func (c *Container) Processes() []int {
	listed, _ := os.ReadFile(filepath.Join(c.cgroup, "cgroup.procs")) // It goes with the last of them.
	var pids []int
	for field := range strings.FieldsSeq(string(listed)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}
