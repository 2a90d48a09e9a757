package ui

import (
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestGaps(t *testing.T) {
	gap := func(state report.GapState, name string) report.Gap {
		return report.Gap{Ref: report.SecretRef("media", name), State: state, Reason: "made by\x1b hand"}
	}
	gaps := []report.Gap{gap(report.Unsure, "a"), gap(report.Chosen, "b"), gap(report.Chosen, "claim"), gap(report.Chosen, "d")}
	var out strings.Builder
	u := New(Options{Stdout: &out, Stderr: &out})
	u.Gaps(gaps)
	u.Status(report.Snapshot{Ready: true, NotInGit: gaps})
	for _, want := range []string{
		"would lack them:\n  Secret media/b      made by",
		"to adopt it:\n  Secret media/a  made by",
		"A rebuild would lack Secret media/a, Secret media/b, Secret media/claim and 1 more.\nSee them with `pilotlight adopt --dry-run`.",
	} {
		if !strings.Contains(out.String(), want) || strings.Contains(out.String(), "\x1b") {
			t.Errorf("want %q, and no escape, in:\n%s", want, out.String())
		}
	}
}
