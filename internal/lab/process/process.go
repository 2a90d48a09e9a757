// Package process starts programs that cannot outlive the process that started
// them, however it ends. Begin with Start; NewSweeper covers their descendants
// and files.
package process

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// Process is a running program and the process group that it leads.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs cmd in a new process group, which is killed when cmd exits.
func Start(cmd *exec.Cmd) (*Process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	dieWithParent(cmd.SysProcAttr)
	// A child that is left behind may hold cmd's output open.
	cmd.WaitDelay = 10 * time.Second

	p := &Process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The kernel signals the child when the thread that forked it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err != nil {
			return
		}
		_ = cmd.Wait() // ExitCode reports it.
		p.Signal(syscall.SIGKILL)
		close(p.done)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// StartLogged is Start with both outputs appended to a file.
func StartLogged(cmd *exec.Cmd, logFile string) (*Process, error) {
	log, err := os.OpenFile(logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr = log, log
	return Start(cmd)
}

// Done is closed once the program has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitCode waits for the program and returns its status as a shell would: 128+N for signal N.
func (p *Process) ExitCode() int {
	<-p.done
	return Status(p.cmd.ProcessState)
}

// Status is the exit status of a program that has ended, as a shell gives it.
func Status(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// PID returns the program's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends sig to the program's process group.
func (p *Process) Signal(sig syscall.Signal) {
	select {
	case <-p.done:
	default:
		_ = syscall.Kill(-p.cmd.Process.Pid, sig)
	}
}

// Kill ends the program at once and waits for it. A nil Process is already dead.
func (p *Process) Kill() {
	if p != nil {
		p.Signal(syscall.SIGKILL)
		<-p.done
	}
}
