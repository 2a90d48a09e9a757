package addon

import (
	"errors"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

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
