package outside

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	externalSecretsGroup = "external-secrets.io"
	vaultGroup           = "secrets.hashicorp.com"
)

// logins finds the Secrets with which a controller fetches other secrets.
func logins(t *tree.Tree) (keys []Key) {
	for _, user := range t.Objects() {
		kind, refs := loginsOf(t, user)
		for _, ref := range refs {
			known := slices.ContainsFunc(keys, func(key Key) bool { return key.Secret == ref })
			if !known && isPlain(ref.Namespace) && isPlain(ref.Name) {
				held := t.Secret(ref) != nil || t.AdoptedCopy(ref) != nil || comesFromAnotherKey(t, ref, kind, user)
				keys = append(keys, Key{Kind: kind, Secret: ref, For: user.Ref().String(), Held: held})
			}
		}
	}
	return keys
}

// isPlain is false for a name that is missing, a template, a variable or ciphertext.
func isPlain(name string) bool { return name != "" && !strings.ContainsAny(name, "{[") }

func loginsOf(t *tree.Tree, o *tree.Object) (Kind, []report.Ref) {
	switch {
	case o.Is(externalSecretsGroup, "SecretStore"), o.Is(externalSecretsGroup, "ClusterSecretStore"):
		if isOnePassword(o) {
			return OnePassword, storeLogins(t, o)
		}
		return ExternalSecrets, storeLogins(t, o)
	case o.Is(vaultGroup, "VaultAuth"):
		return Vault, vaultLogins(t, o)
	case o.Is("apps", flux.Deployment):
		return programLogins(o.GetNamespace(), nested.Map(o.Unstructured, "spec"), "")
	case o.Is(flux.HelmGroup, flux.HelmRelease):
		release := t.Release(o)
		values, err := t.Values(o)
		if release.Chart == "connect" && strings.Contains(strings.ToLower(release.URL+release.SourceRef.Name), "password") {
			if err != nil { // The values that cannot be read may hold the logins themselves.
				return OnePassword, valuesFromSecrets(o)
			}
			return OnePassword, connectLogins(release.TargetNamespace, values)
		}
		return programLogins(release.TargetNamespace, values, release.Chart)
	}
	return "", nil
}

func isOnePassword(store *tree.Object) bool {
	provider := nested.Map(store.Unstructured, "spec", "provider")
	return provider["onepassword"] != nil || provider["onepasswordSDK"] != nil
}

// storeLogins goes by the shape of a reference, since each of some forty
// providers has fields of its own.
func storeLogins(t *tree.Tree, store *tree.Object) (refs []report.Ref) {
	walk("", nested.Map(store.Unstructured, "spec", "provider"), func(field string, ref map[string]any) {
		name := nested.Text(ref, "name")
		if name == "" || field == "caProvider" || ref["key"] == nil && !strings.HasSuffix(strings.ToLower(field), "secretref") {
			return
		}
		namespace := nested.Text(ref, "namespace")
		if store.GetKind() == "SecretStore" {
			namespace = store.GetNamespace()
		}
		if namespace != "" {
			refs = append(refs, report.SecretRef(namespace, name))
			return
		}
		// The store then reads it from the namespace of each ExternalSecret.
		for _, user := range t.OfKind(externalSecretsGroup, "ExternalSecret") {
			if storeOf(t, user) == store {
				refs = append(refs, report.SecretRef(user.GetNamespace(), name))
			}
		}
	})
	return refs
}

// storeOf gives nil if the tree lacks the store of an ExternalSecret.
func storeOf(t *tree.Tree, external *tree.Object) *tree.Object {
	ref := nested.Map(external.Unstructured, "spec", "secretStoreRef")
	for _, store := range t.OfKind(externalSecretsGroup, cmp.Or(nested.Text(ref, "kind"), "SecretStore")) {
		if store.GetName() == nested.Text(ref, "name") && (store.GetKind() != "SecretStore" || store.GetNamespace() == external.GetNamespace()) {
			return store
		}
	}
	return nil
}

// vaultLogins are read from the namespace of each object that uses the VaultAuth.
func vaultLogins(t *tree.Tree, auth *tree.Object) (refs []report.Ref) {
	name := nested.Text(auth.Unstructured, "spec", nested.Text(auth.Unstructured, "spec", "method"), "secretRef")
	for _, user := range t.Objects() {
		if kind := user.GroupVersionKind(); kind.Group != vaultGroup || !strings.HasSuffix(kind.Kind, "Secret") {
			continue
		}
		used := nested.Text(user.Unstructured, "spec", "vaultAuthRef")
		if used == auth.GetNamespace()+"/"+auth.GetName() || used == "" && auth.GetName() == "default" ||
			used == auth.GetName() && user.GetNamespace() == auth.GetNamespace() {
			refs = append(refs, report.SecretRef(user.GetNamespace(), name))
		}
	}
	return refs
}

// connectLogins follows 1Password's chart, which makes a Secret itself if its values have the content.
func connectLogins(namespace string, values map[string]any) (refs []report.Ref) {
	connect, operator := nested.Map(values, "connect"), nested.Map(values, "operator")
	if connect["create"] != false && nested.Text(connect, "credentials")+nested.Text(connect, "credentials_base64") == "" {
		refs = append(refs, report.SecretRef(namespace, cmp.Or(nested.Text(connect, "credentialsName"), "op-credentials")))
	}
	token, usual := nested.Map(operator, "token"), "onepassword-token"
	if nested.Text(operator, "authMethod") == "service-account" {
		token, usual = nested.Map(operator, "serviceAccountToken"), "onepassword-service-account-token"
	}
	if nested.Bool(operator, "create") && nested.Text(token, "value") == "" {
		refs = append(refs, report.SecretRef(namespace, cmp.Or(nested.Text(token, "name"), usual)))
	}
	return refs
}

func valuesFromSecrets(release *tree.Object) (refs []report.Ref) {
	for _, from := range nested.Maps(release.Unstructured, "spec", "valuesFrom") {
		if nested.Text(from, "kind") == flux.Secret {
			refs = append(refs, report.SecretRef(release.GetNamespace(), nested.Text(from, "name")))
		}
	}
	return refs
}

// programs are those that log in with a Secret in their environment, by a part
// of the name of their image or chart.
var programs = map[string]Kind{
	"1password/connect-":             OnePassword,
	"1password/onepassword-operator": OnePassword,
	"vault-secrets-operator":         Vault,
}

// programLogins reads a Deployment's spec, or the values of any chart.
func programLogins(namespace string, settings map[string]any, chart string) (Kind, []report.Ref) {
	var refs []report.Ref
	names := chart
	walk("", settings, func(field string, fields map[string]any) {
		names += " " + nested.Text(fields, "image") + " " + nested.Text(fields, "repository")
		if (field == "secretKeyRef" || field == "secretRef") && !nested.Bool(fields, "optional") {
			refs = append(refs, report.SecretRef(namespace, nested.Text(fields, "name")))
		}
	})
	for _, program := range sets.Keys(programs) {
		if strings.Contains(names, program) {
			return programs[program], refs
		}
	}
	return "", nil
}

// comesFromAnotherKey reports whether a controller makes a login without needing
// it. Many repositories fetch a store's login from that very store.
func comesFromAnotherKey(t *tree.Tree, login report.Ref, kind Kind, user *tree.Object) bool {
	return slices.ContainsFunc(t.Objects(), func(o *tree.Object) bool {
		if o.GetNamespace() != login.Namespace {
			return false
		}
		switch spec := nested.Map(o.Unstructured, "spec"); o.GetKind() {
		case "SealedSecret":
			return o.GetName() == login.Name
		case "OnePasswordItem":
			return o.GetName() == login.Name && kind != OnePassword
		case "ExternalSecret":
			if cmp.Or(nested.Text(spec, "target", "name"), o.GetName()) != login.Name {
				return false
			}
			store := storeOf(t, o)
			return store != nil && store != user && (kind != OnePassword || !isOnePassword(store))
		}
		return false
	})
}

// walk visits every mapping, with the name of the field that holds it.
func walk(field string, value any, visit func(field string, mapping map[string]any)) {
	switch value := value.(type) {
	case map[string]any:
		visit(field, value)
		for _, name := range sets.Keys(value) {
			walk(name, value[name], visit)
		}
	case []any:
		for _, item := range value {
			walk(field, item, visit)
		}
	}
}
