package nodes

import (
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
)

func TestWhichServersGetAnUpgrade(t *testing.T) {
	for name, row := range map[string]struct {
		what                   action
		down, unfinished, want bool
	}{
		"the API answers":                {what: join, want: true},
		"it runs, and the API is silent": {what: revive},
		"it is stopped":                  {what: revive, down: true, want: true},
		"a killed run has left it":       {what: revive, unfinished: true, want: true},
	} {
		behind := &task{isMember: true, isDown: row.down, version: "v1.36.3+k3s1", host: &host{
			Node: nodefile.Node{Role: nodefile.Server}, unfinished: row.unfinished,
			facts: &machine.Facts{K3s: k3s.Installation{Version: "v1.35.4+k3s1"}},
		}}
		if got := behind.isDue(row.what); got != row.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
