package rehearsal

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	k3sHelmGroup = "helm.cattle.io"
	gatewayGroup = "gateway.networking.k8s.io"
	kindCRD      = "CustomResourceDefinition"
)

// k3sGroups are the API groups of a stock k3s. The kinds that are listed get a
// stand-in even if git has no such object, since a chart may bring one.
var k3sGroups = []struct {
	name, version, kinds string
	// charts are parts of the names of the charts that install the group's CRDs.
	charts []string
}{
	{k3sHelmGroup, "v1", "HelmChart HelmChartConfig", nil},
	{"k3s.cattle.io", "v1", "Addon", nil},
	{"traefik.io", "v1alpha1", "IngressRoute IngressRouteTCP IngressRouteUDP Middleware MiddlewareTCP " +
		"ServersTransport ServersTransportTCP TLSOption TLSStore TraefikService", []string{"traefik"}},
	{"hub.traefik.io", "v1alpha1", "", []string{"traefik"}},
	{gatewayGroup, "v1", "", []string{"traefik", "gateway"}},
}

// k3sOtherKinds get a stand-in only if git uses them. A kind that is in neither
// list is a mistake, on k3s too.
var k3sOtherKinds = map[string]string{
	"k3s.cattle.io":  "ETCDSnapshotFile",
	"hub.traefik.io": "AccessControlPolicy AIService API APIAuth APIBundle APICatalogItem APIPlan APIPortal APIPortalAuth APIRateLimit APIVersion ManagedApplication ManagedSubscription",
	gatewayGroup:     "BackendTLSPolicy Gateway GatewayClass GRPCRoute HTTPRoute ReferenceGrant",
}

// isK3s reports whether a cluster brings the kinds of k3s by itself.
func isK3s(cluster *kube.Client) bool { return strings.HasPrefix(cluster.Version().Metadata(), "k3s") }

// k3sStandIns gives CRDs for the kinds that a repository expects k3s to bring.
// They take any field, and nothing acts on their objects.
func k3sStandIns(t *tree.Tree) []*unstructured.Unstructured {
	var crds []*unstructured.Unstructured
	for _, group := range k3sGroups {
		if installsGroup(t, group.name, group.charts) {
			continue
		}
		versions := []string{group.version}
		if group.name == gatewayGroup {
			versions = append(versions, "v1beta1")
		}
		used := slices.DeleteFunc(strings.Fields(k3sOtherKinds[group.name]), func(kind string) bool { return len(t.OfKind(group.name, kind)) == 0 })
		for _, kind := range append(strings.Fields(group.kinds), used...) {
			crds = append(crds, standIn(group.name, kind, versions))
		}
	}
	return crds
}

// installsGroup reports whether git brings a group's CRDs itself. A stand-in
// would then hide a fault in their order.
func installsGroup(t *tree.Tree, group string, charts []string) bool {
	inGit := slices.ContainsFunc(t.OfKind("apiextensions.k8s.io", kindCRD), func(crd *tree.Object) bool {
		return strings.HasSuffix(crd.GetName(), "."+group) && strings.Count(crd.GetName(), ".") == strings.Count(group, ".")+1
	})
	return inGit || slices.ContainsFunc(t.OfKind(flux.HelmGroup, kindRelease), func(release *tree.Object) bool {
		policy := nested.Text(release.Object, "spec", "install", "crds")
		return policy != "Skip" && slices.ContainsFunc(charts, func(chart string) bool { return strings.Contains(t.Release(release).Chart, chart) })
	})
}

func standIn(group, kind string, versions []string) *unstructured.Unstructured {
	guess, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
	plural, scope := strings.Replace(guess.Resource, "gatewaies", "gateways", 1), "Namespaced"
	if slices.Contains([]string{"GatewayClass", "ETCDSnapshotFile", "AccessControlPolicy"}, kind) {
		scope = "Cluster"
	}
	annotations := map[string]any{holdAnnotation: standInValue}
	if group == gatewayGroup { // The API server asks this of every group under k8s.io.
		annotations["api-approved.kubernetes.io"] = "unapproved, a stand-in for a rehearsal"
	}
	var served []any
	for i, version := range versions {
		served = append(served, map[string]any{"name": version, "served": true, "storage": i == 0,
			"schema": map[string]any{"openAPIV3Schema": map[string]any{"type": "object", "x-kubernetes-preserve-unknown-fields": true}}})
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": kube.CRDVersion, "kind": kindCRD,
		"metadata": map[string]any{"name": plural + "." + group, "annotations": annotations},
		"spec":     map[string]any{"group": group, "scope": scope, "names": map[string]any{"kind": kind, "plural": plural}, "versions": served},
	}}
}

// Lacking keeps those stand-ins for which the cluster has no real CRD.
func Lacking(ctx context.Context, cluster *kube.Client, standIns []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	var lacking []*unstructured.Unstructured
	for _, crd := range standIns {
		live, err := cluster.Get(ctx, kube.CRDVersion, kube.RefOf(crd))
		if err != nil {
			return nil, err
		}
		if live == nil || isStandIn(live) {
			lacking = append(lacking, crd)
		}
	}
	return lacking, nil
}

// inert lists git's objects whose CRD is one of standIns.
func inert(t *tree.Tree, standIns []*unstructured.Unstructured) []report.Ref {
	var refs []report.Ref
	for _, crd := range standIns {
		apiVersion, kind := kube.KindOf(crd)
		for _, object := range t.OfKind(schema.FromAPIVersionAndKind(apiVersion, kind).Group, kind) {
			refs = append(refs, object.Ref())
		}
	}
	return refs
}
