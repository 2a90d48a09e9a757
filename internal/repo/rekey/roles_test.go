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
	withBackup := [2]string{"lost backup", "backup"}
	for name, c := range map[string]struct {
		rule, cluster, machine, kept, removed string
		byHand                                bool
		// rebuilt is the rule and the keys at hand when the cluster was seeded.
		rebuilt [2]string
		// want is the backup keys, and then the lost ones.
		want string
	}{
		"the usual case":                      {rule: "own backup", cluster: "own", machine: "backup", want: "[] []"},
		"no rule":                             {cluster: "own", want: "[] []"},
		"a rebuild with the backup key":       {rule: "lost backup alice", cluster: "backup", rebuilt: withBackup, want: "[backup] [lost]"},
		"the same, stopped before the commit": {rule: "lost backup", cluster: "backup new", rebuilt: withBackup, want: "[backup] [lost]"},
		"the same, stopped after it":          {rule: "new backup", cluster: "backup new", rebuilt: withBackup, want: "[backup] []"},
		"the same, and the lost key is back":  {rule: "lost backup", cluster: "backup lost", rebuilt: withBackup, want: "[backup] []"},
		"the same, to retire the backup key":  {rule: "lost backup", cluster: "backup", rebuilt: withBackup, removed: "backup", want: "[] []"},
		"somebody was put first since":        {rule: "alice own", cluster: "own", rebuilt: [2]string{"own", "own"}, want: refused},
		"the user has put her key first":      {rule: "alice own", cluster: "own", machine: "alice", rebuilt: [2]string{"alice own", "alice own"}, want: refused},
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
		then := rule
		then.Recipients = strings.Fields(c.rebuilt[0])
		notes := BackupNotes(then, "clusters/home", strings.Fields(c.cluster), strings.Fields(c.rebuilt[1]))
		backup, lost, err := AssignRoles(rule, "clusters/home", Holdings{
			Cluster: strings.Fields(c.cluster), Machine: strings.Fields(c.machine), New: "new", Entries: map[string][]byte{"age.agekey": notes},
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
