package ingress

import (
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestRolloutIsDoneOnlyWithoutOldPods(t *testing.T) {
	const (
		class    = "--providers.kubernetesingress.ingressClass=traefik"
		both     = class + ", --providers.kubernetescrd.labelSelector=a!=b"
		finished = "observedGeneration: 2, replicas: 1, updatedReplicas: 1"
	)
	for name, c := range map[string]struct {
		values, args, status string
		want                 bool
	}{
		"as k3s ships it":          {"", "--providers.kubernetesingress", finished, false},
		"only the class":           {"", class, finished, false},
		"not yet seen":             {"", both, "observedGeneration: 1, replicas: 1, updatedReplicas: 1", false},
		"an old pod is left":       {"", both, "observedGeneration: 2, replicas: 2, updatedReplicas: 1", false},
		"done":                     {"", both, finished, true},
		"a provider is turned off": {"providers: {kubernetesCRD: {enabled: false}}", class, finished, true},
		"a DaemonSet on its way":   {"deployment: {kind: DaemonSet}", both, "observedGeneration: 2, currentNumberScheduled: 3, updatedNumberScheduled: 2", false},
		"a DaemonSet that is done": {"deployment: {kind: DaemonSet}", both, "observedGeneration: 2, currentNumberScheduled: 3, updatedNumberScheduled: 3", true},
	} {
		var workload map[string]any
		text := fmt.Sprintf("{metadata: {generation: 2}, spec: {template: {spec: {containers: [{args: [%s]}]}}}, status: {%s}}", c.args, c.status)
		if err := yaml.Unmarshal([]byte(text), &workload); err != nil {
			t.Fatal(err)
		}
		if got := RolloutOf(must(Shield(c.values))(t)).IsDone(workload); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
