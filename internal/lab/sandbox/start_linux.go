package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
)

// startInit starts the Node's first process. When it dies, the kernel kills all the others.
func (n *Node) startInit() (*process.Process, error) {
	cgroup, err := os.Open(n.Cgroup)
	if err != nil {
		return nil, err
	}
	defer func() { _ = cgroup.Close() }()
	cmd := n.command("init", n.root)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	return process.Start(cmd)
}

// startWithin starts cmd in the Node's PID namespace, and in its cgroup, which cmd takes for the root.
func (n *Node) startWithin(cmd *exec.Cmd) error {
	cgroup, err := os.Open(n.Cgroup)
	if err != nil {
		return err
	}
	defer func() { _ = cgroup.Close() }()
	pids, err := os.Open(fmt.Sprintf("/proc/%d/ns/pid", n.init.PID()))
	if err != nil {
		return err
	}
	defer func() { _ = pids.Close() }()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Unshareflags: unix.CLONE_NEWCGROUP, UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}

	started := make(chan error)
	go func() {
		// The thread is never unlocked, so it ends here and starts nothing else in the namespace.
		runtime.LockOSThread()
		err := unix.Setns(int(pids.Fd()), unix.CLONE_NEWPID)
		if err == nil {
			err = cmd.Start()
		}
		started <- err
	}()
	return <-started
}
