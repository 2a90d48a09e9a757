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

func TestPlaceSecret(t *testing.T) {
	key, _ := secrets.Generate()
	tenant, _ := secrets.Generate()
	sync := func(name, more string) string {
		return fmt.Sprintf("---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s, namespace: flux-system},"+
			" spec: {path: %[1]s, sourceRef: {kind: GitRepository, name: flux-system}, %s}}\n", name, more)
	}
	const (
		decrypts  = "decryption: {provider: sops, secretRef: {name: sops-age}}"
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
		"beside its namespace":  {map[string]string{"home/apps.yaml": sync("apps", decrypts), "apps/vpn/ns.yaml": namespace}, "apps/vpn/auth.sops.yaml"},
		"no decryption there":   {map[string]string{"home/apps.yaml": sync("apps", ""), "apps/vpn/ns.yaml": namespace}, atRoot},
		"a prefix on its name":  {map[string]string{"home/apps.yaml": sync("apps", decrypts+", namePrefix: x-"), "apps/ns.yaml": namespace}, atRoot},
		"another cluster's too": {map[string]string{"home/apps.yaml": sync("apps", decrypts), "lab/apps.yaml": sync("apps", decrypts), "apps/ns.yaml": namespace}, atRoot},
		"a tenant's own key": {map[string]string{
			"home/apps.yaml": sync("apps", "decryption: {provider: sops, secretRef: {name: tenant}}"), "apps/ns.yaml": namespace, "apps/own.yaml": string(tenants),
		}, atRoot},
		"a rule that misses it": {map[string]string{
			".sops.yaml": "creation_rules:\n  - {path_regex: home, age: " + key.Recipients()[0] + "}\n", "home/apps.yaml": sync("apps", decrypts), "apps/ns.yaml": namespace,
		}, ".sops.yaml apps/auth.sops.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			texts := map[string]string{
				".sops.yaml":     "creation_rules:\n  - age: " + key.Recipients()[0] + "\n",
				"home/root.yaml": strings.Replace(sync("flux-system", decrypts), "path: flux-system", "path: home", 1),
			}
			maps.Copy(texts, c.files)
			files := fstest.MapFS{}
			for file, text := range texts {
				files[file] = &fstest.MapFile{Data: []byte(text)}
			}
			keys := key.Merge(tenant)
			u := &up{
				snapshot: &snapshot{path: "home", keys: keys, clusters: func() []string { return []string{"home", "lab"} }},
				draft:    draft.New(files, tree.Options{Path: "home", Keys: keys}),
				key:      &clusterKey{Keyring: key},
			}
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
