package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5"

	"github.com/pilotlight-sh/pilotlight/secrets"
)

func TestCheck(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	write := func(dir string, files map[string]string) string {
		for name, content := range files {
			must(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
			must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}
		return dir
	}
	keyDir, recipients := t.TempDir(), map[string]string{}
	for _, name := range []string{"home", "lab", "stray"} {
		key, err := secrets.Generate()
		must(err)
		must(key.Save(filepath.Join(keyDir, name)))
		recipients[name] = key.Recipients()[0]
	}
	secret := func(name string, to ...string) string {
		var rule secrets.Rule
		for _, each := range to {
			rule.Recipients = append(rule.Recipients, recipients[each])
		}
		text, err := secrets.EncryptSecret(fmt.Appendf(nil, "apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: flux-system}\nstringData: {ZONE: hidden-zone}\n", name), rule)
		must(err)
		return string(text)
	}
	const apps = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps, namespace: flux-system}
spec:
  path: ./apps
  sourceRef: {kind: GitRepository, name: flux-system}
  decryption: {provider: sops, secretRef: {name: sops-age}}
  postBuild: {substituteFrom: [{kind: Secret, name: variables}]}
`
	fleet := map[string]string{
		".gitignore":                   "*.local.yaml\n",
		"apps/shared.yaml":             secret("shared", "home", "lab"),
		"clusters/home/apps.yaml":      apps,
		"clusters/home/variables.yaml": secret("variables", "home"),
		"clusters/lab/apps.yaml":       apps,
		"clusters/lab/variables.yaml":  secret("variables", "lab"),
	}
	lost := "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: '${ZONE}'}}"

	for name, c := range map[string]struct {
		files          map[string]string
		in, args, pool string
		code           int
		want, unwanted string
	}{
		"each cluster":             {want: "Cluster clusters/home: 2 Kustomizations|Cluster clusters/lab|and 4 more count in this check"},
		"from a subfolder":         {in: "apps", want: "Cluster clusters/home|Cluster clusters/lab"},
		"a cluster's folder":       {args: "clusters/lab", want: "Cluster clusters/lab", unwanted: "clusters/home"},
		"a path from Windows":      {args: `--path clusters\lab`, want: "Cluster clusters/lab", unwanted: "clusters/home"},
		"a file that git ignores":  {files: map[string]string{"apps/x.local.yaml": "broken: ["}},
		"a Secret that up seeds":   {files: map[string]string{"clusters/lab/variables.yaml": "", "seeds/variables.yaml": secret("variables", "lab")}, unwanted: "missing-secret"},
		"counts in JSON":           {args: "-o json", want: `"findings": []|"kustomizations": 4|"helmReleases": 0`},
		"annotations":              {files: map[string]string{"apps/x.yaml": "broken: ["}, args: "-o github", code: 3, want: "::error file=apps/x.yaml,line=1,title=build-failed::"},
		"a graph":                  {args: "--graph --path clusters/home", want: "flowchart LR|n0 -.-> n1", unwanted: "Cluster"},
		"one cluster's key, found": {pool: "home", want: "warning: wrong-key\n  clusters/lab/variables.yaml"},
		"one cluster's key, named": {args: "--age-key-file " + keyDir + "/home", want: "warning: wrong-key\n  clusters/lab/variables.yaml"},
		"an unrelated key, found":  {pool: "stray", want: "warning: wrong-key"},
		"an unrelated key, named":  {args: "--age-key-file " + keyDir + "/stray", code: 3, want: "error: wrong-key|" + recipients["home"]},
		"a file for another key":   {files: map[string]string{"apps/x.yaml": secret("x", "stray")}, args: "clusters/home", pool: "home", code: 3, want: "error: wrong-key\n  apps/x.yaml"},
		"a secret value in a name": {files: map[string]string{"apps/x.yaml": lost}, args: "clusters/home", pool: "home", code: 3, want: "missing-namespace", unwanted: "hidden-zone"},
		"a file past the limit":    {files: map[string]string{"apps/x.yaml": strings.Repeat("#", 17<<20)}, args: "clusters/home", code: 3, want: "warning: too-large|apps/x.yaml is past a limit"},
		"no such folder":           {args: "nowhere -o json", code: 2, want: `"findings": []|cannot read the folder nowhere`},
		"no cluster":               {args: "apps", code: 2, want: "found no cluster in apps"},
		"no such path":             {args: "--path clusters/none", code: 3, want: "missing-path"},
		"a path out":               {args: "--path ../other", code: 2, want: "leaves the repository"},
		"a folder and an address":  {args: ". --url https://git.example.com/fleet", code: 2, want: "both a folder and --url"},
		"a bad version":            {args: "--kubernetes-version latest", code: 2, want: "such as 1.36"},
	} {
		t.Run(name, func(t *testing.T) {
			files := maps.Clone(fleet)
			maps.Copy(files, c.files)
			dir := write(t.TempDir(), files)
			_, err := git.PlainInit(dir, false)
			must(err)
			t.Chdir(filepath.Join(dir, c.in))
			for _, variable := range os.Environ() {
				if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "SOPS_") || strings.HasPrefix(name, "PILOTLIGHT_") {
					t.Setenv(name, "")
				}
			}
			t.Setenv("XDG_CONFIG_HOME", dir)
			if c.pool != "" {
				t.Setenv("SOPS_AGE_KEY_FILE", filepath.Join(keyDir, c.pool))
			}
			if strings.HasPrefix(c.args, "clusters/") {
				t.Setenv("PILOTLIGHT_URL", "not an address: the folder wins")
			}

			var stdout, stderr strings.Builder
			code := run(t.Context(), append([]string{"check"}, strings.Fields(c.args)...), strings.NewReader(""), &stdout, &stderr)
			output := stdout.String() + stderr.String()
			ok := code == c.code && (c.unwanted == "" || !strings.Contains(output, c.unwanted)) &&
				(!strings.Contains(c.args, "json") || json.Valid([]byte(stdout.String())))
			for want := range strings.SplitSeq(c.want, "|") {
				ok = ok && strings.Contains(output, want)
			}
			if !ok {
				t.Errorf("want exit %d with %q and without %q, got %d:\n%s", c.code, c.want, c.unwanted, code, output)
			}
		})
	}
}
