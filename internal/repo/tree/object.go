package tree

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
)

// Ref names the object.
func (o *Object) Ref() Ref {
	return Ref{Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

// Is reports whether the object is of a kind. The core group is "".
func (o *Object) Is(group, kind string) bool {
	return o.GetKind() == kind && o.group() == group
}

func (o *Object) group() string {
	group, _, found := strings.Cut(o.GetAPIVersion(), "/")
	if !found {
		return ""
	}
	return group
}

// text returns a string field, or "".
func (o *Object) text(field ...string) string { return nested.Text(o.Object, field...) }

// decode replaces the object's content, unless data is not an object.
func (o *Object) decode(data []byte) error {
	var content map[string]any
	if err := utiljson.Unmarshal(data, &content); err != nil {
		return err
	}
	if content == nil {
		return errors.New("no object")
	}
	o.Unstructured = &unstructured.Unstructured{Object: content}
	return nil
}

// specOf reads an object's spec. A field of the wrong type stays empty: judging
// it is the API server's job, and it may hold a variable that is not known.
func specOf[T any](o *Object) T {
	return convert[T](o.Object["spec"])
}

func convert[T any](value any) T {
	var typed T
	_ = json.Unmarshal([]byte(keyOf(value)), &typed)
	return typed
}

// content is the data of a ConfigMap or a Secret.
type content struct {
	values map[string]string
	sealed bool
}

func (c content) isSealed(key string) bool {
	return c.sealed && strings.Contains(c.values[key], "ENC[")
}

func contentOf(o *Object) content {
	c := content{values: map[string]string{}, sealed: o.Sealed}
	secret := o.GetKind() == "Secret"
	for key, value := range convert[map[string]string](o.Object["data"]) {
		if decoded, err := base64.StdEncoding.DecodeString(value); secret && err == nil {
			value = string(decoded)
		}
		// A dotenv file keeps sops's metadata among its variables.
		if !o.Sealed || !strings.HasPrefix(key, "sops_") {
			c.values[key] = value
		}
	}
	if secret {
		for key, value := range convert[map[string]string](o.Object["stringData"]) {
			c.values[key] = value
		}
	}
	return c
}
