package netbird

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// InUse is what the running cluster's objects hold, by their status. Read it
// after the Account, so that it covers all that the Account has of theirs.
type InUse struct {
	// Router says that the NetworkRouter exists. NetworkID may still be empty.
	Router    bool
	NetworkID string
	RecordIDs []string
}

// Leftovers is what the operator made for an earlier life of a cluster. It keeps
// its IDs only in the cluster, so after a rebuild it makes everything anew.
type Leftovers struct {
	// Removal deletes them. What proves an object's owner goes after that object,
	// so a run that is cut short can be taken up again.
	Removal plan.Plan
	// Connected names the old routing peers that are still connected. Nothing of
	// their networks is in the Removal.
	Connected []string
	// Doubtful describes what is left alone, since it may be another's.
	Doubtful []string
}

type router struct {
	ID, Peer   string
	PeerGroups []string `json:"peer_groups"`
}

// resource is a Service of a cluster, when its description is SERVICE/NAMESPACE.
type resource struct{ Description, Address string }

func (r resource) explains(rec record, domain string) bool {
	service, namespace, _ := strings.Cut(r.Description, "/")
	return rec.Type == "A" && rec.Name == Host(namespace, service, domain) && rec.Content == strings.TrimSuffix(r.Address, "/32")
}

type network struct {
	named
	routers   []router
	resources []resource
}

type peer struct {
	named
	Connected, Ephemeral bool
	Groups               []named
}

// survey is the rest of the account, which is read only when there is a suspect.
type survey struct {
	*Account
	Leftovers
	all       []*network
	peers     []peer
	setupKeys []named
}

// Leftovers finds the networks of the cluster's name that it does not use, and
// what belongs to them.
func (a *Account) Leftovers(ctx context.Context, cluster Cluster, inUse InUse) (Leftovers, error) {
	isOld := func(n named) bool {
		// The operator makes a network, notes its ID, and only then makes its group.
		beingMade := inUse.Router && inUse.NetworkID == "" && len(madeFor(n, a.groups)) == 0
		return n.Name == cluster.Name && n.ID != inUse.NetworkID && !beingMade
	}
	if !slices.ContainsFunc(a.networks, isOld) {
		return Leftovers{}, nil
	}
	s, err := a.survey(ctx)
	if err != nil {
		return Leftovers{}, err
	}
	var dead, foreign []*network
	for _, n := range s.all {
		switch connected := s.connectedTo(n); {
		case isOld(n.named) && len(connected) > 0:
			s.Connected, foreign = append(s.Connected, connected...), append(foreign, n)
		case isOld(n.named) && s.isAsTheOperatorLeftIt(n):
			dead = append(dead, n)
		case isOld(n.named):
			s.Doubtful = append(s.Doubtful, n.asChangedByHand())
			foreign = append(foreign, n)
		case n.ID != inUse.NetworkID:
			foreign = append(foreign, n)
		}
	}
	s.removeRecords(cluster.Zone, dead, foreign, inUse)
	for _, n := range dead {
		s.removeNetwork(n)
	}
	return s.Leftovers, nil
}

// Retire finds all that the account has of a cluster that leaves it: the policy,
// the networks and what belongs to them, the group, and the zone unless that has other uses.
func (a *Account) Retire(ctx context.Context, cluster Cluster) (Leftovers, error) {
	s, err := a.survey(ctx)
	if err != nil {
		return Leftovers{}, err
	}
	isOwn := func(p policy[named]) bool { return p.Name == cluster.Name }
	for _, own := range sets.Where(s.policies, isOwn) {
		s.remove("Policy", own.Name, "policies", own.ID)
	}
	s.policies = slices.DeleteFunc(s.policies, isOwn)

	var own, foreign []*network
	for _, n := range s.all {
		switch {
		case n.Name != cluster.Name:
			foreign = append(foreign, n)
		case s.isAsTheOperatorLeftIt(n):
			own = append(own, n)
		default:
			s.Doubtful, foreign = append(s.Doubtful, n.asChangedByHand()), append(foreign, n)
		}
	}
	removed := s.removeRecords(cluster.Zone, own, foreign, InUse{})
	if z, found := sets.Find(s.zones, func(z zone) bool { return z.Domain == cluster.Zone }); found && removed == len(z.Records) {
		s.remove("Zone", z.Name, "dns", "zones", z.ID)
	} else if found {
		s.Doubtful = append(s.Doubtful, "the DNS zone "+z.Name+", which has other records too")
	}
	for _, n := range own {
		s.removeNetwork(n)
	}
	// The resources of a network that stays are in the group.
	if !slices.ContainsFunc(foreign, func(n *network) bool { return n.Name == cluster.Name }) {
		s.removeGroups(sets.Where(s.groups, func(g named) bool { return g.Name == cluster.Name }))
	}
	return s.Leftovers, nil
}

func (n *network) asChangedByHand() string {
	return "the network " + n.Name + " (" + n.ID + "), which has routers or resources that the operator did not make"
}

func (a *Account) survey(ctx context.Context) (*survey, error) {
	s := &survey{Account: a}
	answers := map[string]any{pathTo("peers"): &s.peers, pathTo("setup-keys"): &s.setupKeys}
	for _, each := range a.networks {
		n := &network{named: each}
		answers[pathTo("networks", n.ID, "routers")] = &n.routers
		answers[pathTo("networks", n.ID, "resources")] = &n.resources
		s.all = append(s.all, n)
	}
	return s, a.client.getAll(ctx, answers)
}

// madeFor picks the groups or setup keys that carry a network's ID in their name.
func madeFor(network named, list []named) []named {
	return sets.Where(list, func(each named) bool { return strings.HasPrefix(each.Name, "networkrouter-"+network.ID+"-") })
}

func (s *survey) connectedTo(n *network) (names []string) {
	for _, p := range s.peers {
		if p.Connected && len(madeFor(n.named, p.Groups)) > 0 {
			names = append(names, p.Name)
		}
	}
	return names
}

func (s *survey) isAsTheOperatorLeftIt(n *network) bool {
	own := idsOf(madeFor(n.named, s.groups))
	return !slices.ContainsFunc(n.routers, func(r router) bool {
		return r.Peer != "" || len(sets.Without(r.PeerGroups, own)) > 0
	}) && !slices.ContainsFunc(n.resources, func(r resource) bool { return strings.Count(r.Description, "/") != 1 })
}

func (s *survey) removeRecords(domain string, dead, foreign []*network, inUse InUse) (removed int) {
	own, _ := sets.Find(s.zones, func(z zone) bool { return z.Domain == domain })
	for _, rec := range own.Records {
		old := explaining(dead, rec, domain)
		switch {
		case len(old) == 0 || slices.Contains(inUse.RecordIDs, rec.ID):
		case len(explaining(foreign, rec, domain)) > s.recordsElsewhere(old[0], domain):
			// Clusters share Service names and addresses. Each needs a record somewhere.
			s.Doubtful = append(s.Doubtful, "the DNS record "+rec.Name+", which also fits a Service of another network")
		default:
			s.remove("Record", rec.Name, "dns", "zones", own.ID, "records", rec.ID)
			removed++
		}
	}
	return removed
}

func explaining(networks []*network, rec record, domain string) (found []resource) {
	for _, n := range networks {
		if r, ok := sets.Find(n.resources, func(r resource) bool { return r.explains(rec, domain) }); ok {
			found = append(found, r)
		}
	}
	return found
}

func (s *survey) recordsElsewhere(r resource, domain string) (count int) {
	for _, other := range s.zones {
		if other.Domain != domain && slices.ContainsFunc(other.Records, func(rec record) bool { return r.explains(rec, other.Domain) }) {
			count++
		}
	}
	return count
}

func (s *survey) removeNetwork(n *network) {
	// The key goes first, so that no peer can come back.
	for _, key := range madeFor(n.named, s.setupKeys) {
		s.remove("SetupKey", key.Name, "setup-keys", key.ID)
	}
	for _, p := range s.peers {
		switch {
		case len(madeFor(n.named, p.Groups)) == 0:
		case p.Ephemeral:
			s.remove("Peer", p.Name, "peers", p.ID)
		default:
			s.Doubtful = append(s.Doubtful, "the peer "+p.Name+", which the operator did not enrol")
		}
	}
	for _, r := range n.routers {
		s.remove("Router", r.ID, "networks", n.ID, "routers", r.ID)
	}
	s.removeGroups(madeFor(n.named, s.groups))
	// Its resources go with it.
	s.remove("Network", n.Name, "networks", n.ID)
}

func (s *survey) removeGroups(groups []named) {
	for _, group := range groups {
		if user, used := sets.Find(s.policies, func(p policy[named]) bool { return uses(p, group) }); used {
			s.Doubtful = append(s.Doubtful, "the group "+group.Name+", which the policy "+user.Name+" uses")
		} else {
			s.remove("Group", group.Name, "groups", group.ID)
		}
	}
}

func uses(p policy[named], group named) bool {
	return slices.ContainsFunc(p.Rules, func(r rule[named]) bool {
		return slices.Contains(idsOf(slices.Concat(r.Sources, r.Destinations)), group.ID)
	})
}

func (s *survey) remove(kind, name string, path ...string) {
	next := change(report.Delete, kind, name, "", func(ctx plan.WriteContext) error {
		return s.client.call(ctx, http.MethodDelete, pathTo(path...), nil, nil)
	})
	s.Removal = append(s.Removal, next.After(s.Removal)...)
}
