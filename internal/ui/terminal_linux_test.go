package ui

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"github.com/pilotlight-sh/pilotlight/internal/lab/console"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func terminalUI(t *testing.T, term, noColor string) (*UI, *console.Console) {
	t.Helper()
	t.Setenv("TERM", term)
	t.Setenv("NO_COLOR", noColor)
	c := console.Open(t)
	u := New(Options{Stdin: c.TTY, Stdout: c.TTY, Stderr: c.TTY})
	t.Cleanup(u.Close)
	return u, c
}

func TestTerminalStyles(t *testing.T) {
	for _, test := range []struct {
		term, noColor string
		colour, live  bool
	}{{"xterm", "", true, true}, {"xterm", "1", false, true}, {"dumb", "", false, false}} {
		u, c := terminalUI(t, test.term, test.noColor)
		u.Event(report.Task{Title: "operator"})
		c.Await("operator")
		u.Close()
		u.Println("the end")
		c.Await("the end")
		erased := strings.Contains(c.Seen(), ansi.CursorUp(1)+ansi.EraseScreenBelow+ansi.ShowCursor+"the end")
		if colour := strings.Contains(c.Seen(), "\x1b[0m"); colour != test.colour || erased != test.live {
			t.Errorf("%+v: got %q", test, c.Seen())
		}
	}
}

func TestSecretPrompt(t *testing.T) {
	for name, test := range map[string]struct {
		keys, answer string
		err          error
	}{
		"answered":  {keys: "open sesame\r", answer: "open sesame"},
		"Ctrl-C":    {keys: "open ses\x03", err: context.Canceled},
		"cancelled": {err: context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			u, c := terminalUI(t, "xterm", "")
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			done := make(chan struct{})
			go func() {
				defer close(done)
				if answer, err := u.AskSecret(ctx, "Token:"); answer != test.answer || !errors.Is(err, test.err) {
					t.Errorf("got %q, %v", answer, err)
				}
			}()
			c.Await("Token:")
			u.Event(report.Message{Level: report.Info, Text: "meanwhile"})
			if c.Type(test.keys); test.keys == "" {
				cancel()
			}
			<-done
			u.Println(test.answer + " the end")
			c.Await("the end")
			if strings.Contains(c.Seen(), "open") || !strings.Contains(c.Seen(), "\nmeanwhile") {
				t.Errorf("got %q", c.Seen())
			}
			if !c.Echoes() {
				t.Error("the echo is still off")
			}
		})
	}
}
