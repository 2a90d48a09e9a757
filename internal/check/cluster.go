package check

import (
	"cmp"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// cluster is a tree, indexed, with the steps of its cold start.
type cluster struct {
	tree             *tree.Tree
	opts             Options
	flux, kubernetes minor

	// objects and byKind hold the first definition of each; byID holds them all.
	objects []*object
	byKind  map[kind][]*object
	byID    map[id][]*object
	// appliers are the Kustomizations and ResourceSets, parents first, and then the releases whose chart was read.
	appliers []*applier
	root     *applier
	releases []*release
	// scopes tells, for the CRDs in git, whether their kind is namespaced.
	scopes map[kind]bool
	// given is what `up` provides on an empty cluster.
	given map[id]bool
	// unread are the appliers that may create more than the tree shows.
	unread []*applier
	// nameless says that some object is encrypted whole, its name included.
	nameless bool
	// custom and unapplied are filled on first use.
	custom    []*object
	unapplied map[report.Ref][]string
	// anyVague is done once an object of the kind exists whose name is not known.
	anyVague map[kind][]*step

	steps   []*step
	drafts  []draft
	waivers map[*tree.Object][]string
	// lacking are the needs that nothing in git meets.
	lacking []*need
}

// applier is a Kustomization or a ResourceSet. Its start applies Namespaces
// and CRDs, and applied everything else. One object that the API server
// refuses holds back all the others of its stage.
type applier struct {
	*object
	// kustomization is nil for a ResourceSet or a release.
	kustomization *tree.Kustomization
	applied       *step
	objects       []*object
	// clues tell of the parts that were left out. broken says that the build
	// fails, and that this hides some of its objects.
	clues  []clue
	broken bool
}

func newCluster(t *tree.Tree, opts Options) *cluster {
	c := &cluster{
		tree: t, opts: opts, flux: fluxVersion(t, opts), kubernetes: kubernetesVersion(opts),
		byID: map[id][]*object{}, byKind: map[kind][]*object{}, scopes: readScopes(t),
		waivers: map[*tree.Object][]string{},
	}
	charts := readCharts(c)
	c.add(t.Root.Definition, nil)
	for _, k := range t.Kustomizations {
		// The children of a Kustomization for another cluster are not indexed.
		if definition := c.find(id{kustomization, k.Namespace, k.Name}); definition != nil {
			c.addKustomization(definition, k)
		}
	}
	c.root = c.appliers[0]
	for _, o := range c.objects {
		if o.start != nil && o.by != nil {
			o.start.follow(c.creators(o.id)...)
		}
	}
	c.given = c.provided()
	c.releases = readReleases(c)
	addRendered(c, charts)
	addWhatPrecedesFlux(c)
	c.findUnread()
	return c
}

func (c *cluster) addKustomization(definition *object, k *tree.Kustomization) {
	a := c.addApplier(definition, k)
	if k.Remote {
		return
	}
	generators := map[*tree.Object]*applier{nil: a}
	for _, source := range k.Objects {
		by := generators[source.Generator]
		if by == nil || skipped(source) {
			continue
		}
		if isCiphertext(source.GetKind() + source.GetName()) {
			c.nameless = true
			a.clues = append(a.clues, clue{sealed: true})
		}
		if isCiphertext(source.GetAPIVersion() + source.GetKind()) {
			continue
		}
		if o := c.add(source, by); o.is(resourceSet) && c.find(o.id) == o {
			generators[source] = c.addApplier(o, nil)
		}
	}
}

// skipped says that Flux is told never to apply the object.
func skipped(source *tree.Object) bool {
	o := object{Object: source}
	return o.marked(flux.KustomizeGroup+"/ssa", "ignore") || o.marked(flux.KustomizeGroup+"/reconcile", "disabled")
}

func (c *cluster) addApplier(o *object, k *tree.Kustomization) *applier {
	a := &applier{object: o, kustomization: k, applied: c.newStep(o)}
	a.applied.follow(o.start)
	o.ready.follow(a.applied)
	c.appliers = append(c.appliers, a)
	return a
}

func (c *cluster) add(source *tree.Object, by *applier) *object {
	o := &object{Object: source, by: by, id: c.idOf(source.GroupVersionKind().GroupKind(), source.GetNamespace(), source.GetName())}
	if by != nil {
		by.objects = append(by.objects, o)
		o.created = by.applied
		if o.is(namespace) || o.is(crd) {
			o.created = by.start
		}
	}
	if c.find(o.id) == nil {
		c.objects = append(c.objects, o)
		c.byKind[o.id.kind] = append(c.byKind[o.id.kind], o)
		if _, workload := podTemplates[o.id.kind]; workload || isFlux(o.id.Group) || o.is(k3sChart) || o.is(claim) {
			o.start, o.ready = c.newStep(o), c.newStep(o)
			o.ready.follow(o.start)
		}
	}
	c.byID[o.id] = append(c.byID[o.id], o)
	return o
}

func isFlux(group string) bool {
	return strings.HasSuffix(group, ".toolkit.fluxcd.io") || group == flux.ArtifactGroup || group == flux.OperatorGroup
}

// idOf drops the namespace of a cluster-wide kind, as the API server does.
func (c *cluster) idOf(k kind, namespace, name string) id {
	if namespaced, known := c.scope(k); known && !namespaced {
		namespace = ""
	}
	return id{k, namespace, name}
}

// find returns the object's first definition, or nil.
func (c *cluster) find(i id) *object {
	if definitions := c.byID[i]; len(definitions) > 0 {
		return definitions[0]
	}
	return nil
}

// creators are the steps that apply the object.
func (c *cluster) creators(i id) []*step {
	var steps []*step
	for _, o := range c.byID[i] {
		if o.created == nil {
			return []*step{c.newStep(o)} // it is there from the start
		}
		steps = append(steps, o.created)
	}
	return steps
}

// healthy are the steps after which the object is there, and Ready.
func (c *cluster) healthy(i id) []*step {
	if o := c.find(i); o != nil && o.ready != nil {
		return []*step{o.ready}
	}
	return c.creators(i)
}

// provided lists what `up` creates before Flux starts, and what any cluster has.
func (c *cluster) provided() map[id]bool {
	given := map[id]bool{}
	for _, name := range []string{"default", "kube-system", "kube-public", "kube-node-lease", "flux-system", c.root.id.namespace} {
		given[id{kind: namespace, name: name}] = true
	}
	if source := c.tree.Root.Source; source != nil {
		home, spec := source.GetNamespace(), nested.Fields(source.Object).Map("spec")
		given[id{source.GroupVersionKind().GroupKind(), home, source.GetName()}] = true
		// Where git does not define the source, `up` names its Secret.
		if name := spec.Text("secretRef", "name"); name != "" || source.File == "" {
			given[id{secret, home, cmp.Or(name, "flux-system")}] = true
		}
	}
	for _, key := range c.tree.KeySecrets() {
		given[id{secret, key.Namespace, key.Name}] = true
		given[id{kind: namespace, name: key.Namespace}] = true
	}
	return given
}

// customObjects are those of which it is not known what their operators create.
func (c *cluster) customObjects() []*object {
	if c.custom == nil {
		c.custom = append([]*object{}, sets.Where(c.objects, makesObjects)...)
	}
	return c.custom
}

// exists returns the question whether the cluster has the object already.
func (c *cluster) exists(i id) func() bool {
	return func() bool { return c.opts.Exists != nil && c.opts.Exists(i.ref()) }
}
