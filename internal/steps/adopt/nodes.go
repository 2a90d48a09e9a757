package adopt

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// builtInLabel matches the labels that a node gets by joining.
var builtInLabel = regexp.MustCompile(`^((beta\.)?kubernetes\.io/(hostname|os|arch|instance-type)|node\.kubernetes\.io/instance-type|` +
	`node-role\.kubernetes\.io/(control-plane|master|etcd))$`)

// k3sLabel matches those that k3s's own controllers set, and passingTaint what comes and goes with a node's state.
var (
	k3sLabel     = regexp.MustCompile(`^((p2p|egress)\.)?k3s\.(cattle\.)?io/`)
	passingTaint = regexp.MustCompile(`^node\.(kubernetes|cloudprovider\.kubernetes|cilium)\.io/`)
)

// ownLabels are those that a person has given a node, by hand or as the node-label of its k3s.
func ownLabels(object *unstructured.Unstructured, configured []string) map[string]string {
	labels := object.GetLabels()
	maps.DeleteFunc(labels, func(key, value string) bool {
		return !slices.Contains(configured, key+"="+value) && (!isSetByPerson(object, key) || k3sLabel.MatchString(key))
	})
	return labels
}

func ownTaints(object *unstructured.Unstructured) (taints []string) {
	for _, each := range nested.Maps(object, "spec", "taints") {
		taint := corev1.Taint{Key: nested.Text(each, "key"), Value: nested.Text(each, "value"), Effect: corev1.TaintEffect(nested.Text(each, "effect"))}
		if !passingTaint.MatchString(taint.Key) {
			taints = append(taints, taint.ToString())
		}
	}
	return taints
}

// addNodeLabels reports the labels that someone gave a node, that git does not
// list, and without which a workload would not be scheduled.
func (s *survey) addNodeLabels() {
	inGit := map[string]map[string]string{}
	if file, _ := nodefile.Read(s.Files(), s.Path); file != nil { // `check` reports its faults.
		for _, listed := range file.Nodes {
			inGit[listed.Name] = listed.Labels
		}
	}
	for _, workload := range s.ofKinds(workloadKinds...) {
		for _, key := range selectedLabels(workload) {
			nodesByValue := map[string][]string{}
			for _, each := range s.objects[node] {
				_, isListed := inGit[each.GetName()][key]
				if value, has := each.GetLabels()[key]; has && !isListed && isSetByPerson(each, key) {
					nodesByValue[value] = append(nodesByValue[value], each.GetName())
				}
			}
			for value, nodes := range nodesByValue {
				if ref := (report.Ref{Kind: "NodeLabel", Name: key + "=" + value}); s.find(ref) == nil {
					s.add(ref, report.Manual, "on "+strings.Join(nodes, ", ")+"; "+kube.RefOf(workload).String()+" selects it")
				}
			}
		}
	}
}

// selectedLabels lists the labels by which a workload requires or avoids a node.
func selectedLabels(workload *unstructured.Unstructured) []string {
	spec := nested.Map(workload, "spec")
	for _, template := range []string{"jobTemplate", "template"} {
		if inner := nested.Map(spec, template, "spec"); inner != nil {
			spec = inner
		}
	}
	keys := sets.Keys(nested.Map(spec, "nodeSelector"))
	for _, term := range nested.Maps(spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms") {
		for _, expression := range nested.Maps(term, "matchExpressions") {
			keys = sets.Add(keys, nested.Text(expression, "key"))
		}
	}
	return keys
}

// isSetByPerson is true for a label from the node's own configuration too, and
// false for one that a controller has discovered.
func isSetByPerson(labelled *unstructured.Unstructured, key string) bool {
	for _, entry := range labelled.GetManagedFields() {
		if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+key+`"`)) &&
			!handTool.MatchString(entry.Manager) && !kubernetes.MatchString(entry.Manager) {
			return false
		}
	}
	return !builtInLabel.MatchString(key)
}
