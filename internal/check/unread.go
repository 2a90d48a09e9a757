package check

import (
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// findUnread collects what may create objects that the tree does not show.
func (c *cluster) findUnread() {
	for _, a := range c.appliers {
		switch k := a.kustomization; {
		case k == nil || k.Remote || isFluxRelease(k.Source):
		case c.isBroken(k):
			a.broken = k.Incomplete
		default:
			a.clues = append(a.clues, c.cluesOf(k)...)
		}
		if a.broken || len(a.clues) > 0 {
			c.unread = append(c.unread, a)
		}
	}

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

// isBroken says that the Kustomization applies nothing at all, whatever it holds.
func (c *cluster) isBroken(k *tree.Kustomization) bool {
	if k.External && k.Source == nil {
		return !sourceOf(k).vague() && !c.exists(sourceOf(k))()
	}
	return slices.ContainsFunc(k.Problems, func(p tree.Problem) bool { return c.severityOf(p) == failure })
}

// cluesOf has a clue for each part of a Kustomization that was left out.
func (c *cluster) cluesOf(k *tree.Kustomization) (clues []clue) {
	if !k.Incomplete {
		return nil
	}
	if k.External {
		spec := bodyOf(k.Source).Map("spec")
		found := addressClue(c, spec.Text("url"), k.Path)
		found.private = found.private || spec.Get("secretRef") != nil || k.Spec.Decryption != nil
		named := clueOf(k.Name, k.Spec.SourceRef.Name, k.Spec.TargetNamespace)
		// A collection, such as "helm-charts", is narrowed down by what its user calls it.
		found.words, found.general = append(found.words, named.words...), found.general && (named.general || found.private)
		return []clue{found}
	}
	for _, problem := range k.Problems {
		switch {
		case problem.Kind == tree.RemoteBase && !isFluxBase(addressOf(problem)):
			found := addressClue(c, addressOf(problem), "")
			// A namespace that is set on a base renames the base's own.
			found.words = append(found.words, wordsOf(k.Spec.TargetNamespace, c.namespaceIn(problem.File), c.namespaceIn(path.Join(k.Path, "kustomization.yaml")))...)
			clues = append(clues, found)
		case problem.Kind == tree.NotRendered, problem.Kind == tree.TooLarge, problem.Kind == tree.MissingPath:
			clues = append(clues, clue{words: clueOf(k.Name, problem.File).words, private: true})
		}
	}
	return clues
}

// addressOf gives the address of a remote base, with which its problem's message starts.
func addressOf(remoteBase tree.Problem) string {
	address, _, _ := strings.Cut(remoteBase.Message, " ")
	return address
}

func isFluxBase(address string) bool { return strings.Contains(address, "github.com/fluxcd/flux2/") }

// namespaceIn gives the namespace that a kustomization.yaml sets.
func (c *cluster) namespaceIn(file string) string {
	var settings struct{ Namespace string }
	_ = yaml.Unmarshal(c.tree.ReadFile(file), &settings) // One that does not parse has its own finding.
	return settings.Namespace
}

// suspects are the steps that cannot be read and may create the target. known
// says that git creates it too; then only a part that is named after it counts.
func (c *cluster) suspects(target id, known bool) (steps []*step) {
	for _, a := range c.unread {
		if a.names(target) || !known && (a.allows(target, false) || a.broken && c.wouldApply(a, target)) {
			steps = append(steps, a.start)
		}
	}
	if known {
		return steps
	}
	return append(steps, c.anyVague[target.kind]...)
}

func (a *applier) names(target id) bool {
	return slices.ContainsFunc(a.clues, func(found clue) bool { return found.names(target) })
}

func (a *applier) allows(target id, known bool) bool {
	return slices.ContainsFunc(a.clues, func(found clue) bool { return found.allows(target, known) })
}

// wouldApply says that a broken Kustomization has the target among its files,
// so that mending the one fault is likely to mend both.
func (c *cluster) wouldApply(a *applier, target id) bool {
	if target.kind == crd {
		return clueOf(a.id.name).names(target)
	}
	k := a.kustomization
	return slices.ContainsFunc(unappliedFiles(c, target), func(file string) bool {
		return tree.Within(k.Path, file) || slices.ContainsFunc(k.Problems, func(p tree.Problem) bool { return p.File == file })
	})
}

// coverage counts what was read in full.
func (c *cluster) coverage() report.Coverage {
	read := report.Coverage{Kustomizations: len(c.tree.Kustomizations)}
	for _, a := range c.unread {
		if a.kustomization != nil {
			read.Kustomizations--
		}
	}
	for _, r := range c.releases {
		if r.rendered && r.is(helmRelease) {
			read.Charts++
		}
	}
	return read
}
