package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/lockdown"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// checkAlerts finds what could fail without a word, in a cluster that has the add-on alerts.
func checkAlerts(c *cluster) {
	alert, unwatched := Unwatched(c.tree)
	for _, o := range unwatched {
		// A Kustomization that waits for the object fails with it.
		if !o.Owner.Spec.Wait && !lockdown.Of(c.tree, "notification-controller").NoCrossNamespaceRefs {
			c.report(draft{
				rule: RuleNoAlert, severity: warning, at: o, topic: alert.File,
				message: fmt.Sprintf("no alert is sent if %s fails, since %s does not watch its namespace", o.Ref(), alert.Ref()),
				fix:     "run `pilotlight add alerts` again",
			})
		}
	}
}

// Unwatched gives the Alert of the add-on alerts, or nil, and the objects of Flux that it does not cover.
func Unwatched(t *tree.Tree) (alert *tree.Object, unwatched []*tree.Object) {
	alert, found := sets.Find(t.OfKind("notification.toolkit.fluxcd.io", "Alert"), func(o *tree.Object) bool {
		return o.Owner.Definition.GetLabels()[manifests.AddonLabel] == "alerts"
	})
	if !found {
		return nil, nil
	}
	type source struct{ kind, namespace string }
	var watched []source
	for _, each := range nested.Maps(alert.Unstructured, "spec", "eventSources") {
		watched = append(watched, source{nested.Text(each, "kind"), cmp.Or(nested.Text(each, "namespace"), alert.GetNamespace())})
	}
	failing := []string{flux.Kustomization, flux.HelmRelease, flux.GitRepository, "OCIRepository", "HelmRepository", "Bucket"}
	return alert, sets.Where(t.Objects(), func(o *tree.Object) bool {
		own := source{o.GetKind(), o.GetNamespace()}
		return isFlux(o.GroupVersionKind().Group) && slices.Contains(failing, own.kind) && own.namespace != "" && !vague(own.namespace) && !slices.Contains(watched, own)
	})
}
