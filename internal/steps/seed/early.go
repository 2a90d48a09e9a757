// Package seed gives a cluster what Flux cannot bring by itself, or needs before
// it can: namespaces, the age key, and the Secrets of its sources.
package seed

import (
	"context"
	"errors"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// EarlySecrets seeds the EarlyNeeds, and the variables of the root.
func EarlySecrets() pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		secrets, err := plan.Each(EarlyNeeds(s), func(need Need) (plan.Plan, error) { return planEarlySecret(ctx, s, need) })
		variables, variablesErr := PlanRootVariables(ctx, s)
		return append(secrets, variables...), errors.Join(err, variablesErr)
	}}
}

func planEarlySecret(ctx context.Context, s *pipeline.Snapshot, need Need) (plan.Plan, error) {
	if inGit := s.SecretInGit(need.Ref); inGit != nil {
		return change.SecretFromGit(ctx, s, inGit, !s.Live.Syncing())
	}
	if s.Tree().Secret(need.Ref) != nil {
		return nil, nil // It is sealed, which the step that judges the keys reports.
	}
	present, err := s.Cluster.Secret(ctx, need.Namespace, need.Name)
	if err == nil && present == nil {
		err = change.MissingSecret(need.Ref, need.Purpose)
	}
	return nil, err
}

// PlanRootVariables seeds the ConfigMaps that the root substitutes from, since it
// applies nothing without them. Once Flux syncs, they are Flux's to change.
func PlanRootVariables(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	t := s.Tree()
	if t.Root.Spec.PostBuild == nil {
		return nil, nil
	}
	return plan.Each(t.Root.Spec.PostBuild.SubstituteFrom, func(from kustomizev1.SubstituteReference) (plan.Plan, error) {
		inGit := t.Find("", from.Kind, t.Root.Namespace, from.Name)
		if from.Kind == flux.Secret || inGit == nil || inGit.Sealed {
			return nil, nil
		}
		present, err := s.Cluster.Get(ctx, "v1", inGit.Ref())
		if err != nil || present != nil && s.Live.Syncing() && !inGit.ByHand {
			return nil, err
		}
		return change.Apply(ctx, s, "Write "+inGit.Ref().String(), inGit.Unstructured)
	})
}

// Need is a Secret without which Flux cannot get as far as applying it.
type Need struct {
	report.Ref
	Purpose string
	// Optional ones are seeded if git has them, and not missed otherwise.
	Optional bool
}

// EarlyNeeds leaves out the credential for git and the age key, which have steps of their own.
func EarlyNeeds(s *pipeline.Snapshot) []Need {
	t := s.Tree()
	own, _ := t.GitSecret()
	var needs []Need
	need := func(namespace, name, purpose string, optional bool) {
		ref := report.SecretRef(namespace, name)
		if name != "" && ref != own && !slices.ContainsFunc(needs, func(n Need) bool { return n.Ref == ref }) {
			needs = append(needs, Need{ref, purpose, optional})
		}
	}
	needsOfSource := func(source *tree.Object, purpose string, optional bool) {
		if source == nil {
			return
		}
		for _, field := range [][]string{{"secretRef"}, {"certSecretRef"}, {"proxySecretRef"}, {"verify", "secretRef"}} {
			need(source.GetNamespace(), nested.Text(source.Unstructured, slices.Concat([]string{"spec"}, field, []string{"name"})...), purpose, optional)
		}
	}

	needsOfSource(t.Root.Source, "read the repository", false)
	for _, source := range tree.IncludedByRoot(t) {
		needsOfSource(source, "read what the repository includes", false)
	}
	if t.Instance != nil {
		for _, field := range []string{"imagePullSecret", "artifactPullSecret"} {
			need(t.Instance.GetNamespace(), nested.Text(t.Instance.Unstructured, "spec", "distribution", field), "pull its own images", false)
		}
		if t.Instance.Source.GetKind() == flux.HelmRelease {
			needsOfSource(t.Release(t.Instance.Source).Source, "pull the instance's chart", false)
		}
	}
	if operator, found := t.FindRelease(flux.Operator); found {
		needsOfSource(operator.Source, "pull the operator's chart", false)
		values, _ := t.Values(operator.Object) // The step that installs it reports a fault.
		for _, secret := range nested.Maps(values, "image", "pullSecrets") {
			need(operator.TargetNamespace, nested.Text(secret, "name"), "pull the operator's image", false)
		}
	}

	// The rules of `check` report those of these that nothing provides.
	for _, k := range t.Kustomizations {
		if k.Spec.PostBuild == nil || k.Remote {
			continue
		}
		for _, from := range k.Spec.PostBuild.SubstituteFrom {
			if from.Kind == flux.Secret && (k == t.Root || t.Secret(report.SecretRef(k.Namespace, from.Name)) == nil) {
				need(k.Namespace, from.Name, "substitute variables", true)
			}
		}
	}
	for _, kind := range []string{flux.GitRepository, flux.OCIRepository, flux.HelmRepository} {
		for _, source := range t.OfKind(flux.SourceGroup, kind) {
			if t.Secret(report.SecretRef(source.GetNamespace(), flux.AccessOf(source.Unstructured).PullSecret)) == nil {
				needsOfSource(source, "read a source", true)
			}
		}
	}
	return sets.Where(needs, func(n Need) bool { return !n.Optional || s.SecretInGit(n.Ref) != nil })
}
