package rehearsal

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const (
	emptyDocument = "{}"
	// patchHeader tells the policy's patches from git's.
	patchHeader = "# pilotlight rehearsal\n"
)

var (
	// documentKey matches the keys of a Secret whose values have to parse, such
	// as values.yaml and .dockerconfigjson.
	documentKey = regexp.MustCompile(`(json|[.]ya?ml|[.]dockercfg)$`)
	ciphertext  = regexp.MustCompile(`ENC\[AES256_GCM,[^\]]*\]`)
	sopsLine    = regexp.MustCompile(`(?m)^sops_.*\n?`)
)

func placeholderFor(key string) string {
	if documentKey.MatchString(key) {
		return emptyDocument
	}
	return Placeholder
}

// Blind is a tree.Decrypter that has no key, and gives placeholders. A tree that
// is rendered with it has the real one's shape and none of its ciphertext's values.
type Blind struct{}

// DecryptUnverified never fails.
func (Blind) DecryptUnverified(data []byte, format secrets.Format) ([]byte, error) {
	var document map[string]any
	if format != secrets.Dotenv && yaml.Unmarshal(data, &document) == nil && document["sops"] != nil {
		object := &unstructured.Unstructured{Object: document}
		if delete(document, "sops"); object.GetKind() == kindSecret {
			object = withPlaceholders(object)
		}
		data, _ = json.Marshal(object.Object) // It came from JSON.
	}
	return ciphertext.ReplaceAll(sopsLine.ReplaceAll(data, nil), []byte(Placeholder)), nil
}

// withPlaceholders returns a Secret with the same keys, and none of the values.
func withPlaceholders(secret *unstructured.Unstructured) *unstructured.Unstructured {
	blank, data := secret.DeepCopy(), map[string]any{}
	for _, field := range []string{"data", "stringData"} {
		for key := range nested.Map(blank, field) {
			data[key] = base64.StdEncoding.EncodeToString([]byte(placeholderFor(key)))
		}
	}
	delete(blank.Object, "sops")
	delete(blank.Object, "stringData")
	blank.Object["data"] = data
	return blank
}

// ObjectsIn returns the objects of a file that sops has encrypted, as they are written.
func (Blind) ObjectsIn(file []byte) []*unstructured.Unstructured {
	if !ciphertext.Match(file) {
		return nil
	}
	objects, _ := utils.ReadObjects(bytes.NewReader(file)) // Not every sops file is a manifest.
	return slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool { return object.Object["sops"] == nil })
}

// Patch is an entry of a Kustomization's spec.patches.
type Patch struct {
	Patch  string
	Target map[string]string
}

// anySecret lets Flux apply an encrypted Secret that pilotlight has never seen,
// if its values are under stringData. The policy then replaces them.
var anySecret = unseal(kindSecret, nil, map[string]string{"kind": kindSecret})

// unseal drops sops's metadata, and sets the given data.
func unseal(kind string, data any, target map[string]string) Patch {
	patch := map[string]any{"apiVersion": "v1", "kind": kind, "metadata": map[string]string{"name": "any"}, "sops": nil}
	if data != nil {
		patch["data"] = data
	}
	text, _ := yaml.Marshal(patch) // Maps of strings always encode.
	return Patch{Patch: patchHeader + string(text), Target: target}
}

// Patches covers what anySecret cannot: other kinds, and ciphertext under data,
// which is not base64. They go by the name in the file, which kustomize matches
// whatever it later adds to it.
func Patches(files fs.FS, t *tree.Tree) map[report.Ref][]Patch {
	all := map[report.Ref][]Patch{}
	for _, k := range t.Kustomizations {
		for _, encrypted := range k.Encrypted {
			file, _ := fs.ReadFile(files, encrypted.File) // The tree was rendered from it.
			for _, object := range (Blind{}).ObjectsIn(file) {
				target := map[string]string{"kind": object.GetKind(), "name": regexp.QuoteMeta(object.GetName())}
				if namespace := object.GetNamespace(); namespace != "" {
					target["namespace"] = regexp.QuoteMeta(namespace)
				}
				switch {
				case object.GetKind() != kindSecret:
					all[k.Ref] = append(all[k.Ref], unseal(object.GetKind(), nil, target))
				case len(nested.Map(object, "data")) > 0:
					delete(object.Object, "stringData")
					all[k.Ref] = append(all[k.Ref], unseal(kindSecret, withPlaceholders(object).Object["data"], target))
				}
			}
		}
	}
	return all
}

// mentionsPlaceholder reports whether a text quotes a value that stands for a secret.
func mentionsPlaceholder(text string) bool {
	return strings.Contains(text, Placeholder) || strings.Contains(text, "ENC[AES256_GCM,")
}

// For is WithPlaceholders.
func (Blind) For(secret *unstructured.Unstructured) *unstructured.Unstructured {
	return withPlaceholders(secret)
}
