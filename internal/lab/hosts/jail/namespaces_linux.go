package jail

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func newNamespaces() (*syscall.SysProcAttr, error) {
	return &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWNET}, nil
}

func openNetwork(pid int) (*os.File, error) { return os.Open(fmt.Sprintf("/proc/%d/ns/net", pid)) }

// inNetwork calls open on a thread that is in another network namespace. A socket stays in the one where it was made.
func inNetwork(network *os.File, open func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer func() { _ = own.Close() }()
	if err := join(network); err != nil {
		return errors.Join(net.ErrClosed, err)
	}
	defer func() {
		if err := join(own); err != nil {
			panic(err) // Other goroutines would use this thread.
		}
	}()
	return open()
}

func join(network *os.File) error {
	raw, err := network.SyscallConn()
	if err != nil {
		return err
	}
	var joinErr error
	err = raw.Control(func(fd uintptr) { joinErr = unix.Setns(int(fd), unix.CLONE_NEWNET) })
	return errors.Join(err, joinErr)
}
