package kubeapi

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
)

type objectID struct {
	schema.GroupKind
	namespace, name string
}

func idOf(object *unstructured.Unstructured) objectID {
	return objectID{object.GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName()}
}

type event struct {
	kind   watch.EventType
	object *unstructured.Unstructured
}

// store holds the objects. One that is stored is never modified, only replaced.
type store struct {
	kinds   []kind
	objects map[objectID]*unstructured.Unstructured
	// history has every change. Its length is the current resourceVersion.
	history []event
	// changed is closed, and replaced, with each change.
	changed chan struct{}
}

func newStore() store {
	return store{kinds: builtInKinds(), objects: map[objectID]*unstructured.Unstructured{}, changed: make(chan struct{})}
}

func (s *store) get(r request) (*unstructured.Unstructured, error) {
	object := s.objects[objectID{r.kind.GroupKind(), r.namespace, r.name}].DeepCopy()
	if object == nil {
		return nil, apierrors.NewNotFound(r.kind.resource(), r.name)
	}
	object.SetGroupVersionKind(r.kind.GroupVersionKind)
	return object, nil
}

func (s *store) list(r request) (selected []*unstructured.Unstructured) {
	for _, object := range s.objects {
		if r.selects(object) {
			selected = append(selected, object)
		}
	}
	slices.SortFunc(selected, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return selected
}

func (s *store) create(r request) (*unstructured.Unstructured, error) {
	object, err := r.decode(r.body)
	if err != nil {
		return nil, err
	}
	if s.objects[idOf(object)] != nil {
		return nil, apierrors.NewAlreadyExists(r.kind.resource(), object.GetName())
	}
	return s.save(r, r.fieldManager().UpdateNoErrors(r.empty(), object, r.manager).(*unstructured.Unstructured))
}

var mergePatch = jsonpatch.MergePatch

func jsonPatch(document, operations []byte) ([]byte, error) {
	patch, err := jsonpatch.DecodePatch(operations)
	if err != nil {
		return nil, err
	}
	return patch.Apply(document)
}

func (s *store) patch(r request, edit func(document, body []byte) ([]byte, error)) (*unstructured.Unstructured, error) {
	present, err := s.get(r)
	if err != nil {
		return nil, err
	}
	document, _ := json.Marshal(present) // It came from JSON.
	if document, err = edit(document, r.body); err != nil {
		return nil, err
	}
	object, err := r.decode(document)
	if err != nil {
		return nil, err
	}
	return s.save(r, r.fieldManager().UpdateNoErrors(present, object, r.manager).(*unstructured.Unstructured))
}

// apply is server-side apply without a schema, so it takes each list as a whole.
func (s *store) apply(r request) (*unstructured.Unstructured, error) {
	wanted, err := r.decode(r.body)
	if err != nil {
		return nil, err
	}
	present, _ := s.get(r) // An apply creates what is missing.
	object, err := r.fieldManager().Apply(cmp.Or(present, r.empty()), wanted, r.manager, r.force)
	if err != nil {
		return nil, err
	}
	return s.save(r, object.(*unstructured.Unstructured))
}

var errModified = errors.New("the object has been modified")

func (s *store) delete(r request) (*unstructured.Unstructured, error) {
	object, err := s.get(r)
	if err != nil {
		return nil, err
	}
	var options metav1.DeleteOptions
	_ = json.Unmarshal(r.body, &options) // There may be none.
	if only := options.Preconditions; only != nil &&
		(only.UID != nil && *only.UID != object.GetUID() || only.ResourceVersion != nil && *only.ResourceVersion != object.GetResourceVersion()) {
		return nil, apierrors.NewConflict(r.kind.resource(), r.name, errModified)
	}
	if !r.dryRun && len(options.DryRun) == 0 {
		s.remove(object)
	}
	return object, nil
}

// remove takes a CRD's objects along. A namespace's stay, as no controller empties it.
func (s *store) remove(object *unstructured.Unstructured) {
	object = object.DeepCopy()
	if len(object.GetFinalizers()) > 0 {
		object.SetDeletionTimestamp(new(metav1.Now()))
		s.commit(watch.Modified, object)
		return
	}
	defined := schema.GroupKind{Group: nested.Text(object, "spec", "group"), Kind: nested.Text(object, "spec", "names", "kind")}
	for id, each := range s.objects {
		if object.GetKind() == crdKind && id.GroupKind == defined {
			s.commit(watch.Deleted, each.DeepCopy())
		}
	}
	s.commit(watch.Deleted, object)
}

// save fills in what the server keeps track of, and stores the object if it has changed.
func (s *store) save(r request, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if r.kind.namespaced && s.objects[objectID{schema.GroupKind{Kind: "Namespace"}, "", r.namespace}] == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, r.namespace)
	}
	if object.GetKind() == crdKind {
		object.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Established", "status": "True"}}}
	}
	change, present := watch.Modified, s.objects[idOf(object)]
	if present == nil {
		change, present = watch.Added, object.DeepCopy()
		present.SetUID(cmp.Or(object.GetUID(), types.UID(rand.Text())))
		if object.GetCreationTimestamp().Time.IsZero() {
			present.SetCreationTimestamp(metav1.Now())
		}
		present.SetGeneration(max(object.GetGeneration(), 1))
	}
	if version := object.GetResourceVersion(); version != "" && version != present.GetResourceVersion() {
		return nil, apierrors.NewConflict(r.kind.resource(), object.GetName(), errModified)
	}
	object.SetUID(present.GetUID())
	object.SetCreationTimestamp(present.GetCreationTimestamp())
	object.SetResourceVersion(present.GetResourceVersion())
	if object.SetGeneration(present.GetGeneration()); !reflect.DeepEqual(object.Object["spec"], present.Object["spec"]) {
		object.SetGeneration(present.GetGeneration() + 1)
	}

	switch {
	case r.dryRun, change == watch.Modified && reflect.DeepEqual(object, present):
	case change == watch.Modified && object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0:
		s.remove(object)
	default:
		s.commit(change, object)
	}
	return object, nil
}

func (s *store) commit(change watch.EventType, object *unstructured.Unstructured) {
	object.SetResourceVersion(strconv.Itoa(len(s.history) + 1))
	if s.objects[idOf(object)] = object; change == watch.Deleted {
		delete(s.objects, idOf(object))
	}
	s.history = append(s.history, event{change, object})
	close(s.changed)
	s.changed = make(chan struct{})
}

func (r request) fieldManager() *managedfields.FieldManager {
	return managedfieldstest.NewFakeFieldManager(managedfields.NewDeducedTypeConverter(), r.kind.GroupVersionKind)
}

func (r request) empty() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(r.kind.GroupVersionKind)
	return object
}

// decode reads an object, and turns a Secret's stringData into data.
func (r request) decode(document []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	unmarshal := utilyaml.Unmarshal
	if json.Valid(document) { // It may have control characters, which YAML forbids.
		unmarshal = utiljson.Unmarshal
	}
	if err := unmarshal(document, &object.Object); err != nil {
		return nil, err
	}
	object.SetGroupVersionKind(r.kind.GroupVersionKind)
	if object.SetNamespace(""); r.kind.namespaced {
		object.SetNamespace(r.namespace)
	}
	if r.kind.Kind != "Secret" || object.Object["stringData"] == nil {
		return object, nil
	}
	object.Object["data"] = nested.Bytes(object)
	delete(object.Object, "stringData")
	document, _ = json.Marshal(object) // Bytes become base64.
	return r.decode(document)
}
