package podrunner

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	selectedNode  = "volume.kubernetes.io/selected-node"
	bindCompleted = "pv.kubernetes.io/bind-completed"
	noProvisioner = "kubernetes.io/no-provisioner"
)

// claim is one of a pod's claims as the scheduler sees it: bound, or waiting for its first consumer.
type claim struct {
	*corev1.PersistentVolumeClaim
	// volumes holds the one that it has or that is reserved for it, or else those that it could have.
	volumes []corev1.PersistentVolume
	// provisionable says that it gets a new volume on a node where none of them lies.
	provisionable bool
}

func isBound(c *corev1.PersistentVolumeClaim) bool {
	return c.Spec.VolumeName != "" && metav1.HasAnnotation(c.ObjectMeta, bindCompleted)
}

func (p *pod) readClaims(ctx context.Context) ([]claim, error) {
	var claims []claim
	for _, volume := range p.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		object, err := p.runner.core.PersistentVolumeClaims(p.Namespace).Get(ctx, volume.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
		if err != nil {
			return nil, unschedulable(err.Error())
		}
		if object.DeletionTimestamp != nil {
			return nil, unschedulable(fmt.Sprintf("persistentvolumeclaim %q is being deleted", object.Name))
		}
		class, err := p.runner.delayingClass(ctx, object)
		switch {
		case err != nil:
			return nil, err
		case !isBound(object) && class == nil && !p.isReal():
			continue // Its class may stand for one that the lab cannot run.
		case !isBound(object) && (class == nil || object.Spec.VolumeName != ""):
			return nil, unschedulable("pod has unbound immediate PersistentVolumeClaims")
		}
		volumes, err := p.runner.core.PersistentVolumes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		c := claim{PersistentVolumeClaim: object}
		if i := slices.IndexFunc(volumes.Items, c.owns); i >= 0 {
			c.volumes = volumes.Items[i : i+1]
		} else if !isBound(object) {
			c.provisionable = class.Provisioner != noProvisioner
			c.volumes = slices.DeleteFunc(volumes.Items, func(v corev1.PersistentVolume) bool { return !c.couldHave(v) })
			slices.SortStableFunc(c.volumes, func(a, b corev1.PersistentVolume) int {
				return a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage())
			})
		}
		claims = append(claims, c)
	}
	return claims, nil
}

// delayingClass returns a claim's class if that binds on the first consumer.
func (r *Runner) delayingClass(ctx context.Context, c *corev1.PersistentVolumeClaim) (*storagev1.StorageClass, error) {
	if c.Spec.StorageClassName == nil || *c.Spec.StorageClassName == "" {
		return nil, nil
	}
	class, err := r.api.StorageV1().StorageClasses().Get(ctx, *c.Spec.StorageClassName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil || *class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer {
		return nil, err
	}
	return class, nil
}

func (c claim) owns(v corev1.PersistentVolume) bool {
	if isBound(c.PersistentVolumeClaim) {
		return v.Name == c.Spec.VolumeName
	}
	ref := v.Spec.ClaimRef
	return ref != nil && ref.Namespace == c.Namespace && ref.Name == c.Name && (ref.UID == "" || ref.UID == c.UID) && c.fitsIn(v)
}

func (c claim) fitsIn(v corev1.PersistentVolume) bool {
	return v.DeletionTimestamp == nil && *v.Spec.VolumeMode == *c.Spec.VolumeMode && v.Spec.Capacity.Storage().Cmp(*c.Spec.Resources.Requests.Storage()) >= 0
}

func (c claim) couldHave(v corev1.PersistentVolume) bool {
	return v.Spec.ClaimRef == nil && v.Spec.StorageClassName == *c.Spec.StorageClassName && c.fitsIn(v) &&
		c.Annotations[selectedNode] == "" && (c.Spec.Selector == nil || selects(c.Spec.Selector, v.Labels)) &&
		!slices.ContainsFunc(c.Spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool { return !slices.Contains(v.Spec.AccessModes, mode) })
}

func liesOn(v *corev1.PersistentVolume, node corev1.Node) bool {
	return v.Spec.NodeAffinity == nil || selectsNode(v.Spec.NodeAffinity.Required, node)
}

func (c claim) volumeOn(node corev1.Node) *corev1.PersistentVolume {
	for _, v := range c.volumes {
		if liesOn(&v, node) {
			return &v
		}
	}
	return nil
}

func (c claim) objectionTo(node corev1.Node) string {
	switch selected := c.Annotations[selectedNode]; {
	case c.volumeOn(node) != nil, c.provisionable && (selected == "" || selected == node.Name):
		return ""
	case isBound(c.PersistentVolumeClaim):
		return "didn't match PersistentVolume's node affinity"
	}
	return "didn't find available persistent volumes to bind"
}

// bindClaims reserves a volume on the node for each claim, or asks for a new one. It succeeds once all are bound.
func (p *pod) bindClaims(ctx context.Context, claims []claim, node corev1.Node) (result error) {
	for _, c := range claims {
		if isBound(c.PersistentVolumeClaim) {
			continue
		}
		var err error
		switch v := c.volumeOn(node); {
		case v == nil && c.Annotations[selectedNode] == "":
			metav1.SetMetaDataAnnotation(&c.ObjectMeta, selectedNode, node.Name)
			_, err = p.runner.core.PersistentVolumeClaims(c.Namespace).Update(ctx, c.PersistentVolumeClaim, metav1.UpdateOptions{})
		case v != nil && v.Spec.ClaimRef == nil:
			v.Spec.ClaimRef = &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: c.Namespace, Name: c.Name, UID: c.UID}
			metav1.SetMetaDataAnnotation(&v.ObjectMeta, "pv.kubernetes.io/bound-by-controller", "yes")
			_, err = p.runner.core.PersistentVolumes().Update(ctx, v, metav1.UpdateOptions{})
		}
		if err != nil {
			return err
		}
		result = errNotYet
	}
	return result
}
