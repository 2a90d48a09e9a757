package ui

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Println prints a result to stdout.
func (u *UI) Println(text string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.print(u.opts.Stdout, u.out.hang("", "", u.filter.text(text)))
}

// Reveal prints to stdout a secret that the user has asked for. A file or a pipe
// gets it byte for byte. A terminal gets only text, and a last line ending.
func (u *UI) Reveal(secret []byte) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closeLive()
	text := string(secret)
	if _, seen := terminal(u.opts.Stdout); seen {
		if !utf8.ValidString(text) || strings.ContainsFunc(strings.ReplaceAll(text, "\r\n", "\n"), actsOnTerminal) {
			return report.BadUsage("the value is not text that a terminal can show", "send it to a file, by adding `> FILE`")
		}
		text = strings.TrimSuffix(text, "\n") + "\n"
	}
	if err := u.write(u.opts.Stdout, text); err != nil {
		return fmt.Errorf("cannot write the result: %w", err)
	}
	return nil
}

// Plan prints one line for each change to stdout, and its diff if diffs is set.
func (u *UI) Plan(changes []report.Change, diffs bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.print(u.opts.Stdout, u.layout.planLines(u.out, "", changes, diffs)...)
}

func (l layout) planLines(p palette, indent string, changes []report.Change, diffs bool) []string {
	colours := map[report.Verb]style{report.Create: green, report.Update: yellow, report.Delete: red}
	var lines []string
	for _, change := range changes {
		lines = append(lines, indent+p.paint(colours[change.Verb], string(change.Verb))+" "+l.filter.line(change.String()))
		if description := change.Credential.Description; description != "" {
			lines = append(lines, indent+"    Flux gets "+l.filter.line(description))
		}
		if !diffs {
			continue
		}
		for line := range strings.Lines(l.filter.text(change.Diff)) {
			lines = append(lines, indent+"    "+p.diffLine(strings.TrimSuffix(line, "\n")))
		}
	}
	return lines
}

func (p palette) diffLine(line string) string {
	switch {
	case strings.HasPrefix(line, "+++ "), strings.HasPrefix(line, "--- "):
		return p.paint(bold, line)
	case strings.HasPrefix(line, "+"):
		return p.paint(green, line)
	case strings.HasPrefix(line, "-"):
		return p.paint(red, line)
	case strings.HasPrefix(line, "@@"):
		return p.paint(cyan, line)
	default:
		return line
	}
}

// Error ends the live area and prints each problem in err to stderr, with its
// evidence and its next step.
func (u *UI) Error(err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closeLive()
	u.print(u.opts.Stderr, u.layout.errorLines(u.err, u.err.paint(red, "error:")+" ", err)...)
}

// ErrorText is what Error prints, without colour or the "error:" labels.
func (u *UI) ErrorText(err error) string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return strings.Join(u.layout.errorLines(palette{}, "", err), "\n")
}

func (l layout) errorLines(p palette, label string, err error) []string {
	var lines []string
	for _, problem := range report.Split(err) {
		lines = append(lines, p.hang(label, "  ", l.filter.text(problem.Error())))
		for _, detail := range problem.Details {
			lines = append(lines, p.hang("  ", "  ", l.filter.text(detail)))
		}
		lines = append(lines, l.hintLines(p, "", problem.Hint)...)
	}
	return lines
}

// jsonString matches a string in encoded JSON, with the colon that makes it a key.
var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*":?`)

// JSON prints v to stdout. Secrets are masked in its string values, so that
// the document stays valid and keeps its keys whatever a secret looks like.
func (u *UI) JSON(v any) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	document, err := encode(v)
	if err != nil {
		return fmt.Errorf("cannot encode the result: %w", err)
	}
	document = jsonString.ReplaceAllStringFunc(document, func(literal string) string {
		var value string
		if json.Unmarshal([]byte(literal), &value) != nil {
			return literal // a key
		}
		literal, _ = encode(u.filter.text(value)) // a string always encodes
		return literal
	})
	if err := u.write(u.opts.Stdout, document+"\n"); err != nil {
		return fmt.Errorf("cannot write the result: %w", err)
	}
	return nil
}

func encode(v any) (string, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(v)
	return strings.TrimSuffix(buffer.String(), "\n"), err
}

// Columns prints rows to stdout, with their cells lined up.
func (u *UI) Columns(rows [][]string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := sets.Map(row, u.filter.line)
		_, _ = table.Write([]byte(strings.Join(cells, "\t") + "\n")) // A strings.Builder never fails.
	}
	_ = table.Flush()
	u.print(u.opts.Stdout, strings.TrimSuffix(out.String(), "\n"))
}
