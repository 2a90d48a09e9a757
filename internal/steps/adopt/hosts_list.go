package adopt

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/doctor"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/nodes"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// listing is the nodes file on its way to having the hosts.
type listing struct {
	pipeline.Editor
	file *nodefile.File
	// added are the hosts that git lacked.
	added []doctor.Node
	gaps  []report.Gap
	// encrypts says that the draft has a setting that is encrypted anew.
	encrypts bool
}

// listHosts adds the hosts that the nodes file lacks. Those that it has stay as
// they are: git may hold a change that is yet to reach them.
func listHosts(ctx context.Context, e pipeline.Editor, key *agekey.Key, hosts []doctor.Node) (*listing, error) {
	l := &listing{Editor: e}
	inGit, err := nodefile.Open(e.Files(), e.Path, e.Keys)
	if errors.Is(err, secrets.ErrNoKey) {
		err = agekey.Missing(e.Snapshot, nodefile.SecretsPath(e.Path))
	}
	if err != nil {
		return l, err
	}
	living, err := e.Cluster.List(ctx, "v1", node, "")
	if err != nil {
		return l, err
	}

	if l.file = inGit; inGit == nil {
		l.file = (&nodefile.File{}).Clone()
	}
	errs := sets.Map(hosts, func(host doctor.Node) error { return l.add(host, living) })
	if err := errors.Join(errs...); err != nil {
		return l, err
	}
	if err := l.findUnlisted(living); err != nil || len(l.added) == 0 {
		return l, err
	}
	if len(l.file.Servers()) == 0 {
		return l, report.BadUsage("git lists no nodes for "+e.Path+", and no server is given", "name the servers with --server")
	}
	if inGit == nil {
		l.file.Version = nodes.OldestOf(sets.Map(hosts, func(host doctor.Node) string { return host.K3s.Version }))
		l.file.Hoist()
	}
	e.Draft.Because("List the nodes of " + e.Path)
	for _, host := range l.added {
		l.finish(host)
	}
	return l, nodefile.Write(e.Draft, e.Path, l.file, e.Keys, func(file string) (secrets.Rule, error) {
		chosen, err := key.Get(e)
		if l.encrypts = true; err != nil {
			return secrets.Rule{}, err
		}
		e.AddKeys(chosen)
		recipients, err := recipientsFor(e, key, tree.NodesDir(e.Path), file)
		return secrets.Rule{Recipients: recipients, EncryptedRegex: encryptedFields}, err
	})
}

func (l *listing) indexOf(name string) int {
	return slices.IndexFunc(l.file.Nodes, func(listed nodefile.Node) bool { return listed.Name == name })
}

func (l *listing) note(ref report.Ref, state report.GapState, reason string) {
	gap := report.Gap{Ref: ref, State: state, Reason: reason}
	if state == report.Chosen {
		gap.File = nodefile.Path(l.Path)
	}
	l.gaps = append(l.gaps, gap)
}

func (l *listing) add(host doctor.Node, living []*unstructured.Unstructured) error {
	name := host.NodeName()
	object, found := sets.Find(living, func(each *unstructured.Unstructured) bool { return each.GetName() == name })
	if !found {
		return report.Errorf(report.Refused, "%s calls itself %s, and the cluster has no node of that name", host.Address, name).
			WithHint("`kubectl get nodes` lists them; if this host has another name there, set that as node-name in its %s", k3s.ConfigFile)
	}
	if twin, found := sets.Find(l.added, func(other doctor.Node) bool { return other.NodeName() == name }); found {
		return report.BadUsage(fmt.Sprintf("%s and %s are both the node %s", twin.Address, host.Address, name), "name each machine once")
	}
	settings, leftOut, err := settingsOf(host)
	if l.gaps = append(l.gaps, leftOut...); err != nil || l.indexOf(name) >= 0 {
		return err
	}
	l.added = append(l.added, host)
	config, _ := host.K3s.Config() // refuseHost has reported its faults.
	l.file.Nodes = append(l.file.Nodes, nodefile.Node{
		Name: name, Address: host.Address.String(), Role: nodefile.Role(host.Role),
		Labels: ownLabels(object, config.List("node-label")), Taints: ownTaints(object), Settings: settings,
	})
	l.note(report.Ref{Kind: node, Name: name}, report.Chosen, fmt.Sprintf("the %s %s, with k3s %s", host.Role, host.Address, host.K3s.Version))
	return nil
}

// finish drops what the node would get from the shared settings anyway, and warns of what `up` would change.
func (l *listing) finish(host doctor.Node) {
	listed := &l.file.Nodes[l.indexOf(host.NodeName())]
	l.Draft.Because(fmt.Sprintf("%s, the %s %s", listed.Name, listed.Role, listed.Address))
	has, _, _ := settingsOf(host) // add has reported its faults.
	shared := l.file.SettingsOf(nodefile.Node{Role: listed.Role})
	differs := append(dropShared(listed.Config, shared.Config, has.Config), dropShared(listed.Env, shared.Env, has.Env)...)
	for _, name := range differs {
		l.Warn(fmt.Sprintf("%s runs without %s, which git sets for all nodes", listed.Name, name), "the next `pilotlight up` gives it that setting, and restarts its k3s")
	}
	if version := host.K3s.Version; version != l.file.Version {
		l.Warn(fmt.Sprintf("%s runs k3s %s, and git says %s", listed.Name, version, l.file.Version), "`pilotlight up` upgrades a node that is behind git, and never downgrades one")
	}
	listed.Disks = l.file.DataDisks(*listed, host.Mounts)
}

// dropShared takes the shared values out of own, and lists those that the host lacks.
func dropShared[V any](own, shared, has map[string]V) (lacking []string) {
	for _, name := range sets.Keys(shared) {
		if value, found := has[name]; !found {
			lacking = append(lacking, name)
		} else if reflect.DeepEqual(value, shared[name]) {
			delete(own, name)
		}
	}
	return lacking
}

// findUnlisted refuses to leave out a server: while that one lived, a rebuild would start a second cluster.
func (l *listing) findUnlisted(living []*unstructured.Unstructured) error {
	var errs []error
	for _, object := range living {
		_, controls := object.GetLabels()["node-role.kubernetes.io/control-plane"]
		_, stores := object.GetLabels()["node-role.kubernetes.io/etcd"]
		switch name := object.GetName(); {
		case l.indexOf(name) >= 0:
		case controls || stores:
			errs = append(errs, report.Errorf(report.Refused, "the cluster also has the server %s, which a rebuild has to know of", name).
				WithHint("name it with --server too; if it is gone for good, run `kubectl delete node %s`", name))
		default:
			l.note(report.Ref{Kind: node, Name: name}, report.Manual, "name it with --agent to adopt it")
		}
	}
	return errors.Join(errs...)
}
