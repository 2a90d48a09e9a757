package adopt

import (
	"encoding/base64"
	"maps"
	"reflect"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// bookkeeping matches the labels and annotations in which a tool notes that an
// object is its own, or what it last did to it. They would be wrong in a new cluster.
var bookkeeping = regexp.MustCompile(`^(kubernetes\.io/metadata\.name|kubectl\.kubernetes\.io/last-applied-configuration|kapp\.k14s\.io/original|` +
	`banzaicloud\.com/last-applied|(kustomize|helm)\.toolkit\.fluxcd\.io/name(space)?|reconcile\.(external-secrets|fluxcd)\.io/(?:created-by|managed|data-hash|requestedAt)|` +
	`(objectset\.rio\.|lifecycle\.)?cattle\.io/.*|reflector\.v1\.k8s\.emberstack\.com/reflected-.*|replicator\.v1\.mittwald\.de/replicated-.*)$`)

// toSave gives all of an object that a new cluster should get.
func toSave(object *unstructured.Unstructured) *unstructured.Unstructured {
	saved := kube.Stub("v1", kube.RefOf(object))
	for _, field := range []string{"labels", "annotations"} {
		marks := maps.Clone(nested.Map(object, "metadata", field))
		if maps.DeleteFunc(marks, func(name string, _ any) bool { return bookkeeping.MatchString(name) }); len(marks) > 0 {
			nested.Map(saved, "metadata")[field] = marks
		}
	}
	for _, field := range []string{"data", "binaryData"} {
		if values := nested.Map(object, field); len(values) > 0 {
			saved.Object[field] = values
		}
	}
	if object.GetKind() == flux.Secret && len(nested.Data(object)) > 0 {
		saved.Object["data"] = encoded(nested.Bytes(object)) // Someone may have edited a copy to have stringData.
	}
	if secretType := nested.Text(object, "type"); secretType != "" && secretType != string(corev1.SecretTypeOpaque) {
		saved.Object["type"] = secretType
	}
	if nested.Bool(object, "immutable") {
		saved.Object["immutable"] = true
	}
	return saved
}

func isSame(a, b *unstructured.Unstructured) bool { return reflect.DeepEqual(toSave(a), toSave(b)) }

func encoded(values map[string][]byte) map[string]any {
	data := map[string]any{}
	for name, value := range values {
		data[name] = base64.StdEncoding.EncodeToString(value)
	}
	return data
}

// withoutAgeKey takes the user's key out of a Secret that Flux decrypts with.
// `up` puts that in, and a copy would bring it back after a rotation.
func withoutAgeKey(secret *unstructured.Unstructured, own secrets.Keyring) *unstructured.Unstructured {
	values := nested.Bytes(secret)
	for name, value := range values {
		held, _ := secrets.ParseKeyring(name, value) // What is no key stays as it is.
		if !strings.HasSuffix(name, keyring.Suffix) || !sets.Overlap(held.Recipients(), own.Recipients()) {
			continue
		}
		delete(values, name)
		if others := keyring.Without(held, own.Recipients()); !others.Empty() {
			values[name] = others.Marshal()
		}
	}
	secret = secret.DeepCopy()
	secret.Object["data"] = encoded(values)
	return secret
}
