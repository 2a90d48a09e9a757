package tree

import (
	"cmp"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

// Render renders the cluster at opts.Path. It never fails as a whole: each
// Kustomization has its own Problems. fsys must be safe for concurrent reads.
func Render(fsys fs.FS, opts Options) *Tree {
	r, dir := newRenderer(listRepository(fsys), opts), cleanPath(opts.Path)
	if opts.PinnedBy != nil {
		fsys = opts.PinnedBy.repo.fsys // `adopt` commits to the branch.
	}
	r.adoption = readAdopted(fsys, dir, opts.Keys)
	r.adoption.ownFiles = append(r.adoption.ownFiles, readNodeSecrets(fsys, dir, opts.Keys)...)
	return r.renderCluster(dir)
}

func (r *renderer) renderCluster(dir string) *Tree {
	t := r.render(dir, outset{})
	if t.Instance == nil && slices.ContainsFunc(t.Kustomizations, func(k *Kustomization) bool { return k.Source == nil }) {
		// The instance may lie behind the very source that it defines.
		for _, c := range r.survey().claimsOf(dir) {
			if guessed := r.render(dir, outset{guess: &c.syncSpec}); guessed.Instance != nil {
				return guessed
			}
		}
	}
	return r.withWhatIsAppliedByHand(t)
}

// outset is what a cluster starts from, beside its folder.
type outset struct {
	// guess, if set, is the root's source until an instance is found.
	guess *syncSpec
	// byHand count as objects of the root.
	byHand []*Object
}

// renderer keeps what the rounds of a rendering share.
type renderer struct {
	buildContext
	repo    *repository
	options Options

	adoption  Adoption
	surveyed  *survey
	fetched   map[digest]fetched
	archives  map[string]*artifact
	generated map[string]*generatedArtifact
	builds    map[buildKey]*cachedBuild
}

func newRenderer(repo *repository, opts Options) *renderer {
	opts.Lookup = memoize(opts.Lookup)
	return &renderer{
		buildContext: buildContext{keys: opts.Keys, bases: newBases(repo, opts), omitSchemas: opts.OmitSchemas}, repo: repo, options: opts, fetched: map[digest]fetched{},
		archives: map[string]*artifact{}, generated: map[string]*generatedArtifact{}, builds: map[buildKey]*cachedBuild{},
	}
}

// memoize asks once for each object, and for one at a time.
func memoize(lookup func(Ref) (map[string]string, bool)) func(Ref) (map[string]string, bool) {
	type answer struct {
		values map[string]string
		found  bool
	}
	var mu sync.Mutex
	answers := map[Ref]answer{}
	return func(ref Ref) (map[string]string, bool) {
		mu.Lock()
		defer mu.Unlock()
		a, asked := answers[ref]
		if !asked && lookup != nil {
			a.values, a.found = lookup(ref)
			answers[ref] = a
		}
		return a.values, a.found
	}
}

// render repeats until the tree stays the same, as Flux does. Variables,
// sources and the root's own definition may lie anywhere in the tree, so each
// round uses what the one before found. Only what changed is built again.
func (r *renderer) render(dir string, from outset) *Tree {
	last := &round{tree: r.newTree(dir)}
	for n := 1; ; n++ {
		this := &round{
			renderer: r, tree: r.newTree(dir), known: last.tree, outset: from,
			outputs: map[outputKey]cachedOutput{}, knownOutputs: last.outputs,
			expansions: map[expansionKey]*expansion{}, knownExpansions: last.expansions,
		}
		this.run()
		settled := n > 1 && slices.EqualFunc(this.tree.objects, last.tree.objects, func(a, b *Object) bool {
			return a.Unstructured == b.Unstructured
		})
		if !settled && n == maxRounds {
			this.tree.Root.report(faultf(NotRendered, "the tree still changes after %d rounds, as when a variable depends on itself", maxRounds))
		}
		if settled || n == maxRounds {
			this.tree.relink()
			this.findChartSources()
			return withoutSuperseded(this.tree)
		}
		last = this
	}
}

func (r *renderer) newTree(dir string) *Tree {
	return &Tree{Path: dir, Adoption: r.adoption, repo: r.repo, url: r.options.URL, lookup: r.options.Lookup, byID: map[objectID]*Object{}, controller: controllerFlags{strict: true}}
}

// round is one pass over the tree, level by level.
type round struct {
	*renderer
	tree *Tree
	// known is the tree of the round before.
	known *Tree
	outset
	// rootFiles is the artifact of the root's source.
	rootFiles *artifact
	// packagedFolder is set if that is made from one folder of the repository.
	packagedFolder string

	outputs, knownOutputs       map[outputKey]cachedOutput
	expansions, knownExpansions map[expansionKey]*expansion
	externalArtifacts           map[Ref]artifactRequest
	objects                     int
}

func (r *round) run() {
	t := r.tree
	r.defineRoot()
	if r.repo.tooLarge {
		t.Root.report(faultf(TooLarge, "the repository has more than %d files and folders", maxEntries))
		t.collect(t.Root)
		return
	}
	seen := map[Ref]bool{t.Root.Ref: true}
	for level, depth := []*Kustomization{t.Root}, 0; len(level) > 0; depth++ {
		r.renderLevel(level)
		var next []*Kustomization
		for _, k := range level {
			k.adopt(seen, depth)
			next = append(next, k.children...)
		}
		level = next
	}
	t.collect(t.Root)
	t.Instance = t.findInstance()
	t.Classic = t.findClassic()
	t.Installer = findInstaller(t)
	t.controller = t.findControllerFlags()
}

// adopt finds the Kustomizations that k defines. Each is rendered once, so
// those that include themselves or one another come to an end.
func (k *Kustomization) adopt(seen map[Ref]bool, depth int) {
	for _, o := range k.Objects {
		if k.Remote || !o.Is(flux.KustomizeGroup, kustomizev1.KustomizationKind) || seen[o.Ref()] {
			continue
		}
		if depth >= maxNesting || len(seen) >= maxKustomizations {
			k.report(faultf(TooLarge, "the tree has more than %d Kustomizations, or more than %d levels of them", maxKustomizations, maxNesting).at(o.File, o.Line))
			return
		}
		seen[o.Ref()] = true
		child := newKustomization(o)
		child.Parent = k
		k.children = append(k.children, child)
	}
}

func newKustomization(definition *Object) *Kustomization {
	// A duration that does not parse would end the decoding.
	spec, _ := definition.Object["spec"].(map[string]any)
	spec = maps.Clone(spec)
	maps.DeleteFunc(spec, func(field string, value any) bool {
		return slices.Contains([]string{"interval", "retryInterval", "timeout"}, field) && !isDuration(value)
	})
	k := &Kustomization{Ref: definition.Ref(), Definition: definition, Spec: convert[kustomizev1.KustomizationSpec](spec)}
	k.Path, k.Remote = cleanPath(k.Spec.Path), k.Spec.KubeConfig != nil
	return k
}

func isDuration(value any) bool {
	text, _ := value.(string)
	_, err := time.ParseDuration(text)
	return err == nil
}

func (t *Tree) collect(k *Kustomization) {
	t.Kustomizations = append(t.Kustomizations, k)
	if !k.Remote {
		t.objects = append(t.objects, k.Objects...)
	}
	for _, child := range k.children {
		t.collect(child)
	}
}

// relink replaces the objects of the round before by this tree's own.
func (t *Tree) relink() {
	own := map[*unstructured.Unstructured]*Object{}
	for _, o := range slices.Backward(t.objects) {
		own[o.Unstructured] = o
	}
	t.Root.Definition = cmp.Or(own[t.Root.Definition.Unstructured], t.Root.Definition)
	for _, k := range t.Kustomizations {
		if k.Source != nil {
			k.Source = cmp.Or(own[k.Source.Unstructured], k.Source)
		}
	}
}

// find looks in the levels above, and then in the round before.
func (r *round) find(group string, ref Ref) *Object {
	return cmp.Or(r.tree.find(group, ref), r.known.find(group, ref))
}

func (r *round) renderLevel(level []*Kustomization) {
	var (
		group   errgroup.Group
		objects atomic.Int64
	)
	group.SetLimit(runtime.GOMAXPROCS(0))
	outputs := make([]*output, len(level))
	for i, k := range level {
		finish := r.plan(k)
		if finish == nil {
			continue
		}
		group.Go(func() error {
			if int64(r.objects)+objects.Load() <= maxObjects {
				outputs[i] = finish()
				objects.Add(int64(len(outputs[i].objects)))
			} else {
				outputs[i] = &output{faults: []*fault{faultf(TooLarge, "the tree has more than %d objects", maxObjects)}}
			}
			return nil
		})
	}
	_ = group.Wait() // No task returns an error.

	for i, k := range level {
		if outputs[i] != nil {
			r.attach(k, outputs[i])
		}
	}
}

func (r *round) attach(k *Kustomization, out *output) {
	k.Encrypted = out.encrypted
	k.report(out.faults...)
	for _, o := range out.objects {
		r.apply(k, o, 0)
	}
	if k == r.tree.Root {
		for _, o := range r.byHand {
			marked := *o
			marked.ByHand = true
			r.apply(k, marked, 0)
		}
	}
	if !k.Remote {
		r.tree.add(k)
	}
}

// apply gives k a copy of an object, followed by what that generates.
func (r *round) apply(k *Kustomization, o Object, depth int) {
	o.Owner = k
	if o.File == "" { // A plugin made it, in a folder with no kustomization.yaml.
		o.File, o.Line = k.Definition.File, k.Definition.Line
	}
	k.Objects = append(k.Objects, &o)
	r.objects++
	if k.Remote || !o.Is(flux.OperatorGroup, "ResourceSet") {
		return
	}
	if depth >= maxNesting || r.objects > maxObjects {
		k.report(faultf(TooLarge, "the tree has more than %d objects, or more than %d levels of ResourceSets", maxObjects, maxNesting).at(o.File, o.Line))
		return
	}
	expanded := r.expand(&o)
	k.report(expanded.faults...)
	for _, content := range expanded.objects {
		generated := o
		generated.Unstructured, generated.Generator = content, &o
		r.apply(k, generated, depth+1)
	}
}
