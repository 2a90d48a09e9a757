//go:build lab

package helm

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"helm.sh/helm/v3/pkg/release"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var demoFiles = map[string]string{
	"values.schema.json": `{"properties": {"size": {"type": "number"}}}`,
	"templates/objects.yaml": `
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  replicas: 0
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec: {containers: [{name: main, image: "demo:1"}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  version: {{ quote .Chart.Version }}
  {{- with .Values.size }}
  size: {{ quote . }}
  {{- end }}
{{- if .Values.extra }}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: {{ .Release.Name }}}}
{{- end }}
{{- if .Values.monitor }}
---
{apiVersion: example.com/v1, kind: Monitor, metadata: {name: {{ .Release.Name }}}}
{{- end }}
{{- if .Values.hook }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: {{ .Release.Name }}, annotations: {helm.sh/hook: "post-install,post-upgrade"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "demo:1"}]}}}
{{- end }}
`,
}

// bench is a lab as one test sees it.
type bench struct {
	*lab.Lab
	t    *testing.T
	helm *Client
}

func (b bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b bench) connect(kubeconfig string) *Client {
	b.t.Helper()
	cluster, err := kube.Connect(b.t.Context(), kube.Config{Kubeconfig: kubeconfig})
	b.must(err)
	return New(cluster)
}

func (b bench) release(name string, values map[string]any) Release {
	b.t.Helper()
	chart, err := Source{StampDigest: true}.open(archiveOf(b.t, "1.0.0", demoFiles), "sha256:0123456789abcdef")
	b.must(err)
	return Release{Name: name, Namespace: "default", StorageNamespace: "kube-public", Chart: chart, Values: values}
}

// deployed checks that a release is whole, and returns its ConfigMap's data.
func (b bench) deployed(name string) string {
	b.t.Helper()
	state, err := b.helm.Inspect(b.t.Context(), name, "kube-public")
	b.must(err)
	if state.Status != Deployed || state.ChartName != "demo" || state.ChartVersion != "1.0.0+0123456789ab" {
		b.t.Fatalf("release %s: %+v", name, state)
	}
	var data string
	for _, obj := range state.Objects {
		live, err := b.helm.cluster.Get(b.t.Context(), obj.GetAPIVersion(), kube.RefOf(obj))
		b.must(err)
		if live == nil || live.GetAnnotations()["meta.helm.sh/release-name"] != name || live.GetLabels()["app.kubernetes.io/managed-by"] != "Helm" {
			b.t.Fatalf("%s is missing or not Helm's: %v", kube.RefOf(obj), live)
		}
		if obj.GetKind() == "ConfigMap" {
			data = fmt.Sprint(live.Object["data"])
		}
	}
	return data
}

func TestAgainstTheAPIServer(t *testing.T) {
	l := lab.Start(t)
	for name, part := range map[string]func(bench){
		"render": testRender, "life cycle": testLifeCycle, "adoption": testAdoption,
		"interruptions": testInterruptions, "lost responses": testLostResponses,
	} {
		t.Run(name, func(t *testing.T) {
			b := bench{Lab: l.For(t), t: t}
			b.helm = b.connect(l.Getenv("KUBECONFIG"))
			part(b)
		})
	}
	for _, request := range l.Requests("pilotlight") {
		if strings.HasPrefix(request.URI, "/openapi") {
			t.Errorf("downloaded %s", request.URI)
		}
	}
}

func testRender(b bench) {
	writes := b.WritesDuring(func() {
		objects, err := b.helm.Render(b.t.Context(), b.release("a", map[string]any{"extra": true, "monitor": true}))
		b.must(err)
		var names []string
		for _, obj := range objects {
			names = append(names, kube.RefOf(obj).String())
		}
		if got := strings.Join(names, ", "); got != "ConfigMap default/a, ClusterRole a, Deployment default/a, Monitor default/a" {
			b.t.Errorf("rendered %s", got)
		}
		_, err = b.helm.Render(b.t.Context(), b.release("a", map[string]any{"size": "big"}))
		wantProblem(b.t, err, report.Refused, "chart demo", "size")
	})
	if len(writes) > 0 {
		b.t.Errorf("rendering wrote: %v", writes)
	}
}

func testLifeCycle(b bench) {
	ctx := b.t.Context()
	b.must(b.helm.Install(plan.AllowWrites(ctx), b.release("life", map[string]any{"size": 2000000, "extra": true, "hook": true})))
	if got := b.deployed("life"); got != "map[size:2e+06 version:1.0.0+0123456789ab]" {
		b.t.Errorf("want the number as helm-controller prints it, got %s", got)
	}
	if got := b.Kubectl("get", "job", "life", "-o", "jsonpath={.status.succeeded}"); got != "1" {
		b.t.Errorf("the hook has succeeded %q times", got)
	}

	for _, status := range []release.Status{
		release.StatusDeployed, release.StatusFailed, release.StatusPendingUpgrade,
		release.StatusPendingRollback, release.StatusUninstalling, release.StatusUninstalled,
	} {
		store, last, err := b.helm.history(ctx, "life", "kube-public")
		b.must(err)
		last.Info.Status = status
		b.must(store.Update(last))
		b.must(b.helm.cluster.Delete(plan.AllowWrites(ctx), "apps/v1", report.Ref{Kind: "Deployment", Namespace: "default", Name: "life"}))
		b.must(b.helm.Install(plan.AllowWrites(ctx), b.release("life", nil)))
		if got := b.deployed("life"); strings.Contains(got, "size") {
			b.t.Errorf("after %s, a value of the first revision lives on: %s", status, got)
		}
	}
	if got := b.Kubectl("get", "clusterrole", "life", "--ignore-not-found"); got != "" {
		b.t.Errorf("an object of the first revision lives on: %s", got)
	}

	state, err := b.helm.Inspect(ctx, "life", "kube-public")
	b.must(err)
	b.Kubectl("delete", "configmap", "life")
	if writes := b.WritesDuring(func() { b.must(b.helm.Restore(plan.AllowWrites(ctx), state, state.Objects[:1])) }); len(writes) > 1 {
		b.t.Errorf("restoring one object took %v", writes)
	}
	b.deployed("life")

	b.must(b.helm.Forget(plan.AllowWrites(ctx), "life", "kube-public"))
	if state, err := b.helm.Inspect(ctx, "life", "kube-public"); state != nil || err != nil {
		b.t.Errorf("after Forget: %+v, %v", state, err)
	}
	b.Kubectl("get", "deployment", "life")
}

func testAdoption(b bench) {
	b.Kubectl("create", "deployment", "other", "--image=other:1", "--replicas=0")
	b.Kubectl("create", "configmap", "other", "--from-literal=stale=1", "--field-manager=kubectl-flux-operator")
	b.Kubectl("patch", "configmap", "other", "-p", `{"data": {"own": "1"}}`)
	b.Apply(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "plain"}, "spec": {"replicas": 0, "selector": {"matchLabels": {"a": "b"}},
		"template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "main", "image": "other:1"}]}}}}`)
	uid := func() string { return b.Kubectl("get", "deployment", "other", "-o", "jsonpath={.metadata.uid}") }
	before := uid()

	b.must(b.helm.Install(plan.AllowWrites(b.t.Context()), b.release("other", nil)))
	if got := b.deployed("other"); got != "map[own:1 version:1.0.0+0123456789ab]" {
		b.t.Errorf("want the user's field and not the earlier installer's, got %s", got)
	}
	if uid() != before {
		b.t.Error("a Deployment with the chart's selector was replaced")
	}
	b.must(b.helm.Install(plan.AllowWrites(b.t.Context()), b.release("plain", nil)))
	b.deployed("plain")
}

func isWrite(r *http.Request) bool { return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") }

// testInterruptions cuts an install, and then an upgrade, at each write in turn.
func testInterruptions(b bench) {
	var allowed atomic.Int32
	var interrupt atomic.Value
	cut := b.connect(b.Proxy(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if isWrite(r) && allowed.Add(-1) < 0 {
				interrupt.Load().(context.CancelFunc)()
				panic(http.ErrAbortHandler)
			}
			next.ServeHTTP(w, r)
		})
	}))
	for writes, finished := int32(0), 0; finished < 2; writes++ {
		name := fmt.Sprint("cut", writes)
		finished = 0
		for size := 1; size <= 2; size++ {
			r := b.release(name, map[string]any{"size": size})
			ctx, cancel := context.WithCancel(b.t.Context())
			interrupt.Store(cancel)
			allowed.Store(writes)
			if cut.Install(plan.AllowWrites(ctx), r) == nil {
				finished++
			} else {
				b.must(b.helm.Install(plan.AllowWrites(b.t.Context()), r))
			}
			cancel()
			if got := b.deployed(name); !strings.Contains(got, fmt.Sprint("size:", size)) {
				b.t.Errorf("cut after %d writes, and mended: %s", writes, got)
			}
		}
		if writes == 0 && finished > 0 || writes > 20 {
			b.t.Fatalf("%d of two runs finished with %d writes", finished, writes)
		}
	}
}

// testLostResponses carries out every write, and drops the first answer to each.
func testLostResponses(b bench) {
	var dropped sync.Map
	lossy := b.connect(b.Proxy(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if key := r.Method + r.URL.Path; isWrite(r) {
				if _, again := dropped.LoadAndDelete(key); !again {
					dropped.Store(key, true)
					next.ServeHTTP(httptest.NewRecorder(), r)
					panic(http.ErrAbortHandler)
				}
			}
			next.ServeHTTP(w, r)
		})
	}))
	for size := range maxHistory + 1 { // the last one trims the history
		b.must(lossy.Install(plan.AllowWrites(b.t.Context()), b.release("lossy", map[string]any{"size": size, "extra": size == 0})))
		b.deployed("lossy")
	}
}
