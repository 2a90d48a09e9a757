package check

import (
	"fmt"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/repo/precede"
)

// addWhatPrecedesFlux counts as given what `up` puts in first. A network plug-in
// is among it, since a cluster that needs one has no other.
func addWhatPrecedesFlux(c *cluster) {
	parts := precede.Flux(c.tree)
	for _, part := range parts {
		if o := c.find(c.idOf(part.GroupVersionKind().GroupKind(), part.GetNamespace(), part.GetName())); o != nil {
			o.first = true
		}
	}
	for _, o := range c.objects {
		if ofChart := o.by != nil && o.by.first && o.by.is(helmRelease); (o.first || ofChart) && !isFlux(o.id.Group) {
			c.given[o.id] = true
		}
	}
	namespaces := precede.Namespaces(c.tree, parts)
	for _, o := range c.tree.Adopted {
		c.given[c.idOf(o.GroupVersionKind().GroupKind(), o.GetNamespace(), o.GetName())] = true
		namespaces = append(namespaces, o.GetNamespace())
	}
	for _, name := range namespaces {
		c.given[id{kind: namespace, name: name}] = true
	}
}

// beforeFlux says what `up` puts in first.
func beforeFlux(c *cluster) (sentences []string) {
	parts := precede.Flux(c.tree)
	switch plugins := precede.Plugins(sets.Where(parts, func(p precede.Part) bool { return !p.Marked })); {
	case len(plugins) == 1:
		sentences = append(sentences, plugins[0]+" goes in before Flux: `up` installs it first on nodes that have no network.")
	case len(plugins) > 1:
		sentences = append(sentences, fmt.Sprintf("One of %s must go in before Flux on nodes that have no network: annotate it with %s: \"true\".",
			strings.Join(plugins, " and "), precede.Annotation))
	}
	var marked []string
	for _, part := range parts {
		if part.Marked {
			marked = append(marked, part.Ref().String())
		}
	}
	if len(marked) > 0 {
		sentences = append(sentences, fmt.Sprintf("What git marks with %s goes in before Flux: %s.", precede.Annotation, hider(c.tree)(list(marked))))
	}
	return sentences
}
