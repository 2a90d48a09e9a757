package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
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

// leaks lists what the values of another Traefik, whose own class is given, need
// to leave the private ingress alone. One with no class serves every class of
// Traefik's, and takes a default certificate from any namespace.
func leaks(values map[string]any, class string) (missing []Setting) {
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
	for _, setting := range leaks(values, "traefik") {
		var err error
		if data, err = yamledit.Set(data, yamledit.Selector{}, setting.Field, setting.Value); err != nil {
			return "", err
		}
	}
	return string(data), nil
}

// shieldFile holds the HelmChartConfig, among the private ingress's files.
const shieldFile = "k3s-traefik.yaml"

// Rollout is the state of k3s's Traefik once it has taken the values of Shield:
// it has their arguments, and no pod from before.
type Rollout struct {
	// Kind is that of the workload kube-system/traefik.
	Kind string
	// pods and updatedPods are the fields of its status that count them.
	pods, updatedPods string
	// arguments are regular expressions.
	arguments []string
}

// RolloutOf describes the workload that values from Shield lead to.
func RolloutOf(valuesContent string) Rollout {
	var values map[string]any
	_ = yaml.Unmarshal([]byte(valuesContent), &values) // Shield has parsed it.
	r := Rollout{Kind: cmp.Or(nested.Text(values, "deployment", "kind"), "Deployment"), pods: "replicas", updatedPods: "updatedReplicas"}
	if r.Kind == "DaemonSet" {
		r.pods, r.updatedPods = "currentNumberScheduled", "updatedNumberScheduled"
	}
	for _, provider := range [][2]string{{"kubernetesIngress", "ingressClass"}, {"kubernetesCRD", "(labelSelector|defaultTLSResourcesNamespace)"}} {
		if nested.Value[any](values, "providers", provider[0], "enabled") != false {
			r.arguments = append(r.arguments, fmt.Sprintf("(?i)^--providers.%s.%s=.", provider[0], provider[1]))
		}
	}
	return r
}

// IsDone judges the workload, which is nil while there is none, as Gate does.
func (r Rollout) IsDone(workload map[string]any) bool {
	args := nested.Texts(workload, "spec", "template", "spec", "containers", "0", "args")
	for _, pattern := range r.arguments {
		if !slices.ContainsFunc(args, regexp.MustCompile(pattern).MatchString) {
			return false
		}
	}
	return workload != nil && nested.Int(workload, "status", "observedGeneration") == nested.Int(workload, "metadata", "generation") &&
		nested.Int(workload, "status", r.updatedPods) == nested.Int(workload, "status", r.pods)
}

// Gate has Flux wait for the rollout. Flux itself compares the generations.
func (r Rollout) Gate() *manifests.Gate {
	terms := []string{
		"has(status.observedGeneration)",
		fmt.Sprintf("(!has(status.%[1]s) || has(status.%[2]s) && status.%[2]s == status.%[1]s)", r.pods, r.updatedPods),
		"has(spec.template.spec.containers[0].args)",
	}
	for _, pattern := range r.arguments {
		terms = append(terms, "spec.template.spec.containers[0].args.exists(a, a.matches('"+pattern+"'))")
	}
	return &manifests.Gate{Kind: r.Kind, Namespace: "kube-system", Name: "traefik", Current: strings.Join(terms, " &&\n")}
}

// BehindGate gives the HelmChartConfig a part of its own, which the others wait
// for. So the class private, its certificate and its routes come only after k3s's
// Traefik has stopped serving them. Without a gate, the parts stay as they are.
func BehindGate(parts []manifests.Part, gate *manifests.Gate) []manifests.Part {
	if gate == nil {
		return parts
	}
	gated := append([]manifests.Part{{Name: parts[0].Name + "-k3s", Folder: "k3s", Gate: gate}}, parts...)
	gated[1].Files = nil
	for _, file := range parts[0].Files {
		part := &gated[1]
		if file.Path == shieldFile {
			part = &gated[0]
		}
		part.Files = append(part.Files, file)
	}
	return gated
}
