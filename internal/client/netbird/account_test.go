package netbird

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/lab/netbirdapi"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	homeName, homeZone = "home-1a2b3c4d", "home.internal"
	apiService         = "default/kubernetes 10.43.0.1"
)

func home(groups ...string) Cluster {
	return Cluster{Name: homeName, Zone: homeZone, AllowGroups: groups}
}

func newAccount(t *testing.T) (*netbirdapi.Server, *Client) {
	api := netbirdapi.New()
	return api, clientFor(t, api.Handler(), api.Token)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, client *Client) *Account {
	t.Helper()
	account, err := client.Read(t.Context())
	must(t, err)
	return account
}

func leftovers(t *testing.T, client *Client, inUse InUse) Leftovers {
	t.Helper()
	left, err := read(t, client).Leftovers(t.Context(), home(), inUse)
	must(t, err)
	return left
}

func run(t *testing.T, changes plan.Plan) int {
	t.Helper()
	_, err := changes.Run(plan.AllowWrites(t.Context()), nil)
	must(t, err)
	return len(changes)
}

func open(t *testing.T, client *Client, groups ...string) int {
	t.Helper()
	changes, err := read(t, client).PlanAccess(home(groups...))
	must(t, err)
	return run(t, changes)
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestAccessConvergesAndKeepsWhatTheUserNarrowed(t *testing.T) {
	api, client := newAccount(t)
	api.AddGroup("admins")
	api.AddGroup("family")
	equal(t, "first changes", open(t, client, "admins"), 3)
	equal(t, "second changes", open(t, client, "admins"), 0)

	made := read(t, client).policies[0]
	narrowed := rule[string]{made.Rules[0].terms, idsOf(made.Rules[0].Sources), idsOf(made.Rules[0].Destinations)}
	narrowed.Protocol, narrowed.Ports = "tcp", []byte(`["443"]`)
	must(t, client.call(t.Context(), http.MethodPut, pathTo("policies", made.ID), policy[string]{named: made.named, Rules: []rule[string]{narrowed}}, nil))

	equal(t, "changes for another group", open(t, client, "family"), 2)
	equal(t, "account", api.Inventory(), []string{
		"group All", "group admins", "group family", "group " + homeName,
		"policy " + homeName + ": accept tcp 443 from family to " + homeName,
		"zone home.internal for admins,family",
	})
}

func TestZonesThatDoNotSuit(t *testing.T) {
	api, client := newAccount(t)
	api.Enrol("garage-99999999", homeZone, apiService)
	wantError(t, read(t, client).GuardZone(home(), false), report.Refused, "serves another cluster")
	api.Enrol(homeName, "old.internal", apiService)
	wantError(t, read(t, client).GuardZone(home(), true), report.Refused, "serves another cluster")
	must(t, read(t, client).GuardZone(Cluster{Name: homeName, Zone: "old.internal"}, false))

	account := read(t, client)
	misnamed := zone{named: named{Name: "Lab"}, Domain: "lab.internal", Groups: idsOf(account.groups[:1])}
	must(t, client.call(t.Context(), http.MethodPost, pathTo("dns", "zones"), misnamed, nil))
	_, err := read(t, client).PlanAccess(Cluster{Name: homeName, Zone: "lab.internal", AllowGroups: []string{"All"}})
	wantError(t, err, report.Refused, "needs the two to be the same")
}

// TestPruning stops the removal after each of its steps, and takes it up again.
func TestPruning(t *testing.T) {
	const steps = 7
	for cut := range steps + 1 {
		api, client := newAccount(t)
		open(t, client, "All")
		// The other cluster has the same short name and addresses, and is offline too.
		api.Disconnect(api.Enrol("home-99999999", "garage.internal", apiService, "web/app 10.43.0.7"))
		others := api.Inventory()

		api.Disconnect(api.Enrol(homeName, homeZone, apiService, "web/app 10.43.0.7"))
		withOld := api.Inventory()
		live := api.Enrol(homeName, homeZone, apiService, "web/app 10.43.0.8")
		want := slices.DeleteFunc(api.Inventory(), func(line string) bool { return slices.Contains(withOld, line) && !slices.Contains(others, line) })

		inUse := InUse{Router: true, NetworkID: live.NetworkID, RecordIDs: live.RecordIDs}
		left := leftovers(t, client, inUse)
		equal(t, "steps", len(left.Removal), steps)
		equal(t, "objections", len(left.Connected)+len(left.Doubtful), 0)
		run(t, left.Removal[:cut])
		equal(t, "steps left", run(t, leftovers(t, client, inUse).Removal), steps-cut)
		equal(t, "account", api.Inventory(), want)
	}
}

func TestWhatIsNotPruned(t *testing.T) {
	mentions := func(t *testing.T, left Leftovers, kind string) bool {
		t.Helper()
		return slices.ContainsFunc(left.Removal.Writes(), func(c report.Change) bool { return c.Kind == "NetBird"+kind })
	}
	t.Run("a connected peer is named", func(t *testing.T) {
		api, client := newAccount(t)
		old := api.Enrol(homeName, homeZone, apiService)
		left := leftovers(t, client, InUse{})
		equal(t, "connected", left.Connected, []string{"networkrouter-" + homeName + "-" + old.NetworkID})
		equal(t, "steps", len(left.Removal), 0)
	})
	t.Run("a connected peer saves its own network, and no other", func(t *testing.T) {
		api, client := newAccount(t)
		api.Enrol(homeName, homeZone, apiService)
		want := api.Inventory()
		api.Disconnect(api.Enrol(homeName, homeZone, apiService, "web/app 10.43.0.7"))
		run(t, leftovers(t, client, InUse{}).Removal)
		equal(t, "account", api.Inventory(), want)
	})
	t.Run("the running cluster's own", func(t *testing.T) {
		api, client := newAccount(t)
		live := api.Enrol(homeName, homeZone, apiService)
		api.Disconnect(live)
		equal(t, "steps", len(leftovers(t, client, InUse{Router: true, NetworkID: live.NetworkID}).Removal), 0)
	})
	t.Run("a record that the running cluster holds", func(t *testing.T) {
		api, client := newAccount(t)
		live := api.Enrol(homeName, homeZone, apiService)
		api.Disconnect(api.Enrol(homeName, homeZone, apiService))
		left := leftovers(t, client, InUse{Router: true, NetworkID: live.NetworkID, RecordIDs: live.RecordIDs})
		equal(t, "record, network", []bool{mentions(t, left, "Record"), mentions(t, left, "Network")}, []bool{false, true})
	})
	t.Run("a record in a zone that is shared", func(t *testing.T) {
		api, client := newAccount(t)
		api.Enrol("garage-99999999", homeZone, apiService)
		api.Disconnect(api.Enrol(homeName, homeZone, apiService))
		left := leftovers(t, client, InUse{})
		equal(t, "record", mentions(t, left, "Record"), false)
		equal(t, "doubt", strings.Contains(strings.Join(left.Doubtful, ""), APIHost(homeZone)), true)
	})
	t.Run("a network that a person has added to", func(t *testing.T) {
		api, client := newAccount(t)
		api.Disconnect(api.Enrol(homeName, homeZone, "the/office/printer 192.0.2.9"))
		left := leftovers(t, client, InUse{})
		equal(t, "steps, doubts", []int{len(left.Removal), len(left.Doubtful)}, []int{0, 1})
	})
	t.Run("a group that a policy uses", func(t *testing.T) {
		api, client := newAccount(t)
		api.Disconnect(api.Enrol(homeName, homeZone, apiService))
		open(t, client, read(t, client).groups[1].Name)
		left := leftovers(t, client, InUse{})
		equal(t, "group", mentions(t, left, "Group"), false)
		equal(t, "steps", run(t, left.Removal), 5)
	})
}
