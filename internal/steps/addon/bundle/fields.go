package bundle

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// These read a field without a copy, and give the zero value for one that is
// missing or of another type. The API server reports such a fault.

func valueAt[T any](fields map[string]any, path ...string) T {
	value, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	typed, _ := value.(T)
	return typed
}

func textAt(fields map[string]any, path ...string) string { return valueAt[string](fields, path...) }

func listAt(fields map[string]any, path ...string) []any { return valueAt[[]any](fields, path...) }

func mapAt(fields map[string]any, path ...string) map[string]any {
	return valueAt[map[string]any](fields, path...)
}

func mapsAt(fields map[string]any, path ...string) (found []map[string]any) {
	for _, item := range listAt(fields, path...) {
		if each, ok := item.(map[string]any); ok {
			found = append(found, each)
		}
	}
	return found
}

// fill sets a field that has no value yet.
func fill(fields map[string]any, value any, path ...string) {
	for _, key := range path[:len(path)-1] {
		if fields != nil && fields[key] == nil {
			fields[key] = map[string]any{}
		}
		fields = mapAt(fields, key)
	}
	if last := path[len(path)-1]; fields != nil && fields[last] == nil {
		fields[last] = value
	}
}

// move gives the value of a key, if it has one, a new place under the same map.
func move(fields map[string]any, key string, to ...string) {
	if value := fields[key]; value != nil {
		fill(fields, value, to...)
	}
	delete(fields, key)
}
