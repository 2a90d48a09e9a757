package tree

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/secrets"
)

func newKeys(t *testing.T) secrets.Keyring {
	t.Helper()
	keys, err := secrets.Generate()
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func encrypted(t *testing.T, keys secrets.Keyring, format secrets.Format, plain string) string {
	t.Helper()
	rule := secrets.Rule{Recipients: keys.Recipients()}
	if strings.HasPrefix(plain, "apiVersion") {
		rule.EncryptedRegex = "^(data|stringData)$"
	}
	data, err := secrets.Encrypt([]byte(plain), format, rule)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestDecryption(t *testing.T) {
	keys := newKeys(t)
	embedded := base64.StdEncoding.EncodeToString([]byte(encrypted(t, keys, secrets.YAML, "a: embedded\n")))
	app := files{
		"app/kustomization.yaml": strings.Join([]string{
			"namespace: flux-system", "resources: [object.yaml, embedded.yaml, patched.yaml]", "patches: [{path: patch.yaml}]",
			"generatorOptions: {disableNameSuffixHash: true}",
			"secretGenerator: [{name: env, envs: [a.env]}, {name: file, files: [token=token.bin]}]",
		}, "\n"),
		// The build changes the namespace, which breaks the MAC.
		"app/object.yaml":   encrypted(t, keys, secrets.YAML, manifest("v1", "Secret", "other", "object", "stringData: {A: object}")),
		"app/embedded.yaml": manifest("v1", "Secret", "flux-system", "embedded", "data: {.dockerconfigjson: "+embedded+"}"),
		"app/patched.yaml":  secret("patched", "A: plain"),
		"app/patch.yaml":    encrypted(t, keys, secrets.YAML, secret("patched", "A: patch")),
		"app/a.env":         encrypted(t, keys, secrets.Dotenv, "B=env\n"),
		"app/token.bin":     encrypted(t, keys, secrets.Binary, "file"),
		"cluster/user.yaml": kustomization("user", "user", "postBuild: {substituteFrom: [{kind: Secret, name: object}, {kind: Secret, name: env}]}"),
		"user/user.yaml":    configMap("user", "a: ${A} ${B}"),
	}
	plaintext := map[string]map[string]string{
		"object": {"A": "object"}, "embedded": {".dockerconfigjson": `{"a":"embedded"}`},
		"patched": {"A": "patch"}, "env": {"B": "env"}, "file": {"token": "file"},
	}
	unknown := []string{
		"unknown-variable user/user.yaml:7 the variable A comes from Secret flux-system/object",
		"unknown-variable user/user.yaml:7 the variable B comes from Secret flux-system/env",
	}
	noPatch := append([]string{"not-rendered app/patch.yaml:1"}, unknown...)

	for name, test := range map[string]struct {
		keys           Decrypter
		spec           string
		opened, sealed bool
		problems       []string
	}{
		"the right key": {keys: keys, spec: sops, opened: true},
		"a wrong key":   {keys: newKeys(t), spec: sops, sealed: true, problems: noPatch},
		"no key":        {spec: sops, sealed: true, problems: noPatch},
		"no decryption": {keys: keys, opened: true, sealed: true, problems: unknown},
	} {
		t.Run(name, func(t *testing.T) {
			app["cluster/app.yaml"] = kustomization("app", "app", test.spec)
			tree := Render(app.fs(), Options{Path: "cluster", Keys: test.keys})
			expectProblems(t, tree, test.problems...)

			var want []EncryptedFile
			for _, file := range []string{"a.env", "embedded.yaml", "object.yaml", "patch.yaml", "token.bin"} {
				want = append(want, EncryptedFile{File: "app/" + file, Recipients: keys.Recipients(), Opened: test.opened})
			}
			expect(t, "ciphertext", tree.Ciphertext(), want)

			for name, data := range plaintext {
				if name == "patched" && !test.opened {
					continue // The patch is left out.
				}
				o := mustFind(t, tree, "", "Secret", name)
				expect(t, name+" is encrypted and sealed", []bool{o.Encrypted, o.Sealed}, []bool{true, test.sealed})
				if test.sealed {
					data = nil
				}
				got, _ := tree.Data(o.Ref())
				expect(t, name, got, data)
			}
			expect(t, "variables", dataOf(t, tree, "user")["a"], map[bool]string{false: "object env", true: "${A} ${B}"}[test.sealed])
		})
	}
}

func TestAPasswordIsNotNamedAsAVariable(t *testing.T) {
	keys := newKeys(t)
	tree := Render(files{
		"cluster/app.yaml": kustomization("app", "app", sops, "postBuild: {substitute: {A: b}}"),
		"app/secret.yaml":  encrypted(t, keys, secrets.YAML, secret("db", "password: x${hunter2}")),
	}.fs(), Options{Path: "cluster", Keys: keys})
	expectProblems(t, tree, "unset-variable app/secret.yaml:1 a variable in the encrypted Secret flux-system/db is not set")
}

func TestKeySecrets(t *testing.T) {
	const flag = "--sops-age-secret=global"
	children := joined(
		strings.Replace(kustomization("media", "app", sops), "namespace: flux-system", "namespace: media", 1),
		kustomization("bare", "app", "decryption: {provider: sops}"), kustomization("plain", "app"),
	)
	classic := joined(gitRepository("flux-system"), kustomization("flux-system", "cluster"))
	for name, test := range map[string]struct {
		flux string
		want []string
	}{
		"the root that up creates":       {want: []string{"flux-system/sops-age", "media/sops-age"}},
		"an instance without decryption": {fluxInstance(homeSync), []string{"media/sops-age"}},
		"the flag in an instance": {
			fluxInstance(homeSync, "kustomize: {patches: [{target: {kind: Deployment, name: (helm|kustomize)-controller}, patch: '- {op: add, path: /args/-, value: "+flag+"}'}]}"),
			[]string{"flux-system/global", "media/sops-age"},
		},
		"the flag on another controller": {
			fluxInstance(homeSync, "kustomize: {patches: [{target: {name: helm-controller}, patch: '- {op: add, path: /args/-, value: "+flag+"}'}]}"),
			[]string{"media/sops-age"},
		},
		"the flag on the Deployment": {
			joined(classic, withSpec("apps/v1", "Deployment", "kustomize-controller", "template: {spec: {containers: [{args: ["+flag+"]}]}}")),
			[]string{"flux-system/global", "media/sops-age"},
		},
	} {
		var got []string
		for _, ref := range (files{"cluster/children.yaml": children, "cluster/flux.yaml": test.flux, "app/README.md": ""}).render().KeySecrets() {
			got = append(got, ref.Namespace+"/"+ref.Name)
		}
		expect(t, name, got, test.want)
	}
}
