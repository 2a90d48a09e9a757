package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
)

var stopSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}

// Exec runs a command in a fresh lab, stops the lab and returns the command's exit status.
func Exec(command []string) (status int, err error) {
	if err := buildPilotlight(); err != nil {
		return 0, err
	}
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals...)
	defer stop()

	r := &rig{noNetwork: os.Getenv("LAB_NO_NETWORK") != ""}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.open(ctx); err != nil {
		return 0, err
	}
	if keepFolder() {
		fmt.Fprintln(os.Stderr, "lab: the lab's folder is", r.Dir)
	}
	if err := r.startHosts(nil, nil); err != nil {
		return 0, err
	}
	if err := r.serveOrders(); err != nil {
		return 0, err
	}
	return r.run(command)
}

func (r *rig) run(command []string) (int, error) {
	// env looks the command up in the lab's PATH, and exits 127 if it is not there.
	cmd := exec.Command("env", append([]string{"--"}, command...)...)
	cmd.Env = append(withoutRealSettings(os.Environ()), r.variables()...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if group, err := unix.IoctlGetInt(0, unix.TIOCGPGRP); err == nil && group == syscall.Getpgrp() {
		// The command gets a process group of its own, so it must be lent the terminal.
		cmd.SysProcAttr = &syscall.SysProcAttr{Foreground: true}
		defer func() {
			signal.Ignore(syscall.SIGTTOU)
			_ = unix.IoctlSetPointerInt(0, unix.TIOCSPGRP, group)
		}()
	}

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, stopSignals...)
	running, err := process.Start(cmd)
	if err != nil {
		return 0, err
	}
	defer running.Kill()
	if err := r.sweeper.Add(running); err != nil {
		return 0, err
	}
	for {
		select {
		case sig := <-signals:
			running.Signal(sig.(syscall.Signal))
		case <-running.Done():
			return running.ExitCode(), nil
		}
	}
}
