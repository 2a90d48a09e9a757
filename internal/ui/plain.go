package ui

import (
	"fmt"
	"regexp"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// burst is how many objects that enter one state together get a line each.
const burst = 10

// journal remembers what plain output has said, so that it is said once.
type journal struct {
	health map[report.Ref]report.Health
	said   map[report.Ref]map[string]bool
}

// A retry often fails in the same words with another port or duration.
var numbers = regexp.MustCompile(`[0-9][0-9.]*`)

func (j *journal) isNews(subject report.Ref, text string) bool {
	gist := numbers.ReplaceAllString(text, "0")
	if j.said[subject][gist] {
		return false
	}
	if j.said == nil {
		j.said = map[report.Ref]map[string]bool{}
	}
	if j.said[subject] == nil {
		j.said[subject] = map[string]bool{}
	}
	j.said[subject][gist] = true
	return true
}

func (j *journal) forget(subject report.Ref) { delete(j.said, subject) }

// changes groups the objects of s by the state that they have newly entered.
func (j *journal) changes(s report.Snapshot) map[report.Health][]report.Object {
	changed := map[report.Health][]report.Object{}
	health := make(map[report.Ref]report.Health, len(s.Objects))
	for _, o := range s.Objects {
		health[o.Ref] = o.Health
		if j.health[o.Ref] == o.Health {
			continue
		}
		if o.Health == report.Healthy {
			j.forget(o.Ref)
		}
		// A failing object passes through the other states at each retry.
		if o.Health == report.Healthy || j.isNews(o.Ref, string(o.Health)) {
			changed[o.Health] = append(changed[o.Health], o)
		}
	}
	j.health = health
	return changed
}

// changedLines describes how s differs from the Snapshots before it.
func (u *UI) changedLines(s report.Snapshot) []string {
	var lines []string
	first := u.journal.health == nil
	changed := u.journal.changes(s)
	for _, health := range []report.Health{report.Healthy, report.Suspended, report.Progressing, report.Waiting} {
		objects, mark := changed[health], "  "+u.err.mark(health)+" "
		switch {
		case first && health == report.Healthy: // they were ready before, which is no change
		case len(objects) > burst:
			lines = append(lines, fmt.Sprintf("%s%d more objects %s (%s)", mark, len(objects), health, tally(s.Objects)))
		default:
			for _, o := range objects {
				lines = append(lines, mark+u.filter.line(labelled(o.String(), remark(o))))
			}
		}
	}
	shown := 0
	for _, cause := range s.Causes {
		text := u.filter.line(labelled(cause.String(), cause.Message))
		if cause.Health == report.Failing && shown < burst && u.journal.isNews(cause.Ref, text) {
			lines = append(lines, "  "+u.err.mark(report.Failing)+" "+text)
			shown++
		}
	}
	return lines
}
