package bootstrap

import (
	"context"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	operatorAPI  = tree.OperatorGroup + "/v1"
	sourceAPI    = tree.SourceGroup + "/v1"
	kustomizeAPI = tree.KustomizeGroup + "/v1"
	helmAPI      = tree.HelmGroup + "/v2"

	kindInstance      = "FluxInstance"
	kindGitRepository = "GitRepository"
	kindKustomization = "Kustomization"
	kindHelmRelease   = "HelmRelease"
	kindSecret        = "Secret"
	kindNamespace     = "Namespace"
	kindDeployment    = "Deployment"
	kindCRD           = "CustomResourceDefinition"
	// These two stand in changes beside the cluster's kinds.
	kindAgeKey = "AgeKey"
	kindCommit = "Commit"

	operatorName    = "flux-operator"
	instanceCRD     = "fluxinstances." + tree.OperatorGroup
	defaultRegistry = "ghcr.io/fluxcd"
)

// essentialComponents apply the files that pilotlight commits.
var essentialComponents = []string{"source-controller", "kustomize-controller", "helm-controller"}

// text reads a string field. A missing field, or a nil object, gives "".
func text(object *unstructured.Unstructured, field ...string) string {
	if object == nil {
		return ""
	}
	value, _, _ := unstructured.NestedString(object.Object, field...)
	return value
}

// entries reads a list of maps, or nothing.
func entries(object *unstructured.Unstructured, field ...string) []*unstructured.Unstructured {
	if object == nil {
		return nil
	}
	list, _, _ := unstructured.NestedFieldNoCopy(object.Object, field...)
	items, _ := list.([]any)
	var found []*unstructured.Unstructured
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok {
			found = append(found, &unstructured.Unstructured{Object: fields})
		}
	}
	return found
}

func secretRef(namespace, name string) report.Ref {
	return report.Ref{Kind: kindSecret, Namespace: namespace, Name: name}
}

func plain(objects []*tree.Object) []*unstructured.Unstructured {
	unwrapped := make([]*unstructured.Unstructured, len(objects))
	for i, object := range objects {
		unwrapped[i] = object.Unstructured
	}
	return unwrapped
}

// getAll returns the cluster's copy of each object, or nil where it has none.
func getAll(ctx context.Context, cluster *kube.Client, objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	live := make([]*unstructured.Unstructured, len(objects))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, object := range objects {
		group.Go(func() (err error) {
			live[i], err = cluster.Get(ctx, object.GetAPIVersion(), kube.RefOf(object))
			return err
		})
	}
	return live, group.Wait()
}

// branchOf gives the branch that a full ref names, or "" for another kind of ref.
func branchOf(ref string) string {
	if branch, found := strings.CutPrefix(ref, "refs/heads/"); found {
		return branch
	}
	return ""
}

func sameRepository(ours git.URL, address string) bool {
	other, err := git.ParseURL(address)
	return err == nil && ours.Same(other)
}

// objectOf lets text and entries read Helm values.
func objectOf(values map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: values}
}
