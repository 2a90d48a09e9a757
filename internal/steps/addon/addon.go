// Package addon is the one way in which pilotlight commits an add-on: a folder
// with a Flux Kustomization for each of its parts. Each add-on is a package
// below this one, and package builtin lists them.
package addon

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/deliver"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// An Addon is something that `add` commits, and that `up` then brings back.
type Addon interface {
	// Recipe has its name and its options.
	Recipe() manifests.Recipe
	// Define makes the draft hold the add-on. Every `up` calls it too, with the Role Unasked.
	Define(ctx context.Context, e *Edit) error
	// Plan gives what the add-on needs besides its files. It is also called if git does not have it.
	Plan(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error)
	// Remove says what else goes with its objects, and how to tell that it is still used.
	Remove(ctx context.Context, r *Removal) error
	// Expiries lists those of its credentials that have an end. It is also called if git does not have it.
	Expiries(ctx context.Context, s *pipeline.Snapshot) []report.Expiry
}

// Templates is an Addon that is nothing but data. Embed it in one that is more.
type Templates struct{ recipe manifests.Recipe }

// Load reads an add-on's embedded files: addon.yaml, and a folder of templates for each part.
func Load(name string, files fs.FS) Templates {
	return Templates{manifests.MustLoadRecipe(name, files)}
}

// Recipe is what addon.yaml says.
func (t Templates) Recipe() manifests.Recipe { return t.recipe }

// Define commits the templates as they are.
func (Templates) Define(ctx context.Context, e *Edit) error { return e.FromTemplates(ctx, nil) }

// Plan has nothing to do.
func (Templates) Plan(context.Context, *pipeline.Snapshot) (plan.Plan, error) { return nil, nil }

// Remove has nothing to add.
func (Templates) Remove(context.Context, *Removal) error { return nil }

// Expiries knows of none.
func (Templates) Expiries(context.Context, *pipeline.Snapshot) []report.Expiry { return nil }

// Role says why a command looks at an add-on.
type Role int

const (
	// Unasked is the role in `up`, which commits an add-on only if options of its own say so.
	Unasked Role = iota
	// Dependency is the role of one that the Asked add-on depends on.
	Dependency
	// Asked is the role of the one that the user has named.
	Asked
)

// Context is what add-ons need from the command that runs them.
type Context struct {
	// Dir holds their folders. It defaults to the folder addons under the cluster's.
	Dir string
	Key *agekey.Key
	// Goal is told what to wait for.
	Goal *deliver.Goal
}

// Restore is the add-ons' part in `up`.
func (c Context) Restore(all []Addon) pipeline.Step { return c.Add(Request{addons: all}) }

// Add commits the add-ons of a request.
func (c Context) Add(request Request) pipeline.Step {
	var followUps plan.Plan
	return pipeline.Funcs{
		Edits: func(ctx context.Context, editor pipeline.Editor) error {
			for _, each := range request.addons {
				e := &Edit{Editor: Editor{editor, c}, Recipe: each.Recipe(), Given: request.given}
				if request.name != "" {
					if e.Role = Dependency; e.Name == request.name {
						e.Role = Asked
					}
					e.Subject = subject(editor.Before(), request.name)
				}
				if err := each.Define(ctx, e); err != nil {
					return err
				}
				if followUps = append(followUps, e.Changes...); e.Role != Unasked {
					e.Await(e.Name)
				}
			}
			return nil
		},
		Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
			changes, err := plan.Each(request.addons, func(each Addon) (plan.Plan, error) { return each.Plan(ctx, s) })
			return append(changes, followUps...), err
		},
	}
}

func subject(before *tree.Tree, name string) string {
	if len(Parts(before, name)) > 0 {
		return "Update the add-on " + name
	}
	return "Add the add-on " + name
}

// Parts finds an add-on's Kustomizations. It has none if it is not there.
func Parts(t *tree.Tree, name string) []*tree.Kustomization {
	return sets.Where(t.Kustomizations, func(k *tree.Kustomization) bool { return k.Definition.GetLabels()[manifests.AddonLabel] == name })
}

// Owns reports whether the label of a Kustomization is that of an add-on or of
// one of its extensions, such as netbird-network and netbird.web.app for netbird.
func Owns(recipe manifests.Recipe, label string) bool {
	return label == recipe.Name || slices.ContainsFunc(recipe.Extensions, func(pattern string) bool {
		matches, _ := path.Match(pattern, label) // The patterns are constants.
		return matches
	})
}

// Part finds one of an add-on's Kustomizations, or gives nil.
func Part(t *tree.Tree, addon, name string) *tree.Kustomization {
	part, _ := sets.Find(Parts(t, addon), func(part *tree.Kustomization) bool { return part.Name == name })
	return part
}

// Object finds an object of an add-on, in whichever namespace, or gives nil.
func Object(t *tree.Tree, addon, kind, name string) *tree.Object {
	for _, part := range Parts(t, addon) {
		for _, object := range part.Objects {
			if object.GetKind() == kind && object.GetName() == name {
				return object
			}
		}
	}
	return nil
}

// ObjectsIn reads a file that pilotlight has rendered, and so knows to parse.
func ObjectsIn(file manifests.File) []*unstructured.Unstructured {
	objects, _ := utils.ReadObjects(bytes.NewReader(file.Content))
	return objects
}

// Request is an add-on that the user has named, after those that it depends on.
type Request struct {
	name   string
	addons []Addon
	given  map[string]string
}

// Ask picks an add-on, and checks the values of its options and its dependencies'.
func Ask(all []Addon, name string, values map[string]string, events report.Sink) (Request, error) {
	addons, err := withDependencies(all, name)
	if err != nil {
		return Request{}, err
	}
	var options []manifests.Option
	for _, each := range addons {
		options = append(options, each.Recipe().Options...)
	}

	request := Request{name: name, addons: addons, given: map[string]string{}}
	var errs []error
	for _, given := range sets.Keys(values) {
		i := slices.IndexFunc(options, func(option manifests.Option) bool { return option.Name == given })
		if i < 0 {
			errs = append(errs, report.Errorf(report.Usage, "%s has no option %q", name, given).WithHint("see `pilotlight add %s --help`", name))
			continue
		}
		value, err := Parse(options[i], values[given])
		if options[i].IsSecret() {
			events.Conceal(value)
		}
		request.given[given], errs = value, append(errs, err)
	}
	return request, errors.Join(errs...)
}

func withDependencies(all []Addon, name string) ([]Addon, error) {
	var names []string
	for _, each := range all {
		recipe := each.Recipe()
		if names = append(names, recipe.Name); recipe.Name != name {
			continue
		}
		var ordered []Addon
		for _, dependency := range recipe.DependsOn {
			earlier, err := withDependencies(all, dependency)
			if err != nil {
				return nil, err
			}
			ordered = append(ordered, earlier...)
		}
		return append(ordered, each), nil
	}
	return nil, report.Errorf(report.Usage, "there is no built-in add-on %q", name).
		WithHint("choose among %s; or give an install bundle with -f FILE", strings.Join(names, ", "))
}
