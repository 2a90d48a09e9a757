package pipelinetest

import (
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Outcome is what came of a run. Its assertions return it, so that they can be chained.
type Outcome struct {
	Err error
	// Changes are the writes that the run reports or, in a dry run, plans.
	Changes []report.Change
	// Files are those that the steps have edited, whether pushed or not. A deleted one is empty.
	Files map[string]string
	// Text is all that the user could read: messages, findings, diffs and the error.
	Text string

	// ClusterWrites are those that the cluster has seen, the Lease's included.
	ClusterWrites []string
	// Commits and KeyFiles count the new ones, in git and on disk.
	Commits, KeyFiles int

	t testing.TB
}

// Writes gives each of the Changes as "verb Kind namespace/name".
func (o *Outcome) Writes() (lines []string) {
	for _, change := range o.Changes {
		lines = append(lines, string(change.Verb)+" "+change.String())
	}
	return lines
}

// Succeeded ends the test if the run has failed.
func (o *Outcome) Succeeded() *Outcome {
	o.t.Helper()
	if o.Err != nil {
		o.t.Fatalf("the run has failed:\n%s", o.Text)
	}
	return o
}

// Wrote asserts success with exactly these Writes.
func (o *Outcome) Wrote(writes ...string) *Outcome {
	o.t.Helper()
	if got := o.Succeeded().Writes(); !slices.Equal(got, writes) {
		o.t.Errorf("the writes are\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(writes, "\n\t"))
	}
	return o
}

// WroteNothing asserts success with no write, reported or not.
func (o *Outcome) WroteNothing() *Outcome {
	o.t.Helper()
	return o.Wrote().Untouched()
}

// Untouched asserts that the cluster, git and the key files are as they were.
func (o *Outcome) Untouched() *Outcome {
	o.t.Helper()
	if len(o.ClusterWrites)+o.Commits+o.KeyFiles > 0 {
		o.t.Errorf("the run has made %d commits and %d key files, and written %q to the cluster:\n%s", o.Commits, o.KeyFiles, o.ClusterWrites, o.Text)
	}
	return o
}

// Failed asserts the exit status, that every problem has a hint, and words of the error.
func (o *Outcome) Failed(code report.Code, words ...string) *Outcome {
	o.t.Helper()
	if got := report.CodeOf(o.Err); got != code {
		o.t.Fatalf("the exit status is %d, want %d, with the writes %q:\n%s", got, code, o.Writes(), o.Text)
	}
	for _, problem := range report.Split(o.Err) {
		if problem.Hint == "" {
			o.t.Errorf("%q names no next step", problem)
		}
	}
	Contains(o.t, describe(o.Err), words...)
	return o
}

// Refused is Failed with nothing written.
func (o *Outcome) Refused(code report.Code, words ...string) *Outcome {
	o.t.Helper()
	return o.Failed(code, words...).Untouched()
}

// Said asserts words of the Text.
func (o *Outcome) Said(words ...string) *Outcome {
	o.t.Helper()
	Contains(o.t, o.Text, words...)
	return o
}

// NeverSaid asserts that the Text has none of the words.
func (o *Outcome) NeverSaid(words ...string) *Outcome {
	o.t.Helper()
	Lacks(o.t, o.Text, words...)
	return o
}

// Contains asserts that text has all the words.
func Contains(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, each := range words {
		if !strings.Contains(text, each) {
			t.Errorf("%q is missing from:\n%s", each, text)
		}
	}
}

// Lacks asserts that text has none of the words.
func Lacks(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, each := range words {
		if strings.Contains(text, each) {
			t.Errorf("%q must not be in:\n%s", each, text)
		}
	}
}

func describe(err error) string {
	var lines []string
	for _, problem := range report.Split(err) {
		lines = slices.Concat(lines, []string{"error: " + problem.Error()}, problem.Details, []string{"hint: " + problem.Hint})
	}
	return strings.Join(lines, "\n")
}
