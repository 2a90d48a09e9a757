package draft

import (
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// TestSetSecretKeepsAnyValueExactAndHidden renders as Flux does, with
// substitution, from files that encrypt only one field or both.
func TestSetSecretKeepsAnyValueExactAndHidden(t *testing.T) {
	const sync = `{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps, namespace: flux-system},
  spec: {path: apps, sourceRef: {kind: GitRepository, name: flux-system}, decryption: {provider: sops}, postBuild: {substitute: {A: b}}}}`
	const head = "apiVersion: v1\nkind: Secret\nmetadata: {name: s, namespace: apps}\n"
	layouts := []struct{ body, regex string }{
		{"stringData: {kept: same}\n", "^stringData$"},
		{"data: {kept: c2FtZQ==}\n", "^data$"},
		{"data: {kept: c2FtZQ==}\nstringData: {value: first}\n", "^(data|stringData)$"},
	}
	pieces := []string{"0", "1e3", "0x1f", "no", "null", "~", ": ", " #", "- ", "|", "'", `"`, `\`, "\n", "\r\n", "\t", " ",
		"${A}", "$", "\x00", "\xff", "é", "\u2028", "---", "<<", "2026-01-02", "12:30", "="}
	keys, err := secrets.Generate()
	if err != nil {
		t.Fatal(err)
	}
	random, ref := rand.New(rand.NewPCG(6, 5)), tree.Ref{Kind: "Secret", Namespace: "apps", Name: "s"}
	for round := range 30 {
		layout := layouts[round%len(layouts)]
		file, err := secrets.Encrypt([]byte(head+layout.body), secrets.YAML, secrets.Rule{Recipients: keys.Recipients(), EncryptedRegex: layout.regex})
		if err != nil {
			t.Fatal(err)
		}
		d := New(fstest.MapFS{"home/apps.yaml": {Data: []byte(sync)}, "apps/s.yaml": {Data: file}}, tree.Options{Path: "home", Keys: keys})
		for range 3 {
			var value string
			for range 1 + random.IntN(3) {
				value += pieces[random.IntN(len(pieces))]
			}
			err := d.SetSecret(d.Tree().Find("", ref.Kind, ref.Namespace, ref.Name), keys, map[string][]byte{"value": []byte(value)})
			if got, _ := d.Tree().Data(ref); err != nil || len(got) != 2 || got["value"] != value || got["kept"] != "same" {
				t.Fatalf("setting %q gives %q, %v", value, got, err)
			}
			if written, _ := fs.ReadFile(d.FS(), "apps/s.yaml"); !strings.Contains(string(written), "value: ENC[") {
				t.Fatalf("%q is not encrypted in:\n%s", value, written)
			}
		}
	}
}
