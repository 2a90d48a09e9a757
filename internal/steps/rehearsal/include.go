package rehearsal

import (
	"errors"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/spelling"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// slip is the most letters that a typing mistake changes.
const slip = 2

// parseIncluded reads the values of --include. A kind may be in any case.
func parseIncluded(values []string) ([]report.Ref, error) {
	names := []string{kindSecret}
	for _, k := range kinds {
		if k.Name != kindAutomation {
			names = append(names, k.Name)
		}
	}
	names = append(names, workloadKinds...)
	var refs []report.Ref
	var errs []error
	for _, value := range values {
		parts := strings.Split(strings.TrimSpace(value), "/")
		switch i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, parts[0]) }); {
		case strings.TrimSpace(value) == "":
		case len(parts) != 3 || slices.Contains(parts, ""):
			errs = append(errs, report.Errorf(report.Usage, "--include %q does not name an object", value).
				WithHint("give it as KIND/NAMESPACE/NAME, such as HelmRelease/apps/web"))
		case strings.EqualFold(parts[0], kindAutomation):
			errs = append(errs, report.Errorf(report.Usage, "--include cannot release an %s, which would push to git", kindAutomation).WithHint("leave it out"))
		case i < 0:
			errs = append(errs, report.Errorf(report.Usage, "--include %q: a rehearsal holds nothing of that kind", value).
				WithHint("choose among %s", strings.Join(names, ", ")))
		default:
			refs = append(refs, report.Ref{Kind: names[i], Namespace: parts[1], Name: parts[2]})
		}
	}
	slices.SortFunc(refs, compareRefs)
	return slices.Compact(refs), errors.Join(errs...)
}

// CheckIncluded refuses a slip, and a release that the policy is known not to
// grant. A name that git lacks may yet come from a chart or another repository.
func (r Rules) CheckIncluded(t *tree.Tree) error {
	var errs []error
	for _, ref := range r.Included {
		var found, near *tree.Object
		for _, object := range t.Objects() {
			if object.Ref() == ref {
				found = object
			} else if object.GetKind() == ref.Kind && spelling.Distance(keyOf(ref), keyOf(object.Ref())) <= slip {
				near = object
			}
		}
		switch {
		case ref.Kind == kindSecret: // It is looked for in sops files outside the tree too.
		case found != nil:
			if nested.Value[any](found.Object, "spec", "kubeConfig") != nil {
				errs = append(errs, report.Errorf(report.Refused, "--include cannot release %s, which applies to another cluster", ref).
					WithHint("leave it out, and rehearse that cluster's folder by itself with --path"))
			}
		case near != nil:
			errs = append(errs, report.Errorf(report.Refused, "--include names the %s, which git does not have", ref).
				WithHint("did you mean %s?", keyOf(near.Ref())))
		}
	}
	return errors.Join(errs...)
}
