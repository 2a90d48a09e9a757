package netbirdapi

import (
	"encoding/json"
	"net/http"
	"slices"
)

// endpoint gives a status, and an answer or an error's message.
type endpoint func(*http.Request) (int, any)

type identified interface{ identity() named }

func (s *Server) routeAccount() {
	for pattern, serve := range map[string]endpoint{
		"GET /api/groups":     list(&s.groups),
		"GET /api/dns/zones":  list(&s.zones),
		"GET /api/policies":   list(&s.policies),
		"GET /api/networks":   list(&s.networks),
		"GET /api/setup-keys": list(&s.setupKeys),
		"GET /api/peers":      list(&s.peers),

		"GET /api/networks/{parent}/routers":   within(&s.networks, func(n *network) endpoint { return list(&n.routers) }),
		"GET /api/networks/{parent}/resources": within(&s.networks, func(n *network) endpoint { return list(&n.resources) }),

		"POST /api/groups":        withBody(s.createGroup),
		"POST /api/dns/zones":     withBody(s.saveZone),
		"PUT /api/dns/zones/{id}": withBody(s.saveZone),
		"POST /api/policies":      withBody(s.savePolicy),
		"PUT /api/policies/{id}":  withBody(s.savePolicy),

		"DELETE /api/groups/{id}":                     s.deleteGroup,
		"DELETE /api/policies/{id}":                   remove(&s.policies),
		"DELETE /api/dns/zones/{id}":                  remove(&s.zones),
		"DELETE /api/networks/{id}":                   remove(&s.networks),
		"DELETE /api/setup-keys/{id}":                 remove(&s.setupKeys),
		"DELETE /api/peers/{id}":                      remove(&s.peers),
		"DELETE /api/networks/{parent}/routers/{id}":  within(&s.networks, func(n *network) endpoint { return remove(&n.routers) }),
		"DELETE /api/dns/zones/{parent}/records/{id}": within(&s.zones, func(z *zone) endpoint { return remove(&z.Records) }),
	} {
		s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			status, answer := serve(r)
			if message, failed := answer.(string); failed {
				fail(w, status, message)
			} else {
				reply(w, status, answer)
			}
		})
	}
}

func indexOf[T identified](items []T, id string) int {
	return slices.IndexFunc(items, func(item T) bool { return item.identity().ID == id })
}

func list[T any](items *[]T) endpoint {
	return func(*http.Request) (int, any) { return http.StatusOK, append([]T{}, *items...) }
}

func remove[T identified](items *[]T) endpoint {
	return func(r *http.Request) (int, any) {
		i := indexOf(*items, r.PathValue("id"))
		if i < 0 {
			return http.StatusNotFound, "not found"
		}
		*items = slices.Delete(*items, i, i+1)
		return http.StatusOK, struct{}{}
	}
}

func within[T identified](parents *[]T, then func(T) endpoint) endpoint {
	return func(r *http.Request) (int, any) {
		i := indexOf(*parents, r.PathValue("parent"))
		if i < 0 {
			return http.StatusNotFound, "not found"
		}
		return then((*parents)[i])(r)
	}
}

func withBody[T any](serve func(id string, body T) (int, any)) endpoint {
	return func(r *http.Request) (int, any) {
		var body T
		if json.NewDecoder(r.Body).Decode(&body) != nil {
			return http.StatusBadRequest, "the request is not the JSON of this endpoint"
		}
		return serve(r.PathValue("id"), body)
	}
}

// resolve looks groups up by ID. It needs at least one.
func (a *account) resolve(ids []string) (groups []named, ok bool) {
	for _, id := range ids {
		if i := indexOf(a.groups, id); i >= 0 {
			groups = append(groups, a.groups[i])
		}
	}
	return groups, len(ids) > 0 && len(groups) == len(ids)
}

func (a *account) createGroup(_ string, group named) (int, any) {
	switch {
	case group.Name == "":
		return http.StatusUnprocessableEntity, "a group needs a name"
	case slices.ContainsFunc(a.groups, func(g named) bool { return g.Name == group.Name }):
		return http.StatusConflict, "the group exists"
	}
	group.ID = a.newID()
	a.groups = append(a.groups, group)
	return http.StatusOK, group
}

func (a *account) deleteGroup(r *http.Request) (int, any) {
	var linked []string
	for _, key := range a.setupKeys {
		linked = append(linked, key.AutoGroups...)
	}
	for _, n := range a.networks {
		for _, router := range n.routers {
			linked = append(linked, router.PeerGroups...)
		}
	}
	for _, p := range a.policies {
		for _, rule := range p.Rules {
			for _, group := range slices.Concat(rule.Sources, rule.Destinations) {
				linked = append(linked, group.ID)
			}
		}
	}
	if slices.Contains(linked, r.PathValue("id")) {
		return http.StatusBadRequest, "the group is linked to another object"
	}
	return remove(&a.groups)(r)
}

func (a *account) saveZone(id string, z zone) (int, any) {
	if _, ok := a.resolve(z.Groups); !ok || z.Name == "" || z.Domain == "" || z.SearchDomain == nil {
		return http.StatusUnprocessableEntity, "a zone needs a name, a domain, enable_search_domain and distribution groups"
	}
	if z.Enabled == nil {
		z.Enabled = new(true)
	}
	switch i := indexOf(a.zones, id); {
	case i >= 0:
		z.ID, z.Records, a.zones[i] = id, a.zones[i].Records, &z
	case id != "":
		return http.StatusNotFound, "not found"
	case slices.ContainsFunc(a.zones, func(other *zone) bool { return other.Domain == z.Domain }):
		return http.StatusConflict, "the zone exists"
	default:
		z.ID, z.Records, a.zones = a.newID(), []record{}, append(a.zones, &z)
	}
	return http.StatusOK, z
}

func (a *account) savePolicy(id string, asked policy[string]) (int, any) {
	saved := policy[named]{named{id, asked.Name}, asked.Description, asked.Enabled, asked.PostureChecks, nil}
	for _, r := range asked.Rules {
		sources, hasSources := a.resolve(r.Sources)
		destinations, hasDestinations := a.resolve(r.Destinations)
		if !hasSources || !hasDestinations || r.Action != "accept" && r.Action != "drop" || !slices.Contains([]string{"all", "tcp", "udp", "icmp"}, r.Protocol) {
			return http.StatusUnprocessableEntity, "a rule needs sources, destinations, an action and a protocol"
		}
		saved.Rules = append(saved.Rules, rule[named]{r.terms, sources, destinations})
	}
	switch i := indexOf(a.policies, id); {
	case saved.Name == "" || len(saved.Rules) == 0:
		return http.StatusUnprocessableEntity, "a policy needs a name and a rule"
	case i >= 0:
		a.policies[i] = saved
	case id != "":
		return http.StatusNotFound, "not found"
	default:
		saved.ID = a.newID()
		a.policies = append(a.policies, saved)
	}
	return http.StatusOK, saved
}
