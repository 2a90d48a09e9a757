package rehearsal

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	certManagerGroup = "cert-manager.io"
	netBirdGroup     = "netbird.io"
)

// storeGroups are those of the operators that make Secrets with a key or a login of their own.
var storeGroups = []string{"external-secrets.io", "bitnami.com", "onepassword.com", "isindir.github.com", "secrets.hashicorp.com", "ricoberger.de"}

// FindUnworkable gives the reason to hold each Kustomization and ResourceSet with
// an object that is known to need a real secret, or with inputs that are held.
func (r Rules) FindUnworkable(t *tree.Tree) map[report.Ref]string {
	reasons := map[report.Ref]string{}
	for _, object := range t.Objects() {
		applier := object.Owner.Ref
		if object.Generator != nil {
			applier = object.Generator.Ref()
		}
		if applier != t.Root.Ref && reasons[applier] == "" && r.needsRealSecret(t, object) {
			reasons[applier] = "its " + object.Ref().String() + " needs a real secret"
		}
	}
	holds := r.Holds(t)
	for _, set := range t.OfKind(flux.OperatorGroup, kindResourceSet) {
		for _, from := range nested.Maps(set.Object, "spec", "inputsFrom") {
			// It would turn ready with no inputs, and so with nothing to show.
			if provider := t.Find(flux.OperatorGroup, kindInputs, set.GetNamespace(), nested.Text(from, "name")); provider != nil && holds(provider.Ref()) {
				reasons[set.Ref()] = "waits for " + provider.Ref().String()
			}
		}
	}
	return reasons
}

func (r Rules) needsRealSecret(t *tree.Tree, object *tree.Object) bool {
	spec := object.Object["spec"]
	switch kind := object.GroupVersionKind(); {
	case kind.Group == netBirdGroup, slices.Contains(storeGroups, kind.Group):
		return true
	case object.Is(certManagerGroup, "Issuer"):
		return r.usesPlaceholder(spec, object.GetNamespace())
	case object.Is(certManagerGroup, "ClusterIssuer"): // Its Secrets are wherever cert-manager runs.
		return slices.ContainsFunc(r.Replaced(), func(secret report.Ref) bool { return r.usesPlaceholder(spec, secret.Namespace) })
	case object.Is(certManagerGroup, "Certificate"):
		named := nested.TextMap(object.Object, "spec", "issuerRef")
		issuer := t.Find(certManagerGroup, "Issuer", object.GetNamespace(), named["name"])
		if named["kind"] == "ClusterIssuer" {
			issuer = t.Find(certManagerGroup, "ClusterIssuer", "", named["name"])
		}
		return issuer != nil && r.needsRealSecret(t, issuer)
	case kind.Group == "apps": // Tailscale is ready only once it has logged in.
		text, _ := json.Marshal(spec) // It came from JSON.
		return strings.Contains(string(text), `"TS_AUTHKEY"`) && r.usesPlaceholder(spec, object.GetNamespace())
	}
	return false
}
