package nodes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var (
	off      = server{}
	blank    = server{reachable: true}
	serving  = server{reachable: true, cluster: "a", hasDatastore: true, started: true, serving: true}
	stuck    = server{reachable: true, cluster: "a", hasDatastore: true, started: true}
	stopped  = server{reachable: true, cluster: "a", hasDatastore: true}
	stranger = server{reachable: true, cluster: "b", hasDatastore: true, started: true, serving: true}
	setUp    = server{reachable: true, founding: true}
	starting = server{reachable: true, founding: true, started: true}
	young    = server{reachable: true, founding: true, started: true, cluster: "a"}
)

func TestDecide(t *testing.T) {
	for name, row := range map[string]struct {
		servers   []server
		insists   bool
		answering string
		want      string
	}{
		"all are blank":                          {servers: []server{blank, blank, blank}, want: "found 0"},
		"the first was re-flashed":               {servers: []server{blank, serving, serving}, want: "join 1"},
		"the only one that answers serves":       {servers: []server{blank, off, serving}, want: "join 2"},
		"one cannot be asked":                    {servers: []server{blank, blank, off}, want: "add --new-cluster"},
		"one is gone, says the user":             {servers: []server{off, blank, blank}, insists: true, want: "found 1"},
		"the user's word is not against life":    {servers: []server{blank, serving, off}, insists: true, want: "join 1"},
		"none answers":                           {servers: []server{off}, insists: true, want: "no server can be reached"},
		"a server has left the file":             {servers: []server{blank}, answering: "home", want: "still answers at the context home"},
		"two were re-flashed":                    {servers: []server{blank, blank, stuck}, want: "run this on 2, and then this command again"},
		"a lost quorum, whatever is said":        {servers: []server{blank, off, stuck}, insists: true, want: "lost its quorum"},
		"half is no majority":                    {servers: []server{stuck, blank}, want: "lost its quorum"},
		"a majority is stopped":                  {servers: []server{blank, stopped, stuck}, want: "revive 1"},
		"the only server is stopped":             {servers: []server{stopped}, want: "revive 0"},
		"two clusters":                           {servers: []server{stranger, serving, serving}, want: "do not belong to one cluster"},
		"a second cluster is being born":         {servers: []server{starting, serving}, want: "do not belong to one cluster"},
		"a killed run has set the second up":     {servers: []server{blank, setUp, blank}, want: "found 1"},
		"a killed run has started the third":     {servers: []server{setUp, blank, starting}, want: "found 2"},
		"a killed run's founder is not ready":    {servers: []server{young, blank, blank}, want: "revive 0"},
		"a founder that was overtaken unstarted": {servers: []server{setUp, serving, serving}, want: "join 1"},
	} {
		for i := range row.servers {
			row.servers[i].name = fmt.Sprint(i)
		}
		what, chosen, err := decide(situation{row.servers, len(row.servers) > 1, row.answering, row.insists})
		got := fmt.Sprint(map[action]string{found: "found", join: "join", revive: "revive"}[what], " ", chosen)
		if err != nil {
			got = err.Error() + " " + report.Split(err)[0].Hint
		}
		if !strings.Contains(got, row.want) || err != nil && report.CodeOf(err) != report.Refused {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

// pi is a server as it truly is, also while it is off.
type pi struct {
	server
	off bool
}

// TestNeverTwoClusters plays histories in which servers are re-flashed, switched
// off and stopped, the list is reordered, and runs are killed at any point.
func TestNeverTwoClusters(t *testing.T) {
	taken := map[action]int{}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 15))
		pis := make([]pi, 1+random.IntN(5))
		for step := range 40 {
			switch m := &pis[random.IntN(len(pis))]; random.IntN(9) {
			case 0:
				*m = pi{}
			case 1:
				m.off = !m.off
			case 2:
				m.started = !m.started && (m.founding || m.cluster != "")
			case 3:
				random.Shuffle(len(pis), func(i, k int) { pis[i], pis[k] = pis[k], pis[i] })
			case 4:
				if m.founding && m.started && !m.off && m.cluster == "" { // k3s goes on after a run was killed.
					m.cluster, m.hasDatastore = fmt.Sprint("born at ", step), true
				}
			default:
				if what, chosen, err := decide(see(pis)); err == nil {
					taken[what]++
					act(pis, what, chosen, random)
				}
			}
			if clusters := sets.Without(sets.Union(sets.Map(pis, func(m pi) string { return m.cluster })), []string{""}); len(clusters) > 1 {
				t.Fatalf("seed %d, step %d: there are the clusters %q: %+v", seed, step, clusters, pis)
			}
		}
	}
	if len(taken) < 3 {
		t.Errorf("the histories led only to %v", taken)
	}
}

func see(pis []pi) situation {
	s := situation{needsMajority: len(pis) > 1}
	members := sets.Where(pis, func(m pi) bool { return m.cluster != "" })
	running := sets.Where(members, func(m pi) bool { return m.started && !m.off })
	for i, m := range pis {
		m.reachable, m.serving = true, m.cluster != "" && m.started && 2*len(running) > len(members)
		if m.off {
			m.server = server{}
		}
		m.name = fmt.Sprint(i)
		s.servers = append(s.servers, m.server)
	}
	return s
}

// act does some of what a run would do.
func act(pis []pi, what action, chosen int, random *rand.Rand) {
	switch what {
	case found:
		pis[chosen].founding = true
		pis[chosen].started = pis[chosen].started || random.IntN(3) > 0
	case revive:
		for i, m := range pis {
			pis[i].started = m.started || m.cluster != "" && !m.off
		}
	case join:
		pis[chosen].founding = false
		if i := slices.IndexFunc(pis, func(m pi) bool { return m.cluster == "" && !m.off }); i >= 0 {
			pis[i].server = server{cluster: pis[chosen].cluster, hasDatastore: random.IntN(4) > 0, started: true}
		}
	}
}

func TestVersionsInOrder(t *testing.T) {
	ordered := []string{"", "v1.35.9+k3s2", "v1.35.10-rc2+k3s1", "v1.35.10-rc10+k3s1", "v1.35.10+k3s1", "v1.35.10+k3s2", "v1.36.0+k3s1"}
	for i, a := range ordered {
		for k, b := range ordered {
			if isOlder(a, b) != (i < k) {
				t.Errorf("isOlder(%q, %q) is %t", a, b, isOlder(a, b))
			}
		}
	}
}
