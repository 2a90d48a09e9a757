package helm

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chartutil"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
)

// emptyCluster is what a chart's templates see in place of a cluster.
type emptyCluster struct {
	chartutil.Capabilities
	// lookedUp says that a template asked for an object, which a real cluster may have.
	lookedUp bool
}

var stableVersion = regexp.MustCompile(`^v\d+$`)

// newEmptyCluster serves the stable APIs of Kubernetes, and the chart's own CRDs.
func newEmptyCluster(kubernetes string, crds []*unstructured.Unstructured) *emptyCluster {
	major, minor, _ := strings.Cut(kubernetes, ".")
	c := &emptyCluster{Capabilities: chartutil.Capabilities{
		KubeVersion: chartutil.KubeVersion{Version: "v" + kubernetes + ".0", Major: major, Minor: minor},
		HelmVersion: chartutil.DefaultCapabilities.HelmVersion,
	}}
	serve := func(apiVersion, kind string) { c.APIVersions = append(c.APIVersions, apiVersion, apiVersion+"/"+kind) }
	for gvk := range scheme.Scheme.AllKnownTypes() {
		if stableVersion.MatchString(gvk.Version) {
			serve(gvk.ToAPIVersionAndKind())
		}
	}
	serve("apiextensions.k8s.io/v1", "CustomResourceDefinition")
	serve("apiregistration.k8s.io/v1", "APIService")
	for _, crd := range crds {
		for _, version := range nested.Maps(crd, "spec", "versions") {
			serve(nested.Text(crd, "spec", "group")+"/"+nested.Text(version, "name"), nested.Text(crd, "spec", "names", "kind"))
		}
	}
	slices.Sort(c.APIVersions)
	c.APIVersions = slices.Compact(c.APIVersions)
	return c
}

// renderWithFewestAPIs adds, for a chart that refuses to render without some
// API, only those that it insists on. It then renders objects of their kinds, and
// the caller can judge whether anything brings them in time.
func (c *emptyCluster) renderWithFewestAPIs(render func() (map[string]string, error), asked []string) (map[string]string, error) {
	files, failure := render()
	if _, ofValues := errors.AsType[*Failure](failure); failure == nil || ofValues {
		return files, failure
	}
	builtIn := c.APIVersions
	asked = slices.DeleteFunc(asked, builtIn.Has)
	with := func(apis []string) bool {
		c.APIVersions = slices.Concat(builtIn, apis)
		rendered, err := render()
		if err == nil {
			files = rendered
		}
		return err == nil
	}
	if len(asked) == 0 || !with(asked) {
		return nil, failure
	}
	for i := len(asked) - 1; i >= 0; i-- {
		if fewer := slices.Delete(slices.Clone(asked), i, i+1); with(fewer) {
			asked = fewer
		}
	}
	return files, nil
}

// GetClientFor serves a template's lookup.
func (c *emptyCluster) GetClientFor(_, _ string) (dynamic.NamespaceableResourceInterface, bool, error) {
	c.lookedUp = true
	return noObjects{}, false, nil
}

// noObjects has the two methods that lookup calls.
type noObjects struct {
	dynamic.NamespaceableResourceInterface
}

func (noObjects) Get(_ context.Context, name string, _ metav1.GetOptions, _ ...string) (*unstructured.Unstructured, error) {
	return nil, apierrors.NewNotFound(schema.GroupResource{}, name)
}

func (noObjects) List(context.Context, metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	return &unstructured.UnstructuredList{}, nil
}
