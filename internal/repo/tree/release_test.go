package tree

import (
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func TestRelease(t *testing.T) {
	source := func(kind string, spec ...string) string {
		return withSpec(flux.SourceGroup+"/v1", kind, "source", spec...)
	}
	sources := joined(
		source("OCIRepository", "url: oci://registry.example.com/charts/web/", "ref: {tag: old, semver: 1.x, digest: 'sha256:abc'}"),
		source("HelmRepository", "url: https://charts.example.com"), source("GitRepository", "url: "+homeURL),
		source("HelmChart", "chart: web", "version: 2.0.0", "sourceRef: {kind: HelmRepository, name: source}"),
	)
	for spec, want := range map[string]string{
		"chartRef: {kind: OCIRepository, name: source}":                                                                                   "web|1.x|sha256:abc|OCIRepository flux-system/source|oci://registry.example.com/charts/web/|app|flux-system|flux-system",
		"chartRef: {kind: HelmChart, name: source}\ntargetNamespace: media":                                                               "web|2.0.0||HelmRepository flux-system/source|https://charts.example.com|media-app|media|flux-system",
		"chart: {spec: {chart: ./charts/web, sourceRef: {kind: GitRepository, name: source}}}\nreleaseName: own\nstorageNamespace: store": "web|||GitRepository flux-system/source|" + homeURL + "|own|flux-system|store",
		"chart: {spec: {chart: web, version: '*', sourceRef: {kind: HelmRepository, name: source, namespace: other}}}\n" +
			"releaseName: " + strings.Repeat("a", 54): "web|*||HelmRepository other/source||" + strings.Repeat("a", 40) + "-a3f01b693925|flux-system|flux-system",
	} {
		releases := files{"cluster/all.yaml": joined(sources, helmRelease("app", spec), helmRelease("other", "chart: {spec: {chart: db}}"))}.render().Releases("web")
		if len(releases) != 1 {
			t.Fatalf("%s: got %d releases", spec, len(releases))
		}
		r := releases[0]
		expect(t, spec, strings.Join([]string{r.Chart, r.Version, r.Digest, r.SourceRef.String(), r.URL, r.Name, r.TargetNamespace, r.StorageNamespace}, "|"), want)
	}
}

func TestValues(t *testing.T) {
	keys := newKeys(t)
	sources := joined(
		configMap("base", "values.yaml: '{a: {b: base, c: base}, list: [1, 2]}'", "more: '{a: {c: more}, list: [3]}'", "broken: 'a: *hunter2'",
			"flag: 'true'", `quoted: '"true"'`, "commas: 'hunter2,b'"),
		encrypted(t, keys, secrets.YAML, secret("token", "token: opened")),
	)
	for name, test := range map[string]struct {
		from, want, err string
		keys            Decrypter
	}{
		"in order, and the release's own last": {from: "{kind: ConfigMap, name: base}, {kind: ConfigMap, name: base, valuesKey: more}", want: "{a: {b: own, c: more}, list: [3]}"},
		"a target path wins":                   {from: "{kind: Secret, name: token, valuesKey: token, targetPath: a.b}", keys: keys, want: "a: {b: opened}"},
		"types at a target path": {
			from: "{kind: ConfigMap, name: base, valuesKey: flag, targetPath: 'l[0]'}, {kind: ConfigMap, name: base, valuesKey: quoted, targetPath: q}, " +
				"{kind: ConfigMap, name: base, valuesKey: commas, targetPath: c, literal: true}",
			want: "{a: {b: own}, l: [true], q: 'true', c: 'hunter2,b'}",
		},
		"optional":      {from: "{kind: Secret, name: gone, optional: true}, {kind: ConfigMap, name: base, valuesKey: gone, optional: true}", want: "a: {b: own}"},
		"missing":       {from: "{kind: Secret, name: gone}", want: "a: {b: own}", err: "values.yaml of Secret flux-system/gone, which is not in git"},
		"no such key":   {from: "{kind: ConfigMap, name: base, valuesKey: gone}", want: "a: {b: own}", err: "which has no such key"},
		"sealed":        {from: "{kind: Secret, name: token, valuesKey: token}", want: "a: {b: own}", err: "which is not decrypted"},
		"broken":        {from: "{kind: ConfigMap, name: base, valuesKey: broken}", want: "a: {b: own}", err: "which is not a valid values file"},
		"a stray comma": {from: "{kind: ConfigMap, name: base, valuesKey: commas, targetPath: a.b}", want: "a: {b: hunter2}", err: "which cannot be set at a.b"},
	} {
		t.Run(name, func(t *testing.T) {
			release := helmRelease("app", "values: {a: {b: own}}", "valuesFrom: ["+test.from+"]")
			tree := Render(files{"cluster/all.yaml": joined(sources, release)}.fs(), Options{Path: "cluster", Keys: test.keys})
			values, err := tree.Values(mustFind(t, tree, flux.HelmGroup, "HelmRelease", "app"))
			expect(t, "values", values, parsed(t, test.want))
			if (err != nil) != (test.err != "") || err != nil && (!strings.HasSuffix(err.Error(), test.err) || strings.Contains(err.Error(), "hunter2")) {
				t.Errorf("got the error %v, want %q", err, test.err)
			}
		})
	}
}
