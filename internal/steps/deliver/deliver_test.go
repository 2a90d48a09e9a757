package deliver

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	parsed := new(T)
	if err := yaml.Unmarshal([]byte(text), parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func kustomization(name, spec string) string {
	return fmt.Sprintf(`---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %[1]s, namespace: flux-system},
 spec: {interval: 1h, prune: true, path: ./%[1]s, sourceRef: {kind: GitRepository, name: flux-system}, %[2]s}}
`, name, spec)
}

func deployment(name, note string) string {
	return fmt.Sprintf("---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: web, annotations: {note: %q}}}\n", name, note)
}

func secret(namespace, name, metadata, data string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s, %s}, stringData: {%s}}\n", name, namespace, metadata, data)
}

func render(files map[string]string) *tree.Tree {
	fsys := fstest.MapFS{}
	for name, content := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return tree.Render(fsys, tree.Options{Path: "home"})
}

func fleet(password string) *tree.Tree {
	const fromVars = "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"
	return render(map[string]string{
		"home/all.yaml": secret("flux-system", "vars", "", "PASSWORD: "+password+", HOST: db") + kustomization("apps", fromVars) + kustomization("other", fromVars),
		"apps/all.yaml": deployment("direct", "${PASSWORD}") + deployment("bystander", "${HOST}") +
			secret("flux-system", "values", "", `values.yaml: "password: ${PASSWORD}", host: "${HOST}"`) +
			kustomization("nested", `postBuild: {substitute: {INNER: "${PASSWORD}"}}`),
		"nested/all.yaml": deployment("inner", "${INNER}") + deployment("plain", ""),
		"other/all.yaml":  deployment("unrelated", "${HOST}"),
	})
}

func names(refs []report.Ref) (found []string) {
	for _, ref := range refs {
		found = append(found, ref.Name)
	}
	slices.Sort(found)
	return found
}

func liveObjects(t *testing.T, texts ...string) map[report.Ref]*unstructured.Unstructured {
	objects := map[report.Ref]*unstructured.Unstructured{}
	for _, text := range texts {
		object := parse[unstructured.Unstructured](t, text)
		objects[kube.RefOf(object)] = object
	}
	return objects
}

func TestAVariableIsTracedAlikeBeforeAndAfterThePush(t *testing.T) {
	vars, values := report.Ref{Kind: flux.Secret, Namespace: "flux-system", Name: "vars"}, report.Ref{Kind: flux.Secret, Namespace: "flux-system", Name: "values"}
	release := func(name, key string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: HelmRelease, metadata: {name: %s, namespace: flux-system}, spec: {valuesFrom: [{kind: Secret, name: values, valuesKey: %s}]}}", flux.HelmAPI, name, key)
	}
	appliers := liveObjects(t, release("shop", "values.yaml"), release("blog", "host"), kustomization("foreign", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"))
	for _, before := range []string{"old-value", "new-value"} {
		got := trace(Request{Before: fleet(before), After: fleet("new-value"), Secrets: []report.Ref{vars}, Keys: []string{"PASSWORD"}}, appliers)
		want := []any{
			[]string{"apps", "flux-system", "nested"}, []string{"foreign", "shop"}, []string{"direct", "inner", "shop"},
			map[report.Ref][]string{vars: {"PASSWORD"}, values: {"values.yaml"}},
		}
		if diff := cmp.Diff(want, []any{names(got.appliers), names(got.opaque), names(got.whole), got.inputs}); diff != "" {
			t.Errorf("from %s: appliers, opaque, whole and inputs (-want +got):\n%s", before, diff)
		}
	}
}

func TestARemovalIsWaitedFor(t *testing.T) {
	files := map[string]string{"home/all.yaml": kustomization("apps", ""), "apps/all.yaml": deployment("a", "")}
	before := maps.Clone(files)
	before["apps/all.yaml"] += deployment("b", "")
	if got := trace(Request{Before: render(before), After: render(files)}, nil); !slices.Equal(names(got.appliers), []string{"apps"}) || len(got.whole) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestObstacles(t *testing.T) {
	mark := func(text string) string { return "annotations: {kustomize.toolkit.fluxcd.io/" + text + "}" }
	const source = "{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: flux-system, namespace: flux-system}, spec: {suspend: true}}"
	for _, test := range []struct {
		name, spec, inGit, live, want string
		absent                        bool
		flux                          []string
	}{
		{name: "none"},
		{name: "suspended by hand", flux: []string{kustomization("apps", "suspend: true")}, want: "Kustomization flux-system/apps is suspended"},
		{name: "suspended in git", spec: "suspend: true", want: "Kustomization flux-system/apps is suspended"},
		{name: "a suspended source", flux: []string{source}, want: "GitRepository flux-system/flux-system is suspended"},
		{name: "IfNotPresent", inGit: mark("ssa: IfNotPresent"), want: "ssa: IfNotPresent"},
		{name: "IfNotPresent, and not present", inGit: mark("ssa: IfNotPresent"), absent: true},
		{name: "IfNotPresent only in the cluster", live: mark("ssa: IfNotPresent")},
		{name: "Ignore", inGit: mark("ssa: ignore"), absent: true, want: "ssa: Ignore"},
		{name: "disabled by a label", inGit: "labels: {kustomize.toolkit.fluxcd.io/reconcile: disabled}", want: "reconcile: disabled"},
		{name: "disabled for all", spec: "commonMetadata: {" + mark("reconcile: disabled") + "}", want: "reconcile: disabled"},
		{name: "disabled by hand", live: mark("reconcile: disabled"), want: "reconcile: disabled in the cluster"},
	} {
		t.Run(test.name, func(t *testing.T) {
			inGit := render(map[string]string{"home/all.yaml": kustomization("apps", test.spec), "apps/all.yaml": secret("web", "db", test.inGit, "a: b")})
			live := parse[unstructured.Unstructured](t, secret("web", "db", test.live, "a: c"))
			if test.absent {
				live = nil
			}
			got := obstacleTo(&touch{Object: inGit.Find("", flux.Secret, "web", "db"), edited: true}, live, liveObjects(t, test.flux...))
			if (got == nil) != (test.want == "") || got != nil && !strings.HasSuffix(got.reason, test.want) {
				t.Errorf("got %+v, want %q", got, test.want)
			}
		})
	}
}

func TestRestarts(t *testing.T) {
	const (
		before, during, after = "2026-01-01T00:00:00Z", "2026-01-01T00:01:00Z", "2026-01-01T00:02:00Z"
		fromEnv               = "containers: [{envFrom: [{secretRef: {name: db}}]}]"
	)
	changed, _ := time.Parse(time.RFC3339, during)
	db := input{ref: report.Ref{Kind: flux.Secret, Namespace: "web", Name: "db"}, uid: "u", version: "7", changed: changed,
		data: map[string]string{"user": "a", "password": "b"}, keys: []string{"password"}, outdated: []string{"seen-before"}}
	workload := report.Ref{Kind: "Deployment", Namespace: "web", Name: "shop"}
	pod := func(created, started, metadata, spec string) corev1.Pod {
		state := fmt.Sprintf("running: {startedAt: %q}", started)
		if started == "" {
			state = "waiting: {}"
		}
		return *parse[corev1.Pod](t, fmt.Sprintf(`{metadata: {namespace: web, creationTimestamp: %q, labels: {pod-template-hash: 5f},
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: shop-5f, controller: true}], %s},
  spec: {%s}, status: {containerStatuses: [{state: {%s}}]}}`, created, metadata, spec, state))
	}
	old := func(spec string) corev1.Pod { return pod(before, before, "", spec) }
	key := func(name string) string {
		return "containers: [{env: [{valueFrom: {secretKeyRef: {name: db, key: " + name + "}}}]}]"
	}
	restarted := "annotations: {" + restartAnnotation + ": " + readersAmong([]corev1.Pod{old(fromEnv)}, []input{db})[0].mark + "}"
	for _, test := range []struct {
		name     string
		pods     []corev1.Pod
		updated  int64
		restarts bool
	}{
		{"envFrom", []corev1.Pod{old(fromEnv)}, 1, true},
		{"the key", []corev1.Pod{old(key("password"))}, 1, true},
		{"another key", []corev1.Pod{old(key("user"))}, 1, false},
		{"an init container", []corev1.Pod{old("initContainers: [{envFrom: [{secretRef: {name: db}}]}]")}, 1, true},
		{"a ConfigMap of that name", []corev1.Pod{old("containers: [{envFrom: [{configMapRef: {name: db}}]}]")}, 1, false},
		{"a volume", []corev1.Pod{old("containers: [{volumeMounts: [{name: v}]}], volumes: [{name: v, secret: {secretName: db}}]")}, 1, true},
		{"a projected volume with another key",
			[]corev1.Pod{old("containers: [{volumeMounts: [{name: v}]}], volumes: [{name: v, projected: {sources: [{secret: {name: db, items: [{key: user}]}}]}}]")}, 1, false},
		{"a Pod from after the change", []corev1.Pod{pod(after, after, "", fromEnv)}, 1, false},
		{"a Pod from its very second", []corev1.Pod{pod(during, during, "", fromEnv)}, 1, false},
		{"the same, seen before the push", []corev1.Pod{pod(during, during, "uid: seen-before", fromEnv)}, 1, true},
		{"a Pod that waited for the Secret", []corev1.Pod{pod(before, after, "", fromEnv)}, 1, false},
		{"a Pod that has not started", []corev1.Pod{pod(before, "", "", fromEnv)}, 1, false},
		{"restarted for these values before another key changed", []corev1.Pod{pod(before, before, restarted, fromEnv)}, 1, false},
		{"a rollout that is under way", []corev1.Pod{old(fromEnv), pod(after, "", "", fromEnv)}, 1, false},
		{"one of two Pods was replaced", []corev1.Pod{old(fromEnv), pod(after, after, "", fromEnv)}, 2, true},
	} {
		if got := restartMark(workload, test.updated, readersAmong(test.pods, []input{db})); (got != "") != test.restarts {
			t.Errorf("%s: got the mark %q", test.name, got)
		}
	}
}
