package inspect_test

import (
	"cmp"
	"maps"
	"strings"
	"testing"
)

func TestChartInRepository(t *testing.T) {
	const template, elsewhere = "charts/app/templates/a.yaml", "targetNamespace: media"
	definition := object("apiextensions.k8s.io/v1 CustomResourceDefinition gadgets.example.com",
		"spec: {group: example.com, scope: Cluster, names: {kind: Gadget}, versions: [{name: v1}]}")
	gadget, settings := object("example.com/v1 Gadget a"), object("v1 ConfigMap settings")
	reader := deployment("app", "app", "volumes: [{name: v, secret: {secretName: '{{ .Values.secret | default \"app-tls\" }}'}}]")
	reader = strings.Replace(reader, "{image:", "{volumeMounts: [{name: v}], image:", 1)
	rights := object("rbac.authorization.k8s.io/v1 Role maker", "rules: [{resources: [secrets], verbs: [create]}]")
	hook := func(events string) string {
		return strings.Replace(gadget, "metadata: {", "metadata: {annotations: {helm.sh/hook: '"+events+"'}, ", 1)
	}
	for name, test := range map[string]struct {
		files      files
		spec, want string
	}{
		"no namespace":            {files{template: settings}, elsewhere, "error missing-namespace: cluster/app.yaml:3: ConfigMap media/settings of HelmRelease default/app"},
		"its own namespace":       {files{template: settings + object("v1 Namespace {{ .Release.Namespace }}")}, elsewhere, ""},
		"nothing in a namespace":  {files{template: object("rbac.authorization.k8s.io/v1 ClusterRole a")}, elsewhere, ""},
		"a waiver":                {files{template: settings, "cluster/app.yaml": localRelease("app", elsewhere) + "# pilotlight:ignore missing-namespace by hand"}, "", "note missing-namespace: waived"},
		"as Windows saves it":     {files{template: "\uFEFF" + strings.ReplaceAll(settings, "\n", "\r\n") + "---\r\n# nothing\r\n"}, elsewhere, "error missing-namespace: media"},
		"an ignored template":     {files{template: settings, "charts/app/.helmignore": "a.yaml"}, elsewhere, ""},
		"a Secret of its own":     {files{template: reader + object("v1 Secret app-tls", "stringData: {a: b}")}, "", ""},
		"a Secret that it lacks":  {files{template: reader}, "", "error missing-secret: Secret default/app-tls"},
		"one that it may make":    {files{template: reader + rights}, "", ""},
		"one that values name":    {files{template: reader + rights}, "values: {secret: mine}", "warning missing-secret: Secret default/mine"},
		"a CRD in crds":           {files{template: gadget, "charts/app/crds/a.yaml": definition}, "", ""},
		"a CRD that is skipped":   {files{template: gadget, "charts/app/crds/a.yaml": definition}, "install: {crds: Skip}", "error missing-crd: Gadget"},
		"a CRD among templates":   {files{template: gadget + definition}, "", "error crd-order: only it creates"},
		"a hook after its CRD":    {files{template: hook("post-install") + definition}, "", ""},
		"a hook for another time": {files{template: hook("pre-delete,test")}, "", ""},
		"a removed API":           {files{template: object("policy/v1beta1 PodDisruptionBudget a")}, "", "error removed-api: policy/v1beta1"},
		"an API if it is served":  {files{template: `{{ if .Capabilities.APIVersions.Has "policy/v1beta1" }}` + object("policy/v1beta1 PodSecurityPolicy a") + "{{ end }}"}, "", ""},
		"a value that it needs":   {files{template: `{{ required "name a zone" .Values.zone }}`}, "", "error chart-failed: name a zone"},
		"an object that it needs": {files{template: `{{ required "no login" (lookup "v1" "Secret" "a" "b").data }}`}, "", "warning chart-failed: no login"},
		"values against a schema": {files{"charts/app/values.schema.json": `{"properties": {"port": {"type": "integer"}}}`}, "values: {port: http}", "error chart-failed: refuses values.port"},
		"an older Kubernetes":     {files{"charts/app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, kubeVersion: '<1.25'}"}, "", "error chart-failed: needs Kubernetes <1.25"},
		"no version":              {files{"charts/app/Chart.yaml": "name: app"}, "", "error chart-failed: version is required"},
		"a switch not known":      {files{template: "{{ if .Values.enabled }}" + gadget + "{{ end }}"}, "values: {enabled: '${ON}'}", "note not-checked: enabled is a variable"},
		"a dependency beside it": {files{
			"charts/app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: db, alias: store, version: 1.x, repository: 'file://../db'}]}",
			"charts/db/Chart.yaml":  "{apiVersion: v2, name: db, version: 1.0.0}", "charts/db/templates/a.yaml": object("v1 ConfigMap {{ .Values.home }}/a"),
		}, "values: {store: {home: lost}}", "error missing-namespace: lost"},
		"a dependency that is missing": {
			files{"charts/app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: db, version: 1.x, repository: 'file://../db'}]}"},
			"", "error missing-path: charts/db does not exist",
		},
		"a release inside": {
			files{
				template: localRelease("inner"), "cluster/user.yaml": localRelease("user", "targetNamespace: inner"),
				"charts/user/Chart.yaml": "{apiVersion: v2, name: user, version: 1.0.0}", "charts/user/templates/a.yaml": settings,
			},
			"", "warning missing-namespace: inner|note not-checked: HelmRelease default/inner",
		},
	} {
		t.Run(name, func(t *testing.T) {
			repository := files{"cluster/app.yaml": localRelease("app", cmp.Or(test.spec, "interval: 1h")), "charts/app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}"}
			maps.Copy(repository, test.files)
			checker{t: t}.expect(repository, strings.FieldsFunc(test.want, func(r rune) bool { return r == '|' })...)
		})
	}
}

func TestValuesFilesReplaceTheDefaults(t *testing.T) {
	repository := func(list string) files {
		return files{
			"cluster/app.yaml":      strings.Replace(localRelease("app"), "chart: ./", "valuesFiles: "+list+", chart: ./", 1),
			"charts/app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}", "charts/app/values.yaml": "home: default", "values/home.yaml": "home: lost",
			"charts/app/templates/a.yaml": object("v1 ConfigMap {{ .Values.home }}/a"),
		}
	}
	checker{t: t}.expect(repository("[charts/app/values.yaml, values/home.yaml]"), "error missing-namespace: lost")
	checker{t: t}.expect(repository("[values/typo.yaml]"), "error missing-path: values/typo.yaml")
	checker{t: t}.expect(repository("[values/typo.yaml], ignoreMissingValuesFiles: true"))
}
