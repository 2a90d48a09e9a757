// Package kubeapi is a Kubernetes API server in memory, for tests that take
// milliseconds. It stores, lists, watches, patches and applies objects as the
// real one does. It has no validation, defaults, admission, permissions or
// controllers: what depends on those needs the lab. Tests begin with Start.
package kubeapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

const kubeconfig = `apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test}}]
clusters: [{name: test, cluster: {server: %q}}]
`

// firstNode is that of a new k3s on one Raspberry Pi.
const firstNode = `
apiVersion: v1
kind: Node
metadata: {name: pi, labels: {kubernetes.io/os: linux, kubernetes.io/arch: arm64}}
status:
  nodeInfo: {architecture: arm64}
  conditions: [{type: Ready, status: "True"}]
`

// Server is a cluster. Its methods fail the test when they cannot do their job.
type Server struct {
	// URL is its address, and Kubeconfig is a file whose context "test" leads there.
	URL, Kubeconfig string

	t testing.TB

	mu      sync.Mutex
	handler http.Handler
	version string
	writes  []string
	store
}

// New returns the handler of a cluster with no node. It has no URL or
// Kubeconfig. If t is nil, it can only serve.
func New(t testing.TB) *Server {
	s := &Server{t: t, version: "v1.36.3+k3s1", store: newStore()}
	s.Intercept(nil)
	for _, name := range []string{"default", "kube-system"} {
		s.must(s.put(namespaceNamed(name)))
	}
	return s
}

func namespaceNamed(name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name}}}
}

// Start runs a cluster with one node until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	s := New(t)
	s.Kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	server := httptest.NewServer(s)
	t.Cleanup(func() {
		server.CloseClientConnections() // A watch may still be open.
		server.Close()
	})
	s.URL = server.URL
	s.must(os.WriteFile(s.Kubeconfig, fmt.Appendf(nil, kubeconfig, s.URL), 0o600))
	s.Put(firstNode)
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	handler := s.handler
	s.mu.Unlock()
	handler.ServeHTTP(w, r)
}

// Intercept puts m in front of the server, in place of any earlier one. Nil removes it.
func (s *Server) Intercept(m loopback.Middleware) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handler = http.HandlerFunc(s.serve); m != nil {
		s.handler = m(s.handler)
	}
}

// SetVersion changes the version that the server reports, such as "v1.30.4+k3s1".
func (s *Server) SetVersion(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = version
}

// Writes lists what clients have written so far, each as "verb Kind namespace/name".
// Dry runs and the test's own calls do not count.
func (s *Server) Writes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.writes)
}

// Put is PutObjects for the documents of a YAML text.
func (s *Server) Put(documents string) {
	s.t.Helper()
	for document := range strings.SplitSeq("\n"+documents, "\n---\n") {
		object := &unstructured.Unstructured{}
		s.must(utilyaml.Unmarshal([]byte(document), &object.Object))
		if len(object.Object) > 0 {
			s.PutObjects(object)
		}
	}
}

// PutObjects creates objects, or merges them into those that exist, as someone
// with kubectl would. It makes their namespaces, and serves their kinds from then on.
func (s *Server) PutObjects(objects ...*unstructured.Unstructured) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, object := range objects {
		if namespace := object.GetNamespace(); namespace != "" {
			s.must(s.put(namespaceNamed(namespace)))
		}
		s.must(s.put(object))
	}
}

func (s *Server) put(object *unstructured.Unstructured) error {
	body, err := json.Marshal(object.Object)
	if err != nil {
		return err
	}
	r := request{kind: s.learn(object), namespace: object.GetNamespace(), name: object.GetName(), manager: "kubectl", body: body}
	if _, err = s.patch(r, mergePatch); apierrors.IsNotFound(err) {
		_, err = s.create(r)
	}
	return err
}

// Get returns a copy of an object, or nil.
func (s *Server) Get(kind, namespace, name string) *unstructured.Unstructured {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, object := range s.objects {
		if id.Kind == kind && id.namespace == namespace && id.name == name {
			return object.DeepCopy()
		}
	}
	return nil
}

// Secret returns a Secret's values, or nil if there is none.
func (s *Server) Secret(namespace, name string) map[string]string {
	return nested.Data(s.Get("Secret", namespace, name))
}

// Delete removes an object that exists. One with finalizers only starts to terminate.
func (s *Server) Delete(kind, namespace, name string) {
	s.t.Helper()
	object := s.Get(kind, namespace, name)
	if object == nil {
		s.t.Fatalf("the cluster has no %s %s/%s", kind, namespace, name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(object)
}

func (s *Server) must(err error) {
	if err != nil {
		s.t.Helper()
		s.t.Fatalf("kubeapi: %v", err)
	}
}

// Answer sends a value as JSON, or an error as the API's Status.
func Answer(w http.ResponseWriter, value any, err error) {
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		failure, found := errors.AsType[*apierrors.StatusError](err)
		if !found {
			failure = apierrors.NewBadRequest(err.Error())
		}
		status := failure.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		w.WriteHeader(int(status.Code))
		value = status
	}
	_ = json.NewEncoder(w).Encode(value) // The client may have left.
}
