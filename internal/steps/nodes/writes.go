package nodes

import (
	"io/fs"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/textdiff"
	"github.com/pilotlight-sh/pilotlight/internal/base/timelimit"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// The kinds of the writes to a host. Each one's name starts with the node's.
const (
	kindFile    = "HostFile"
	kindCommand = "HostCommand"
)

// write is one thing that is done, and how a dry run shows it. A mere wait is not shown.
type write struct {
	shown *report.Change
	do    func(plan.WriteContext) error
}

// inTurn makes one change of writes that follow each other.
func inTurn(title string, writes []write) plan.Plan {
	if len(writes) == 0 {
		return nil
	}
	change := &plan.Change{Title: title, Apply: func(ctx plan.WriteContext) error {
		for _, each := range writes {
			if err := each.do(ctx); err != nil {
				return err
			}
			timelimit.Progress(ctx) // Ten upgrades in a row are no reason to run out of time.
		}
		return nil
	}}
	for _, each := range writes {
		if each.shown != nil {
			change.Writes = append(change.Writes, *each.shown)
		}
	}
	return plan.Plan{change}
}

// command runs a script that holds no secret.
func (h *host) command(purpose string, lines ...string) write {
	return write{h.shownCommand(purpose, lines), func(ctx plan.WriteContext) error {
		_, err := h.conn.Run(ctx, strings.Join(lines, "\n"), nil)
		return err
	}}
}

func (h *host) shownCommand(purpose string, lines []string) *report.Change {
	return &report.Change{Verb: report.Run, Ref: report.Ref{Kind: kindCommand, Name: h.Name + ": " + purpose}, Diff: strings.Join(slices.Concat(lines, []string{""}), "\n")}
}

// upload shows the file as a diff from before to after, which are fit to show. Before is empty for a new file.
func (h *host) upload(file string, mode fs.FileMode, before, after string, content func(plan.WriteContext) ([]byte, error)) write {
	shown := &report.Change{Verb: report.Update, Ref: report.Ref{Kind: kindFile, Name: h.Name + ":" + file}, Diff: textdiff.Unified(before, after)}
	if before == "" {
		shown.Verb = report.Create
	}
	return write{shown, func(ctx plan.WriteContext) error {
		data, err := content(ctx)
		if err != nil {
			return err
		}
		return h.conn.Upload(ctx, file, data, mode)
	}}
}

func known(content []byte) func(plan.WriteContext) ([]byte, error) {
	return func(plan.WriteContext) ([]byte, error) { return content, nil }
}
