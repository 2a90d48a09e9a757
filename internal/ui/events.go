package ui

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// task is a report.Task that is still running.
type task struct {
	title, detail string
	started       time.Time
}

// Event shows progress on stderr. It is a report.Sink.
func (u *UI) Event(event report.Event) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch e := event.(type) {
	case report.Secret:
		u.filter.add(e.Value)
	case report.Task:
		u.onTask(e)
	case report.Message:
		u.onMessage(e)
	case report.Finding:
		u.print(u.opts.Stderr, u.layout.findingLines(u.err, e)...)
	case report.Snapshot:
		u.snapshot = &e
		if u.live == nil {
			u.print(u.opts.Stderr, u.changedLines(e)...)
		}
	}
	if len(u.tasks) > 0 || u.snapshot != nil {
		u.animate()
	}
}

// Withdraw ends a running task without a line for it.
func (u *UI) Withdraw(title string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.tasks = slices.DeleteFunc(u.tasks, func(t *task) bool { return t.title == title })
}

func (u *UI) onTask(e report.Task) {
	i := slices.IndexFunc(u.tasks, func(t *task) bool { return t.title == e.Title })
	text := u.filter.line(labelled(e.Title, e.Detail))
	if e.State == report.Running {
		if i < 0 {
			i, u.tasks = len(u.tasks), append(u.tasks, &task{title: e.Title, started: u.now()})
		}
		u.tasks[i].detail = e.Detail
		if u.live == nil && u.journal.isNews(report.Ref{Name: e.Title}, text) {
			u.print(u.opts.Stderr, u.err.mark(report.Progressing)+" "+text)
		}
		return
	}
	if i >= 0 {
		if took := u.now().Sub(u.tasks[i].started); took >= time.Second {
			text += u.err.paint(faint, " ("+elapsed(took)+")")
		}
		u.tasks = slices.Delete(u.tasks, i, i+1)
		u.journal.forget(report.Ref{Name: e.Title})
	}
	health := report.Healthy
	if e.State == report.Broken {
		health = report.Failing
	}
	u.print(u.opts.Stderr, u.err.hang(u.err.mark(health)+" ", "  ", text))
}

func (u *UI) onMessage(e report.Message) {
	lead := ""
	switch {
	case e.Level == report.Debug && !u.opts.Verbose:
		return
	case e.Level == report.Debug:
		lead = u.err.paint(faint, "debug:") + " "
	case e.Level == report.Warning:
		lead = u.err.paint(yellow, "warning:") + " "
	}
	lines := []string{u.err.hang(lead, "  ", u.filter.text(e.Text))}
	u.print(u.opts.Stderr, append(lines, u.layout.hintLines(u.err, "", e.Hint)...)...)
}

func (l layout) findingLines(p palette, f report.Finding) []string {
	colour := cyan
	switch f.Severity {
	case report.SeverityError:
		colour = red
	case report.SeverityWarning:
		colour = yellow
	}
	lead := p.paint(colour, string(f.Severity)+":") + " "
	if place := f.File; place != "" {
		if f.Line > 0 {
			place = fmt.Sprintf("%s:%d", place, f.Line)
		}
		lead += p.paint(bold, l.filter.line(place)+":") + " "
	}
	lines := []string{p.hang(lead, "  ", l.filter.text(f.Message)+" "+p.paint(faint, "["+f.Rule+"]"))}
	if f.Fix != "" {
		lines = append(lines, p.hang("  "+p.paint(cyan, "fix:")+" ", "       ", l.filter.text(f.Fix)))
	}
	return lines
}

func (l layout) hintLines(p palette, indent, hint string) []string {
	if hint == "" {
		return nil
	}
	return []string{p.hang(indent+p.paint(cyan, "hint:")+" ", indent+"      ", l.filter.text(hint))}
}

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
