package ui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/term"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Interactive reports whether there is a terminal to ask questions on.
func (u *UI) Interactive() bool {
	_, in := terminal(u.opts.Stdin)
	_, out := terminal(u.opts.Stderr)
	return in && out
}

// ResultsOnTerminal reports whether stdout is seen, rather than kept.
func (u *UI) ResultsOnTerminal() bool {
	_, seen := terminal(u.opts.Stdout)
	return seen
}

// Reason says on stderr why a question follows. It leaves out the hints, which
// are about flags.
func (u *UI) Reason(err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, problem := range report.Split(err) {
		text := strings.Join(append([]string{problem.Error()}, problem.Details...), "\n")
		u.print(u.opts.Stderr, u.err.hang(u.err.paint(yellow, "!")+" ", "  ", u.filter.text(text)))
	}
}

// Proposal shows on stderr the changes that a question is about.
func (u *UI) Proposal(title string, changes []report.Change, diffs bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.print(u.opts.Stderr, "", u.err.paint(bold, u.filter.line(title)))
	u.print(u.opts.Stderr, u.layout.planLines(u.err, "  ", changes, diffs)...)
}

// Confirm asks a question to which the answer is no unless it is yes.
func (u *UI) Confirm(ctx context.Context, question string) (bool, error) {
	answer, err := u.Ask(ctx, question+" [y/N]")
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes"), err
}

// Ask reads one line. Ctrl-C and Ctrl-D give context.Canceled.
func (u *UI) Ask(ctx context.Context, question string) (string, error) {
	answer, err := u.prompt(ctx, question, func(editor *term.Terminal, prompt string) (string, error) {
		editor.SetPrompt(prompt)
		return editor.ReadLine()
	})
	return strings.TrimSpace(answer), err
}

// AskHidden reads one line without an echo.
func (u *UI) AskHidden(ctx context.Context, question string) (string, error) {
	return u.prompt(ctx, question, (*term.Terminal).ReadPassword)
}

// AskSecret is AskHidden for an answer that is to be masked in later output.
func (u *UI) AskSecret(ctx context.Context, question string) (string, error) {
	answer, err := u.AskHidden(ctx, question)
	u.Event(report.Secret{Value: answer})
	return answer, err
}

func (u *UI) prompt(ctx context.Context, question string, read func(*term.Terminal, string) (string, error)) (string, error) {
	if !u.Interactive() {
		return "", report.Errorf(report.Usage, "cannot ask %q without a terminal", question).
			WithHint("give the answer as an option; --help lists them")
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	prompt := u.openPrompt(question)
	defer u.closePrompt()

	// In raw mode Ctrl-C is a key, so the terminal is restored on every path.
	fd, _ := terminal(u.opts.Stdin)
	state, err := term.MakeRaw(fd)
	if err != nil {
		return "", fmt.Errorf("cannot read from the terminal: %w", err)
	}
	defer func() { _ = term.Restore(fd, state) }() // it fails only if the terminal is gone
	_ = u.editor.SetSize(sizeOf(fd))

	var answer string
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = read(u.editor, prompt)
		done <- err
	}()
	select {
	case err = <-done:
		if err == nil {
			return answer, nil
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	_, _ = io.WriteString(u.opts.Stderr, "\r\n")
	if errors.Is(err, io.EOF) {
		return "", context.Canceled
	}
	return "", err
}

// openPrompt makes way for a question and returns its last line.
func (u *UI) openPrompt(question string) string {
	u.mu.Lock()
	defer u.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(u.filter.text(question)), "\n")
	u.print(u.opts.Stderr, lines[:len(lines)-1]...)
	if u.live != nil {
		u.erase()
	}
	u.prompting = true
	if u.editor == nil { // one for all prompts, since it buffers what is typed ahead
		u.editor = term.NewTerminal(struct {
			io.Reader
			io.Writer
		}{u.opts.Stdin, u.opts.Stderr}, "")
	}
	return lines[len(lines)-1] + " "
}

func (u *UI) closePrompt() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.prompting = false
	for _, write := range u.held {
		write()
	}
	u.held = nil
}
