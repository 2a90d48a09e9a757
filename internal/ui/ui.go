// Package ui owns the terminal: it is the only package that prints. Results
// go to stdout and progress to stderr, live on a terminal and as plain lines
// elsewhere. All text passes through one filter, which masks announced secrets
// and removes control characters. Start with New.
package ui

import (
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Options are the process's streams.
type Options struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Verbose shows Debug messages.
	Verbose bool
}

// look is what all text goes through. UI's lock guards the filter.
type look struct {
	// out and err colour the text of stdout and stderr.
	out, err palette
	filter   filter
	now      func() time.Time
}

// layout turns results into lines, and prints nothing.
type layout struct{ *look }

// UI shows events and results. Its methods may be called concurrently.
type UI struct {
	*look
	opts   Options
	layout layout

	mu       sync.Mutex
	tasks    []*task
	snapshot *report.Snapshot
	journal  journal
	live     *live // nil unless stderr is a terminal
	// held is the output that waits for an open prompt to be answered.
	held      []func()
	prompting bool
	editor    *term.Terminal
}

// New returns a UI on the given streams. Call Close when the work is done.
func New(opts Options) *UI {
	s := &look{out: paletteFor(opts.Stdout), err: paletteFor(opts.Stderr), now: time.Now}
	u := &UI{look: s, opts: opts, layout: layout{s}}
	if fd, ok := terminal(opts.Stderr); ok && !dumb() {
		u.live = &live{size: func() (int, int) { return sizeOf(fd) }}
	}
	return u
}

// Close removes the live area. Later events are printed as plain lines.
func (u *UI) Close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closeLive()
}

// print writes whole lines above the live area. The caller holds the lock.
func (u *UI) print(w io.Writer, lines ...string) {
	if len(lines) > 0 {
		_ = u.write(w, strings.Join(lines, "\n")+"\n") // there is nowhere left to report it
	}
}

func (u *UI) write(w io.Writer, text string) error {
	if u.prompting {
		u.held = append(u.held, func() { _ = u.write(w, text) })
		return nil
	}
	if u.live != nil && len(u.live.shown) > 0 {
		if w == u.opts.Stderr {
			u.draw(text)
			return nil
		}
		u.erase()
		defer u.draw("")
	}
	_, err := io.WriteString(w, text)
	return err
}

// terminal returns the descriptor of a stream that is a terminal.
func terminal(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	fd = int(file.Fd())
	return fd, term.IsTerminal(fd)
}

func dumb() bool { return os.Getenv("TERM") == "dumb" }

// sizeOf assumes 80 by 24 for a terminal that reports no size, such as a serial console.
func sizeOf(fd int) (width, height int) {
	width, height, err := term.GetSize(fd)
	if err != nil || width == 0 || height == 0 {
		return 80, 24
	}
	return width, height
}
