// Package editor has the user change a secret text in their own editor, and
// leaves no copy of it behind.
package editor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/google/shlex"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Editor is a program, and the terminal that it runs on.
type Editor struct {
	command []string
	stdin   io.Reader
	screen  io.Writer
}

// Find takes the editor that VISUAL or EDITOR names, or else one that most systems have.
func Find(stdin io.Reader, screen io.Writer) (Editor, error) {
	named := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"))
	candidates := [][]string{{"editor"}, {"nano"}, {"vi"}, {"notepad"}}
	if named != "" {
		words, _ := shlex.Split(named) // What does not split may still be a program's path.
		candidates = [][]string{{named}, words}
	}
	for _, command := range candidates {
		if len(command) > 0 {
			if _, err := exec.LookPath(command[0]); err == nil {
				return Editor{command, stdin, screen}, nil
			}
		}
	}
	return Editor{}, report.Errorf(report.Usage, "cannot find the editor %s", cmp.Or(named, "nano or vi")).
		WithHint("name one in VISUAL or EDITOR, as in `EDITOR=nano` or `EDITOR='code --wait'`")
}

// Edit returns what the file held when the editor ended, also with an error. The
// file lies in a private folder, in memory where the system has such a place. The
// folder goes with all that the editor has put there, also on a signal.
func (e Editor) Edit(ctx context.Context, name string, text []byte) (edited []byte, err error) {
	// Until the folder is gone, no signal may end the process, not even a second one.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	folder, err := privateFolder()
	if err != nil {
		return text, fmt.Errorf("cannot make a folder for the editor's file: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	file := filepath.Join(folder, name)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		return text, fmt.Errorf("cannot write the editor's file: %w", err)
	}

	runErr := e.run(ctx, file)
	if edited, err = os.ReadFile(file); err != nil {
		edited = text
	}
	switch {
	case ctx.Err() != nil:
		return edited, context.Canceled
	case runErr != nil:
		return edited, report.Errorf(report.Failed, "the editor %s has failed, so nothing was committed: %w", e.command[0], runErr).
			WithHint("run the command again, or name another editor in VISUAL or EDITOR")
	}
	return edited, err
}

func (e Editor) run(ctx context.Context, file string) error {
	program := exec.CommandContext(ctx, e.command[0], append(e.command[1:len(e.command):len(e.command)], file)...)
	program.Stdin, program.Stdout, program.Stderr = e.stdin, e.screen, e.screen
	// It gets the time to restore the terminal.
	program.Cancel, program.WaitDelay = func() error { return program.Process.Signal(syscall.SIGTERM) }, 2*time.Second
	if err := program.Run(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

func privateFolder() (string, error) {
	if runtime.GOOS == "linux" {
		for _, inMemory := range []string{os.Getenv("XDG_RUNTIME_DIR"), "/dev/shm"} {
			if inMemory == "" {
				continue
			}
			if folder, err := os.MkdirTemp(inMemory, "pilotlight-"); err == nil {
				return folder, nil
			}
		}
	}
	return os.MkdirTemp("", "pilotlight-")
}
