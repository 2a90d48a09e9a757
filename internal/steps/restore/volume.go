package restore

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

// A new claim's volume notes how far its restore has come, since Helm may delete the claim.
const (
	// reservedAnnotation names the claim that a volume is kept for.
	reservedAnnotation = "pilotlight.sh/reserved-for"
	// policyAnnotation is the reclaim policy that the volume gets back.
	policyAnnotation = "pilotlight.sh/reclaim-policy"
	// wholeAnnotation has the ID of the snapshot that was restored and verified, or ownFiles.
	wholeAnnotation = "pilotlight.sh/whole"
	ownFiles        = "own-files"

	selectedNodeAnnotation = "volume.kubernetes.io/selected-node"
)

func isReserved(volume *corev1.PersistentVolume, held hold.Claim) bool {
	return volume != nil && volume.Annotations[reservedAnnotation] == held.String()
}

func isWhole(volume *corev1.PersistentVolume) bool { return volume.Annotations[wholeAnnotation] != "" }

func isReleased(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Annotations[hold.ReleaseAnnotation] == string(claim.UID)
}

// reserve makes a volume outlast its claim. It fails if the volume has changed
// since it was read, for its provisioner may then be deleting it.
func reserve(ctx plan.WriteContext, cluster *kube.Client, held hold.Claim, volume *corev1.PersistentVolume) error {
	return patch(ctx, cluster, volumeRef(volume.Name), fields{
		"metadata": fields{
			"resourceVersion": volume.ResourceVersion,
			"annotations":     fields{reservedAnnotation: held.String(), policyAnnotation: volume.Spec.PersistentVolumeReclaimPolicy},
		},
		"spec": fields{"persistentVolumeReclaimPolicy": corev1.PersistentVolumeReclaimRetain},
	})
}

// isOffered reports whether a volume is promised to the claim or, while there is none, to the next of its name.
func isOffered(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	return volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID == uidOf(claim)
}

func offer(ctx plan.WriteContext, cluster *kube.Client, held hold.Claim, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) error {
	return patch(ctx, cluster, volumeRef(volume.Name), fields{"spec": fields{"claimRef": fields{
		"apiVersion": "v1", "kind": kindClaim, "namespace": held.Namespace, "name": held.Name, "uid": uidOf(claim), "resourceVersion": nil,
	}}})
}

func uidOf(claim *corev1.PersistentVolumeClaim) types.UID {
	return cmp.Or(claim, &corev1.PersistentVolumeClaim{}).UID
}

// release lets a claim be bound. It names the volume, so that the claim cannot
// take an empty one that a provisioner has made meanwhile.
func release(ctx plan.WriteContext, cluster *kube.Client, held hold.Claim, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) error {
	marks := fields{hold.ReleaseAnnotation: claim.UID}
	if snapshot := volume.Annotations[wholeAnnotation]; snapshot != "" && snapshot != ownFiles {
		marks[backup.RestoredFromAnnotation] = snapshot
	}
	return patch(ctx, cluster, held.Ref(), fields{
		"metadata": fields{"annotations": marks},
		"spec":     fields{"volumeName": volume.Name},
	})
}

// unreserve undoes reserve, for a volume that is offered.
func unreserve(ctx plan.WriteContext, cluster *kube.Client, volume *corev1.PersistentVolume) error {
	change := annotations(fields{reservedAnnotation: nil, policyAnnotation: nil, wholeAnnotation: nil})
	if policy := volume.Annotations[policyAnnotation]; policy != "" {
		change["spec"] = fields{"persistentVolumeReclaimPolicy": policy}
	}
	return patch(ctx, cluster, volumeRef(volume.Name), change)
}

// mayBeUninstalled reports whether a claim's chart is still being installed.
// An install that times out is uninstalled, claims and all.
func mayBeUninstalled(ctx context.Context, cluster *kube.Client, claim *corev1.PersistentVolumeClaim) (bool, error) {
	applier := flux.AppliedBy(claim.Labels)
	if applier.Kind != flux.HelmRelease {
		return false, nil
	}
	helmRelease, err := cluster.Get(ctx, flux.HelmAPI, applier)
	return err != nil || helmRelease != nil && !kube.IsReady(helmRelease), err
}

// placeUnused chooses the node for a claim that no pod uses, such as a CronJob's.
// A class that waits for a first consumer would give it no volume. Among several
// nodes it chooses only if told to, since a pod may yet come and need one of them.
func placeUnused(ctx plan.WriteContext, cluster *kube.Client, held hold.Claim, claim *corev1.PersistentVolumeClaim, anyNode bool) (placed bool, _ error) {
	if claim.Annotations[selectedNodeAnnotation] != "" || claim.Spec.VolumeName != "" {
		return false, nil
	}
	if pods, err := podsOf(ctx, cluster, held); err != nil || len(pods) > 0 {
		return false, err
	}
	nodes, err := list[corev1.Node](ctx, cluster, "v1", "Node", "")
	usable := sets.Where(nodes, func(node *corev1.Node) bool {
		return !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule })
	})
	if len(usable) == 0 || len(nodes) > 1 && !anyNode {
		return false, err
	}
	return true, patch(ctx, cluster, held.Ref(), annotations(fields{selectedNodeAnnotation: usable[0].Name}))
}
