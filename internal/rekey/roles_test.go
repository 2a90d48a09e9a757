package rekey

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func TestAssignRoles(t *testing.T) {
	const refused = "refused"
	for name, c := range map[string]struct {
		rule, cluster, machine, kept, removed string
		byHand, resuming                      bool
		// want is the backup keys, and then the lost ones.
		want string
	}{
		"the usual case":                      {rule: "own backup", cluster: "own", machine: "backup", want: "[] []"},
		"no rule":                             {cluster: "own", want: "[] []"},
		"a rebuild with the backup key":       {rule: "lost backup alice", cluster: "backup", machine: "backup", want: "[backup] [lost]"},
		"the same, stopped before the commit": {rule: "lost backup", cluster: "backup new", resuming: true, want: "[backup] [lost]"},
		"the same, stopped after it":          {rule: "new backup", cluster: "backup new", resuming: true, want: "[backup] []"},
		"the user has put her key first":      {rule: "alice own", cluster: "own", machine: "alice", want: refused},
		"the new key was put first by hand":   {rule: "new own", cluster: "own", want: refused},
		"the cluster holds both":              {rule: "own backup", cluster: "own backup", want: refused},
		"her own rule starts with her key":    {byHand: true, rule: "alice own", cluster: "own", machine: "alice", want: "[] []"},
		"her own rule starts with a stranger": {byHand: true, rule: "who own", cluster: "own", want: refused},
		"she names the cluster's key":         {byHand: true, rule: "who own", cluster: "own", removed: "own", want: "[] []"},
		"she names the backup key":            {byHand: true, rule: "who backup", cluster: "backup", kept: "backup", want: "[backup] []"},
	} {
		rule := Rule{Rule: secrets.Rule{Recipients: strings.Fields(c.rule)}, Config: secrets.ConfigFile}
		if !c.byHand {
			rule.PathRegex = rule.RegexFor("clusters/home")
		}
		backup, lost, err := AssignRoles(rule, "clusters/home", Holdings{
			Cluster: strings.Fields(c.cluster), Machine: strings.Fields(c.machine), New: "new", Resuming: c.resuming,
			Kept: strings.Fields(c.kept), Removed: strings.Fields(c.removed),
		})
		got := fmt.Sprint(backup, lost)
		if report.CodeOf(err) == report.Refused {
			got = refused
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
