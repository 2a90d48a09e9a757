package ui

import (
	"io"
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

var (
	// word takes the spaces before it, and all that stands in backticks as one piece.
	word = regexp.MustCompile(" *(?:`[^`]*`|[^ ])+")
	// verbatim matches the lines that people copy or compare: indented ones, and commands.
	verbatim = regexp.MustCompile(`^(\s|sudo |kubectl |pilotlight [a-z -]+$|pilotlight \S+ -)`)
)

// Width is the number of columns of a stream, or 0 if it is no terminal.
func Width(stream io.Writer) int {
	fd, ok := terminal(stream)
	if !ok {
		return 0
	}
	width, _ := sizeOf(fd)
	return width
}

// Wrap puts lead before the first line of text and indent before the others,
// and breaks lines between words so that they fit width. It never breaks an
// address, a command in backticks or an indented line: the terminal folds those,
// and they are still whole when copied. A width of 0 breaks nothing.
func Wrap(lead, indent, text string, width int) string {
	var lines []string
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		if width == 0 || verbatim.MatchString(line) {
			lines = append(lines, lead+line)
		} else {
			lines = append(lines, fill(lead, indent, line, width)...)
		}
		lead = indent
	}
	return strings.Join(lines, "\n")
}

func fill(lead, indent, line string, width int) (lines []string) {
	current := lead
	for i, next := range word.FindAllString(line, -1) {
		if i > 0 && ansi.StringWidth(current+next) > width {
			lines, current, next = append(lines, current), indent, strings.TrimLeft(next, " ")
		}
		current += next
	}
	return append(lines, current)
}

// hang is Wrap at the width of the palette's stream.
func (p palette) hang(lead, indent, text string) string { return Wrap(lead, indent, text, p.width) }
