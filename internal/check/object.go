package check

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

type kind = schema.GroupKind

var (
	namespace          = kind{Kind: "Namespace"}
	secret             = kind{Kind: "Secret"}
	configMap          = kind{Kind: "ConfigMap"}
	crd                = kind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	kustomization      = kind{Group: flux.KustomizeGroup, Kind: "Kustomization"}
	helmRelease        = kind{Group: flux.HelmGroup, Kind: "HelmRelease"}
	externalArtifact   = kind{Group: flux.SourceGroup, Kind: "ExternalArtifact"}
	artifactGenerator  = kind{Group: flux.ArtifactGroup, Kind: "ArtifactGenerator"}
	resourceSet        = kind{Group: flux.OperatorGroup, Kind: "ResourceSet"}
	k3sChart           = kind{Group: "helm.cattle.io", Kind: "HelmChart"}
	serviceAccount     = kind{Kind: "ServiceAccount"}
	claim              = kind{Kind: "PersistentVolumeClaim"}
	volume             = kind{Kind: "PersistentVolume"}
	storageClass       = kind{Group: "storage.k8s.io", Kind: "StorageClass"}
	statefulSet        = kind{Group: "apps", Kind: "StatefulSet"}
	clusterRole        = kind{Group: rbacGroup, Kind: "ClusterRole"}
	clusterRoleBinding = kind{Group: rbacGroup, Kind: "ClusterRoleBinding"}
)

const rbacGroup = "rbac.authorization.k8s.io"

// id names an object. Its group tells Flux's HelmChart from that of k3s.
type id struct {
	kind
	namespace, name string
}

func (i id) ref() report.Ref { return report.Ref{Kind: i.Kind, Namespace: i.namespace, Name: i.name} }
func (i id) String() string  { return i.ref().String() }

// vague says that the name is ciphertext, or depends on a variable whose value is not known.
func (i id) vague() bool { return vague(i.namespace) || vague(i.name) }

func vague(text string) bool { return strings.Contains(text, "${") || isCiphertext(text) }

func isCiphertext(text string) bool { return strings.Contains(text, "ENC[") }

// bodyOf gives the fields of an object, which may be nil.
func bodyOf(o *tree.Object) nested.Fields {
	if o == nil {
		return nil
	}
	return o.Object
}

// object is a tree.Object and its part in the cold start.
type object struct {
	*tree.Object
	id id
	// by applies it, in the step created. Both are nil for the root Kustomization.
	by      *applier
	created *step
	// start is when its controller can set to work on it, and ready when that
	// is done. Both are nil for a kind that is healthy as soon as it exists.
	start, ready *step
	// first says that `up` puts it in before Flux.
	first bool
	words map[string]bool
}

func (o *object) String() string {
	if o.Release != nil {
		return o.id.String() + " of " + o.Release.Ref().String()
	}
	return o.id.String()
}

func (o *object) is(k kind) bool      { return o.id.kind == k }
func (o *object) body() nested.Fields { return o.Object.Object }
func (o *object) spec() nested.Fields { return o.body().Map("spec") }

func (o *object) suspended() bool { return o.spec().Get("suspend") == true }

// dormant says that the object, or something above it, is suspended.
func (o *object) dormant() bool {
	return o.suspended() || o.by != nil && o.by.dormant()
}

// marked says whether a label or an annotation has the value, as Flux reads it.
func (o *object) marked(key, value string) bool {
	metadata := o.body().Map("metadata")
	return strings.EqualFold(metadata.Text("annotations", key), value) || strings.EqualFold(metadata.Text("labels", key), value)
}

// mentions says whether name is one of the strings in the object's spec.
func (o *object) mentions(name string) bool {
	if o.words == nil {
		o.words = map[string]bool{}
		collectWords(o.words, o.spec())
	}
	return o.words[name]
}

// walk visits value and all below it, in a fixed order. The items of a list
// come under the list's key.
func walk(key string, value any, visit func(key string, value any)) {
	visit(key, value)
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			walk(key, value[key], visit)
		}
	case []any:
		for _, item := range value {
			walk(key, item, visit)
		}
	}
}

func collectWords(words map[string]bool, from nested.Fields) {
	walk("", map[string]any(from), func(key string, value any) {
		words[key] = true
		if text, ok := value.(string); ok {
			words[text] = true
		}
	})
}

// lineOf finds the line of a text below a field of the spec, or else of that field.
func lineOf(o *tree.Object, text string, field ...string) int {
	path := append([]string{"spec"}, field...)
	below, _ := pathTo(nested.Fields(o.Object).Get(path...), text)
	return o.LineOf(append(path, below...)...)
}

func pathTo(value any, text string) (path []string, found bool) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if below, found := pathTo(value[key], text); found {
				return append([]string{key}, below...), true
			}
		}
	case []any:
		for i, item := range value {
			if below, found := pathTo(item, text); found {
				return append([]string{strconv.Itoa(i)}, below...), true
			}
		}
	case string:
		return nil, value == text
	}
	return nil, false
}
