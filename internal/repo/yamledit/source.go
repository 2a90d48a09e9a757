package yamledit

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const whiteSpace = " \t\r\n"

// source is the text of a file. Its methods take and return byte offsets.
type source struct {
	text       string
	eol        string
	lineStarts []int
}

type span struct{ start, end int }

// splice replaces a span by text, in which "\n" stands for the file's line ending.
type splice struct {
	span
	text string
}

func insertion(at int, text string) splice { return splice{span{at, at}, text} }

// lineBreak matches what the parser counts as one.
var lineBreak = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)

func newSource(text string) source {
	s := source{text: text, eol: "\n", lineStarts: []int{0}}
	if 2*strings.Count(text, "\r\n") > strings.Count(text, "\n") {
		s.eol = "\r\n"
	}
	for _, match := range lineBreak.FindAllStringIndex(text, -1) {
		s.lineStarts = append(s.lineStarts, match[1])
	}
	return s
}

// spliced returns false if the splices overlap.
func (s source) spliced(splices []splice) (string, bool) {
	var text strings.Builder
	done := 0
	byPosition := func(a, b splice) int { return cmp.Or(a.start-b.start, a.end-b.end) }
	for _, each := range slices.SortedStableFunc(slices.Values(splices), byPosition) {
		if each.start < done || each.end < each.start || each.end > len(s.text) {
			return "", false
		}
		text.WriteString(s.text[done:each.start])
		text.WriteString(strings.ReplaceAll(each.text, "\n", s.eol))
		done = each.end
	}
	return text.String() + s.text[done:], true
}

// slice returns the text of a span in the form that a splice takes.
func (s source) slice(of span) string {
	return strings.ReplaceAll(s.text[of.start:max(of.start, of.end)], "\r\n", "\n")
}

// offset converts the parser's position, which counts characters from 1.
func (s source) offset(line, column int) int {
	if line > len(s.lineStarts) {
		return len(s.text)
	}
	at := s.lineStarts[line-1]
	for range column - 1 {
		_, size := utf8.DecodeRuneInString(s.text[at:])
		at += size
	}
	return at
}

func (s source) has(at int, prefix string) bool { return strings.HasPrefix(s.text[at:], prefix) }

func (s source) skip(at int, characters string) int {
	return len(s.text) - len(strings.TrimLeft(s.text[at:], characters))
}

func (s source) skipTo(at int, characters string) int {
	if i := strings.IndexAny(s.text[at:], characters); i >= 0 {
		return at + i
	}
	return len(s.text)
}

// nextToken skips white space and comments.
func (s source) nextToken(at int) int {
	for at = s.skip(at, whiteSpace); s.has(at, "#"); {
		at = s.skip(s.lineEnd(at), whiteSpace)
	}
	return at
}

func (s source) wordEnd(at int) int { return s.skipTo(at, whiteSpace+",]}#") }

func (s source) lineStart(at int) int { return strings.LastIndexAny(s.text[:at], "\r\n") + 1 }

// lineEnd is the offset of the line's break.
func (s source) lineEnd(at int) int { return s.skipTo(at, "\r\n") }

func (s source) nextLine(at int) int {
	at = s.lineEnd(at)
	if s.has(at, "\r\n") {
		return at + 2
	}
	return min(at+1, len(s.text))
}

// previousLineEnd is the offset of the break before the line, or 0.
func (s source) previousLineEnd(at int) int {
	at = s.lineStart(at)
	if strings.HasSuffix(s.text[:at], "\r\n") {
		return at - 2
	}
	return max(at-1, 0)
}

func (s source) column(at int) int { return utf8.RuneCountInString(s.text[s.lineStart(at):at]) }

func (s source) startsLine(at int) bool { return s.skip(s.lineStart(at), " \t") >= at }

// endsLine reports whether at most a comment follows on the line.
func (s source) endsLine(at int) bool { return s.nextToken(at) >= s.lineEnd(at) }

// lines widens a span to whole lines and one line break. A file that had no
// final break has none without them either.
func (s source) lines(of span) span {
	if s.lineEnd(of.end) == len(s.text) {
		return span{s.previousLineEnd(of.start), len(s.text)}
	}
	return span{s.lineStart(of.start), s.nextLine(of.end)}
}
