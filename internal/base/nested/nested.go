// Package nested reads the fields of objects that have no Go type, such as
// upstream's kinds and Helm values. A field that is missing, or of another
// type, reads as its zero value: judging objects is the API server's job.
package nested

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Source is what has fields. A nil one has none.
type Source interface {
	*unstructured.Unstructured | map[string]any
}

// Value reads the field at a path, without copying it. A number picks an item of a list.
func Value[T any, S Source](from S, path ...string) T {
	fields, isMap := any(from).(map[string]any)
	if object, _ := any(from).(*unstructured.Unstructured); !isMap && object != nil {
		fields = object.Object
	}
	var found any = fields
	for _, key := range path {
		list, _ := found.([]any)
		parent, _ := found.(map[string]any)
		if found = parent[key]; list != nil {
			if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(list) {
				found = list[i]
			}
		}
	}
	value, _ := found.(T)
	return value
}

// Text reads a string.
func Text[S Source](from S, path ...string) string { return Value[string](from, path...) }

// Bool reads true or false.
func Bool[S Source](from S, path ...string) bool { return Value[bool](from, path...) }

// Int reads a whole number. Helm's values have theirs as floats.
func Int[S Source](from S, path ...string) int64 {
	return cmp.Or(Value[int64](from, path...), int64(Value[float64](from, path...)), int64(Value[int](from, path...)))
}

// Map reads a mapping.
func Map[S Source](from S, path ...string) map[string]any {
	return Value[map[string]any](from, path...)
}

// Maps reads the mappings in a list.
func Maps[S Source](from S, path ...string) []map[string]any {
	return itemsOf[map[string]any](Value[[]any](from, path...))
}

// Texts reads the strings in a list.
func Texts[S Source](from S, path ...string) []string {
	return itemsOf[string](Value[[]any](from, path...))
}

func itemsOf[T any](list []any) (items []T) {
	for _, item := range list {
		if typed, ok := item.(T); ok {
			items = append(items, typed)
		}
	}
	return items
}

// Data reads the values of a Secret or ConfigMap as the API server would store them.
func Data(object *unstructured.Unstructured) map[string]string {
	if object == nil {
		return nil
	}
	values := map[string]string{}
	for _, field := range []string{"binaryData", "data", "stringData"} {
		for key, value := range Map(object, field) {
			if values[key] = ""; value != nil {
				values[key] = fmt.Sprint(value)
			}
			if field == "binaryData" || field == "data" && object.GetKind() == "Secret" {
				decoded, _ := base64.StdEncoding.DecodeString(values[key]) // The API server reports a bad one.
				values[key] = string(decoded)
			}
		}
	}
	return values
}

// Bytes is Data in the form that a typed Secret has.
func Bytes(secret *unstructured.Unstructured) map[string][]byte {
	data := map[string][]byte{}
	for key, value := range Data(secret) {
		data[key] = []byte(value)
	}
	return data
}

// TextMap reads the strings in a mapping, such as labels.
func TextMap[S Source](from S, path ...string) map[string]string {
	texts := map[string]string{}
	for key, value := range Map(from, path...) {
		if text, ok := value.(string); ok {
			texts[key] = text
		}
	}
	return texts
}
