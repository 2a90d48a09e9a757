package ssh

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Conn is root's shell on a host. If the connection is lost, the next command
// makes a new one, without a question to the user.
type Conn struct {
	dialer *Dialer
	route  route
	isJump bool

	mu   sync.Mutex
	link *link
	// refusal ended the first login, whose questions are not asked again.
	refusal error
}

// Address is the one that was dialled.
func (c *Conn) Address() Address { return c.route.typed }
func (c *Conn) String() string   { return c.route.typed.String() }

// Name is the host's name or IP address, after ~/.ssh/config.
func (c *Conn) Name() string { return c.route.Name }

// Events receives what there is to say about the host.
func (c *Conn) Events() report.Sink { return c.dialer.events }

// IP is where this machine has reached the host. It is not valid behind a jump host or a proxy.
func (c *Conn) IP() netip.Addr {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link.wire.ip()
}

func (c *Conn) open(ctx context.Context) (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refusal != nil || c.link != nil && !c.link.wire.lost.Load() {
		return c.link, c.refusal
	}
	opened, err := c.logIn(ctx, c.link != nil)
	if err == nil {
		c.link = opened
	} else if c.link == nil && report.CodeOf(err) != report.Failed {
		c.refusal = err
	}
	return opened, err
}

func (c *Conn) hangUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil {
		_ = c.link.Close() // Nothing is under way that could be lost.
	}
}

// Read is Run for a script that changes nothing.
func (c *Conn) Read(ctx context.Context, script string) ([]byte, error) {
	return c.run(ctx, script, nil)
}

// Run runs a script as root, in sh with `set -e`, and returns its standard
// output. The error of a script that fails holds an [*ExitError].
func (c *Conn) Run(ctx plan.WriteContext, script string, input []byte) ([]byte, error) {
	return c.run(ctx, script, input)
}

func (c *Conn) run(ctx context.Context, script string, input []byte) ([]byte, error) {
	if strings.Contains(script, "\x00") {
		return nil, report.Errorf(report.Usage, "a command for %s has a NUL character, which no shell can take", c).WithHint("take it out of the names and values that you gave")
	}
	l, err := c.open(ctx)
	if err != nil {
		return nil, err
	}
	passwords := c.sudoPasswords()
	defer passwords.end()
	for {
		var output []byte
		output, err = c.runOnce(ctx, l, passwords, io.MultiReader(strings.NewReader(asOneLine.Replace(prologue+script)+"\n"), bytes.NewReader(input)))
		if !errors.Is(err, errSudoGaveUp) {
			return output, c.explain(ctx, l, err)
		}
	}
}

func (c *Conn) runOnce(ctx context.Context, l *link, passwords *guesses, input io.Reader) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// Until the script has started, only hanging up ends a wait.
	keepLink := context.AfterFunc(ctx, func() { _ = l.wire.Close() })
	defer keepLink()
	session, err := l.NewSession()
	if err != nil {
		return nil, err
	}
	defer func() { go func() { _ = session.Close() }() }() // It may wait behind an upload to a host that is gone.
	var stdout bytes.Buffer
	session.Stdout = &stdout
	// The pipes fail only when they are asked for twice, or after the start.
	stdin, _ := session.StdinPipe()
	stderrPipe, _ := session.StderrPipe()
	if err := session.Start(launcher); err != nil {
		return nil, err
	}
	stderr := bufio.NewReader(stderrPipe)
	if err := c.becomeRoot(ctx, session, stdin, stderr, passwords); err != nil {
		return nil, err
	}
	keepLink()
	go func() {
		_, _ = io.Copy(stdin, input) // If the script has ended, its status says why.
		_ = stdin.Close()
	}()
	var said []byte
	ended := make(chan error, 1)
	go func() {
		said, _ = io.ReadAll(stderr)
		ended <- session.Wait()
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err = <-ended:
	}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		err = &ExitError{Status: exit.ExitStatus(), Stderr: string(said[max(0, len(said)-maxStderr):])}
	}
	_, output, _ := bytes.Cut(stdout.Bytes(), []byte(started)) // A login shell may greet.
	return output, err
}

func (c *Conn) explain(ctx context.Context, l *link, err error) error {
	if _, worded := errors.AsType[*report.Error](err); worded || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if exit, ok := errors.AsType[*ExitError](err); ok {
		hint := "mend that on the host, and run the command again"
		if strings.Contains(exit.Stderr, "No space left") {
			hint = "its disk is full: free some space, and run the command again"
		}
		return report.Errorf(report.Failed, "%w on %s, with status %d", exit, c, exit.Status).WithDetails(lastLines(exit.Stderr)...).WithHint("%s", hint)
	}
	if ctx.Err() != nil {
		return fmt.Errorf("while waiting for %s: %w", c, ctx.Err())
	}
	cause := "the connection was lost"
	if l.wire.timedOut.Load() {
		cause = "it has stopped answering"
	}
	_ = l.wire.Close()
	return report.Errorf(report.Failed, "%w %s any more: %s", ErrUnreachable, c, cause).
		WithHint("check its power and its network, and run the command again: it carries on where it stopped")
}

func lastLines(text string) []string {
	lines := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	return lines[max(0, len(lines)-10):]
}
