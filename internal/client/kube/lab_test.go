//go:build lab

package kube

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func labClient(t *testing.T, kubeconfig string) *Client {
	t.Helper()
	c, err := Connect(t.Context(), Config{Kubeconfig: kubeconfig})
	must(t, err)
	return c
}

func TestAgainstTheAPIServer(t *testing.T) {
	l := lab.Start(t)
	c := labClient(t, l.Getenv("KUBECONFIG"))
	for _, part := range []struct {
		name string
		test func(*testing.T, *lab.Lab, *Client)
	}{
		{"apply", testApply}, {"secrets", testSecrets}, {"permissions", testPermissions}, {"lock", testLock}, {"restart", testRestart},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(t, l.For(t), c) })
	}
}

func testApply(t *testing.T, l *lab.Lab, c *Client) {
	ctx := t.Context()
	widget := func(size string) *unstructured.Unstructured {
		return object(t, `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, namespace: shop}, spec: {size: `+size+`}}`)
	}
	objects := []*unstructured.Unstructured{
		widget("1"),
		object(t, `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`),
		object(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
			spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
			schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}]}}`),
	}
	ref := RefOf(objects[0])
	if change, err := c.Diff(ctx, objects[0]); err != nil || change.Verb != report.Create || !strings.Contains(change.Diff, "+  size: 1") {
		t.Fatalf("before its kind and namespace exist: %+v, %v", change, err)
	}
	if found, err := c.List(ctx, "example.com/v1", "Widget", ""); found != nil || err != nil {
		t.Fatalf("a kind that is not served lists as %v, %v", found, err)
	}
	appeared := make(chan error, 1)
	go func() {
		appeared <- c.Await(ctx, "example.com/v1", ref, func(live *unstructured.Unstructured) (bool, error) { return live != nil, nil })
	}()
	must(t, c.Apply(plan.AllowWrites(ctx), objects...))
	must(t, <-appeared)

	writes := l.WritesDuring(func() {
		must(t, c.Apply(plan.AllowWrites(ctx), objects...))
		for _, obj := range objects {
			if change, err := c.Diff(ctx, obj); change != nil || err != nil {
				t.Errorf("%s after it was applied: %+v, %v", RefOf(obj), change, err)
			}
		}
		if change, err := c.Diff(ctx, widget("2")); err != nil || change.Verb != report.Update || !strings.Contains(change.Diff, "-  size: 1\n+  size: 2\n") {
			t.Errorf("a changed field: %+v, %v", change, err)
		}
	})
	if len(writes) > 0 {
		t.Errorf("wrote what was there already: %v", writes)
	}

	// The server calls this a 500, which must not be retried.
	before := len(l.Requests("pilotlight"))
	wantProblem(t, c.Apply(plan.AllowWrites(ctx), widget("big")), report.Failed, "Widget shop/a", ".spec.size")
	if requests := l.Requests("pilotlight")[before:]; len(requests) > 5 {
		t.Errorf("retried an invalid object: %v", requests)
	}

	must(t, errors.Join(c.Delete(plan.AllowWrites(ctx), "example.com/v1", ref), c.Delete(plan.AllowWrites(ctx), "example.com/v1", ref)))
	if live, err := c.Get(ctx, "example.com/v1", ref); live != nil || err != nil {
		t.Errorf("after its deletion: %v, %v", live, err)
	}
}

func testSecrets(t *testing.T, l *lab.Lab, c *Client) {
	secret := func(fields string) *unstructured.Unstructured {
		return object(t, `{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: default}, `+fields+`}`)
	}
	diff := func(obj *unstructured.Unstructured, lines ...string) {
		t.Helper()
		change, err := c.Diff(t.Context(), obj)
		must(t, err)
		for _, line := range lines {
			if !strings.Contains(change.Diff, line) {
				t.Errorf("%q is missing from:\n%s", line, change.Diff)
			}
		}
		if strings.Contains(change.Diff, "hunter") || strings.Contains(change.Diff, "aHVudGVy") {
			t.Errorf("a value is shown in:\n%s", change.Diff)
		}
	}
	first := secret(`stringData: {changed: hunter2, removed: hunter2}`)
	diff(first, "+  changed: '***'")
	must(t, c.Apply(plan.AllowWrites(t.Context()), first))
	l.Kubectl("annotate", "secret", "db", "a-copy=hunter2")

	second := secret(`stringData: {changed: hunter3, added: hunter3}`)
	second.SetAnnotations(map[string]string{"b": "c"})
	diff(second, "+  added: '***'", "+  changed: '*** (changed)'", "-  removed: '***'", "a-copy")
	must(t, c.Apply(plan.AllowWrites(t.Context()), second))
	live, err := c.Secret(t.Context(), "default", "db")
	must(t, err)
	if got := fmt.Sprintf("%s", live.Data); got != "map[added:hunter3 changed:hunter3]" {
		t.Errorf("the Secret holds %s", got)
	}
	wantProblem(t, c.Apply(plan.AllowWrites(t.Context()), secret(`type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: hunter2}`)),
		report.Failed, "Secret default/db", "immutable")
}

func testPermissions(t *testing.T, l *lab.Lab, c *Client) {
	must(t, c.RequireAdmin(t.Context()))
	visitor := labClient(t, l.Proxy(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set("Impersonate-User", "visitor")
			next.ServeHTTP(w, r)
		})
	}))
	wantProblem(t, visitor.RequireAdmin(t.Context()), report.Refused, "not a cluster administrator")
}

// testLock shows that the real server takes the renewals. The waits have tests with a clock of their own.
func testLock(t *testing.T, _ *lab.Lab, c *Client) {
	ctx := plan.AllowWrites(t.Context())
	unlock, err := c.Lock(ctx)
	must(t, err)
	_, err = c.Lock(ctx)
	wantProblem(t, err, report.Refused, "another pilotlight command")
	unlock()
	wantNoLease(t, c)
}

func testRestart(t *testing.T, l *lab.Lab, c *Client) {
	note := object(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: default}}`)
	watching, results := make(chan struct{}, 100), make(chan error, 2)
	go func() {
		results <- c.Await(t.Context(), "v1", RefOf(note), func(live *unstructured.Unstructured) (bool, error) {
			watching <- struct{}{}
			return live != nil, nil
		})
	}()
	<-watching
	l.StopAPIServer()
	go func() { results <- c.Apply(plan.AllowWrites(t.Context()), note) }()
	l.StartAPIServer()
	must(t, errors.Join(<-results, <-results))
}
