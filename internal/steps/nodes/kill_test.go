//go:build lab

package nodes_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/mirror"
)

// stages are words of the programs that a host runs on its way into a cluster, in order.
var stages = []string{
	"/boot/firmware/.cmdline.txt", "systemctl reboot", "/usr/local/bin/.k3s", "touch /etc/rancher/k3s/pilotlight-unfinished", "/.pilotlight-token",
	"/.pilotlight.yaml", "sh -s -", "daemon-reload", "k3s-killall.sh", "rm -f server-ca.crt", "systemctl stop", "systemctl start", "NRestarts", "rm /etc/rancher/k3s/pilotlight-unfinished",
}

// journeys bring a scene to the moment before the run that is cut short. They give the hosts that it changes.
var journeys = map[string]func(testing.TB) (*scene, []int){
	"first run": func(t testing.TB) (*scene, []int) {
		return start(t, 3, hosts.Spec{}, quick, quick, quick), []int{1, 2, 4}
	},
	"first server re-flashed": func(t testing.TB) (*scene, []int) {
		s := running(t, 3, quick, quick, quick)
		s.reflash(1)
		return s, []int{1}
	},
	"only server re-flashed": func(t testing.TB) (*scene, []int) {
		s := running(t, 1, quick, quick)
		s.reflash(1)
		return s, []int{1, 2}
	},
	"upgrade": func(t testing.TB) (*scene, []int) {
		s := start(t, 1, quick, quick)
		s.opts.K3s.Version = "v1.35.4+k3s1"
		s.firstUp()
		s.edit("version: v1.35.4+k3s1", "version: "+mirror.Stable)
		return s, []int{1, 2}
	},
}

// cut is where a run is killed, or a host loses its power.
type cut struct {
	journey   string
	host      int
	stage     string
	powerLoss bool
}

func TestARunThatIsCutShortConverges(t *testing.T) {
	cuts := []cut{
		{"first run", 1, "NRestarts", false},
		{"first run", 2, "sh -s -", true},
		{"first server re-flashed", 1, "systemctl start", false},
		{"only server re-flashed", 2, "systemctl stop", false},
		{"upgrade", 1, "systemctl stop", false},
	}
	if os.Getenv("SOAK") != "" {
		cuts = allCuts(t)
	}
	for _, c := range cuts {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			s, _ := journeys[c.journey](t)
			ctx, kill := context.WithCancel(t.Context())
			defer kill()
			var reached atomic.Bool
			var dying sync.WaitGroup
			h := s.Host(c.host)
			h.BeforeCommand(func(command string) {
				if !strings.Contains(command, c.stage) || reached.Swap(true) {
					return
				}
				if !c.powerLoss {
					kill()
					return
				}
				dying.Go(h.PowerOff)
				time.Sleep(100 * time.Millisecond) // A head start for the power cut, which may come at any moment.
			})
			s.upUntil(ctx)
			if dying.Wait(); !reached.Load() {
				t.Fatal("the run never came there")
			}
			if c.powerLoss {
				h.PowerOn()
			} else if c.stage == "systemctl reboot" {
				h.Reboot() // This returns once it is back. Until then, a run rightly refuses to go on without it.
			}
			s.up().Succeeded()
			s.isWhole()
			if versions := slices.Compact(s.versions()); !slices.Equal(versions, []string{mirror.Stable}) {
				t.Errorf("the nodes run %v", versions)
			}
		})
	}
}

// allCuts has each stage that each journey passes.
func allCuts(t *testing.T) (cuts []cut) {
	for name, journey := range journeys {
		t.Run("uncut "+name, func(t *testing.T) {
			s, changed := journey(t)
			before := map[int]int{}
			for _, number := range changed {
				before[number] = len(s.Host(number).Commands())
			}
			s.up().Succeeded()
			for _, number := range changed {
				commands := strings.Join(s.Host(number).Commands()[before[number]:], "\n")
				for _, stage := range stages {
					if strings.Contains(commands, stage) {
						cuts = append(cuts, cut{name, number, stage, false}, cut{name, number, stage, true})
					}
				}
			}
		})
	}
	// A host that stays off after its reboot is waited for five minutes.
	return slices.DeleteFunc(cuts, func(c cut) bool { return c.powerLoss && c.stage == "systemctl reboot" })
}
