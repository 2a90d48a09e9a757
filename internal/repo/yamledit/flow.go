package yamledit

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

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
