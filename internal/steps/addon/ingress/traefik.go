package ingress

import (
	"errors"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/repo/yamledit"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// PrivateClass is the IngressClass of the private ingress.
const PrivateClass = "private"

// notPrivate selects all of Traefik's objects but the private ingress's TLSStore.
const notPrivate = manifests.AddonLabel + "!=private-ingress"

var (
	classField    = []string{"providers", "kubernetesIngress", "ingressClass"}
	selectorField = []string{"providers", "kubernetesCRD", "labelSelector"}
)

// Setting is a value of a chart.
type Setting struct {
	Field []string
	Value string
}

func (s Setting) String() string { return strings.Join(s.Field, ".") + ": " + s.Value }

// Leaks lists what the values of another Traefik, whose own class is given, need
// to leave the private ingress alone. One with no class serves every class of
// Traefik's, and takes a default certificate from any namespace.
func Leaks(values map[string]any, class string) (missing []Setting) {
	get := func(field ...string) any {
		if value := nested.Value[any](values, field...); value != "" {
			return value
		}
		return nil
	}
	if own := get(classField...); get("providers", "kubernetesIngress", "enabled") != false && (own == nil || own == PrivateClass) {
		missing = append(missing, Setting{classField, class})
	}
	if get("providers", "kubernetesCRD", "enabled") != false && get(selectorField...) == nil &&
		get("providers", "kubernetesCRD", "defaultTLSResourcesNamespace") == nil {
		missing = append(missing, Setting{selectorField, notPrivate})
	}
	return missing
}

// Shield adds to the values of k3s's Traefik what Leaks misses, and keeps the rest of their text.
func Shield(valuesContent string) (string, error) {
	var values map[string]any
	if yaml.Unmarshal([]byte(valuesContent), &values) != nil {
		return "", errors.New("its valuesContent is not a YAML map")
	}
	data := []byte(valuesContent)
	for _, setting := range Leaks(values, "traefik") {
		var err error
		if data, err = yamledit.Set(data, yamledit.Selector{}, setting.Field, setting.Value); err != nil {
			return "", err
		}
	}
	return string(data), nil
}
