package ui

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sys/unix"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// console is the user's side of a pseudo-terminal.
type console struct {
	t         *testing.T
	user, tty *os.File
	seen      string
}

func terminalUI(t *testing.T, term, noColor string) (*UI, *console) {
	t.Helper()
	t.Setenv("TERM", term)
	t.Setenv("NO_COLOR", noColor)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK, 0)
	must(err)
	c := &console{t: t, user: os.NewFile(uintptr(fd), "ptmx")}
	must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	must(err)
	c.tty, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	must(c.user.SetReadDeadline(time.Now().Add(time.Minute)))
	u := New(Options{Stdin: c.tty, Stdout: c.tty, Stderr: c.tty})
	t.Cleanup(func() {
		u.Close()
		must(errors.Join(c.user.Close(), c.tty.Close()))
	})
	return u, c
}

// await reads until text has been shown.
func (c *console) await(text string) {
	c.t.Helper()
	for buffer := make([]byte, 4096); !strings.Contains(c.seen, text); {
		n, err := c.user.Read(buffer)
		if err != nil {
			c.t.Fatalf("no %q in %q: %v", text, c.seen, err)
		}
		c.seen += string(buffer[:n])
	}
}

func TestTerminalStyles(t *testing.T) {
	for _, test := range []struct {
		term, noColor string
		colour, live  bool
	}{{"xterm", "", true, true}, {"xterm", "1", false, true}, {"dumb", "", false, false}} {
		u, c := terminalUI(t, test.term, test.noColor)
		u.Event(report.Task{Title: "operator"})
		c.await("operator")
		u.Close()
		u.Println("the end")
		c.await("the end")
		erased := strings.Contains(c.seen, ansi.CursorUp(1)+ansi.EraseScreenBelow+ansi.ShowCursor+"the end")
		if colour := strings.Contains(c.seen, "\x1b[0m"); colour != test.colour || erased != test.live {
			t.Errorf("%+v: got %q", test, c.seen)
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
			c.await("Token:")
			u.Event(report.Message{Level: report.Info, Text: "meanwhile"})
			if _, err := c.user.WriteString(test.keys); err != nil || test.keys == "" {
				cancel()
			}
			<-done
			u.Println(test.answer + " the end")
			c.await("the end")
			if strings.Contains(c.seen, "open") || !strings.Contains(c.seen, "\nmeanwhile") {
				t.Errorf("got %q", c.seen)
			}
			if state, err := unix.IoctlGetTermios(int(c.tty.Fd()), unix.TCGETS); err != nil || state.Lflag&unix.ECHO == 0 {
				t.Errorf("the echo is still off: %v", err)
			}
		})
	}
}
