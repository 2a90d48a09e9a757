// Package beforeflux puts in what has to be there before Flux: the network
// plug-in on nodes that have none, and whatever git marks. Flux takes all of it
// over afterwards. Start at New.
package beforeflux

import (
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/precede"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// Prelude is all that precedes Flux in one attempt.
type Prelude struct {
	// holds is set in a rehearsal.
	holds func(*tree.Object) bool

	once    sync.Once
	changes plan.Plan
	kinds   []schema.GroupVersionKind
	err     error
}

// New gives the Prelude of a real cluster.
func New() *Prelude { return &Prelude{} }

// ForRehearsal gives a Prelude without the network plug-in, whose values
// describe the real cluster, and without what the rehearsal holds.
func ForRehearsal(holds func(*tree.Object) bool) *Prelude { return &Prelude{holds: holds} }

// Step plans the Prelude.
func (p *Prelude) Step() pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		p.prepare(ctx, s)
		return p.changes, p.err
	}}
}

// Kinds lists those that the Prelude is about to give the cluster.
func (p *Prelude) Kinds(ctx context.Context, s *pipeline.Snapshot) []schema.GroupVersionKind {
	p.prepare(ctx, s)
	return p.kinds
}

func (p *Prelude) prepare(ctx context.Context, s *pipeline.Snapshot) {
	p.once.Do(func() {
		planning := planner{Snapshot: s, holds: p.holds}
		p.changes, p.err = planning.plan(ctx)
		p.kinds = planning.coming
	})
}

// planner goes through the parts in order, since each may need the kinds of those before it.
type planner struct {
	*pipeline.Snapshot
	holds func(*tree.Object) bool

	// offline are the nodes that wait for a network plug-in.
	offline []*unstructured.Unstructured
	// coming are the kinds whose CRDs have been planned.
	coming []schema.GroupVersionKind
}

func (p *planner) rehearses() bool { return p.holds != nil }

func (p *planner) plan(ctx context.Context) (plan.Plan, error) {
	nodes, err := p.Live.Nodes()
	if err != nil {
		return nil, err
	}
	p.offline = live.NodesWithoutNetwork(nodes)
	for _, seed := range p.Seeds() {
		p.coming = append(p.coming, kube.KindsOf(seed.Unstructured)...)
	}
	parts := precede.Flux(p.Tree())
	if err := p.checkNetworkWillCome(ctx, parts); err != nil {
		return nil, err
	}
	if parts, err = p.choose(ctx, parts); err != nil {
		return nil, err
	}
	p.warnOfUnread()

	// A release that the plug-in does not wait for may have hooks, whose pods need the network.
	last := -1
	for i, part := range parts {
		if part.Plugin != "" || !part.IsRelease() {
			last = i
		}
	}
	plain, releases := sets.Where(parts, func(part precede.Part) bool { return !part.IsRelease() }), sets.Where(parts, precede.Part.IsRelease)
	untilNetwork := last + 1 - len(plain)

	namespaces, namespacesErr := p.planNamespaces(ctx, parts)
	objects, waiting, objectsErr := p.planObjects(ctx, plain)
	first, firstErr := p.planReleases(ctx, releases[:untilNetwork])
	ofPlugin, ofPluginErr := p.planCustomObjects(ctx, sets.Where(waiting, isOfPlugin))
	rest, restErr := p.planReleases(ctx, releases[untilNetwork:])
	custom, customErr := p.planCustomObjects(ctx, slices.DeleteFunc(waiting, isOfPlugin))

	changes := plan.Sequence(namespaces, objects, first, ofPlugin, p.planNetworkWait(parts), rest, custom)
	return changes.In(plan.Prelude), errors.Join(namespacesErr, objectsErr, firstErr, ofPluginErr, restErr, customErr)
}

func isOfPlugin(part precede.Part) bool { return part.Plugin != "" }

// choose leaves a plug-in that is not marked to Flux, where Flux can start without it.
func (p *planner) choose(ctx context.Context, parts []precede.Part) ([]precede.Part, error) {
	if p.rehearses() {
		return sets.Where(parts, func(part precede.Part) bool { return !isOfPlugin(part) && !p.holds(part.Object) }), nil
	}
	if len(p.offline) > 0 {
		return parts, nil
	}
	cutShort, err := p.pluginWasCutShort(ctx, parts)
	return sets.Where(parts, func(part precede.Part) bool { return part.Marked || cutShort }), err
}

func (p *planner) warnOfUnread() {
	if p.Live.Syncing() {
		return
	}
	for _, k := range precede.Unread(p.Tree()) {
		p.Warn(k.String()+" is to go in before Flux, but not all of it can be read from this repository",
			"Flux applies the rest later; if that is too late, copy its files into the repository, or pass them with --seed")
	}
}
