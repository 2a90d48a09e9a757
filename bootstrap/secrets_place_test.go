package bootstrap

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pilotlight-sh/pilotlight/internal/draft"
	"github.com/pilotlight-sh/pilotlight/internal/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const secretsDecryption = "decryption: {provider: sops, secretRef: {name: sops-age}}"

func secretsSync(name, more string) string {
	return fmt.Sprintf("---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s, namespace: flux-system},"+
		" spec: {path: %[1]s, sourceRef: {kind: GitRepository, name: flux-system}, %s}}\n", name, more)
}

// homeWith is the cluster home, which has key, in a repository that it shares with lab.
func homeWith(key, otherKey secrets.Keyring, more map[string]string) *up {
	texts := map[string]string{
		".sops.yaml":     "creation_rules:\n  - age: " + key.Recipients()[0] + "\n",
		"home/root.yaml": strings.Replace(secretsSync("flux-system", secretsDecryption), "path: flux-system", "path: home", 1),
	}
	maps.Copy(texts, more)
	files := fstest.MapFS{}
	for file, text := range texts {
		files[file] = &fstest.MapFile{Data: []byte(text)}
	}
	keys := key.Merge(otherKey)
	return &up{
		snapshot: &snapshot{path: "home", keys: keys, clusters: func() []string { return []string{"home", "lab"} }},
		draft:    draft.New(files, tree.Options{Path: "home", Keys: keys}),
		key:      &clusterKey{Keyring: key},
	}
}

func TestSetSecretThatGitDefines(t *testing.T) {
	key, _ := secrets.Generate()
	const plain = "apiVersion: v1\nkind: Secret\nmetadata: {name: auth, namespace: vpn}\nstringData: {key: old}\n"
	encrypt := func(text string) string {
		encrypted, err := secrets.EncryptSecret([]byte(text), secrets.Rule{Recipients: key.Recipients()})
		if err != nil {
			t.Fatal(err)
		}
		return string(encrypted)
	}
	apps := secretsSync("apps", secretsDecryption)
	for want, files := range map[string]map[string]string{
		"<nil>":                      {"home/s.yaml": plain},
		"another cluster":            {"home/apps.yaml": apps, "lab/apps.yaml": apps, "apps/s.yaml": plain},
		"does not decrypt":           {"home/apps.yaml": secretsSync("apps", ""), "apps/s.yaml": plain},
		"is not a Kubernetes Secret": {"home/s.yaml": plain + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: vpn}}\n"},
		"is immutable":               {"home/s.yaml": encrypt(plain + "immutable: true\n")},
		"is generated":               {"home/apps.yaml": apps, "apps/kustomization.yaml": "secretGenerator: [{name: auth, namespace: vpn, literals: [key=old], options: {disableNameSuffixHash: true}}]"},
		"a patch overrides": {
			"home/apps.yaml": apps, "apps/s.yaml": encrypt(plain), "apps/p.yaml": encrypt(plain),
			"apps/kustomization.yaml": "{resources: [s.yaml], patches: [{path: p.yaml}]}",
		},
	} {
		secret := wantedSecret{Ref: secretRef("vpn", "auth"), values: map[string][]byte{"key": []byte("new")}}
		if err := homeWith(key, secrets.Keyring{}, files).setSecret(t.Context(), secret); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPlaceSecret(t *testing.T) {
	key, _ := secrets.Generate()
	tenant, _ := secrets.Generate()
	const (
		namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: vpn}}"
		atRoot    = "home/secrets/vpn/auth.sops.yaml home/secrets/vpn/namespace.yaml"
	)
	tenants, err := secrets.EncryptSecret([]byte("apiVersion: v1\nkind: Secret\nmetadata: {name: own, namespace: vpn}\nstringData: {a: b}\n"), secrets.Rule{Recipients: tenant.Recipients()})
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"no namespace yet":      {want: atRoot},
		"a root with a list":    {map[string]string{"home/kustomization.yaml": "resources: [root.yaml]\n"}, "home/kustomization.yaml " + atRoot},
		"beside its namespace":  {map[string]string{"home/apps.yaml": secretsSync("apps", secretsDecryption), "apps/vpn/ns.yaml": namespace}, "apps/vpn/auth.sops.yaml"},
		"no decryption there":   {map[string]string{"home/apps.yaml": secretsSync("apps", ""), "apps/vpn/ns.yaml": namespace}, atRoot},
		"a prefix on its name":  {map[string]string{"home/apps.yaml": secretsSync("apps", secretsDecryption+", namePrefix: x-"), "apps/ns.yaml": namespace}, atRoot},
		"another cluster's too": {map[string]string{"home/apps.yaml": secretsSync("apps", secretsDecryption), "lab/apps.yaml": secretsSync("apps", secretsDecryption), "apps/ns.yaml": namespace}, atRoot},
		"a tenant's own key": {map[string]string{
			"home/apps.yaml": secretsSync("apps", "decryption: {provider: sops, secretRef: {name: tenant}}"), "apps/ns.yaml": namespace, "apps/own.yaml": string(tenants),
		}, atRoot},
		"a rule that misses it": {map[string]string{
			".sops.yaml": "creation_rules:\n  - {path_regex: home, age: " + key.Recipients()[0] + "}\n", "home/apps.yaml": secretsSync("apps", secretsDecryption), "apps/ns.yaml": namespace,
		}, ".sops.yaml apps/auth.sops.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			u := homeWith(key, tenant, c.files)
			if err := u.placeSecret(wantedSecret{Ref: secretRef("vpn", "auth"), values: map[string][]byte{"key": []byte("0123")}}, false); err != nil {
				t.Fatal(err)
			}
			var written []string
			for _, edit := range u.draft.Commits()[0].Edits {
				written = append(written, edit.Path)
			}
			if got := strings.Join(written, " "); got != c.want {
				t.Errorf("wrote %s, want %s", got, c.want)
			}
			if after, before := faultsOf(u.draft.Tree()), faultsOf(u.draft.Before()); len(after) > len(before) {
				t.Errorf("check finds %q, and before only %q", after, before)
			}
		})
	}
}
