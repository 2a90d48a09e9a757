package restore

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	kindClaim  = "PersistentVolumeClaim"
	kindVolume = "PersistentVolume"
	// fieldManager is one whose fields Flux does not take over and remove.
	fieldManager = "pilotlight"
)

// storage is a cluster's claims and volumes at one moment.
type storage struct {
	claims  []*corev1.PersistentVolumeClaim
	volumes []*corev1.PersistentVolume
}

// readStorage leaves out the volumes that are being deleted.
func readStorage(ctx context.Context, cluster *kube.Client) (s storage, _ error) {
	err := parallel.All(
		func() (err error) {
			s.claims, err = list[corev1.PersistentVolumeClaim](ctx, cluster, "v1", kindClaim, "")
			return err
		},
		func() (err error) {
			s.volumes, err = list[corev1.PersistentVolume](ctx, cluster, "v1", kindVolume, "")
			return err
		},
	)
	s.volumes = slices.DeleteFunc(s.volumes, func(v *corev1.PersistentVolume) bool { return v.DeletionTimestamp != nil })
	return s, err
}

// find gives a held claim and its volume. Either may be nil.
func (s storage) find(held hold.Claim) (*corev1.PersistentVolumeClaim, *corev1.PersistentVolume) {
	claim, _ := sets.Find(s.claims, func(c *corev1.PersistentVolumeClaim) bool {
		return c.Namespace == held.Namespace && c.Name == held.Name
	})
	candidates := sets.Where(s.volumes, func(v *corev1.PersistentVolume) bool {
		return claim == nil || claim.Spec.VolumeName == "" || claim.Spec.VolumeName == v.Name
	})
	if volume, found := sets.Find(candidates, func(v *corev1.PersistentVolume) bool { return isReserved(v, held) }); found {
		return claim, volume
	}
	volume, _ := sets.Find(candidates, func(v *corev1.PersistentVolume) bool {
		return claim != nil && v.Spec.ClaimRef != nil && v.Spec.ClaimRef.UID == claim.UID
	})
	return claim, volume
}

func (s storage) hasFolder(folder string) bool {
	return slices.ContainsFunc(s.volumes, func(v *corev1.PersistentVolume) bool { return folderOf(v) == folder })
}

func isBound(claim *corev1.PersistentVolumeClaim) bool {
	return claim != nil && claim.Status.Phase == corev1.ClaimBound
}

// folderOf gives "" for a volume that is no folder on a node.
func folderOf(volume *corev1.PersistentVolume) string {
	switch source := volume.Spec; {
	case source.VolumeMode != nil && *source.VolumeMode == corev1.PersistentVolumeBlock:
	case source.Local != nil:
		return source.Local.Path
	case source.HostPath != nil:
		return source.HostPath.Path
	}
	return ""
}

// nodesOf lists the nodes that a volume's affinity names.
func nodesOf(volume *corev1.PersistentVolume) (names []string) {
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return nil
	}
	for _, term := range volume.Spec.NodeAffinity.Required.NodeSelectorTerms {
		for _, match := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if match.Operator == corev1.NodeSelectorOpIn && (match.Key == corev1.LabelHostname || match.Key == "metadata.name") {
				names = sets.Union(names, match.Values)
			}
		}
	}
	return names
}

// mounts reports whether a pod, or a template of one, uses a claim of its namespace.
func mounts(pod corev1.PodSpec, claim string) bool {
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim
	})
}

// podsOf lists the pods that use a claim, or are about to.
func podsOf(ctx context.Context, cluster *kube.Client, held hold.Claim) ([]*corev1.Pod, error) {
	pods, err := list[corev1.Pod](ctx, cluster, "v1", "Pod", held.Namespace)
	return sets.Where(pods, func(pod *corev1.Pod) bool { return mounts(pod.Spec, held.Name) && !hasEnded(pod) }), err
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func volumeRef(name string) report.Ref { return report.Ref{Kind: kindVolume, Name: name} }

// fields is a JSON merge patch, in which nil removes.
type fields = map[string]any

func annotations(values fields) fields { return fields{"metadata": fields{"annotations": values}} }

func patch(ctx plan.WriteContext, cluster *kube.Client, ref report.Ref, change fields) error {
	return cluster.MergePatchAs(ctx, fieldManager, "v1", ref, change)
}

func list[T any](ctx context.Context, cluster *kube.Client, apiVersion, kind, namespace string) ([]*T, error) {
	objects, err := cluster.List(ctx, apiVersion, kind, namespace)
	typed := make([]*T, len(objects))
	for i, object := range objects {
		typed[i] = new(T)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed[i]); err != nil {
			return nil, err
		}
	}
	return typed, err
}

// create makes an object of the core group, unless it exists.
func create(ctx plan.WriteContext, cluster *kube.Client, kind string, typed any) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return err
	}
	object := &unstructured.Unstructured{Object: content}
	object.SetAPIVersion("v1")
	object.SetKind(kind)
	return cluster.Create(ctx, object)
}
