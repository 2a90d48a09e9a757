package bundle

import (
	"maps"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// conversion moves some kinds from a removed API version to its successor.
type conversion struct {
	from, kinds, to string
	// adapt changes the fields that differ, and writes out the old version's
	// defaults. It sees the old apiVersion.
	adapt func(*preparation, *Object) error
}

var conversions = []conversion{
	{"apiextensions.k8s.io/v1beta1", kindCRD, "apiextensions.k8s.io/v1", (*preparation).adaptCRD},
	{"extensions/v1beta1", "DaemonSet Deployment ReplicaSet", "apps/v1", (*preparation).adaptWorkload},
	{"apps/v1beta1", "Deployment StatefulSet", "apps/v1", (*preparation).adaptWorkload},
	{"apps/v1beta2", "DaemonSet Deployment ReplicaSet StatefulSet", "apps/v1", (*preparation).adaptWorkload},
	{"extensions/v1beta1", "Ingress", "networking.k8s.io/v1", (*preparation).adaptIngress},
	{"networking.k8s.io/v1beta1", "Ingress", "networking.k8s.io/v1", (*preparation).adaptIngress},
	{"admissionregistration.k8s.io/v1beta1", "MutatingWebhookConfiguration ValidatingWebhookConfiguration", "admissionregistration.k8s.io/v1", (*preparation).adaptWebhooks},
	{"policy/v1beta1", "PodDisruptionBudget", "policy/v1", (*preparation).adaptBudget},
	{"autoscaling/v2beta1", "HorizontalPodAutoscaler", "autoscaling/v2", (*preparation).adaptAutoscaler},
	{"autoscaling/v2beta2", "HorizontalPodAutoscaler", "autoscaling/v2", nil},
	{"extensions/v1beta1", "NetworkPolicy", "networking.k8s.io/v1", nil},
	{"networking.k8s.io/v1beta1", "IngressClass", "networking.k8s.io/v1", nil},
	{"rbac.authorization.k8s.io/v1beta1", "ClusterRole ClusterRoleBinding Role RoleBinding", "rbac.authorization.k8s.io/v1", nil},
	{"apiregistration.k8s.io/v1beta1", "APIService", "apiregistration.k8s.io/v1", nil},
	{"batch/v1beta1", "CronJob", "batch/v1", nil},
	{"coordination.k8s.io/v1beta1", "Lease", "coordination.k8s.io/v1", nil},
	{"flowcontrol.apiserver.k8s.io/v1beta1", "FlowSchema", "flowcontrol.apiserver.k8s.io/v1", nil},
	{"flowcontrol.apiserver.k8s.io/v1beta2", "FlowSchema", "flowcontrol.apiserver.k8s.io/v1", nil},
	{"flowcontrol.apiserver.k8s.io/v1beta3", "FlowSchema", "flowcontrol.apiserver.k8s.io/v1", nil},
	{"node.k8s.io/v1beta1", "RuntimeClass", "node.k8s.io/v1", nil},
	{"scheduling.k8s.io/v1beta1", "PriorityClass", "scheduling.k8s.io/v1", nil},
	{"storage.k8s.io/v1beta1", "CSIDriver CSIStorageCapacity StorageClass", "storage.k8s.io/v1", nil},
}

func (p *preparation) convert(o *Object) error {
	for _, c := range conversions {
		if c.from != o.GetAPIVersion() || !slices.Contains(strings.Fields(c.kinds), o.GetKind()) {
			continue
		}
		p.note(o, "", "converted %s from %s to %s", o, c.from, c.to)
		if c.adapt != nil {
			if err := c.adapt(p, o); err != nil {
				return p.fault(report.Usage, o.Line, "cannot convert %s: %v", o, err).WithHint("mend it, or look for a newer bundle")
			}
		}
		o.SetAPIVersion(c.to)
	}
	return nil
}

func (*preparation) adaptWorkload(o *Object) error {
	spec := nested.Map(o.Object, "spec")
	if labels := nested.Map(spec, "template", "metadata", "labels"); labels != nil {
		fill(spec, map[string]any{"matchLabels": maps.Clone(labels)}, "selector")
	}
	delete(spec, "rollbackTo")
	delete(spec, "templateGeneration")
	switch o.GetAPIVersion() + " " + o.GetKind() {
	case "extensions/v1beta1 DaemonSet", "apps/v1beta1 StatefulSet":
		fill(spec, "OnDelete", "updateStrategy", "type")
	case "extensions/v1beta1 Deployment":
		if nested.Text(spec, "strategy", "type") != "Recreate" {
			fill(spec, int64(1), "strategy", "rollingUpdate", "maxSurge")
			fill(spec, int64(1), "strategy", "rollingUpdate", "maxUnavailable")
		}
	}
	return nil
}

func (*preparation) adaptIngress(o *Object) error {
	spec := nested.Map(o.Object, "spec")
	move(spec, "backend", "defaultBackend")
	backends := []map[string]any{nested.Map(spec, "defaultBackend")}
	for _, rule := range nested.Maps(spec, "rules") {
		for _, path := range nested.Maps(rule, "http", "paths") {
			fill(path, "ImplementationSpecific", "pathType")
			backends = append(backends, nested.Map(path, "backend"))
		}
	}
	for _, backend := range backends {
		port := "number"
		if nested.Text(backend, "servicePort") != "" {
			port = "name"
		}
		move(backend, "serviceName", "service", "name")
		move(backend, "servicePort", "service", "port", port)
	}
	return nil
}

func (p *preparation) adaptWebhooks(o *Object) error {
	for _, webhook := range nested.Maps(o.Object, "webhooks") {
		fill(webhook, "Ignore", "failurePolicy")
		fill(webhook, "Exact", "matchPolicy")
		fill(webhook, int64(30), "timeoutSeconds")
		fill(webhook, []any{"v1beta1"}, "admissionReviewVersions")
		if effects := nested.Text(webhook, "sideEffects"); effects != "None" && effects != "NoneOnDryRun" {
			webhook["sideEffects"] = "NoneOnDryRun"
			p.note(o, "it is now called for dry runs too, which Flux makes often; see that it changes nothing outside the request",
				"set sideEffects to NoneOnDryRun for the webhook %s, since v1 allows no more", nested.Text(webhook, "name"))
		}
	}
	return nil
}

// adaptBudget keeps an empty selector from matching every pod, as it does in v1.
func (*preparation) adaptBudget(o *Object) error {
	spec := nested.Map(o.Object, "spec")
	if len(nested.Map(spec, "selector", "matchLabels"))+len(nested.Value[[]any](spec, "selector", "matchExpressions")) == 0 {
		delete(spec, "selector")
	}
	return nil
}

func (*preparation) adaptAutoscaler(o *Object) error {
	for _, metric := range nested.Maps(o.Object, "spec", "metrics") {
		for _, key := range []string{"resource", "containerResource", "pods", "object", "external"} {
			source := nested.Map(metric, key)
			move(source, "target", "describedObject")
			move(source, "metricName", "metric", "name")
			move(source, "selector", "metric", "selector")
			move(source, "metricSelector", "metric", "selector")
			for _, goal := range []struct{ from, to, kind string }{
				{"targetAverageUtilization", "averageUtilization", "Utilization"},
				{"targetAverageValue", "averageValue", "AverageValue"},
				{"averageValue", "averageValue", "AverageValue"},
				{"targetValue", "value", "Value"},
			} {
				if source[goal.from] != nil {
					fill(source, goal.kind, "target", "type")
					move(source, goal.from, "target", goal.to)
				}
			}
		}
	}
	return nil
}

// fill sets a field that has no value yet.
func fill(fields map[string]any, value any, path ...string) {
	for _, key := range path[:len(path)-1] {
		if fields != nil && fields[key] == nil {
			fields[key] = map[string]any{}
		}
		fields = nested.Map(fields, key)
	}
	if last := path[len(path)-1]; fields != nil && fields[last] == nil {
		fields[last] = value
	}
}

// move gives the value of a key, if it has one, a new place under the same map.
func move(fields map[string]any, key string, to ...string) {
	if value := fields[key]; value != nil {
		fill(fields, value, to...)
	}
	delete(fields, key)
}
