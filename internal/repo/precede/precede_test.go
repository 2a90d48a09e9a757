package precede_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pilotlight-sh/pilotlight/internal/repo/precede"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

func object(apiVersion, kind, name, mark, spec string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {namespace: net, name: %s, annotations: {%s: %q}}\nspec: {%s}\n", apiVersion, kind, name, precede.Annotation, mark, spec)
}

func release(chart, mark, more string) string {
	return object("helm.toolkit.fluxcd.io/v2", "HelmRelease", strings.ReplaceAll(chart, ".", "-"), mark, "chart: {spec: {chart: "+chart+"}}, "+more)
}

func sync(mark, source string) string {
	return object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "early", mark, "path: ./early, sourceRef: {kind: GitRepository, namespace: flux-system, name: "+source+"}")
}

func render(home, other, early string) *tree.Tree {
	return tree.Render(fstest.MapFS{"home/a.yaml": {Data: []byte(home)}, "home/b.yaml": {Data: []byte(other)}, "early/c.yaml": {Data: []byte(early)}}, tree.Options{Path: "home"})
}

func TestFlux(t *testing.T) {
	settings := func(name, mark string) string { return object("v1", "ConfigMap", name, mark, "") }
	for name, c := range map[string]struct {
		home, otherFile, below string
		want                   []string
	}{
		"nothing":            {home: release("podinfo", "", "") + settings("a", "")},
		"Cilium":             {home: release("cilium", "", "") + settings("a", ""), want: []string{"cilium Cilium"}},
		"an exempt plug-in":  {home: release("cilium", "false", "")},
		"a suspended one":    {home: release("cilium", "", "suspend: true") + release("flannel", "", ""), want: []string{"flannel Flannel"}},
		"another cluster's":  {home: release("cilium", "true", "kubeConfig: {secretRef: {name: other}}")},
		"two plug-ins":       {home: release("flannel", "", "") + release("cilium", "", ""), want: []string{"cilium Cilium", "flannel Flannel"}},
		"one of two, marked": {home: release("flannel", "true", "") + release("cilium", "", ""), want: []string{"flannel Flannel marked"}},
		"Calico, with its CRDs and its Installation": {
			home: release("tigera-operator", "", "") + release("crd.projectcalico.org.v1", "", "") + object("operator.tigera.io/v1", "Installation", "default", "", ""),
			want: []string{"default Calico", "crd-projectcalico-org-v1 Calico", "tigera-operator Calico"},
		},
		"Flannel's manifests": {
			home: settings("kube-flannel-cfg", "") + object("apps/v1", "DaemonSet", "kube-flannel-ds", "", ""), otherFile: settings("a", ""),
			want: []string{"kube-flannel-cfg Flannel", "kube-flannel-ds Flannel"},
		},
		"objects, the plug-in's dependencies, the plug-in, the rest": {
			home: release("coredns", "true", "") + release("cilium", "", "dependsOn: [{name: gateway}, {name: unmarked}]") +
				release("gateway", "true", "") + release("unmarked", "", "") + settings("a", "true"),
			want: []string{"a marked", "gateway marked", "cilium Cilium", "coredns marked"},
		},
		"a cycle": {
			home: release("a", "true", "dependsOn: [{name: b}]") + release("b", "true", "dependsOn: [{name: a}]"), want: []string{"b marked", "a marked"},
		},
		"a marked Kustomization, but for Flux's own": {
			home:  sync("true", "flux-system"),
			below: settings("a", "") + settings("b", "false") + release("flux-operator", "", "") + object("source.toolkit.fluxcd.io/v1", "HelmRepository", "charts", "", ""),
			want:  []string{"a marked"},
		},
	} {
		var got []string
		for _, part := range precede.Flux(render(c.home, c.otherFile, c.below)) {
			got = append(got, strings.Join(strings.Fields(part.GetName()+" "+part.Plugin+map[bool]string{true: " marked"}[part.Marked]), " "))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestNamespaces(t *testing.T) {
	rendered := render(release("cilium", "", "targetNamespace: kube-system"), "", "")
	if got := precede.Namespaces(rendered, precede.Flux(rendered)); !slices.Equal(got, []string{"kube-system", "net"}) {
		t.Errorf("got %q", got)
	}
}

func TestUnread(t *testing.T) {
	for text, want := range map[string]int{sync("true", "elsewhere"): 1, sync("", "elsewhere"): 0, sync("true", "flux-system"): 0} {
		if got := len(precede.Unread(render(text, "", release("a", "", "")))); got != want {
			t.Errorf("got %d, want %d, for %s", got, want, text)
		}
	}
}
