package nodes

import (
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
)

func TestDisksAfterAReboot(t *testing.T) {
	// Functions stand in for the programs, so nothing is mounted.
	for name, row := range map[string]struct {
		programs string
		goesOn   bool
	}{
		"it is back":                  {"mountpoint() { true; }; mount() { false; }", true},
		"its mount point is gone":     {`mountpoint() { false; }; mount() { test -d "$1"; }`, true},
		"it was mounted only by hand": {"mountpoint() { false; }; mount() { false; }", false},
	} {
		fresh := &task{host: &host{
			Node: nodefile.Node{Disks: []string{filepath.Join(t.TempDir(), "my ssd")}},
			facts: &machine.Facts{Files: fstest.MapFS{
				"sys/fs/cgroup/cgroup.controllers": {Data: []byte("cpu io\n")},
				"boot/firmware/cmdline.txt":        {Data: []byte("rootwait\n")},
			}},
		}}
		writes := (&job{}).prepare(fresh)
		if len(writes) != 3 {
			t.Fatalf("%s: there are %d writes, and not the boot file, the reboot and the disks", name, len(writes))
		}
		if said, err := exec.Command("sh", "-ec", row.programs+"\n"+writes[2].shown.Diff).CombinedOutput(); (err == nil) != row.goesOn {
			t.Errorf("%s: got %v: %s", name, err, said)
		}
	}
}
