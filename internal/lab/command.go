package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
)

// Command is a program that is about to run in the lab. Its setters chain.
type Command struct {
	lab *Lab
	cmd *exec.Cmd
}

// Result is what a command printed, and its exit status: 128+N if signal N ended it.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("exit status %d\n--- stdout\n%s--- stderr\n%s", r.Code, r.Stdout, r.Stderr)
}

// Command prepares pilotlight, kubectl, sops, flux-operator or any other program,
// with Env as its environment and the lab's HOME as its folder.
func (l *Lab) Command(name string, args ...string) *Command {
	l.t.Helper()
	if name == "pilotlight" || slices.Contains(userPrograms, name) {
		name = l.Program(name)
	} else if filepath.Ext(name) == ".sh" {
		l.Program("pilotlight") // The project's scripts call it.
	}
	cmd := exec.Command(name, args...)
	cmd.Env, cmd.Dir = l.Env(), l.path("home")
	return &Command{lab: l, cmd: cmd}
}

// Pilotlight runs pilotlight to its end.
func (l *Lab) Pilotlight(args ...string) Result {
	l.t.Helper()
	return l.Command("pilotlight", args...).Run()
}

// Kubectl runs kubectl, which must succeed, and returns its output.
func (l *Lab) Kubectl(args ...string) string {
	l.t.Helper()
	return l.Command("kubectl", args...).Expect(0).Stdout
}

// Apply puts YAML documents into the cluster by server-side apply.
func (l *Lab) Apply(documents string) {
	l.t.Helper()
	l.Command("kubectl", "apply", "--server-side", "--validate=false", "-f", "-").Stdin(documents).Expect(0)
}

// Env sets variables, each given as NAME=value.
func (c *Command) Env(variables ...string) *Command {
	c.cmd.Env = append(c.cmd.Env, variables...)
	return c
}

// Unset removes variables by name.
func (c *Command) Unset(names ...string) *Command {
	for _, name := range names {
		c.cmd.Env = without(c.cmd.Env, name+"=")
	}
	return c
}

// Stdin gives the command its input.
func (c *Command) Stdin(text string) *Command {
	c.cmd.Stdin = strings.NewReader(text)
	return c
}

// Dir sets the folder that the command runs in.
func (c *Command) Dir(dir string) *Command {
	c.cmd.Dir = dir
	return c
}

// Run runs the command to its end.
func (c *Command) Run() Result {
	c.lab.t.Helper()
	return c.Start().Wait()
}

// Expect runs the command and fails the test unless it exits with code.
func (c *Command) Expect(code int) Result {
	c.lab.t.Helper()
	result := c.Run()
	if result.Code != code {
		c.lab.t.Fatalf("%s: want exit status %d, got %s", c, code, result)
	}
	return result
}

func (c *Command) String() string {
	return strings.Join(append([]string{filepath.Base(c.cmd.Path)}, c.cmd.Args[1:]...), " ")
}

// Running is a command that has started. Signal and Kill end it early.
type Running struct {
	*process.Process
	command        *Command
	stdout, stderr output
}

// Start runs the command in the background, until the test ends at the latest.
func (c *Command) Start() *Running {
	l := c.lab
	l.t.Helper()
	r := &Running{command: c}
	c.cmd.Stdout, c.cmd.Stderr = &r.stdout, &r.stderr
	var err error
	r.Process, err = process.Start(c.cmd)
	l.must(err)
	l.t.Cleanup(r.Kill)
	return r
}

// Wait returns the command's result. It fails the test if that takes more than ten minutes.
func (r *Running) Wait() Result {
	l := r.command.lab
	l.t.Helper()
	select {
	case <-r.Done():
	case <-time.After(2 * patience):
		l.t.Fatalf("%s is still running after %s:\n%s", r.command, 2*patience, r.Stderr())
	}
	return Result{Stdout: r.Stdout(), Stderr: r.Stderr(), Code: r.ExitCode()}
}

// Stdout returns the command's standard output so far.
func (r *Running) Stdout() string { return r.stdout.String() }

// Stderr returns the command's standard error so far.
func (r *Running) Stderr() string { return r.stderr.String() }

// Usage waits for the command and returns its exit state, which holds its processor time and peak memory.
func (r *Running) Usage() *os.ProcessState {
	<-r.Done()
	return r.command.cmd.ProcessState
}

// output is a buffer that can be read while a command writes to it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
