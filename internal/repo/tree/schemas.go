package tree

import (
	"bytes"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
)

func (o *Object) omitSchemas() {
	if !o.Is("apiextensions.k8s.io", "CustomResourceDefinition") {
		return
	}
	for _, version := range nested.Maps(o.Unstructured, "spec", "versions") {
		delete(version, "schema")
	}
	delete(nested.Map(o.Unstructured, "spec"), "validation") // That is v1beta1's.
}

// slim omits an object's schemas as soon as it is built, unless they are yet to
// be decrypted, or hold a variable that may fail the build.
func (c *buildContext) slim(data []byte) []byte {
	has := func(text string) bool { return bytes.Contains(data, []byte(text)) }
	var o Object
	if !c.omitSchemas || !has(`"CustomResourceDefinition"`) || has("${") || has("ENC[") || o.decode(data) != nil {
		return data
	}
	o.omitSchemas()
	return []byte(keyOf(o.Object))
}
