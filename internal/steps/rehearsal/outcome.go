package rehearsal

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// State is what the policies have done to a cluster's objects.
type State struct {
	// Objects are all that could be held, and Reasons say why those are that are.
	Objects []report.Ref
	Reasons map[report.Ref]string
	// Holds are the workloads and claims among them.
	Holds map[report.Ref]Hold
	// Started are the objects of Flux that have a workload which was let through.
	Started map[report.Ref]bool
	// Names are, for each Pod, those of the hosts that it may connect to.
	Names map[report.Ref][]string
}

// RanWorkload reports whether one of a tree's objects has started a workload.
// What an object that is now suspended started in an earlier run proves nothing.
func (s State) RanWorkload(objects []report.Object) bool {
	return slices.ContainsFunc(objects, func(object report.Object) bool {
		return s.Started[object.Ref] && s.Reasons[object.Ref] == "" && object.Kind != kindInstance
	})
}

// Withheld tells why something that an object of Flux has applied is held, or gives "".
func (s State) Withheld(applier report.Ref) string {
	if held, found := s.findHold(func(_ report.Ref, hold Hold) bool { return hold.Applier == applier }); found {
		return "its " + held.String() + " is held"
	}
	return ""
}

func (s State) findHold(matches func(report.Ref, Hold) bool) (report.Ref, bool) {
	for _, ref := range slices.SortedFunc(maps.Keys(s.Holds), compareRefs) {
		if matches(ref, s.Holds[ref]) {
			return ref, true
		}
	}
	return report.Ref{}, false
}

var silentWebhook = regexp.MustCompile(`failed calling webhook .*https://[^./]+\.([^./]+)\.svc`)

// Excuse says how a held workload explains a failure, or gives "". It takes
// evidence: a crashing Pod's settings name it, or it may serve a silent webhook.
func (s State) Excuse(cause report.Cause) string {
	pod, webhook := crashingPod.FindStringSubmatch(cause.Message), silentWebhook.FindStringSubmatch(cause.Message)
	held, found := s.findHold(func(ref report.Ref, _ Hold) bool {
		switch {
		case ref.Kind == kindClaim || cause.Health != report.Failing:
			return false
		case pod != nil:
			return ref.Namespace == pod[1] && slices.Contains(s.Names[report.Ref{Kind: kindPod, Namespace: pod[1], Name: pod[2]}], ref.Name)
		}
		return webhook != nil && ref.Namespace == webhook[1]
	})
	if !found {
		return ""
	}
	return "it may need the " + held.String() + ", which is held"
}

var dnsLabel = regexp.MustCompile(`[a-z0-9][a-z0-9-]*`)

// namesIn lists what may be the names of hosts in a Pod's commands and environment.
func namesIn(pod *corev1.Pod) []string {
	var settings []string
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.Name == Name {
			continue
		}
		settings = slices.Concat(settings, container.Command, container.Args)
		for _, variable := range container.Env {
			settings = append(settings, variable.Value)
		}
	}
	return dnsLabel.FindAllString(strings.Join(settings, " "), -1)
}

// withNetworkNote tells the reader of a crash what the Pod could not reach.
func withNetworkNote(cause report.Cause) report.Cause {
	if crashingPod.MatchString(cause.Message) {
		cause.Details = append(cause.Details, "unless --include names it, a workload of a rehearsal reaches nothing beyond the cluster, and no workload that is held")
	}
	return cause
}

// Holds answers for the kinds that the wait does not watch.
func (r Rules) Holds(t *tree.Tree) func(report.Ref) bool {
	return func(ref report.Ref) bool {
		provider := t.Find(flux.OperatorGroup, kindInputs, ref.Namespace, ref.Name)
		if provider != nil && provider.Ref() == ref && nested.Text(provider.Object, "spec", "type") == "Static" {
			return provider.GetAnnotations()[holdAnnotation] == "hold" && !slices.Contains(r.Included, ref)
		}
		return !slices.Contains(r.Included, ref)
	}
}

var crashingPod = regexp.MustCompile(`^Pod ([^/ ]+)/(\S+) keeps crashing`)

// Excuse says why a failure is the rehearsal's own doing, or gives "". It takes
// evidence: to use a Secret excuses no missing CRD, image or folder.
func (r Rules) Excuse(t *tree.Tree, cause report.Cause) string {
	var object *tree.Object
	if i := slices.IndexFunc(kinds, func(k kind) bool { return k.Name == cause.Kind }); i >= 0 {
		object = t.Find(kinds[i].Group, cause.Kind, cause.Namespace, cause.Name)
	}
	i := slices.IndexFunc(t.Kustomizations, func(k *tree.Kustomization) bool { return k.Ref == cause.Ref })
	pod := crashingPod.FindStringSubmatch(cause.Message)
	switch {
	case cause.Health != report.Failing:
	case strings.Contains(cause.Message, podRefusal):
		return "its Pods ask for a credential of Flux"
	case mentionsPlaceholder(cause.Message):
		return "it fails on a placeholder"
	case cause.Kind == kindKustomization && (i < 0 || t.Kustomizations[i].Incomplete) && strings.Contains(cause.Message, "illegal base64"):
		return "it has ciphertext that pilotlight cannot see in this repository"
	case cause.Kind == kindRelease && object != nil && valuesFault.MatchString(cause.Message) && r.takesValuesFromPlaceholder(object):
		return "its values are placeholders"
	case r.PlaysK3s && missesK3sChart(t, cause.Message):
		return "it may need what a HelmChart of k3s installs"
	case pod == nil:
	case cause.Kind == kindRelease && object != nil && r.usesPlaceholder(object.Object["spec"], object.GetNamespace(), pod[1]),
		i >= 0 && slices.ContainsFunc(t.Kustomizations[i].Objects, func(workload *tree.Object) bool {
			return workload.GetNamespace() == pod[1] && strings.HasPrefix(pod[2], workload.GetName()) && r.usesPlaceholder(workload.Object["spec"], pod[1])
		}):
		return "its Pods crash, and have placeholders for their secrets"
	}
	return ""
}

// missesK3sChart reports whether a message asks for the namespace of a chart that
// only k3s would install, or for a kind that such a chart may define.
func missesK3sChart(t *tree.Tree, message string) bool {
	return slices.ContainsFunc(t.OfKind(k3sHelmGroup, "HelmChart"), func(chart *tree.Object) bool {
		namespace := nested.Text(chart.Object, "spec", "targetNamespace")
		return strings.Contains(message, "no matches for kind") || strings.Contains(message, "namespaces "+strconv.Quote(namespace)+" not found")
	})
}

// valuesFault matches what Helm says of values that are missing or misshapen.
var valuesFault = regexp.MustCompile(`execution error at|nil pointer evaluating|values don't meet the specifications|could not resolve Secret chart values.*unmarshal`)

func (r Rules) takesValuesFromPlaceholder(release *tree.Object) bool {
	return release.Encrypted || r.usesPlaceholder(nested.Value[any](release.Object, "spec", "valuesFrom"), release.GetNamespace())
}

// usesPlaceholder reports whether a part of an object has a placeholder, or the
// name of a Secret that has them. A chart may take that name under any key.
func (r Rules) usesPlaceholder(fields any, namespaces ...string) bool {
	spec, _ := json.Marshal(fields) // It came from JSON.
	return mentionsPlaceholder(string(spec)) || slices.ContainsFunc(r.Replaced(), func(secret report.Ref) bool {
		return slices.Contains(namespaces, secret.Namespace) && strings.Contains(string(spec), strconv.Quote(secret.Name))
	})
}

// withheld finds the held Kustomization that would have applied what a cause misses.
func withheld(t *tree.Tree, cause report.Cause, isHeld func(report.Ref) bool) (report.Ref, bool) {
	for _, object := range t.Objects() {
		if !failsForLackOf(cause.Message, object) {
			continue
		}
		for k := object.Owner; k != nil && k != t.Root; k = k.Parent {
			if k.Ref != cause.Ref && isHeld(k.Ref) {
				return k.Ref, true
			}
		}
	}
	return report.Ref{}, false
}

func failsForLackOf(message string, object *tree.Object) bool {
	lower, name := strings.ToLower(object.GetKind()), strconv.Quote(object.GetName())
	signs := []string{object.Ref().String() + ", which does not exist", lower + " " + name + " not found", lower + "s " + name + " not found"}
	if object.GetKind() == kindCRD {
		_, defined := kube.KindOf(object.Unstructured)
		signs = append(signs, "no matches for kind "+strconv.Quote(defined))
	}
	if slices.Contains(storeGroups, object.GroupVersionKind().Group) {
		target := nested.Text(object.Object, "spec", "target", "name")
		made := strconv.Quote(cmp.Or(target, object.GetName()))
		signs = append(signs, "secret "+made+" not found", "secrets "+made+" not found")
	}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(message, sign) })
}
