package bootstrap

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/headscale"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// AddOptions are the options of Add.
type AddOptions struct {
	AmendOptions
	// Name is that of one of manifests.Recipes that has parts.
	Name string
	// Values are by the name of an option of that recipe, or of one that it depends
	// on. One that is left out is not a choice: git's value counts, or else the default.
	Values map[string]string
}

// Add commits a built-in add-on and those that it depends on, and waits until
// they are ready. Of one that git has, it changes only what the values change.
func Add(ctx context.Context, opts AddOptions) (Result, error) {
	recipes, err := recipesFor(opts.Name)
	if err != nil {
		return Result{}, err
	}
	given, err := parseValues(recipes, opts)
	if err != nil {
		return Result{}, err
	}
	asked := &addRequest{given: given}
	result, err := amend(ctx, opts.upOptions(), func(ctx context.Context, u *up) (amendment, error) {
		asked.addAttempt = addAttempt{}
		var names []string
		for _, recipe := range recipes {
			names = append(names, recipe.Name)
			if recipe.Name != opts.Name && u.hasOwn(recipe.Name) {
				continue
			}
			u.draft.Because(u.addSubject(opts.Name))
			if err := u.defineAddon(ctx, recipe, asked); err != nil {
				return amendment{}, err
			}
		}
		made := u.awaitAddon(names...)
		made.before, made.after = asked.before, asked.after
		return made, nil
	})
	if asked.commitsOrderedKey && result.Commit != "" {
		return result, err
	}
	withdrawn, withdrawErr := asked.order.Withdraw(ctx)
	result.Changes = append(result.Changes, withdrawn...)
	return result, errors.Join(err, withdrawErr)
}

// addRequest outlasts the attempts of one Add.
type addRequest struct {
	given map[string]string
	order headscale.Order
	addAttempt
}

// addAttempt is what the add-ons need besides their files, in the latest attempt.
type addAttempt struct {
	// before and after are changes on either side of the push.
	before, after     plan.Plan
	commitsOrderedKey bool
}

func (u *up) addSubject(name string) string {
	if len(addonParts(u.draft.Before(), name)) > 0 {
		return "Update the add-on " + name
	}
	return "Add the add-on " + name
}

// hasOwn says that the repository has, in its own way, all that another add-on
// needs of this one.
func (u *up) hasOwn(name string) bool {
	t := u.draft.Tree()
	return len(addonParts(t, name)) == 0 && name == certManager && findCertManager(t) != nil && len(clusterIssuers(t)) > 0
}

// recipesFor gives an add-on after those that it depends on.
func recipesFor(name string) ([]manifests.Recipe, error) {
	var names []string
	for _, recipe := range manifests.Recipes() {
		if names = append(names, recipe.Name); recipe.Name != name || len(recipe.Parts) == 0 {
			continue
		}
		var ordered []manifests.Recipe
		for _, dependency := range recipe.DependsOn {
			earlier, err := recipesFor(dependency)
			if err != nil {
				return nil, err
			}
			ordered = append(ordered, earlier...)
		}
		return append(ordered, recipe), nil
	}
	return nil, report.Errorf(report.Usage, "there is no built-in add-on %q", name).
		WithHint("choose among %s; or give an install bundle with -f FILE", strings.Join(names, ", "))
}

func parseValues(recipes []manifests.Recipe, opts AddOptions) (map[string]string, error) {
	var options []manifests.Option
	for _, recipe := range recipes {
		options = append(options, recipe.Options...)
	}
	given := map[string]string{}
	var errs []error
	for _, name := range sortedKeys(opts.Values) {
		i := slices.IndexFunc(options, func(option manifests.Option) bool { return option.Name == name })
		if i < 0 {
			errs = append(errs, report.Errorf(report.Usage, "%s has no option %q", opts.Name, name).WithHint("see `pilotlight add %s --help`", opts.Name))
			continue
		}
		value, err := addon.Parse(options[i], opts.Values[name])
		if options[i].Type == secretOption {
			narrator{opts.Events}.conceal(value)
		}
		given[name], errs = value, append(errs, err)
	}
	return given, errors.Join(errs...)
}
