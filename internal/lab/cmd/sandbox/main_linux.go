// Command sandbox is what the package sandbox runs on a Node: its first
// process, each container's parent, and the start of each container.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
	"github.com/pilotlight-sh/pilotlight/internal/lab/sandbox"
)

// Namespaces and capabilities belong to a thread, and /proc shows those of the first.
func init() { runtime.LockOSThread() }

func main() {
	err := errors.New("only the lab runs this program")
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "init":
		err = runInit(args[1])
	case len(args) == 3 && args[0] == "shim":
		err = runShim(args[1], args[2])
	case len(args) == 1 && args[0] == "container":
		err = runContainer()
	}
	fmt.Fprintln(os.Stderr, "failed to start the container:", err)
	os.Exit(sandbox.StartFailed)
}

// moveTo keeps /proc/PID/root from leading to this machine's root.
func moveTo(root string) error { return errors.Join(syscall.Chroot(root), os.Chdir("/")) }

func runInit(root string) error {
	signal.Ignore() // With SIGCHLD ignored, the kernel reaps the orphans.
	if err := moveTo(root); err != nil {
		return err
	}
	for {
		time.Sleep(time.Hour)
	}
}

// runShim exists because only a member of a PID namespace can make another within it.
func runShim(root, cgroupDir string) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	var spec sandbox.Spec
	input, err := io.ReadAll(os.Stdin)
	if err := errors.Join(err, json.Unmarshal(input, &spec)); err != nil {
		return err
	}
	cgroup, err := os.Open(cgroupDir)
	if err != nil {
		return err
	}
	kill, err := os.OpenFile(cgroupDir+"/cgroup.kill", os.O_WRONLY, 0)
	if err != nil {
		return fmt.Errorf("the lab needs Linux 5.14 or later: %w", err)
	}
	cmd := exec.Command("/proc/self/exe", "container")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	if !spec.HostPID {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWPID
	}
	if err := errors.Join(cmd.Start(), cgroup.Close(), moveTo(root)); err != nil {
		return err
	}
	go func() {
		for sig := range signals {
			_ = cmd.Process.Signal(sig)
		}
	}()
	_ = cmd.Wait()
	// What the command leaves behind would hold its output open.
	_, _ = kill.WriteString("1")
	os.Exit(process.Status(cmd.ProcessState))
	return nil
}
