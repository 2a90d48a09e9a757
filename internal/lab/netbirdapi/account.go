package netbirdapi

import (
	"fmt"
	"slices"
	"strings"
)

// named is the part that all of an account's objects have.
type named struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
}

func (n named) identity() named { return n }

type zone struct {
	named
	Domain       string   `json:"domain"`
	Enabled      *bool    `json:"enabled"`
	SearchDomain *bool    `json:"enable_search_domain"`
	Groups       []string `json:"distribution_groups"`
	Records      []record `json:"records"`
}

type record struct {
	named
	Type    string `json:"type"`
	Content string `json:"content"`
	TTL     int    `json:"ttl"`
}

// policy has IDs of groups in requests, and whole groups in answers.
type policy[Group any] struct {
	named
	Description   string        `json:"description"`
	Enabled       bool          `json:"enabled"`
	PostureChecks []string      `json:"source_posture_checks"`
	Rules         []rule[Group] `json:"rules"`
}

type rule[Group any] struct {
	terms
	Sources      []Group `json:"sources"`
	Destinations []Group `json:"destinations"`
}

type terms struct {
	named
	Enabled       bool     `json:"enabled"`
	Action        string   `json:"action"`
	Bidirectional bool     `json:"bidirectional"`
	Protocol      string   `json:"protocol"`
	Ports         []string `json:"ports,omitempty"`
}

type network struct {
	named
	routers   []router
	resources []resource
}

type router struct {
	named
	PeerGroups []string `json:"peer_groups"`
}

type resource struct {
	named
	Description string `json:"description"`
	Address     string `json:"address"`
}

type setupKey struct {
	named
	AutoGroups []string `json:"auto_groups"`
}

type peer struct {
	named
	Connected bool    `json:"connected"`
	Ephemeral bool    `json:"ephemeral"`
	Groups    []named `json:"groups"`
}

type account struct {
	lastID    int
	groups    []named
	zones     []*zone
	policies  []policy[named]
	networks  []*network
	setupKeys []setupKey
	peers     []*peer
}

func (a *account) newID() string {
	a.lastID++
	return fmt.Sprintf("id%03d", a.lastID)
}

// AddGroup adds a group, as one would in the dashboard.
func (s *Server) AddGroup(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups = append(s.groups, named{s.newID(), name})
}

// Enrolment is what the operator keeps in the status of a cluster's objects.
type Enrolment struct {
	NetworkID string
	RecordIDs []string
}

// Enrol does what NetBird's operator does for a new NetworkRouter and its
// NetworkResources, given as "NAMESPACE/SERVICE ADDRESS". The routing peer is
// connected. A record that the zone already has is not made, as after a 409.
func (s *Server) Enrol(routerName, domain string, services ...string) Enrolment {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := &network{named: named{s.newID(), routerName}}
	group := named{s.newID(), "networkrouter-" + n.ID + "-0a1b2c3d"}
	n.routers = []router{{named{ID: s.newID()}, []string{group.ID}}}
	s.networks, s.groups = append(s.networks, n), append(s.groups, group)
	s.setupKeys = append(s.setupKeys, setupKey{named{s.newID(), group.Name}, []string{group.ID}})
	s.peers = append(s.peers, &peer{named{s.newID(), "networkrouter-" + routerName + "-" + n.ID}, true, true, []named{s.groups[0], group}})

	if !slices.ContainsFunc(s.zones, func(z *zone) bool { return z.Name == domain }) {
		s.zones = append(s.zones, &zone{named{s.newID(), domain}, domain, new(true), new(false), []string{s.groups[0].ID}, nil})
	}
	z := s.zones[slices.IndexFunc(s.zones, func(z *zone) bool { return z.Name == domain })]
	made := Enrolment{NetworkID: n.ID}
	for _, each := range services {
		target, address, _ := strings.Cut(each, " ")
		namespace, service, _ := strings.Cut(target, "/")
		n.resources = append(n.resources, resource{named{s.newID(), "uid-" + s.newID()}, service + "/" + namespace, address + "/32"})
		wanted := record{named{s.newID(), service + "." + namespace + "." + domain}, "A", address, 300}
		if !slices.ContainsFunc(z.Records, func(r record) bool { return r.Name == wanted.Name && r.Content == address }) {
			z.Records, made.RecordIDs = append(z.Records, wanted), append(made.RecordIDs, wanted.ID)
		}
	}
	return made
}

// Disconnect takes an enrolment's routing peer offline, as the death of its cluster does.
func (s *Server) Disconnect(enrolment Enrolment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.peers {
		p.Connected = p.Connected && !strings.HasSuffix(p.Name, "-"+enrolment.NetworkID)
	}
}

// Inventory describes the account, one sorted line an object.
func (s *Server) Inventory() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for _, g := range s.groups {
		add("group %s", g.Name)
	}
	for _, z := range s.zones {
		groups, _ := s.resolve(z.Groups)
		add("zone %s for %s", z.Name, names(groups))
		for _, r := range z.Records {
			add("record %s %s", r.Name, r.Content)
		}
	}
	for _, p := range s.policies {
		for _, r := range p.Rules {
			add("policy %s: %s %s%s from %s to %s", p.Name, r.Action, r.Protocol, strings.Join(append([]string{""}, r.Ports...), " "), names(r.Sources), names(r.Destinations))
		}
	}
	for _, n := range s.networks {
		add("network %s %s with %d routers", n.Name, n.ID, len(n.routers))
	}
	for _, k := range s.setupKeys {
		add("setup key %s", k.Name)
	}
	for _, p := range s.peers {
		add("peer %s", p.Name)
	}
	slices.Sort(lines)
	return lines
}

func names(groups []named) string {
	var all []string
	for _, g := range groups {
		all = append(all, g.Name)
	}
	return strings.Join(all, ",")
}
