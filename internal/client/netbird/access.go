package netbird

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// APIHost is the name that the operator gives the Kubernetes API in a zone.
func APIHost(zone string) string { return Host("default", "kubernetes", zone) }

// Host is the name that the operator gives a Service in a zone.
func Host(namespace, service, zone string) string { return service + "." + namespace + "." + zone }

// PlanAccess plans what no kind of the operator can describe: the DNS zone, the
// group for the cluster's Services, and the policy that leads to it.
func (a *Account) PlanAccess(cluster Cluster) (plan.Plan, error) {
	allowed, err := a.groupsNamed(cluster.AllowGroups)
	if err != nil {
		return nil, err
	}
	zone, err := a.planZone(cluster.Zone, allowed)
	if err != nil {
		return nil, err
	}
	// The policy reads the ID when it is applied, by when a new group has one.
	services, found := sets.Find(a.groups, func(g named) bool { return g.Name == cluster.Name })
	var group plan.Plan
	if !found {
		group = change(report.Create, "Group", cluster.Name, "", func(ctx plan.WriteContext) error {
			return a.client.call(ctx, http.MethodPost, pathTo("groups"), named{Name: cluster.Name}, &services)
		})
	}
	policy, err := a.planPolicy(cluster.Name, allowed, &services)
	return slices.Concat(zone, plan.Sequence(group, policy)), err
}

// GuardZone refuses to move a cluster into a zone that serves another one,
// since their Services would get the same names. A cluster that is not moving
// from another zone may find the records of its own earlier life.
func (a *Account) GuardZone(cluster Cluster, moving bool) error {
	present, _ := sets.Find(a.zones, func(z zone) bool { return z.Domain == cluster.Zone })
	taken := slices.ContainsFunc(present.Records, func(r record) bool { return r.Name == APIHost(cluster.Zone) })
	if taken && (moving || !slices.Contains(namesOf(a.networks), cluster.Name)) {
		return report.Errorf(report.Refused, "the NetBird DNS zone %s serves another cluster: it has a record %s", cluster.Zone, APIHost(cluster.Zone)).
			WithHint("give each cluster its own --netbird-zone; if that cluster is gone, delete the record in NetBird's dashboard")
	}
	return nil
}

func (a *Account) groupsNamed(names []string) ([]named, error) {
	var groups []named
	var errs []error
	for _, name := range names {
		group, found := sets.Find(a.groups, func(g named) bool { return g.Name == name })
		if !found {
			errs = append(errs, report.Errorf(report.Refused, "the NetBird account at %s has no group %q", a.client.server, name).
				WithDetails(fmt.Sprintf("it has %q", namesOf(a.groups))).
				WithHint("create the group in NetBird's dashboard, with the peers that may connect, or name another with --netbird-allow-group"))
		}
		groups = append(groups, group)
	}
	return groups, errors.Join(errs...)
}

// planZone only ever adds groups to a zone, which may have other uses.
func (a *Account) planZone(domain string, allowed []named) (plan.Plan, error) {
	present, found := sets.Find(a.zones, func(z zone) bool { return z.Domain == domain || z.Name == domain })
	if found && present.Name != present.Domain {
		return nil, report.Errorf(report.Refused, "the NetBird DNS zone %q has the domain %s, and the operator needs the two to be the same", present.Name, present.Domain).
			WithHint("rename the zone in NetBird's dashboard, or choose another --netbird-zone")
	}
	missing := slices.DeleteFunc(slices.Clone(allowed), func(g named) bool { return slices.Contains(present.Groups, g.ID) })
	if len(missing) == 0 {
		return nil, nil
	}
	wanted := zone{
		named: named{Name: domain}, Domain: domain, Enabled: present.Enabled || !found,
		SearchDomain: present.SearchDomain, Groups: slices.Concat(present.Groups, idsOf(missing)),
	}
	diff := "+distribution groups: " + strings.Join(namesOf(missing), ", ") + "\n"
	return a.save("Zone", domain, diff, present.ID, func() any { return wanted }, "dns", "zones"), nil
}

// planPolicy keeps who may connect as git says. The ports, the protocol and the
// posture checks are the user's to narrow.
func (a *Account) planPolicy(name string, allowed []named, services *named) (plan.Plan, error) {
	present, found := sets.Find(a.policies, func(p policy[named]) bool { return p.Name == name })
	if !found {
		present = policy[named]{
			Description: "Opens a Kubernetes cluster's Services. pilotlight sets the sources from git.", Enabled: true,
			Rules: []rule[named]{{terms: terms{named: named{Name: name}, Enabled: true, Action: "accept", Protocol: "all"}}},
		}
	}
	if len(present.Rules) != 1 {
		return nil, report.Errorf(report.Refused, "the NetBird policy %s has %d rules, and pilotlight keeps only one", name, len(present.Rules)).
			WithHint("move the other rules to a policy of their own")
	}
	old := present.Rules[0]
	if slices.Equal(slices.Sorted(slices.Values(idsOf(old.Sources))), slices.Sorted(slices.Values(idsOf(allowed)))) {
		return nil, nil
	}
	diff := "+sources: " + strings.Join(namesOf(allowed), ", ") + "\n"
	if found {
		diff = "-sources: " + strings.Join(namesOf(old.Sources), ", ") + "\n" + diff
	}
	return a.save("Policy", name, diff, present.ID, func() any {
		wanted := rule[string]{terms: old.terms, Sources: idsOf(allowed), Destinations: idsOf(old.Destinations)}
		if !found {
			wanted.Destinations = []string{services.ID}
		}
		return policy[string]{named{Name: name}, present.Description, present.Enabled, present.PostureChecks, []rule[string]{wanted}}
	}, "policies"), nil
}

// save creates an object in a collection or, given its ID, replaces it.
func (a *Account) save(kind, name, diff, id string, content func() any, collection ...string) plan.Plan {
	verb, method, path := report.Create, http.MethodPost, pathTo(collection...)
	if id != "" {
		verb, method, path = report.Update, http.MethodPut, pathTo(append(collection, id)...)
	}
	return change(verb, kind, name, diff, func(ctx plan.WriteContext) error { return a.client.call(ctx, method, path, content(), nil) })
}
