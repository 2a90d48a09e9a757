package install

import (
	"cmp"
	"context"
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/commitguard"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// NameAccounts keeps Flux's own releases and pilotlight's Kustomizations working
// when the commit turns multitenancy on, which leaves whatever names no
// ServiceAccount without rights. The check of the commit refuses for all else.
func NameAccounts() pipeline.Step { return pipeline.Funcs{Edits: nameAccounts} }

func nameAccounts(_ context.Context, e pipeline.Editor) error {
	t := e.Tree()
	if !commitguard.IsMultitenant(t) || commitguard.IsMultitenant(e.Before()) {
		return nil
	}
	var errs []error
	runAs := func(account string, object *tree.Object) {
		if object.GetNamespace() == t.Root.Namespace && nested.Text(object.Unstructured, "spec", "serviceAccountName") == "" {
			e.Draft.Because("Let " + object.Ref().String() + " run as " + account + ", as multitenancy requires")
			errs = append(errs, e.Draft.Set(object, []string{"spec", "serviceAccountName"}, account))
		}
	}
	if release, found := t.FindRelease(flux.Operator); found {
		runAs(cmp.Or(nested.Text(e.Live.Operator(), "spec", "template", "spec", "serviceAccountName"), flux.Operator), release.Object)
	}
	if t.Instance != nil && t.Instance.Source.GetKind() == flux.HelmRelease {
		runAs("helm-controller", t.Instance.Source)
	}
	for _, k := range t.Kustomizations {
		if labels := k.Definition.GetLabels(); labels[manifests.AddonLabel] != "" || labels[manifests.SecretsLabel] != "" {
			runAs("kustomize-controller", k.Definition)
		}
	}
	return errors.Join(errs...)
}
