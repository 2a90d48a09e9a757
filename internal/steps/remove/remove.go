// Package remove takes an add-on back: out of git, out of an outside account,
// and then out of the cluster.
//
// Flux would prune all parts at once, so an operator could go before the objects
// that it has to finalize, and a CRD would take its objects along. So the parts
// are exempted from pruning before the commit, and are deleted here, last part
// first. They stay in the cluster until they are empty, which lets a later run
// finish one that was interrupted.
package remove

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Options name an add-on, built in or from a bundle.
type Options struct {
	Name        string
	KeepAccount bool
	AccountKey  string
}

// Step removes the add-on. builtIn are those that have more than files and objects.
func Step(opts Options, builtIn []addon.Addon) pipeline.Step {
	which, isBuiltIn := sets.Find(builtIn, func(a addon.Addon) bool { return a.Recipe().Name == opts.Name })
	recipe := manifests.Recipe{Name: opts.Name}
	if isBuiltIn {
		recipe = which.Recipe()
	} else {
		which = addon.Templates{}
	}

	var changes plan.Plan
	return pipeline.Funcs{
		Edits: func(ctx context.Context, e pipeline.Editor) error {
			e.Conceal(opts.AccountKey)
			for _, other := range sets.Map(builtIn, addon.Addon.Recipe) {
				if other.Name != opts.Name && addon.Owns(other, opts.Name) {
					return report.Errorf(report.Usage, "%s is a part of the add-on %s", opts.Name, other.Name).
						WithHint("remove all of it with `pilotlight remove %s`, or one Service with `pilotlight expose --remove`", other.Name)
				}
			}
			inGit := sets.Where(e.Tree().Kustomizations, func(k *tree.Kustomization) bool { return addon.Owns(recipe, labelOf(k)) })
			running, err := findRunning(ctx, e.Cluster, recipe)
			if err != nil {
				return err
			}
			if len(inGit)+len(running.parts) == 0 {
				warnAbsent(e.Snapshot, opts.Name, isBuiltIn)
				return nil
			}

			removal := &addon.Removal{Snapshot: e.Snapshot, KeepAccount: opts.KeepAccount, AccountKey: opts.AccountKey}
			for _, part := range inGit {
				removal.Objects = append(removal.Objects, tree.Unwrap(part.Objects...)...)
			}
			removal.Objects = append(removal.Objects, running.objects()...)
			err = errors.Join(which.Remove(ctx, removal), withdraw(e, opts.Name, inGit), running.spareData(ctx))
			if err = errors.Join(refuseUsed(e.Tree(), opts.Name, inGit, removal), err); err != nil {
				return err
			}

			for _, remark := range slices.Concat(running.remarks(), dependenciesLeft(e.Tree(), recipe), removal.Remarks) {
				e.Say(report.Info, "%s", remark)
			}
			changes = running.plan(removal)
			return nil
		},
		Plans: func(context.Context, *pipeline.Snapshot) (plan.Plan, error) { return changes, nil },
	}
}

func labelOf(k *tree.Kustomization) string { return k.Definition.GetLabels()[manifests.AddonLabel] }

// warnAbsent gives no error, since this is also how a second run ends.
func warnAbsent(s *pipeline.Snapshot, name string, isBuiltIn bool) {
	hint := "if you committed it yourself, delete its files"
	if present := sets.Without(sets.Union(sets.Map(s.Tree().Kustomizations, labelOf)), []string{""}); !isBuiltIn && len(present) > 0 {
		hint = "it has " + strings.Join(present, ", ")
	}
	s.Warn("this cluster has no add-on "+name+", so there is nothing to remove", hint)
}

func dependenciesLeft(t *tree.Tree, recipe manifests.Recipe) (remarks []string) {
	for _, name := range recipe.DependsOn {
		if len(addon.Parts(t, name)) > 0 {
			remarks = append(remarks, "the add-on "+name+" stays; `pilotlight remove "+name+"` takes it back too")
		}
	}
	return remarks
}
