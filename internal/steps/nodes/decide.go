package nodes

import (
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// server is all that the choice between starting a cluster and joining one
// knows about a listed server.
type server struct {
	name      string
	reachable bool
	// cluster tells apart the cluster whose certificate it has. It is empty if it has none.
	cluster string
	// hasDatastore says that it has its copy of that cluster's data.
	hasDatastore bool
	// founding says that it has been set up to start a cluster, and was not seen to finish.
	founding bool
	// started says that k3s runs or tries to, and serving that its API answers.
	started, serving bool
}

// situation is what is alive.
type situation struct {
	servers []server
	// needsMajority says that the servers keep the data in etcd.
	needsMajority bool
	// answering names a context at which a cluster of this repository answers, if one does.
	answering string
	// insists is the user's word to start a cluster all the same.
	insists bool
}

type action int

const (
	// join has the other hosts join the cluster that the chosen server serves.
	join action = iota
	// found has the chosen server start a new cluster.
	found
	// revive starts the servers of a cluster that does not answer.
	revive
)

// decide goes by what is alive, and never by a server's place in the list: a
// first server that was re-flashed must join the others.
func decide(s situation) (what action, chosen int, err error) {
	first := func(is func(server) bool) int { return slices.IndexFunc(s.servers, is) }
	members := sets.Where(s.servers, func(each server) bool { return each.cluster != "" })

	clusters := sets.Union(sets.Map(members, func(each server) string { return each.cluster }))
	beingBorn := sets.Where(s.servers, func(each server) bool { return each.cluster == "" && each.founding && each.started })
	if len(clusters)+len(beingBorn) > 1 {
		return 0, 0, s.refuse("the servers do not belong to one cluster",
			"keep the cluster that you want: on each server of the other, copy its volumes away and run k3s-uninstall.sh, which deletes them")
	}
	if serving := first(func(each server) bool { return each.serving }); serving >= 0 {
		return join, serving, nil
	}
	if len(members) > 0 {
		withData := sets.Where(members, func(each server) bool { return each.hasDatastore })
		// Nobody joins a founder before it has finished, so it is a majority by itself.
		if s.needsMajority && 2*len(withData) <= len(s.servers) && (len(members) > 1 || !members[0].founding) {
			return 0, 0, s.refuse("the cluster has lost its quorum: etcd needs more than half of the servers",
				"if a server is only off or still starting, bring it back. If the others are gone for good, run this on "+slices.Concat(withData, members)[0].name+
					", and then this command again: `sudo systemctl stop k3s && sudo k3s server --cluster-reset --server= && sudo systemctl start k3s`")
		}
		return revive, first(func(each server) bool { return each.cluster != "" }), nil
	}

	switch reachable := first(func(each server) bool { return each.reachable }); {
	case reachable < 0:
		return 0, 0, s.refuse("no server can be reached", "check that they are switched on, and that git has their addresses")
	case first(func(each server) bool { return !each.reachable }) >= 0 && !s.insists:
		return 0, 0, s.refuse("no new cluster is started while a server cannot be reached: it may have the old one",
			"switch it on; or, if it is gone for good, add --new-cluster")
	case s.answering != "" && !s.insists:
		return 0, 0, s.refuse("no listed server has a cluster, but one of this repository still answers at the context "+s.answering,
			"list its server, so that the others join it (`pilotlight adopt --server USER@HOST` does that for one that you installed); or switch it off; or start a second one with --new-cluster")
	case len(beingBorn) > 0:
		return found, slices.Index(s.servers, beingBorn[0]), nil
	case first(func(each server) bool { return each.founding }) >= 0:
		return found, first(func(each server) bool { return each.founding }), nil
	default:
		return found, reachable, nil
	}
}

// refuse shows how each server stands.
func (s situation) refuse(reason, hint string) error {
	return report.Errorf(report.Refused, "%s", reason).WithDetails(sets.Map(s.servers, server.String)...).WithHint("%s", hint)
}

func (s server) String() string {
	cluster := s.cluster[:min(8, len(s.cluster))]
	switch {
	case !s.reachable:
		return s.name + " cannot be reached"
	case s.serving:
		return s.name + " serves the cluster " + cluster
	case s.cluster != "" && s.started:
		return s.name + " belongs to the cluster " + cluster + ", and its API does not answer"
	case s.cluster != "":
		return s.name + " belongs to the cluster " + cluster + ", and its k3s is stopped"
	case s.founding && s.started:
		return s.name + " is starting a new cluster"
	}
	return s.name + " belongs to no cluster"
}
