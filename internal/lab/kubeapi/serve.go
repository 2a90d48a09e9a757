package kubeapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// request is one for objects, parsed.
type request struct {
	kind            kind
	namespace, name string
	labels          labels.Selector
	fields          fields.Selector
	manager         string
	dryRun, force   bool
	// metadataOnly is how a client saves memory.
	metadataOnly bool
	// body is JSON, or YAML in an apply.
	body []byte
}

func (s *Server) serve(w http.ResponseWriter, raw *http.Request) {
	if description := s.discover(strings.Trim(raw.URL.Path, "/")); description != nil {
		Answer(w, description, nil)
		return
	}
	switch r, err := s.parse(raw); {
	case err != nil:
		Answer(w, nil, err)
	case raw.URL.Query().Has("watch"):
		s.watch(w, raw, r)
	default:
		result, err := s.do(raw.Method, types.PatchType(raw.Header.Get("Content-Type")), r)
		Answer(w, result, err)
	}
}

func (s *Server) parse(raw *http.Request) (r request, err error) {
	query := raw.URL.Query()
	r.manager, r.dryRun, r.force = cmp.Or(query.Get("fieldManager"), "unknown"), query.Has("dryRun"), query.Get("force") == "true"
	r.metadataOnly = strings.Contains(raw.Header.Get("Accept"), "as=PartialObjectMetadata")
	var labelsErr, fieldsErr error
	r.labels, labelsErr = labels.Parse(query.Get("labelSelector"))
	r.fields, fieldsErr = fields.ParseSelector(query.Get("fieldSelector"))
	r.body, err = readBody(raw)
	if err = errors.Join(err, labelsErr, fieldsErr); err != nil {
		return r, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r.kind = range s.served() {
		rest, found := strings.CutPrefix(raw.URL.Path, "/"+r.kind.prefix()+"/")
		parts := strings.Split(strings.TrimSuffix(rest, "/status"), "/")
		if r.namespace = ""; len(parts) > 2 && parts[0] == "namespaces" && r.kind.namespaced {
			r.namespace, parts = parts[1], parts[2:]
		}
		if found && parts[0] == r.kind.plural && len(parts) <= 2 {
			r.name = strings.Join(parts[1:], "")
			return r, nil
		}
	}
	return r, errNoSuchPath
}

// readBody turns the Protobuf of typed clients into JSON.
func readBody(raw *http.Request) ([]byte, error) {
	body, err := io.ReadAll(raw.Body)
	if err != nil || raw.Header.Get("Content-Type") != runtime.ContentTypeProtobuf {
		return body, err
	}
	typed, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if err != nil {
		return nil, err
	}
	return json.Marshal(typed)
}

func (s *Server) do(method string, patchType types.PatchType, r request) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var object *unstructured.Unstructured
	var err error
	switch {
	case r.kind.Kind == "SelfSubjectAccessReview":
		return map[string]any{"apiVersion": r.kind.GroupVersion().String(), "kind": r.kind.Kind, "status": map[string]any{"allowed": true}}, nil
	case r.name == "" && method != http.MethodPost:
		return s.collection(method, r), nil
	case method == http.MethodGet:
		object, err = s.get(r)
	case method == http.MethodPost:
		object, err = s.create(r)
	case method == http.MethodPut:
		object, err = s.patch(r, func(_, replacement []byte) ([]byte, error) { return replacement, nil })
	case method == http.MethodDelete:
		object, err = s.delete(r)
	case patchType == types.ApplyYAMLPatchType:
		object, err = s.apply(r)
	case patchType == types.JSONPatchType:
		object, err = s.patch(r, jsonPatch)
	default:
		object, err = s.patch(r, mergePatch)
	}
	if err != nil {
		return nil, err
	}
	s.record(method, r, object)
	return r.show(object), nil
}

var verbs = map[string]string{http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete"}

func (s *Server) record(method string, r request, object *unstructured.Unstructured) {
	if verb, writes := verbs[method]; writes && !r.dryRun {
		s.writes = append(s.writes, verb+" "+report.Ref{Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}.String())
	}
}

// collection lists, or deletes, the objects that a request selects.
func (s *Server) collection(method string, r request) map[string]any {
	items := []any{}
	for _, object := range s.list(r) {
		if items = append(items, r.show(object)); method == http.MethodDelete && !r.dryRun {
			s.remove(object)
			s.record(method, r, object)
		}
	}
	apiVersion, name := r.shownAs()
	return map[string]any{"apiVersion": apiVersion, "kind": name + "List", "items": items, "metadata": map[string]any{"resourceVersion": strconv.Itoa(len(s.history))}}
}

func (s *Server) watch(w http.ResponseWriter, raw *http.Request, r request) {
	if raw.URL.Query().Has("sendInitialEvents") {
		Answer(w, nil, errors.New("list first, and then watch"))
		return
	}
	seen, _ := strconv.Atoi(raw.URL.Query().Get("resourceVersion")) // Without one, the watch starts with what exists.
	var events []event
	if seen == 0 {
		s.mu.Lock()
		for _, object := range s.list(r) {
			events = append(events, event{watch.Added, object})
		}
		seen = len(s.history)
		s.mu.Unlock()
	}
	w.Header().Set("Content-Type", "application/json")
	for raw.Context().Err() == nil {
		s.mu.Lock()
		events, seen = append(events, s.history[seen:]...), len(s.history)
		changed := s.changed
		s.mu.Unlock()
		for _, each := range events {
			if r.selects(each.object) {
				Answer(w, map[string]any{"type": each.kind, "object": r.show(each.object)}, nil)
			}
		}
		events = nil
		_ = http.NewResponseController(w).Flush() // The client may have left.
		select {
		case <-changed:
		case <-raw.Context().Done():
		}
	}
}

func (r request) selects(object *unstructured.Unstructured) bool {
	values := fields.Set{}
	for _, requirement := range r.fields.Requirements() {
		values[requirement.Field] = nested.Text(object, strings.Split(requirement.Field, ".")...)
	}
	return object.GroupVersionKind().GroupKind() == r.kind.GroupKind() && (r.namespace == "" || r.namespace == object.GetNamespace()) &&
		r.labels.Matches(labels.Set(object.GetLabels())) && r.fields.Matches(values)
}

func (r request) shownAs() (apiVersion, kind string) {
	if r.metadataOnly {
		return "meta.k8s.io/v1", "PartialObjectMetadata"
	}
	return r.kind.ToAPIVersionAndKind()
}

// show gives an object in the version and form that was asked for.
func (r request) show(object *unstructured.Unstructured) map[string]any {
	shown := object.DeepCopy().Object
	if r.metadataOnly {
		shown = map[string]any{"metadata": shown["metadata"]}
	}
	shown["apiVersion"], shown["kind"] = r.shownAs()
	return shown
}
