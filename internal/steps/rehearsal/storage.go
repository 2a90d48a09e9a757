package rehearsal

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

var (
	// passingVolumes are the types of volume that end with their Pod.
	passingVolumes = []string{"configMap", "downwardAPI", "emptyDir", "image", "projected", "secret"}
	// localProvisioners make an empty folder on a node. They are those of k3s
	// and kind, minikube and Docker Desktop. Any other may reach outside.
	localProvisioners = []string{"rancher.io/local-path", "k8s.io/minikube-hostpath", "docker.io/hostpath"}
)

// Storage is what a cluster has to serve its Pods' claims.
type Storage struct {
	Claims  []corev1.PersistentVolumeClaim
	Volumes []corev1.PersistentVolume
	Classes []storagev1.StorageClass
}

func (s Storage) claim(namespace, name string) *corev1.PersistentVolumeClaim {
	i := slices.IndexFunc(s.Claims, func(c corev1.PersistentVolumeClaim) bool { return c.Namespace == namespace && c.Name == name })
	if i < 0 {
		return nil
	}
	return &s.Claims[i]
}

// reasonToHold gives "" only if a claim has, or will get, a volume that this
// cluster makes for it on one of its own nodes. The reason has no subject.
func (s Storage) reasonToHold(claim *corev1.PersistentVolumeClaim) string {
	own := "pvc-" + string(claim.UID)
	if name := claim.Spec.VolumeName; name != "" && name != own {
		return "uses the static volume " + name
	}
	class := classOf(claim)
	for _, volume := range s.Volumes {
		reserved := volume.Spec.ClaimRef
		matches := reserved == nil && volume.Spec.StorageClassName == class ||
			reserved != nil && reserved.Namespace == claim.Namespace && reserved.Name == claim.Name && (reserved.UID == "" || reserved.UID == claim.UID)
		if matches && claim.Spec.VolumeName == "" && volume.Name != own {
			return "may get the static volume " + volume.Name
		}
	}
	switch i := slices.IndexFunc(s.Classes, func(c storagev1.StorageClass) bool { return c.Name == class }); {
	case class == "":
		return "has no storage class, and so needs a static volume"
	case i < 0:
		return "needs the storage class " + class + ", which this cluster lacks"
	case !slices.Contains(localProvisioners, s.Classes[i].Provisioner):
		return "gets its volume from " + s.Classes[i].Provisioner
	}
	return ""
}

func classOf(claim *corev1.PersistentVolumeClaim) string {
	if class, found := claim.Annotations[corev1.BetaStorageClassAnnotation]; found || claim.Spec.StorageClassName == nil {
		return class
	}
	return *claim.Spec.StorageClassName
}

// claimOf names the claim behind one of a Pod's volumes, or gives "".
func claimOf(pod *corev1.Pod, volume corev1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		return pod.Name + "-" + volume.Name
	}
	return ""
}

// typeOf names a volume's type as a manifest does, such as "nfs". It is "" for
// a type that is newer than this program.
func typeOf(volume corev1.Volume) string {
	var fields map[string]any
	text, _ := json.Marshal(volume.VolumeSource) // A type of the API always encodes.
	_ = json.Unmarshal(text, &fields)
	for name := range fields {
		return name
	}
	return ""
}
