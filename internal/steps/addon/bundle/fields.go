package bundle

import "github.com/pilotlight-sh/pilotlight/internal/base/nested"

// fill sets a field that has no value yet.
func fill(fields map[string]any, value any, path ...string) {
	for _, key := range path[:len(path)-1] {
		if fields != nil && fields[key] == nil {
			fields[key] = map[string]any{}
		}
		fields = nested.Map(fields, key)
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
