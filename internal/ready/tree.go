package ready

import (
	"cmp"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var none report.Ref

// node is an object that is waited for, and where it stands.
type node struct {
	standing
	ref      report.Ref
	parent   *node
	children []*node
}

// findRoots settles which FluxInstance and Kustomization the tree starts at.
func (j *judgement) findRoots() {
	j.root = j.opts.Root
	if instances := j.cluster.sorted(kindInstance); len(instances) > 0 && (j.opts.Instance || j.root == none) {
		j.instance = instances[0].ref
		j.root = cmp.Or(j.root, instances[0].sync)
	} else if j.opts.Instance {
		j.instance = report.Ref{Kind: kindInstance, Namespace: cmp.Or(j.root.Namespace, defaultNamespace), Name: "flux"}
	}
	if usual := (report.Ref{Kind: kindKustomization, Namespace: defaultNamespace, Name: defaultNamespace}); j.cluster.get(usual) != nil {
		j.root = cmp.Or(j.root, usual)
	}
	j.namespace = cmp.Or(j.instance.Namespace, j.root.Namespace, defaultNamespace)
	if root := j.cluster.get(j.root); root != nil {
		j.rootSource = j.cluster.get(root.source)
	}
}

// growTree finds what is waited for, and assesses it. An object hangs under
// what applied it, or else under the first that needs it.
func (j *judgement) growTree() {
	instance := j.add(nil, j.instance)
	for _, deployment := range j.cluster.sorted(kindDeployment) {
		if j.facts.isController(deployment) && deployment.state != succeeded {
			j.add(instance, deployment.ref)
		}
	}
	if j.rootSource != nil {
		j.add(instance, j.rootSource.ref)
	}
	root := j.add(instance, j.root)
	j.descend(root)
	if root == nil && j.opts.Scope == Tree {
		j.addTopLevel()
	}
	for _, ref := range j.opts.Also {
		j.descend(j.add(root, ref))
	}
	for _, ref := range j.opts.Whole {
		if j.cluster.get(ref) != nil || !runsToCompletion(ref.Kind) {
			j.add(root, ref)
			j.takeWhole(ref)
		}
	}
	for i := 0; i < len(j.order); i++ { // the order grows meanwhile
		j.assessNode(j.order[i])
	}
}

// assessNode also adds to the tree what n needs.
func (j *judgement) assessNode(n *node) {
	n.standing = j.assessor.assess(n.ref)
	if o := j.cluster.get(n.ref); o != nil && !o.suspended && j.cluster.get(o.source) != nil {
		j.add(n, o.source)
	}
	for _, blocker := range n.blockers {
		j.needed[blocker] = true
		j.descend(j.add(n, blocker))
		if j.nodes[blocker].passedOver {
			j.assessNode(j.nodes[blocker])
		}
	}
}

// takeWhole makes an object of the tree count with all that it has applied.
func (j *judgement) takeWhole(ref report.Ref) {
	if j.whole[ref] {
		return
	}
	j.whole[ref] = true
	for _, child := range j.facts.applied(j.cluster.get(ref)) {
		j.add(j.nodes[ref], child)
		j.takeWhole(child)
	}
}

// counts reports whether what an object has applied has to be ready too.
func (f facts) counts(ref report.Ref) bool { return f.opts.Scope == Tree || f.whole[ref] }

// add returns nil if ref is zero or already in the tree.
func (j *judgement) add(parent *node, ref report.Ref) *node {
	if ref == none || j.nodes[ref] != nil {
		return nil
	}
	n := &node{ref: ref, parent: parent}
	j.nodes[ref], j.order = n, append(j.order, n)
	if parent != nil {
		parent.children = append(parent.children, n)
	}
	return n
}

func (j *judgement) descend(n *node) {
	if n == nil || j.opts.Scope != Tree {
		return
	}
	for _, child := range j.facts.applied(j.cluster.get(n.ref)) {
		j.add(n, child)
	}
	for _, child := range n.children {
		j.descend(child)
	}
}

// addTopLevel adds every object, beginning with those that no other applied.
func (j *judgement) addTopLevel() {
	var all []report.Ref
	nested := map[report.Ref]bool{}
	for _, k := range verdictKinds {
		for _, o := range j.cluster.sorted(k.name) {
			if isFlux(k.name) {
				all = append(all, o.ref)
			}
			for _, child := range j.facts.applied(o) {
				nested[child] = true
			}
		}
	}
	for _, ref := range all {
		if !nested[ref] {
			j.descend(j.add(nil, ref))
		}
	}
	for _, ref := range all { // objects that apply each other
		j.descend(j.add(nil, ref))
	}
}

// applied returns the existing Flux objects that o has applied. The inventory
// is the authority, but lags behind the labels until an apply has succeeded.
func (f facts) applied(o *object) []report.Ref {
	if o == nil || o.held != "" { // What an earlier rehearsal let it apply proves nothing now.
		return nil
	}
	refs := slices.Clone(o.inventory)
	if o.state != succeeded || !o.hasInventory {
		for _, child := range f.owned[o.ref] {
			refs = append(refs, child.ref)
		}
	}
	if o.ownsChart {
		refs = append(refs, o.source)
	}
	refs = slices.DeleteFunc(refs, func(ref report.Ref) bool {
		return ref == o.ref || !isFlux(ref.Kind) || f.cluster.get(ref) == nil
	})
	slices.SortFunc(refs, compareRefs)
	return slices.Compact(refs)
}

// walk visits the tree from the top, each node before its children.
func (j *judgement) walk(visit func(*node)) {
	var down func(*node)
	down = func(n *node) {
		visit(n)
		for _, child := range n.children {
			down(child)
		}
	}
	for _, n := range j.order {
		if n.parent == nil {
			down(n)
		}
	}
}
