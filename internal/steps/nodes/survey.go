package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/kubeconfig"
)

// survey is what the hosts have said, and what follows from it.
type survey struct {
	// hosts are those that answered, and lost the others.
	hosts, lost []*host
	action      action
	// chosen is the server that starts the cluster, or stands for it. It is nil if no server answers by SSH.
	chosen *host
	// living is nil while no cluster answers.
	living *glimpse
	// access is set if the user's kubeconfig may lack the cluster.
	access *kubeconfig.Access
}

// startsServersFirst says that there may be a cluster which cannot be read yet. A
// database of its own keeps one, with all its Nodes, when every host is re-flashed.
func (s *survey) startsServersFirst() bool {
	return s.action == revive || s.action == found && s.chosen.settings.Config["datastore-endpoint"] != nil
}

// askHosts looks at all of them side by side. known is the kubeconfig's cluster, or nil.
func (f *Fleet) askHosts(ctx context.Context, known *glimpse) (*survey, error) {
	hosts := sets.Map(f.wanted.Nodes, func(node nodefile.Node) *host { return &host{Node: node, settings: f.wanted.SettingsOf(node)} })
	s := &survey{}
	err := f.events.Track("Look at the hosts", func() (string, error) {
		err := parallel.All(sets.Map(hosts, func(h *host) func() error {
			return func() error { return f.lookAt(ctx, h) }
		})...)
		s.hosts, s.lost = sets.Where(hosts, (*host).answers), sets.Where(hosts, func(h *host) bool { return !h.answers() })
		if err == nil {
			err = f.recognise(hosts)
		}
		return fmt.Sprintf("%d of %d answer", len(s.hosts), len(hosts)), err
	})
	if err != nil {
		return nil, err
	}
	for _, h := range s.lost {
		f.warn(h.lost.Error(), report.Split(h.lost)[0].Hint)
	}

	servers := sets.Where(hosts, (*host).isServer)
	if known.hasServer(f.entry.Owner, f.wanted.Servers()) {
		if !slices.ContainsFunc(servers, (*host).answers) {
			s.living = known // As over a VPN that leads only to the API.
			return s, nil
		}
		for _, h := range servers {
			if h.answers() && h.facts.K3s.Running() && h.serves == nil && h.isAt(known.node(h.Name)) {
				h.serves = known // The kubeconfig knows a way that the server does not.
			}
		}
	}
	now := situation{servers: sets.Map(servers, (*host).asServer), needsMajority: f.wanted.usesEtcd(), insists: f.opts.NewCluster}
	if known.isOf(f.entry.Owner) || known != nil && known.followsGit {
		now.answering = known.Context()
	}
	var chosen int
	if s.action, chosen, err = decide(now); err != nil {
		return nil, err
	}
	s.chosen = servers[chosen]
	s.living, s.access = s.chosen.serves, s.chosen.access
	if f.wanted.Version = cmp.Or(f.wanted.Version, s.chosen.facts.K3s.Version); f.wanted.Version == "" {
		f.wanted.Version, err = f.releases.Stable(ctx)
	}
	return s, err
}

// usesEtcd is k3s's choice for several servers. One alone has SQLite, which is kinder to an SD card.
func (w *wanted) usesEtcd() bool {
	config := w.SettingsOf(w.Servers()[0]).Config
	return config["datastore-endpoint"] == nil && (len(w.Servers()) > 1 || config["cluster-init"] == true)
}

// recognise names the new nodes, and refuses a host that is not what git or the options take it for.
func (f *Fleet) recognise(hosts []*host) error {
	var refusals []error
	refuse := func(hint, format string, args ...any) {
		refusals = append(refusals, report.Errorf(report.Refused, format, args...).WithHint("%s", hint))
	}
	for i, h := range hosts {
		isNew := h.Name == ""
		if !h.answers() {
			if isNew { // It is more likely a slip of the finger than a loss.
				refusals = append(refusals, h.lost)
			}
			continue
		}
		h.Name = cmp.Or(h.Name, h.facts.NodeName())
		f.wanted.Nodes[i].Name = h.Name
		twin, isTwice := sets.Find(hosts[:i], func(other *host) bool { return other.answers() && other.facts.IP == h.facts.IP })
		namesake, isTaken := sets.Find(hosts[:i], func(other *host) bool { return other.Name == h.Name })

		switch present := h.facts.K3s; {
		case isTwice:
			refuse("list each machine once; to give a node another address, edit "+f.file(), "%s and %s are the same machine, at %s", twin.Address, h.Address, h.facts.IP)
		case isTaken:
			refuse("give one another host name, as with `sudo hostnamectl set-hostname NAME`; if it is the same node at a new address, edit "+f.file(),
				"%s and %s would both be the node %s", namesake.Address, h.Address, h.Name)
		case !nodefile.IsName(h.Name):
			refuse("give it a name of letters, digits and dashes, as with `sudo hostnamectl set-hostname NAME`", "Kubernetes does not take %q, the name of %s", h.Name, h.Address)
		case present.Role == "":
		case isNew && !h.wasSetUpFor(f.entry.Owner):
			refuse("if it belongs to this cluster, `pilotlight adopt` lists it with its settings; if not, re-flash it or uninstall k3s there",
				"%s already has a k3s that was not installed for this cluster", h.Address)
		case string(present.Role) != string(h.Role):
			refuse("correct "+f.file()+"; to change a node's role, re-flash it", "%s is listed with the role %s, but its k3s has the role %s", h.Address, h.Role, present.Role)
		case h.facts.NodeName() != h.Name:
			refuse("correct "+f.file()+"; a node cannot be renamed, since its volumes go by its name", "%s is listed as %s, but it is the node %s", h.Address, h.Name, h.facts.NodeName())
		}
	}
	return errors.Join(refusals...)
}

// reach connects to the cluster that a server hands out.
func (f *Fleet) reach(ctx context.Context, h *host) error {
	access, err := kubeconfig.Fetch(ctx, h.conn, f.events)
	if err != nil {
		return err
	}
	name := cmp.Or(kubeconfig.Find(f.entry), f.entry.Context, f.entry.Name)
	if h.serves, err = connect(ctx, kube.Config{Content: access.Content, Context: name, Events: f.events}); err == nil {
		h.access = access
	}
	return err
}
