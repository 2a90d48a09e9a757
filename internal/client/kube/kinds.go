package kube

import (
	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
)

// KindsOf lists the kind that a CRD defines, at each version that it serves.
// Any other object defines none.
func KindsOf(crd *unstructured.Unstructured) (kinds []schema.GroupVersionKind) {
	kind := schema.GroupKind{Group: nested.Text(crd, "spec", "group"), Kind: nested.Text(crd, "spec", "names", "kind")}
	for _, version := range nested.Maps(crd, "spec", "versions") {
		if utils.IsCRD(crd) && nested.Bool(version, "served") {
			kinds = append(kinds, kind.WithVersion(nested.Text(version, "name")))
		}
	}
	return kinds
}
