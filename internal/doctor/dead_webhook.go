package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var deadWebhook = rule[*cluster]{"dead-webhook", checkDeadWebhook}

// webhook is one of either kind: a mutating one has all the fields of a validating one.
type webhook struct {
	admissionv1.ValidatingWebhook
	configuration report.Ref
}

// fluxLabels are those of the first objects that `up` creates.
var fluxLabels = labels.Set{"app.kubernetes.io/name": "flux-operator"}

// essentials are resources without which Flux does not start. Pods come first.
var essentials = []metav1.GroupResource{
	{Resource: "pods"}, {Resource: "secrets"}, {Resource: "services"}, {Resource: "serviceaccounts"}, {Group: "apps", Resource: "deployments"},
}

func checkDeadWebhook(c *cluster) ([]report.Finding, error) {
	mutating, mutatingErr := c.webhooks("MutatingWebhookConfiguration")
	validating, validatingErr := c.webhooks("ValidatingWebhookConfiguration")
	hooks := slices.Concat(mutating, validating)
	if err := cmp.Or(mutatingErr, validatingErr); err != nil || len(hooks) == 0 {
		return nil, err
	}
	faults, serviceErr := c.serviceFaults()
	home, namespaceErr := c.fluxNamespace()
	if err := errors.Join(serviceErr, namespaceErr); err != nil {
		return nil, err
	}

	var findings []report.Finding
	var unproven []webhook
	for _, hook := range hooks {
		if fault := faults(hook.ClientConfig.Service); fault != "" {
			findings = append(findings, hook.finding(fault, home))
		} else if hook.blocks(home) == "pods" {
			unproven = append(unproven, hook)
		}
	}
	// A webhook may have a ready pod, or a URL, and still not answer.
	if len(unproven) > 0 {
		name, reason := c.client.SilentWebhook(c.ctx, trialPod(home))
		if i := slices.IndexFunc(unproven, func(hook webhook) bool { return hook.Name == name }); i >= 0 {
			findings = append(findings, unproven[i].finding(reason, home))
		}
	}
	return findings, c.ctx.Err()
}

func (w webhook) finding(fault string, home corev1.Namespace) report.Finding {
	subject := fmt.Sprintf("the webhook %s of %s does not answer (%s)", w.Name, w.configuration, fault)
	remove := fmt.Sprintf("if its owner is gone, run `kubectl delete %s %s`", w.configuration.Kind, w.configuration.Name)
	switch blocked := w.blocks(home); {
	case w.ignored():
		return notef("%s; requests go on without it", subject).fix("bring its pod back; %s", remove)
	case blocked != "":
		return errorf("%s, so no %s are created in %s", subject, blocked, home.Name).
			fix("bring its pod back, and narrow it with a namespaceSelector that leaves out kube-system and %s, or give it failurePolicy Ignore; %s", home.Name, remove)
	}
	return warnf("%s, so the requests that it covers fail", subject).fix("bring its pod back; %s", remove)
}

func (w webhook) ignored() bool {
	return w.FailurePolicy != nil && *w.FailurePolicy == admissionv1.Ignore
}

// blocks names an essential resource that cannot be created in a namespace while
// the webhook is down, or gives "". One with match conditions may block nothing.
func (w webhook) blocks(namespace corev1.Namespace) string {
	if w.ignored() || len(w.MatchConditions) > 0 || !matches(w.NamespaceSelector, namespace.Labels) || !matches(w.ObjectSelector, fluxLabels) {
		return ""
	}
	for _, essential := range essentials {
		if slices.ContainsFunc(w.Rules, func(r admissionv1.RuleWithOperations) bool {
			return covers(r.Operations, admissionv1.Create) && covers(r.APIGroups, essential.Group) && covers(r.Resources, essential.Resource) &&
				(r.Scope == nil || *r.Scope != admissionv1.ClusterScope)
		}) {
			return essential.Resource
		}
	}
	return ""
}

func covers[T ~string](listed []T, wanted T) bool {
	return slices.ContainsFunc(listed, func(each T) bool { return each == wanted || each == "*" || each == "*/*" })
}

// matches relies on the API server, which fills in an empty selector and refuses a bad one.
func matches(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

func (c *cluster) webhooks(kind string) ([]webhook, error) {
	configurations, err := list[admissionv1.ValidatingWebhookConfiguration](c, "admissionregistration.k8s.io/v1", kind)
	var hooks []webhook
	for _, configuration := range configurations {
		for _, hook := range configuration.Webhooks {
			hooks = append(hooks, webhook{hook, report.Ref{Kind: kind, Name: configuration.Name}})
		}
	}
	return hooks, err
}

// serviceFaults returns a function that says why nothing is behind a Service, or gives "".
func (c *cluster) serviceFaults() (func(*admissionv1.ServiceReference) string, error) {
	services, servicesErr := list[corev1.Service](c, "v1", "Service")
	endpoints, endpointsErr := list[discoveryv1.EndpointSlice](c, "discovery.k8s.io/v1", "EndpointSlice")
	return func(ref *admissionv1.ServiceReference) string {
		if ref == nil {
			return ""
		}
		name := report.Ref{Kind: "Service", Namespace: ref.Namespace, Name: ref.Name}.String()
		i := slices.IndexFunc(services, func(s corev1.Service) bool { return s.Namespace == ref.Namespace && s.Name == ref.Name })
		if i < 0 {
			return name + " does not exist"
		}
		if services[i].Spec.Type == corev1.ServiceTypeExternalName || slices.ContainsFunc(endpoints, func(slice discoveryv1.EndpointSlice) bool {
			return slice.Namespace == ref.Namespace && slice.Labels[discoveryv1.LabelServiceName] == ref.Name &&
				slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready })
		}) {
			return ""
		}
		return name + " has no ready pod"
	}, cmp.Or(servicesErr, endpointsErr)
}

// fluxNamespace is Flux's namespace as it is or, with no UID, as it will be.
func (c *cluster) fluxNamespace() (corev1.Namespace, error) {
	namespaces, err := c.namespaces()
	if i := slices.IndexFunc(namespaces, func(n corev1.Namespace) bool { return n.Name == c.flux.Namespace }); i >= 0 {
		return namespaces[i], nil
	}
	return corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.flux.Namespace, Labels: labels.Set{corev1.LabelMetadataName: c.flux.Namespace}}}, err
}

// trialPod is for a dry run, which needs a namespace that exists.
func trialPod(home corev1.Namespace) *corev1.Pod {
	if home.UID == "" {
		home.Name = metav1.NamespaceDefault
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: home.Name, GenerateName: "pilotlight-", Labels: fluxLabels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "trial", Image: "registry.k8s.io/pause"}}},
	}
}
