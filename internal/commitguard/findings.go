package commitguard

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// checkFindings refuses the errors of `check` that come with the commit. The
// other clusters can have none, since none of their objects may change.
func (j *judge) checkFindings() ([]report.Finding, error) {
	found := j.errorsOf(j.after)
	if len(found) == 0 {
		return nil, nil
	}
	// An old error may have moved, or be worded differently.
	old := j.errorsOf(j.before)
	found, old = withoutPairs(found, old, func(a, b check.Finding) bool { return a.Rule == b.Rule && a.Message == b.Message })
	found, _ = withoutPairs(found, old, func(a, b check.Finding) bool { return a.Rule == b.Rule && a.File == b.File })

	var findings []report.Finding
	var errs []error
	for _, f := range found {
		if j.wasHiddenBefore(f) {
			continue
		}
		findings = append(findings, f.Finding)
		errs = append(errs, report.Errorf(report.Refused, "with the commit, `pilotlight check` would find a new error (%s)", f.Rule).
			WithDetails(fmt.Sprintf("%s:%d: %s", f.File, max(f.Line, 1), f.Message)).WithHint("%s", j.hintFor(f)))
	}
	return findings, errors.Join(errs...)
}

func (j *judge) errorsOf(t *tree.Tree) []check.Finding {
	return slices.DeleteFunc(check.Run(t, j.Rules), func(f check.Finding) bool {
		// checkLockdown judges access, and knows the living cluster's bindings.
		return f.Severity != report.SeverityError || f.Rule == check.RuleAccessDenied
	})
}

// withoutPairs removes from both lists the findings that have a partner in the other.
func withoutPairs(a, b []check.Finding, same func(a, b check.Finding) bool) (restOfA, restOfB []check.Finding) {
	for _, each := range a {
		if i := slices.IndexFunc(b, func(other check.Finding) bool { return same(each, other) }); i >= 0 {
			b = slices.Delete(b, i, i+1)
		} else {
			restOfA = append(restOfA, each)
		}
	}
	return restOfA, b
}

// wasHiddenBefore reports whether git had the fault already, where it could not be seen.
func (j *judge) wasHiddenBefore(f check.Finding) bool {
	if fluxOf(j.before) == "" { // The rules had to guess at Flux's version and settings.
		return !hasFile(j.edits, f.File)
	}
	if !hasFile(j.edits, f.File) && j.revealsChart() {
		return true
	}
	// Whoever sets the first of its variables does not make the others missing.
	old := kustomizationIn(j.before, f.Subject)
	return old != nil && f.Rule != check.RuleBuildFailed &&
		slices.ContainsFunc(old.Problems, func(p tree.Problem) bool { return p.Kind == tree.MissingSubstitution })
}

// revealsChart reports whether the commit completes the values of a chart in git, which was only guessed at until now.
func (j *judge) revealsChart() bool {
	return slices.ContainsFunc(j.before.OfKind(flux.HelmGroup, flux.HelmRelease), func(old *tree.Object) bool {
		release := j.after.Counterpart(old.Unstructured)
		if _, err := j.before.Values(old); err == nil || release == nil || j.before.Release(old).SourceRef.Kind != flux.GitRepository {
			return false
		}
		_, err := j.after.Values(release)
		return err == nil
	})
}

// hintFor gives the finding's own advice, unless that is to mend a sound file.
func (j *judge) hintFor(f check.Finding) string {
	if k := kustomizationIn(j.after, f.Subject); k != nil && k.Spec.PostBuild != nil && f.Rule == check.RuleBuildFailed {
		return k.String() + " substitutes variables: choose a key and a value that suit it, or put the value in another Secret"
	}
	return f.Fix
}

var variableName = regexp.MustCompile(`^[_[:alpha:]]\w*$`)

// checkUnrenderedUsers looks after what reads a changed Secret or ConfigMap where
// `check` cannot follow: a Kustomization of another source, and a chart.
func (j *judge) checkUnrenderedUsers() error {
	var broken []string
	for _, k := range j.after.Kustomizations {
		if !k.External || k.Spec.PostBuild == nil {
			continue
		}
		for _, from := range k.Spec.PostBuild.SubstituteFrom {
			source := tree.Ref{Kind: from.Kind, Namespace: k.Namespace, Name: from.Name}
			before, _ := j.before.Data(source)
			after, _ := j.after.Data(source)
			for name := range after {
				if _, isOld := before[name]; !isOld && !variableName.MatchString(name) {
					broken = append(broken, fmt.Sprintf("%s substitutes from %s, and %q cannot be a variable", k, source, name))
				}
			}
		}
	}
	for _, release := range j.after.OfKind(flux.HelmGroup, "HelmRelease") {
		old := j.before.Find(flux.HelmGroup, release.GetKind(), release.GetNamespace(), release.GetName())
		if _, err := j.after.Values(release); err == nil || old == nil {
			continue
		}
		if _, err := j.before.Values(old); err == nil {
			broken = append(broken, draft.Describe(release)+" could no longer read its values")
		}
	}
	return refuse("the commit would break what reads the changed Secret", broken, "choose a key and a value that suit it, or put the value in another Secret")
}
