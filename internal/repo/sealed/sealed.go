// Package sealed knows Sealed Secrets: where a tree runs its controller, which
// Secrets are that controller's keys, and whether they open a SealedSecret.
package sealed

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

const (
	prefix = "sealedsecrets.bitnami.com/"
	// KeyLabel with the value "active" is on each key that the controller loads.
	KeyLabel = prefix + "sealed-secrets-key"
	// legacyKey is loaded without the label.
	legacyKey = "sealed-secrets-key"
	chart     = "sealed-secrets"
)

// In lists the SealedSecrets of a tree, but for those that are not known in full.
func In(t *tree.Tree) []*tree.Object {
	return sets.Where(t.OfKind("bitnami.com", "SealedSecret"), func(object *tree.Object) bool {
		return !object.Sealed && !strings.Contains(object.Ref().String(), "${")
	})
}

// IsKey reports whether the controller loads a Secret of its namespace as a key.
func IsKey(secret *unstructured.Unstructured) bool {
	return secret.GetKind() == flux.Secret && (secret.GetLabels()[KeyLabel] == "active" || secret.GetName() == legacyKey)
}

// Namespace is the one in which git runs the controller, or "" if git does not show it.
func Namespace(t *tree.Tree) string {
	for _, release := range t.Releases(chart) {
		values, _ := t.Values(release.Object) // What can be read is enough.
		return cmp.Or(nested.Text(values, "namespace"), nested.Text(values, "namespaceOverride"), release.TargetNamespace)
	}
	for _, deployment := range t.OfKind("apps", flux.Deployment) {
		if RunsController(flux.Containers(deployment.Unstructured)) {
			return deployment.GetNamespace()
		}
	}
	return ""
}

// RunsController reports whether one of a pod's containers is the controller.
func RunsController(containers []map[string]any) bool {
	return slices.ContainsFunc(containers, func(container map[string]any) bool {
		image, _, _ := strings.Cut(nested.Text(container, "image"), "@")
		name, _, _ := strings.Cut(path.Base(image), ":")
		return name == chart || name == chart+"-controller"
	})
}

// KeyIsFetched reports whether git has an ExternalSecret that makes a key.
func KeyIsFetched(t *tree.Tree) bool {
	return slices.ContainsFunc(t.OfKind("external-secrets.io", "ExternalSecret"), func(object *tree.Object) bool {
		text, _ := json.Marshal(object.Object) // It came from JSON.
		return strings.Contains(string(text), KeyLabel)
	})
}
