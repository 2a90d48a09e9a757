package ui

import (
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestFindings(t *testing.T) {
	cluster := report.Checked{
		Path: "clusters/home", Flux: "2.9", Kubernetes: "1.36", Kustomizations: 2, HelmReleases: 1,
		Read: report.Coverage{Kustomizations: 2},
		Findings: []report.Finding{
			{Rule: "missing-path", Severity: report.SeverityError, File: "a,b:c.yaml", Line: 3, Message: "100%\n::stop-commands::x", Fix: "commit it"},
			{Rule: "missing-path", Severity: report.SeverityError, File: "z.yaml", Message: "gone", Fix: "commit it"},
			{Rule: "not-checked", Severity: report.SeverityNote, Message: "elsewhere"},
		},
		Outside: []report.Requirement{{Kind: "key", Name: "an age key", Detail: "back it up"}},
	}
	const heading = "Cluster clusters/home: 2 Kustomizations and 1 HelmRelease, on Flux 2.9 and Kubernetes 1.36\n"
	const closing = "✗ 2 errors, 0 warnings, 1 note\n  Read 2 of 2 Kustomizations in full, and 0 of 1 chart.\n\nA rebuild needs from outside git:\n  key     an age key: back it up\n"
	for want, show := range map[string]func(*UI, report.Checked){
		`
error: missing-path
  a,b:c.yaml:3
    100% ::stop-commands::x
  z.yaml
    gone
  fix: commit it

note: not-checked
    elsewhere

`: (*UI).Findings,
		`::error file=a%2Cb%3Ac.yaml,line=3,title=missing-path::100%25%0A::stop-commands::x%0Afix: commit it
::error file=z.yaml,title=missing-path::gone%0Afix: commit it
::notice title=not-checked::elsewhere
`: (*UI).Annotations,
	} {
		var stdout strings.Builder
		show(New(Options{Stdout: &stdout, Stderr: io.Discard}), cluster)
		if diff := cmp.Diff(heading+want+closing, stdout.String()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestOnlyATreeThatWasMostlyReadGetsATick(t *testing.T) {
	for read, want := range map[int]string{
		4: "✓ 0 errors, 0 warnings, 0 notes\n  Read 4 of 4 Kustomizations in full.\n\nCilium goes first.\n\nA rebuild needs nothing from outside git.\n",
		3: "✓ 0 errors, 0 warnings, 0 notes\n  Read 3 of 4 Kustomizations in full.\n\nCilium goes first.\n\nWhat was read needs nothing from outside git.\n",
		2: "? 0 errors, 0 warnings, 0 notes\n  Read 2 of 4 Kustomizations in full: too little to say that the cluster comes up.\n",
	} {
		var stdout strings.Builder
		cluster := report.Checked{Kustomizations: 4, Read: report.Coverage{Kustomizations: read}, BeforeFlux: []string{"Cilium goes first."}}
		if New(Options{Stdout: &stdout, Stderr: io.Discard}).Findings(cluster); !strings.Contains(stdout.String(), want) {
			t.Errorf("got:\n%s\nwant:\n%s", &stdout, want)
		}
	}
}
