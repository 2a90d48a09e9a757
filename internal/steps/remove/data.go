package remove

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const claimKind = "PersistentVolumeClaim"

// spareData takes what holds data off the parts' lists, and refuses if a claim would be deleted all the same.
func (r *running) spareData(ctx context.Context) error {
	for _, p := range r.parts {
		for _, o := range slices.Clone(p.objects) {
			stays, err := r.holdsData(ctx, o)
			if err != nil {
				return err
			}
			if stays {
				r.kept, p.objects = append(r.kept, kube.RefOf(o)), sets.Without(p.objects, []*unstructured.Unstructured{o})
			}
		}
	}

	claims, err := r.cluster.List(ctx, "v1", claimKind, "")
	if err != nil {
		return err
	}
	var doomed []string
	for _, claim := range claims {
		owner, err := r.goesWith(ctx, claim, maxOwners)
		if err != nil {
			return err
		}
		if owner != nil {
			doomed = append(doomed, kube.RefOf(claim).String()+" belongs to "+kube.RefOf(owner).String())
		}
	}
	if len(doomed) == 0 {
		return nil
	}
	return report.Errorf(report.Refused, "removing the add-on would delete volumes").WithDetails(firstOf(doomed)...).
		WithHint("if their data can go, take each owner out of the add-on's files first; to keep a chart's claim, have the chart annotate it helm.sh/resource-policy: keep")
}

func (r *running) holdsData(ctx context.Context, o *unstructured.Unstructured) (bool, error) {
	switch kind := o.GetKind(); {
	case kind == flux.Namespace, kind == claimKind, kind == "PersistentVolume", strings.EqualFold(o.GetAnnotations()[pruneAnnotation], "disabled"):
		return true, nil
	case kind != flux.CRD:
		return false, nil
	}
	// A CRD would take the objects along that were made by hand, or by a controller.
	apiVersion, kind := kube.KindOf(o)
	instances, err := r.cluster.List(ctx, apiVersion, kind, "")
	return slices.ContainsFunc(instances, func(instance *unstructured.Unstructured) bool { return r.going(kube.RefOf(instance)) == nil }), err
}

// going finds an object that is to be deleted, or gives nil.
func (r *running) going(ref report.Ref) *unstructured.Unstructured {
	found, _ := sets.Find(r.objects(), func(o *unstructured.Unstructured) bool { return kube.RefOf(o) == ref })
	return found
}

// maxOwners bounds a chain of owners, which may be a cycle.
const maxOwners = 4

// goesWith finds the object of the add-on whose deletion would delete o too, or gives nil.
func (r *running) goesWith(ctx context.Context, o *unstructured.Unstructured, depth int) (*unstructured.Unstructured, error) {
	labels := o.GetLabels()
	release := r.going(report.Ref{Kind: flux.HelmRelease, Namespace: labels[flux.HelmGroup+"/namespace"], Name: labels[flux.HelmGroup+"/name"]})
	if release != nil && o.GetAnnotations()["meta.helm.sh/release-name"] != "" && o.GetAnnotations()["helm.sh/resource-policy"] != "keep" {
		return release, nil
	}
	// A part is suspended before it is deleted, but any other Kustomization prunes what it has applied.
	applier := flux.ApplierOf(o)
	isPart := slices.ContainsFunc(r.parts, func(p *part) bool { return kube.RefOf(p.Unstructured) == applier })
	if inner := r.going(applier); inner != nil && !isPart && nested.Bool(inner, "spec", "prune") {
		return inner, nil
	}
	if depth == 0 {
		return nil, nil
	}
	for _, reference := range o.GetOwnerReferences() {
		if owner, found := sets.Find(r.objects(), func(each *unstructured.Unstructured) bool { return each.GetUID() == reference.UID }); found {
			return owner, nil
		}
		between, err := r.cluster.Get(ctx, reference.APIVersion, report.Ref{Kind: reference.Kind, Namespace: o.GetNamespace(), Name: reference.Name})
		if err != nil {
			return nil, err
		}
		if between != nil {
			if owner, err := r.goesWith(ctx, between, depth-1); owner != nil || err != nil {
				return owner, err
			}
		}
	}
	return nil, nil
}
