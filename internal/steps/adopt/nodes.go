package adopt

import (
	"bytes"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// builtInLabel matches the labels that a node gets by joining.
var builtInLabel = regexp.MustCompile(`^((beta\.)?kubernetes\.io/(hostname|os|arch|instance-type)|node\.kubernetes\.io/instance-type|` +
	`node-role\.kubernetes\.io/(control-plane|master|etcd))$`)

// addNodeLabels reports the labels that someone gave a node, and without which
// a workload would not be scheduled.
func (s *survey) addNodeLabels() {
	for _, workload := range s.ofKinds(workloadKinds...) {
		for _, key := range selectedLabels(workload) {
			nodesByValue := map[string][]string{}
			for _, each := range s.objects[node] {
				if value, has := each.GetLabels()[key]; has && isSetByPerson(each, key) {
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
