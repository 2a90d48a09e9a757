package bundle

import (
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

const (
	preserveUnknown = "x-kubernetes-preserve-unknown-fields"
	intOrString     = "x-kubernetes-int-or-string"
)

// adaptCRD converts as the API server did, and then meets what v1 demands of a new CRD.
func (p *preparation) adaptCRD(o *Object) error {
	spec, preserves, err := convertSpec(nested.Map(o.Object, "spec"))
	if err != nil {
		return err
	}
	o.Object["spec"] = spec
	if nested.Text(spec, "conversion", "strategy") == string(v1.NoneConverter) {
		delete(spec, "conversion")
	}
	if group := "." + nested.Text(spec, "group"); strings.HasSuffix(group, ".k8s.io") || strings.HasSuffix(group, ".kubernetes.io") {
		fill(o.Object, "unapproved, converted from v1beta1", "metadata", "annotations", v1.KubeAPIApprovedAnnotation)
	}
	if preserves {
		p.note(o, "", "marked each object in the schema of %s with %s, since v1beta1 kept unknown fields", o.GetName(), preserveUnknown)
	}
	m := mender{preserves: preserves, dropped: map[string]bool{}}
	for _, version := range nested.Maps(spec, "versions") {
		fill(version, map[string]any{}, "schema", "openAPIV3Schema")
		m.mendRoot(nested.Map(version, "schema", "openAPIV3Schema"))
	}
	for _, place := range sets.Keys(m.dropped) {
		p.note(o, "the API server no longer checks that rule", "left %s out of the schema of %s, since v1 does not allow it", place, o.GetName())
	}
	return nil
}

func convertSpec(fields map[string]any) (spec map[string]any, preserves bool, err error) {
	var old v1beta1.CustomResourceDefinitionSpec
	var internal apiextensions.CustomResourceDefinitionSpec
	var current v1.CustomResourceDefinitionSpec
	encoded, err := json.Marshal(fields)
	if err == nil {
		err = json.Unmarshal(encoded, &old)
	}
	if err != nil {
		return nil, false, err
	}
	v1beta1.SetDefaults_CustomResourceDefinitionSpec(&old)
	if err := v1beta1.Convert_v1beta1_CustomResourceDefinitionSpec_To_apiextensions_CustomResourceDefinitionSpec(&old, &internal, nil); err != nil {
		return nil, false, err
	}
	if err := v1.Convert_apiextensions_CustomResourceDefinitionSpec_To_v1_CustomResourceDefinitionSpec(&internal, &current, nil); err != nil {
		return nil, false, err
	}
	preserves, current.PreserveUnknownFields = current.PreserveUnknownFields, false
	spec, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&current)
	return spec, preserves, err
}

// mender makes a schema structural. It never rejects a value that was accepted,
// but for one whose type contradicts its schema's properties or items.
type mender struct {
	preserves bool
	// dropped holds the places of the rules that had to go.
	dropped map[string]bool
}

func (m mender) drop(schema map[string]any, path, key string) {
	m.dropped[strings.TrimPrefix(path+"."+key, ".")] = true
	delete(schema, key)
}

func (m mender) mendRoot(root map[string]any) {
	fill(root, "object", "type")
	properties := nested.Map(root, "properties")
	metadata := nested.Map(properties, "metadata")
	delete(properties, "metadata")
	m.mend(root, "")
	if metadata == nil {
		return
	}
	// The server has its own schema for metadata, and lets a CRD narrow only the name.
	kept := map[string]any{"type": "object"}
	for _, key := range []string{"name", "generateName"} {
		if name := nested.Map(metadata, "properties", key); name != nil {
			fill(name, "string", "type")
			fill(kept, name, "properties", key)
		}
	}
	properties["metadata"] = kept
}

func (m mender) mend(schema map[string]any, path string) {
	if schema == nil {
		return
	}
	settleType(schema)
	switch schema["type"] {
	case "array":
		fill(schema, map[string]any{}, "items")
		m.mendListKeys(schema, path)
	case "object":
		// Pruning starts again at each object that has a schema, so each needs the mark.
		if m.preserves && nested.Map(schema, "additionalProperties") == nil {
			schema[preserveUnknown] = true
			if schema["additionalProperties"] == true {
				delete(schema, "additionalProperties")
			}
		}
	}
	for name := range nested.Map(schema, "properties") {
		m.mend(nested.Map(schema, "properties", name), path+"."+name)
	}
	m.mend(nested.Map(schema, "items"), path+"[]")
	m.mend(nested.Map(schema, "additionalProperties"), path+".*")
	for _, key := range junctors {
		if !isPlainJunctor(schema, schema, key) && (key != "anyOf" || !offersIntOrString(schema, key)) {
			m.drop(schema, path, key)
		}
	}
}

func settleType(schema map[string]any) {
	for _, key := range []string{"anyOf", "oneOf"} {
		if offersIntOrString(schema, key) {
			delete(schema, key)
			delete(schema, "type")
			schema[intOrString], schema["anyOf"] = true, []any{map[string]any{"type": "integer"}, map[string]any{"type": "string"}}
		}
	}
	switch {
	case schema["type"] != nil, schema[intOrString] == true:
	case schema["properties"] != nil, schema["additionalProperties"] != nil:
		schema["type"] = "object"
	case schema["items"] != nil:
		schema["type"] = "array"
	default:
		schema[preserveUnknown] = true
	}
}

func offersIntOrString(schema map[string]any, junctor string) bool {
	var types []string
	for _, choice := range nested.Maps(schema, junctor) {
		if len(choice) != 1 {
			return false
		}
		types = append(types, nested.Text(choice, "type"))
	}
	slices.Sort(types)
	return slices.Equal(types, []string{"integer", "string"})
}

// mendListKeys makes a list atomic whose keys may be missing, as a port's protocol was.
func (m mender) mendListKeys(list map[string]any, path string) {
	for _, key := range nested.Value[[]any](list, "x-kubernetes-list-map-keys") {
		name, _ := key.(string)
		if !slices.Contains(nested.Value[[]any](list, "items", "required"), any(name)) && nested.Map(list, "items", "properties", name)["default"] == nil {
			m.drop(list, path, "x-kubernetes-list-map-keys")
			delete(list, "x-kubernetes-list-type")
		}
	}
}

var junctors = []string{"allOf", "anyOf", "oneOf", "not"}

// isPlainJunctor says that a junctor only tests values, of fields that outer describes.
func isPlainJunctor(schema, outer map[string]any, key string) bool {
	return !slices.ContainsFunc(append(nested.Maps(schema, key), nested.Map(schema, key)), func(choice map[string]any) bool { return !isPlain(choice, outer) })
}

func isPlain(choice, outer map[string]any) bool {
	for key := range choice {
		switch {
		case outer == nil, strings.HasPrefix(key, "x-"),
			slices.Contains([]string{"type", "title", "description", "default", "nullable", "additionalProperties"}, key),
			slices.Contains(junctors, key) && !isPlainJunctor(choice, outer, key),
			key == "items" && !isPlain(nested.Map(choice, key), nested.Map(outer, key)):
			return false
		}
	}
	for name := range nested.Map(choice, "properties") {
		if field := nested.Map(outer, "properties", name); field == nil || !isPlain(nested.Map(choice, "properties", name), field) {
			return false
		}
	}
	return true
}
