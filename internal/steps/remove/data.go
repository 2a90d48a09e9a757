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
const maxOwners = 8

// goesWith finds the object of the add-on whose deletion would delete o too, or gives nil.
func (r *running) goesWith(ctx context.Context, o *unstructured.Unstructured, depth int) (*unstructured.Unstructured, error) {
	for _, stub := range ownersOf(o) {
		owner, err := r.cluster.Get(ctx, stub.GetAPIVersion(), kube.RefOf(stub))
		if err != nil {
			return nil, err
		}
		// A part is suspended before it is deleted, and so prunes nothing.
		if owner == nil || orphans(owner) || slices.ContainsFunc(r.parts, func(p *part) bool { return p.GetUID() == owner.GetUID() }) {
			continue
		}
		if r.going(kube.RefOf(owner)) != nil {
			return owner, nil
		}
		if depth > 0 {
			if further, err := r.goesWith(ctx, owner, depth-1); further != nil || err != nil {
				return further, err
			}
		}
	}
	return nil, nil
}

// ownersOf names whatever may delete o when it is deleted itself.
func ownersOf(o *unstructured.Unstructured) (stubs []*unstructured.Unstructured) {
	labels, annotations := o.GetLabels(), o.GetAnnotations()
	labelled := func(apiVersion, kind, prefix string) {
		if name := labels[prefix+"/name"]; name != "" {
			stubs = append(stubs, kube.Stub(apiVersion, report.Ref{Kind: kind, Namespace: labels[prefix+"/namespace"], Name: name}))
		}
	}
	if annotations["meta.helm.sh/release-name"] != "" && annotations["helm.sh/resource-policy"] != "keep" {
		labelled(flux.HelmAPI, flux.HelmRelease, flux.HelmGroup)
	}
	if !strings.EqualFold(annotations[pruneAnnotation], "disabled") {
		labelled(flux.KustomizeAPI, flux.Kustomization, flux.KustomizeGroup)
	}
	if annotations[flux.OperatorGroup+"/prune"] != "disabled" {
		labelled(flux.OperatorAPI, "ResourceSet", "resourceset."+flux.OperatorGroup)
	}
	for _, reference := range o.GetOwnerReferences() {
		stubs = append(stubs, kube.Stub(reference.APIVersion, report.Ref{Kind: reference.Kind, Namespace: o.GetNamespace(), Name: reference.Name}))
	}
	return stubs
}

// orphans reports whether owner is a Kustomization whose objects outlast it.
func orphans(owner *unstructured.Unstructured) bool {
	switch policy := nested.Text(owner, "spec", "deletionPolicy"); {
	case owner.GetKind() != flux.Kustomization:
		return false
	case policy == "", policy == "MirrorPrune":
		return !nested.Bool(owner, "spec", "prune")
	default:
		return policy == "Orphan"
	}
}
