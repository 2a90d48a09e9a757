package ui

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// style is a parameter of the terminal's "select graphic rendition" sequence.
// Only the basic colours are used, since every theme keeps those readable.
type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

// palette says what a stream takes. The zero value gives plain lines of any length.
type palette struct {
	coloured bool
	// width is where prose wraps.
	width int
}

func paletteFor(w io.Writer) palette {
	_, ok := terminal(w)
	return palette{coloured: ok && !dumb() && os.Getenv("NO_COLOR") == "", width: Width(w)}
}

func (p palette) paint(s style, text string) string {
	if !p.coloured || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// mark tells the states apart with or without colour.
func (p palette) mark(h report.Health) string {
	switch h {
	case report.Healthy:
		return p.paint(green, "✓")
	case report.Failing:
		return p.paint(red, "✗")
	case report.Waiting:
		return p.paint(faint, "·")
	case report.Suspended:
		return p.paint(yellow, "-")
	default:
		return p.paint(cyan, "…")
	}
}

// elapsed is short and of steady width: 7s, 2m05s, 3h10m, 12d.
func elapsed(d time.Duration) string {
	seconds := max(int(d.Seconds()), 0) // the cluster's clock may be ahead
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", seconds)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", seconds/60, seconds%60)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh%02dm", seconds/3600, seconds/60%60)
	default:
		return fmt.Sprintf("%dd", seconds/86400)
	}
}

// labelled gives "label: text", or the label alone.
func labelled(label, text string) string {
	if text == "" {
		return label
	}
	return label + ": " + text
}
