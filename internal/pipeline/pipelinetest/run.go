package pipelinetest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// patience ends a run that waits for a controller, which a Scene does not have.
const patience = time.Minute

// Run takes steps through the pipeline. Nothing is pushed unless a publisher is among them.
func (s *Scene) Run(steps ...pipeline.Step) *Outcome {
	s.t.Helper()
	return s.RunEach(func() []pipeline.Step { return steps })
}

// RunEach is Run with new steps for each attempt, as a command makes them.
func (s *Scene) RunEach(steps func() []pipeline.Step) *Outcome {
	s.t.Helper()
	files := draftReader{}
	outcome := s.Observe(func(events report.Sink) ([]report.Change, error) {
		command := pipeline.Command{
			Options: s.Options, Timeout: patience, Cluster: kube.Config{Kubeconfig: s.Kubeconfig, Events: events},
			Keys: s.Keys, Confirm: s.Confirm, Rehearses: s.Rehearses,
		}
		command.Sink = events
		if s.Repository.URL != "" {
			var err error
			if command.Target, err = remote.Parse(s.Repository, s.Keys.Passphrase, events); err != nil {
				return nil, err
			}
		}
		return pipeline.Execute(s.t.Context(), command, func() []pipeline.Step {
			clear(files)
			return append(steps(), files)
		})
	})
	outcome.Files = files
	return outcome
}

// draftReader is a last step that notes what the others have edited.
type draftReader map[string]string

func (files draftReader) Edit(_ context.Context, _ pipeline.View, edited *draft.Draft) error {
	for _, commit := range edited.Commits() {
		for _, edit := range commit.Edits {
			files[edit.Path] = string(edit.Content)
		}
	}
	return nil
}

func (draftReader) Plan(context.Context, pipeline.View) (plan.Plan, error) { return nil, nil }

// Observe notes what a function says and writes.
func (s *Scene) Observe(command func(events report.Sink) ([]report.Change, error)) *Outcome {
	s.t.Helper()
	var mu sync.Mutex
	var said []string
	events := func(event report.Event) {
		s.Send(event)
		mu.Lock()
		defer mu.Unlock()
		said = append(said, wordsOf(event)...)
	}

	commits, keyFiles, writes := s.commits(), s.keyFiles(), len(s.Cluster.Writes())
	o := &Outcome{t: s.t}
	o.Changes, o.Err = command(events)
	o.Commits, o.KeyFiles, o.ClusterWrites = s.commits()-commits, s.keyFiles()-keyFiles, s.Cluster.Writes()[writes:]

	mu.Lock()
	defer mu.Unlock()
	for _, change := range o.Changes {
		said = append(said, change.Diff)
	}
	o.Text = strings.Join(append(said, describe(o.Err)), "\n")
	return o
}

func wordsOf(event report.Event) []string {
	switch e := event.(type) {
	case report.Message:
		return []string{strings.TrimSpace(e.Text + "\n" + e.Hint)}
	case report.Finding:
		return []string{fmt.Sprintf("%s: %s: %s (%s)", e.Severity, e.File, e.Message, e.Rule), e.Fix}
	case report.Task:
		if e.State != report.Running {
			return []string{e.Title + ": " + e.Detail}
		}
	}
	return nil
}

// commits counts those of all branches.
func (s *Scene) commits() int {
	return strings.Count(s.Repo.Git(s.t, "rev-list", "--all"), "\n")
}

func (s *Scene) keyFiles() int {
	entries, _ := os.ReadDir(filepath.Dir(s.KeyFile)) // The folder comes with the first key.
	return len(entries)
}
