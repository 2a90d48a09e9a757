package check

import (
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

const (
	architectureLabel = "kubernetes.io/arch"
	systemLabel       = "kubernetes.io/os"
)

// Architectures are those that Kubernetes is built for.
var Architectures = []string{"amd64", "arm64", "arm", "ppc64le", "riscv64", "s390x"}

// alsoRuns gives the 32-bit builds that containerd falls back to.
var alsoRuns = map[string]string{"arm64": "arm", "amd64": "386"}

// lackingBuilds lists the architectures on which the pod may land and the image
// does not run. doubt says why the pod may come up all the same.
func (c *cluster) lackingBuilds(u *imageUse) (lacking []string, doubt string) {
	if len(u.platforms) == 0 || !admits(u.pod, systemLabel, "linux") {
		return nil, ""
	}
	runs := func(architecture string) bool {
		return slices.Contains(u.platforms, "linux/"+architecture) || slices.Contains(u.platforms, "linux/"+alsoRuns[architecture])
	}
	admitted := func(architecture string) bool { return admits(u.pod, architectureLabel, architecture) }
	nodes := c.opts.Architectures
	if len(nodes) == 0 {
		// A pod that keeps to architectures of which none will do fails on any cluster.
		if chosen := sets.Where(Architectures, admitted); len(chosen) < len(Architectures) && !slices.ContainsFunc(chosen, runs) {
			return chosen, ""
		}
		nodes, doubt = []string{AssumedArchitecture}, "if the nodes are "+AssumedArchitecture+"; name the nodes' architecture with --arch"
	}
	nodes = sets.Where(nodes, admitted)
	lacking = slices.DeleteFunc(slices.Clone(nodes), runs)
	switch {
	case len(lacking) == len(nodes):
		return lacking, doubt
	case choosesNodes(u.pod):
		return nil, "" // Its author knows which nodes those are.
	}
	return lacking, "it runs only on the other nodes"
}

// terms gives a pod's demands on a node's labels. A node must meet all of one term.
func terms(pod nested.Fields) [][]nested.Fields {
	var always []nested.Fields
	for key, value := range pod.Map("nodeSelector") {
		always = append(always, nested.Fields{"key": key, "operator": "In", "values": []any{value}})
	}
	var all [][]nested.Fields
	for _, term := range pod.Maps("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms") {
		all = append(all, slices.Concat(always, term.Maps("matchExpressions"), term.Maps("matchFields")))
	}
	if all == nil {
		return [][]nested.Fields{always}
	}
	return all
}

func labelOfDemand(demand nested.Fields) string {
	return strings.TrimPrefix(demand.Text("key"), "beta.")
}

// admits says whether the pod may land on a node whose label has a value.
func admits(pod nested.Fields, label, value string) bool {
	return slices.ContainsFunc(terms(pod), func(term []nested.Fields) bool {
		return !slices.ContainsFunc(term, func(demand nested.Fields) bool {
			listed := slices.Contains(demand.Texts("values"), value)
			return labelOfDemand(demand) == label && (demand.Text("operator") == "In" && !listed || demand.Text("operator") == "NotIn" && listed)
		})
	})
}

// choosesNodes says that the pod keeps to some nodes by more than their architecture, or to those of another system.
func choosesNodes(pod nested.Fields) bool {
	return pod.Text("nodeName") != "" || !admits(pod, systemLabel, "linux") || slices.ContainsFunc(slices.Concat(terms(pod)...), func(demand nested.Fields) bool {
		return labelOfDemand(demand) != architectureLabel && labelOfDemand(demand) != systemLabel
	})
}
