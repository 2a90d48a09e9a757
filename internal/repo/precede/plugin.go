package precede

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

const cilium, calico, flannel = "Cilium", "Calico", "Flannel"

type pluginChart struct{ name, plugin string }

// charts are in the order of installation. Calico's CRDs have charts of their own.
var charts = []pluginChart{
	{"cilium", cilium},
	{"crd.projectcalico.org.v1", calico},
	{"projectcalico.org.v3", calico},
	{"tigera-operator", calico},
	{"flannel", flannel},
}

func indexOfChart(name string) int {
	return slices.IndexFunc(charts, func(chart pluginChart) bool { return chart.name == name })
}

// workloads tell each plug-in's published manifests apart, by kind and name.
var workloads = map[[2]string]string{
	{"DaemonSet", "cilium"}:              cilium,
	{"DaemonSet", "calico-node"}:         calico,
	{flux.Deployment, "tigera-operator"}: calico,
	{"DaemonSet", "kube-flannel-ds"}:     flannel,
}

// PluginNeeds reports whether a kind is Calico's Installation, without which
// its operator starts no network.
func PluginNeeds(kind schema.GroupVersionKind) bool {
	return kind.Group == "operator.tigera.io" && kind.Kind == "Installation"
}

// pluginsOf finds the objects that make up a network plug-in: its release, or
// all in the file that has its workload.
func pluginsOf(t *tree.Tree) map[*tree.Object]string {
	plugins, files := map[*tree.Object]string{}, map[string]string{}
	for _, object := range t.Objects() {
		if plugin, found := workloads[[2]string{object.GetKind(), object.GetName()}]; found {
			files[object.File] = plugin
		}
	}
	for _, object := range t.Objects() {
		switch {
		case object.Is(flux.HelmGroup, flux.HelmRelease):
			if i := indexOfChart(t.Release(object).Chart); i >= 0 {
				plugins[object] = charts[i].plugin
			}
		case PluginNeeds(object.GroupVersionKind()):
			plugins[object] = calico
		case files[object.File] != "":
			plugins[object] = files[object.File]
		}
	}
	return plugins
}
