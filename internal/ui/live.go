package ui

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const frameTime = 125 * time.Millisecond

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// live is the area at the bottom of the terminal that is redrawn in place.
// Between frames the cursor rests at the start of the line below it.
type live struct {
	size func() (width, height int)

	shown []string // the frame on the screen
	timer *time.Timer
	// width and height are the window's, as of the last frame.
	width, height int
}

// animate starts the redrawing, if it has not started yet.
func (u *UI) animate() {
	if u.live == nil || u.live.timer != nil {
		return
	}
	u.live.timer = time.AfterFunc(frameTime, func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.live == nil {
			return
		}
		if !u.prompting {
			u.draw("")
		}
		u.live.timer.Reset(frameTime)
	})
}

func (u *UI) closeLive() {
	if u.live == nil {
		return
	}
	if u.live.timer != nil {
		u.live.timer.Stop()
	}
	u.erase()
	u.live = nil
	if u.snapshot != nil { // they are easy to forget, and the tree has just vanished
		for _, o := range u.snapshot.Objects {
			if o.Health == report.Suspended {
				u.print(u.opts.Stderr, u.err.mark(o.Health)+" "+u.filter.line(labelled(o.String(), o.Message)))
			}
		}
	}
}

// draw prints permanent, whole lines that scroll away, and the frame below them.
func (u *UI) draw(permanent string) {
	width, height := u.live.size()
	if width != u.live.width || height != u.live.height {
		u.live.resize(width, height)
	}
	frame := u.frame(width-1, height-1) // a full line or screen would scroll
	u.live.replace(u.opts.Stderr, permanent, frame)
}

// resize accounts for the terminal's wrapping of the frame that it shows, and
// has every line of the next one drawn.
func (l *live) resize(width, height int) {
	var rows []string
	for _, line := range l.shown {
		rows = append(rows, make([]string, max((ansi.StringWidth(line)+width-1)/width, 1))...)
	}
	l.shown, l.width, l.height = rows, width, height
}

func (u *UI) erase() { u.live.replace(u.opts.Stderr, "", nil) }

// replace overwrites the old frame in one write, without blanking it first,
// so that nothing flickers. The cursor is hidden for that write only, and is
// thus visible however the process ends.
func (l *live) replace(w io.Writer, permanent string, frame []string) {
	if permanent == "" && slices.Equal(frame, l.shown) {
		return
	}
	var out strings.Builder
	out.WriteString(ansi.HideCursor + "\r")
	if len(l.shown) > 0 {
		out.WriteString(ansi.CursorUp(len(l.shown)))
	}
	if permanent != "" {
		out.WriteString(ansi.EraseScreenBelow + permanent)
	}
	for i, line := range frame {
		if permanent != "" || i >= len(l.shown) || l.shown[i] != line {
			out.WriteString(line + ansi.EraseLineRight)
		}
		out.WriteByte('\n')
	}
	out.WriteString(ansi.EraseScreenBelow + ansi.ShowCursor)
	l.shown = frame
	_, _ = io.WriteString(w, out.String()) // there is nowhere left to report it
}

// frame lays the running tasks and the latest Snapshot out within a window.
func (u *UI) frame(width, height int) []string {
	now := u.now()
	spin := u.err.paint(cyan, string(spinner[now.UnixMilli()/frameTime.Milliseconds()%int64(len(spinner))]))
	var lines []string
	for _, t := range u.tasks {
		text := spin + " " + u.filter.line(labelled(t.title, t.detail))
		lines = append(lines, fit(text, u.err.paint(faint, elapsed(now.Sub(t.started))), width))
	}
	if u.snapshot != nil {
		lines = append(lines, u.layout.foldedTree(*u.snapshot, spin, width, height-len(lines))...)
	}
	return lines[:min(len(lines), max(height, 0))]
}

// fit cuts text so that the suffix still finds room after it.
func fit(text, suffix string, width int) string {
	if suffix != "" {
		suffix = "  " + suffix
	}
	return ansi.Truncate(ansi.Truncate(text, max(width-ansi.StringWidth(suffix), 1), "…")+suffix, width, "")
}
