package tree

import (
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

func TestResourceSet(t *testing.T) {
	named := func(name string) string {
		return "resources:\n- apiVersion: v1\n  kind: Namespace\n  metadata:\n    name: " + name
	}
	providers := joined(
		manifest(flux.OperatorGroup+"/v1", inputProviderKind, "flux-system", "the-zone", "  labels: {use: me}", "spec: {type: Static, defaultValues: {a: static}}"),
		withSpec(flux.OperatorGroup+"/v1", inputProviderKind, "pulls", "type: GitHubPullRequest"),
	)
	const inputs = "inputs: [{a: one}, {a: two}]"
	for name, test := range map[string]struct {
		spec    []string
		want    []string
		problem string
	}{
		"no inputs":       {spec: []string{named("plain")}, want: []string{"plain"}},
		"shared objects":  {spec: []string{inputs, named("shared")}, want: []string{"shared"}},
		"built-in fields": {spec: []string{inputs, named("<< inputs.provider.name >>-<< inputs.a >>")}, want: []string{"set-one", "set-two"}},
		"functions": {
			spec: []string{"inputs: [{a: Feature/X}]", named(`<< get inputs "b" | default inputs.a | slugify | toYaml | nindent 6 >>`)}, want: []string{"feature-x"},
		},
		"a disabled object": {
			spec: []string{inputs, named("<< inputs.a >>"), "    annotations:", `      fluxcd.controlplane.io/reconcile: << if eq inputs.a "one" >>disabled<< end >>`},
			want: []string{"two"},
		},
		"steps and a template": {spec: []string{
			"inputs: [{list: [a, b]}]", "steps:", "- resourcesTemplate: |", "    <<- range $name := inputs.list >>", "    ---",
			"    {apiVersion: v1, kind: Namespace, metadata: {name: << $name >>}}", "    <<- end >>",
		}, want: []string{"a", "b"}},
		"a static provider": {
			spec: []string{inputs, "inputsFrom: [{selector: {matchLabels: {use: me}}}]", named("<< inputs.a >>")}, want: []string{"one", "two", "static"},
		},
		"permutations": {
			spec: []string{inputs, "inputsFrom: [{name: the-zone}]", "inputStrategy: {name: Permute}", named("<< inputs.set.a >>-<< inputs.the_zone.a >>")},
			want: []string{"one-static", "two-static"},
		},
		"a dynamic provider": {
			spec: []string{inputs, "inputsFrom: [{name: pulls}]", named("<< inputs.a >>")}, want: []string{"one", "two"},
			problem: "not-rendered cluster/set.yaml:1 ResourceSet flux-system/set is not fully expanded: the inputs from pulls",
		},
		"a missing input": {spec: []string{inputs, named("<< inputs.b >>")}, problem: "not-rendered"},
		"the environment": {spec: []string{named(`<< env "HOME" >>`)}, problem: "not-rendered"},
		"an endless loop": {spec: []string{"resourcesTemplate: << range 99999999999 >><< end >>"}, problem: "too-large"},
		"a growing text":  {spec: []string{`resourcesTemplate: << $a := "a" >><< range 64 >><< $a = print $a $a >><< end >>`}, problem: "too-large"},
		"a squared text":  {spec: []string{`resourcesTemplate: << $a := printf "%900000d" 1 >><< replace " " $a $a >>`}, problem: "too-large"},
		"a growing list":  {spec: []string{`resourcesTemplate: << $a := list >><< range 64 >><< $a = list $a $a >><< end >><< $a >>`}, problem: "too-large"},
	} {
		t.Run(name, func(t *testing.T) {
			tree := files{"cluster/set.yaml": resourceSet(test.spec...), "cluster/providers.yaml": providers}.render()
			var got []string
			for _, o := range tree.OfKind("", "Namespace") {
				got = append(got, o.GetName())
				if o.Generator != mustFind(t, tree, flux.OperatorGroup, "ResourceSet", "set") || o.Owner != tree.Root || o.File != "cluster/set.yaml" {
					t.Errorf("%s is not traced to its ResourceSet: %+v", o.Ref(), o)
				}
			}
			expect(t, "objects", got, test.want)
			if test.problem == "" {
				expectProblems(t, tree)
			} else {
				expectProblems(t, tree, test.problem)
			}
		})
	}
}

func TestResourceSetLeadsOn(t *testing.T) {
	tree := files{
		"cluster/set.yaml": resourceSet("inputs: [{name: app}]", "commonMetadata: {labels: {a: b}}", "resourcesTemplate: |",
			indented([]string{kustomization("<< inputs.name >>", "<< inputs.name >>")})),
		"app/flux.yaml": resourceSet("resourcesTemplate: |", indented([]string{fluxInstance("distribution: {version: 2.x}")})),
	}.render()
	expect(t, "objects", applied(tree), []string{"app: ResourceSet flux-system/set", "app: FluxInstance flux-system/flux"})
	expect(t, "labels", tree.Kustomizations[1].Definition.GetLabels(), map[string]string{"a": "b"})
	expect(t, "an instance is found", tree.Instance != nil, true)
}

func TestArtifactGenerator(t *testing.T) {
	for name, test := range map[string]struct {
		copy, path, pattern string
		want, problems      []string
		external            bool
	}{
		"a folder's content": {copy: "{from: '@repo/apps/web/**', to: '@artifact/x/'}", path: "x", want: []string{"apps/web/a.yaml", "apps/web/deep/b.yaml"}},
		"a folder":           {copy: "{from: '@repo/apps/web/deep/', to: '@artifact/'}", path: "deep", want: []string{"apps/web/deep/b.yaml"}},
		"a pattern":          {copy: "{from: '@repo/apps/*/*.yaml', to: '@artifact/'}", path: "apps/db", want: []string{"apps/db/c.yaml"}},
		"exclusions":         {copy: "{from: '@repo/apps/**', to: '@artifact/', exclude: ['**/deep/**', 'c.*']}", want: []string{"apps/web/a.yaml"}},
		"a file over another": {
			copy: "{from: '@repo/apps/web/a.yaml', to: '@artifact/'}, {from: '@repo/apps/db/c.yaml', to: '@artifact/a.yaml'}", want: []string{"apps/db/c.yaml"},
		},
		"a path pattern": {pattern: "@repo/apps/{app}", copy: "{from: '@repo/apps/{app}/deep/**', to: '@artifact/'}", want: []string{"apps/web/deep/b.yaml"}},
		"another source": {copy: "{from: '@other/**', to: '@artifact/'}", external: true},
		"partly another source": {
			copy: "{from: '@other/**', to: '@artifact/base/'}, {from: '@repo/apps/db/**', to: '@artifact/'}",
			want: []string{"apps/db/c.yaml"}, problems: []string{"not-rendered cluster/app.yaml:7 base does not come"},
		},
		"a merged file": {
			copy:     "{from: '@repo/apps/web/a.yaml', to: '@artifact/'}, {from: '@repo/apps/db/c.yaml', to: '@artifact/a.yaml', strategy: Merge}",
			problems: []string{"not-rendered cluster/app.yaml:7 a.yaml does not come"},
		},
		"nothing to copy": {
			copy: "{from: '@repo/gone/**', to: '@artifact/'}", problems: []string{"missing-path cluster/generator.yaml:9 the ArtifactGenerator cannot copy @repo/gone/**"},
		},
		"a path that is not copied": {copy: "{from: '@repo/apps/**', to: '@artifact/'}", path: "apps", problems: []string{"missing-path cluster/app.yaml:7"}},
	} {
		t.Run(name, func(t *testing.T) {
			artifact := "web"
			if test.pattern != "" {
				artifact = "{app}"
			}
			tree := files{
				"cluster/app.yaml": kustomizationFrom("ExternalArtifact", "web", "app", "./"+test.path),
				"cluster/generator.yaml": withSpec(flux.ArtifactGroup+"/v1beta1", "ArtifactGenerator", "split",
					"sources: [{alias: repo, kind: GitRepository, name: flux-system}, {alias: other, kind: OCIRepository, name: other}]",
					"pathPattern: '"+test.pattern+"'", "artifacts: [{name: '"+artifact+"', copy: ["+test.copy+"]}]"),
				"apps/web/a.yaml": configMap("a"), "apps/web/deep/b.yaml": configMap("b"), "apps/db/c.yaml": configMap("c"),
			}.render()
			k := tree.Kustomizations[1]
			var got []string
			for _, o := range k.Objects {
				got = append(got, o.File)
			}
			expect(t, "files", got, test.want)
			expect(t, "external", k.External, test.external)
			expect(t, "the source is the generator", k.Source == mustFind(t, tree, flux.ArtifactGroup, "ArtifactGenerator", "split"), true)
			expectProblems(t, tree, test.problems...)
		})
	}
}
