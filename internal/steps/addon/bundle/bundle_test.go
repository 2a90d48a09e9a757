package bundle

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

var target = Target{
	Fallback: "fallback",
	Scope: func(kind schema.GroupVersionKind) (bool, bool, error) {
		clusterScoped := slices.Contains([]string{kindCRD, kindNamespace, "ClusterRole", "ValidatingWebhookConfiguration"}, kind.Kind)
		return !clusterScoped, !strings.Contains(kind.Version, "beta") && !strings.HasSuffix(kind.Group, "example.com"), nil
	},
	HasNamespace: func(name string) bool { return name == "kube-system" },
}

func prepare(text string, target Target) (Bundle, error) {
	source, err := parse("bundle.yaml", []byte(text))
	if err != nil {
		return Bundle{}, err
	}
	return source.Prepare(target)
}

func mustPrepare(t *testing.T, text string) Bundle {
	t.Helper()
	prepared, err := prepare(text, target)
	if err != nil {
		t.Fatal(err)
	}
	return prepared
}

func lantern(t testing.TB) string {
	content, err := os.ReadFile("testdata/lantern.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func (b Bundle) all() []*Object { return slices.Concat(b.Definitions, b.Workloads, b.Resources) }

func filesOf(t *testing.T, objects []*Object) []manifests.File {
	t.Helper()
	files, err := Files(objects)
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func equalYAML(t *testing.T, what string, got any, want string) {
	t.Helper()
	var sides [2]any
	text, _ := yaml.Marshal(got)
	for i, side := range []string{string(text), want} {
		if err := yaml.Unmarshal([]byte(side), &sides[i]); err != nil {
			t.Fatal(err)
		}
	}
	equal(t, what, sides[0], sides[1])
}

func TestStagesAndNotes(t *testing.T) {
	prepared := mustPrepare(t, lantern(t))
	equal(t, "definitions", fmt.Sprint(prepared.Definitions),
		"[CustomResourceDefinition lanterns.lantern.example.com CustomResourceDefinition wicks.lantern.k8s.io Namespace lantern-system]")
	equal(t, "resources", fmt.Sprint(prepared.Resources), "[Lantern lantern-system/porch]")

	var names []string
	for _, file := range filesOf(t, prepared.Workloads) {
		names = append(names, file.Path)
		if strings.Count(string(file.Content), "tallow") != strings.Count(file.Path, ".sops.") {
			t.Errorf("%s has the Secret's value in the wrong place:\n%s", file.Path, file.Content)
		}
	}
	equal(t, "files", strings.Join(names, " "), "deployment-lantern.yaml serviceaccount-lantern.yaml clusterrole-lantern-reader.yaml "+
		"secret-lantern-licence.sops.yaml ingress-lantern.yaml validatingwebhookconfiguration-lantern.yaml "+
		"poddisruptionbudget-lantern.yaml horizontalpodautoscaler-lantern.yaml")

	notes := fmt.Sprint(prepared.Notes)
	for _, want := range []string{
		"{1 skipped this line", "{10 converted Deployment lantern-system/lantern from extensions/v1beta1 to apps/v1",
		"left out PodSecurityPolicy lantern", "Pod Security admission", "left spec.wick.anyOf out", "left spec.ports.x-kubernetes-list-map-keys out",
		"put ServiceAccount lantern in the namespace lantern-system", "set sideEffects",
	} {
		if !strings.Contains(notes, want) {
			t.Errorf("%q is missing from %s", want, notes)
		}
	}
}

func TestConversionsKeepTheOldMeaning(t *testing.T) {
	objects := map[string]map[string]any{}
	for _, o := range mustPrepare(t, lantern(t)).all() {
		objects[o.GetKind()+" "+o.GetName()] = o.Object
	}
	equalYAML(t, "selector", nested.Map(objects["Deployment lantern"], "spec", "selector"), `matchLabels: {app: lantern}`)
	equalYAML(t, "strategy", nested.Map(objects["Deployment lantern"], "spec", "strategy"), `rollingUpdate: {maxSurge: 1, maxUnavailable: 1}`)
	equalYAML(t, "budget", objects["PodDisruptionBudget lantern"]["spec"], `minAvailable: 1`)
	equalYAML(t, "role", objects["ClusterRole lantern:reader"]["metadata"], `name: "lantern:reader"`)
	equalYAML(t, "ingress", objects["Ingress lantern"]["spec"], `
defaultBackend: {service: {name: lantern, port: {number: 80}}}
rules:
  - host: lantern.example.com
    http: {paths: [{path: /, pathType: ImplementationSpecific, backend: {service: {name: lantern, port: {name: http}}}}]}`)
	equalYAML(t, "metrics", nested.Value[[]any](objects["HorizontalPodAutoscaler lantern"], "spec", "metrics"), `
- {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}
- type: Object
  object: {describedObject: {apiVersion: v1, kind: Service, name: lantern}, metric: {name: moths}, target: {type: Value, value: "10"}}`)
	webhook := nested.Maps(objects["ValidatingWebhookConfiguration lantern"], "webhooks")[0]
	equal(t, "webhook", fmt.Sprintln(webhook["failurePolicy"], webhook["matchPolicy"], webhook["timeoutSeconds"], webhook["admissionReviewVersions"]), "Ignore Exact 30 [v1beta1]\n")
	equalYAML(t, "versions", nested.Value[[]any](objects[kindCRD+" lanterns.lantern.example.com"], "spec", "versions"), strings.ReplaceAll(`
- name: v1alpha1
  served: true
  storage: true
  subresources: {status: {}}
  additionalPrinterColumns: [{name: Colour, type: string, jsonPath: .spec.colour}]
  schema:
    openAPIV3Schema:
      type: object
      KEEP
      properties:
        metadata: {type: object}
        spec:
          type: object
          KEEP
          required: [colour]
          properties:
            colour: {type: string, enum: [amber, white]}
            anything: {description: Any value., KEEP}
            port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
            wick: {KEEP}
            labels: {type: object, additionalProperties: {type: string}}
            tags: {type: array, items: {KEEP}}
            ports:
              type: array
              items: {type: object, KEEP, required: [number], properties: {number: {type: integer}, protocol: {type: string}}}`, "KEEP", preserveUnknown+": true"))
}

func TestACRDThatPrunedStillDoes(t *testing.T) {
	const schema = `{type: object, properties: {spec: {type: object, properties: {a: {type: string}}, oneOf: [{required: [a]}, {properties: {a: {maxLength: 0}}}]}}}`
	crd := mustPrepare(t, `
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: as.example.com}
spec: {group: example.com, version: v1, names: {kind: A, plural: as}, preserveUnknownFields: false, validation: {openAPIV3Schema: `+schema+`}}`).Definitions[0]
	equalYAML(t, "schema", nested.Map(nested.Maps(crd.Object, "spec", "versions")[0], "schema", "openAPIV3Schema"), schema)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	_, clean, _ := strings.Cut(lantern(t), "\n")
	want := filesOf(t, mustPrepare(t, clean).all())
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(lantern(t), "\n", "\r\n"),
		"a file's name":   "lantern.yaml\n" + clean,
		"a titled marker": "# Saved today\n\nTitle: Lantern\n---\n" + clean,
		"empty documents": "%YAML 1.1\n---\n--- # nothing\n" + strings.ReplaceAll(clean, "\n---\n", "\n...\n---  \n\n") + "---\n# the end",
		"no last newline": strings.TrimSpace(clean),
	} {
		equal(t, name, filesOf(t, mustPrepare(t, text).all()), want)
	}
}

const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"

func TestNamespaces(t *testing.T) {
	const system = "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: kube-system}\n"
	for _, c := range []struct{ text, given, want string }{
		{configMap, "", "[Namespace fallback ConfigMap fallback/a]"},
		{configMap + system, "", "[ConfigMap kube-system/a]"},
		{configMap + system, "given", "[Namespace given ConfigMap given/a]"},
		{configMap + "  namespace: own\n---\n" + configMap + "  namespace: own\n", "given", "[Namespace own ConfigMap own/a]"},
	} {
		target := target
		target.Namespace = c.given
		prepared, err := prepare(c.text, target)
		equal(t, c.text, fmt.Sprint(prepared.all(), err), c.want+" <nil>")
	}
}

func TestFileNamesAreDistinct(t *testing.T) {
	files := filesOf(t, mustPrepare(t, configMap+"  namespace: one\n---\n"+configMap+"  namespace: two\n---\n"+strings.Replace(configMap, "name: a", "name: ../a.sops", 1)).Workloads)
	if files[0].Path == files[1].Path || files[2].Path != "configmap-..-a-sops.yaml" {
		t.Errorf("got %s, %s and %s", files[0].Path, files[1].Path, files[2].Path)
	}
}

func TestBadInput(t *testing.T) {
	const second = configMap + "---\n"
	for _, c := range []struct {
		text, want string
		code       report.Code
	}{
		{"# nothing\n", "holds no Kubernetes object", report.Usage},
		{"404: Not Found\n", "holds no Kubernetes object", report.Usage},
		{second + "kind: Secret\ndata:\n\tkey: hunter2\n", "bundle.yaml:8: this document is not valid YAML: found character", report.Usage},
		{second + "kind: Secret\ndata:\n  key: *hunter2\n", "bundle.yaml:6: this document is not valid YAML", report.Usage},
		{second + "kind: Secret\ndata:\n  key: {{ hunter2 }}\n", "bundle.yaml:6: this document is not valid YAML", report.Usage},
		{configMap + configMap, "bundle.yaml:5: a key is given twice", report.Usage},
		{second + "\nhunter2\n", "bundle.yaml:7: this document is not a Kubernetes object", report.Usage},
		{second + "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: a-}\n", "bundle.yaml:6: this Job has no metadata.name", report.Usage},
		{second + configMap + "data: {a: b}\n", "bundle.yaml:6: ConfigMap fallback/a differs from its definition at line 1", report.Usage},
		{configMap + "sops: {version: 3}\n", "already encrypted", report.Usage},
		{"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", "input of kustomize", report.Usage},
		{second + "apiVersion: example.com/v1\nkind: Moth\nmetadata: {name: a}\n", "bundle.yaml:6: neither the cluster nor the bundle has the kind Moth", report.Refused},
		{"apiVersion: apiextensions.k8s.io/v1beta1\nkind: CustomResourceDefinition\nmetadata: {name: a}\nspec: {versions: v1}\n", "bundle.yaml:1: cannot convert", report.Usage},
		{"apiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata: {name: a}\n", "nothing in bundle.yaml is left", report.Refused},
		{strings.Repeat(second, maxObjects+1), "more than 2000 objects", report.Usage},
		{configMap + "data: " + strings.Repeat("[", 20000), "not valid YAML", report.Usage},
	} {
		_, err := prepare(c.text, target)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") || report.CodeOf(err) != c.code {
			t.Errorf("got %v (status %d), want %q (status %d)", err, report.CodeOf(err), c.want, c.code)
		}
	}
}

// FuzzPrepare holds that what Prepare gives needs no more preparing.
func FuzzPrepare(f *testing.F) {
	for doc := range strings.SplitSeq(lantern(f), "---\n") {
		f.Add(doc)
	}
	f.Fuzz(func(t *testing.T, text string) {
		prepared, err := prepare(text, target)
		if err != nil {
			return
		}
		files := filesOf(t, prepared.all())
		var again string
		for _, file := range files {
			again += "---\n" + string(file.Content)
		}
		equal(t, "files", filesOf(t, mustPrepare(t, again).all()), files)
	})
}
