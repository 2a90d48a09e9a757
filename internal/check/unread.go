package check

import (
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// findUnread collects what may create objects that the tree does not show.
func (c *cluster) findUnread() {
	var applied []*step
	for _, a := range c.appliers {
		k := a.kustomization
		if k == nil || !k.Incomplete || k.Remote || isFluxRelease(k.Source) {
			continue
		}
		a.applied.hides = a
		if !c.broken(k) {
			a.label = labelOf(k)
			c.unread = append(c.unread, a)
			applied = append(applied, a.start)
		}
	}
	c.anyUnread = c.anyOf(applied)

	c.anyVague = map[kind][]*step{}
	var kinds []kind
	for _, o := range c.objects {
		if o.id.vague() && o.created != nil {
			if c.anyVague[o.id.kind] == nil {
				kinds = append(kinds, o.id.kind)
			}
			c.anyVague[o.id.kind] = append(c.anyVague[o.id.kind], o.created)
		}
	}
	for _, k := range kinds {
		c.anyVague[k] = c.anyOf(c.anyVague[k])
	}
}

// broken says that the Kustomization applies nothing at all, whatever it holds.
func (c *cluster) broken(k *tree.Kustomization) bool {
	if k.External {
		return k.Source == nil && !c.exists(sourceOf(k))()
	}
	return slices.ContainsFunc(k.Problems, func(p tree.Problem) bool { return c.severityOf(p) == failure })
}

// suspects are the steps that cannot be read and may create an object of the
// kind. If git is known to create it, a second creator is far-fetched, and only
// those count whose name or address holds one of the words.
func (c *cluster) suspects(k kind, known bool, words ...string) []*step {
	if !known {
		return slices.Concat(c.anyUnread, c.anyVague[k])
	}
	var steps []*step
	for _, a := range c.unread {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(a.label, word) }) {
			steps = append(steps, a.start)
		}
	}
	return steps
}

// fetches says that the Kustomization applies something from elsewhere.
func (a *applier) fetches() bool {
	k := a.kustomization
	return k.External || slices.ContainsFunc(k.Problems, func(p tree.Problem) bool { return p.Kind == tree.RemoteBase })
}

// labelOf is all the text that hints at what an unread Kustomization holds.
func labelOf(k *tree.Kustomization) string {
	parts := []string{k.Name, k.Path, k.Spec.SourceRef.Name}
	if k.External && k.Source != nil {
		parts = append(parts, nested.Fields(k.Source.Object).Text("spec", "url"))
	}
	for _, problem := range k.Problems {
		parts = append(parts, problem.Message)
	}
	return strings.Join(parts, " ")
}

// nearest suggests the object that target was probably meant to name.
func (c *cluster) nearest(target id) (near id, ok bool) {
	best := 0
	consider := func(other id) {
		score := likeness(other.name, target.name)
		if score > 0 && other.namespace == target.namespace {
			score++
		}
		if score > best && other.kind == target.kind && other != target {
			near, best = other, score
		}
	}
	consider(sourceOf(c.tree.Root))
	for _, o := range c.byKind[target.kind] {
		consider(o.id)
	}
	return near, best > 0
}

// likeness is zero unless one name is the other with a slip, or with more at
// one end. Equal names score above all others.
func likeness(a, b string) int {
	if a == b {
		return 1 << 16
	}
	shorter := min(len(a), len(b))
	head, tail := 0, 0
	for head < shorter && a[head] == b[head] {
		head++
	}
	for head+tail < shorter && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	shared := head + tail
	if shared < 3 || shared < shorter && shared < max(len(a), len(b))-2 {
		return 0
	}
	return 2 * (200 * shared / (len(a) + len(b)))
}
