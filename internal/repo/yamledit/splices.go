package yamledit

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// replaceText writes want over the node at, and keeps the comment of its line.
func (e *editor) replaceText(at place, want *yaml.Node, w writer) []splice {
	have := at.node()
	old := e.span(have)
	if isFlow(have) && have.Kind == want.Kind && comment.MatchString(e.slice(old)) {
		entries := w.flow(want) // the brackets hold only comments, which stay
		return []splice{insertion(e.content(have)+1, entries[1:len(entries)-1])}
	}
	if at.isRoot() {
		return e.replaceRoot(old, want, w)
	}
	parent := at.parent().node()
	if isFlow(parent) {
		return []splice{{old, w.flow(want)}}
	}
	text := w.value(want, parent.Kind, e.column(e.entry(parent, at.index()).start))
	head, body := cutLine(text)
	indicator := e.afterIndicator(parent, at.index())
	ownLine := old.start > e.lineEnd(indicator)
	if ownLine && (body != "" || len(have.Content) > 0 || isBlockScalar(have)) {
		return []splice{insertion(indicator, head), insertion(e.lineEnd(indicator), body), {e.lines(old), ""}}
	}
	if head == "" || old.start == old.end {
		old.start = indicator
	} else {
		head = head[1:] // keep the user's own spacing
	}
	rest := span{e.lineEnd(old.end), e.lineEnd(old.end)}
	if isBlockScalar(have) {
		old.end = e.wordEnd(e.content(have))
		rest.start = e.lineEnd(old.end)
	}
	return []splice{{old, head}, {rest, body}}
}

func (e *editor) replaceRoot(old span, want *yaml.Node, w writer) []splice {
	text := w.flow(want)
	if len(want.Content) > 0 {
		text = w.block(want, 0)
	}
	if !e.startsLine(old.start) {
		text = "\n" + text
	} else if old.start == old.end {
		text += "\n"
	}
	return []splice{{old, text}}
}

func (e *editor) insertInBlock(collection *yaml.Node, i int, entry []*yaml.Node, w writer) []splice {
	first := e.entry(collection, 0).start
	column := e.column(first)
	text := w.blockEntry(entry, column)
	switch {
	case i > 0:
		return []splice{insertion(e.footEnd(e.entry(collection, i-1)), newLine(column)+text)}
	case e.startsLine(first):
		return []splice{insertion(e.headStart(collection, 0), strings.Repeat(" ", column)+text+"\n")}
	default: // it shares its line with the dash of an outer list
		return []splice{insertion(first, text+newLine(column))}
	}
}

// removeFromBlock has a second attempt, which moves the comments that were
// indented below the entry out to its column, lest a block of text above take
// them in.
func (e *editor) removeFromBlock(collection *yaml.Node, i int) [][]splice {
	entry := e.entry(collection, i)
	if !e.startsLine(entry.start) {
		return [][]splice{{{span{entry.start, e.skip(e.lineEnd(entry.end), whiteSpace)}, ""}}}
	}
	removal := splice{e.lines(entry), ""}
	outdented := []splice{removal}
	if next := e.skip(removal.end, whiteSpace); e.has(next, "#") {
		outdented = append(outdented, splice{span{e.lineStart(next), next}, strings.Repeat(" ", e.column(entry.start))})
	}
	return [][]splice{{removal}, outdented}
}

// closeFinalBlock is for a file that ends in a block of text without a line
// break. It marks the block as having none, so that lines can follow it.
func (e *editor) closeFinalBlock(last *yaml.Node) []splice {
	for len(last.Content) > 0 {
		last = last.Content[len(last.Content)-1]
	}
	if !isBlockScalar(last) || strings.HasSuffix(last.Value, "\n") {
		return nil
	}
	start := e.content(last)
	header := span{start, e.wordEnd(start)}
	return []splice{{header, strings.NewReplacer("+", "", "-", "").Replace(e.slice(header)) + "-"}}
}

// cutLine cuts text before its first line break.
func cutLine(text string) (first, rest string) {
	first, _, _ = strings.Cut(text, "\n")
	return first, text[len(first):]
}

// insertInFlow follows the collection's layout: all on a line, or an entry a line.
func (e *editor) insertInFlow(collection *yaml.Node, i int, text string) []splice {
	if i < length(collection) {
		next := e.entry(collection, i).start
		if !e.startsLine(next) {
			return []splice{insertion(next, text+", ")}
		}
		return []splice{insertion(e.headStart(collection, i), strings.Repeat(" ", e.column(next))+text+",\n")}
	}
	last := e.entry(collection, i-1)
	if !e.startsLine(last.start) {
		return []splice{insertion(last.end, ", "+text)}
	}
	text = newLine(e.column(last.start)) + text
	comma, hasComma := e.commaAfter(last)
	switch {
	case hasComma && e.endsLine(comma.end):
		return []splice{insertion(e.lineEnd(comma.end), text+",")}
	case !hasComma && e.endsLine(last.end):
		return []splice{insertion(last.end, ","), insertion(e.lineEnd(last.end), text)}
	default:
		return []splice{insertion(last.end, ","+text)}
	}
}

// removeFromFlow removes an entry and one comma: its own, or else the one before.
func (e *editor) removeFromFlow(collection *yaml.Node, i int) []splice {
	entry := e.entry(collection, i)
	var splices []splice
	if comma, ok := e.commaAfter(entry); ok && comma.start < e.lineEnd(entry.end) {
		entry.end = comma.end
		if !e.endsLine(entry.end) {
			entry.end = e.skip(entry.end, " \t")
		}
	} else if ok {
		splices = append(splices, splice{comma, ""})
	} else if i > 0 {
		comma, _ := e.commaAfter(e.entry(collection, i-1))
		if e.skip(comma.end, " \t") == entry.start {
			comma.end = entry.start
		}
		splices = append(splices, splice{comma, ""})
	}
	if e.startsLine(entry.start) && e.endsLine(entry.end) {
		entry = e.lines(entry)
	}
	return append(splices, splice{entry, ""})
}

func (e *editor) commaAfter(entry span) (span, bool) {
	next := e.nextToken(entry.end)
	return span{next, next + 1}, e.has(next, ",")
}
