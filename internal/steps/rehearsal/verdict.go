package rehearsal

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// workloadKinds are those by which --include can name Pods.
var workloadKinds = []string{"CronJob", "DaemonSet", "Deployment", "Job", kindPod, "StatefulSet"}

// Origin says where a Pod or a claim comes from.
type Origin struct {
	// Workloads are the Pod and the workloads that own it, the outermost last.
	Workloads []report.Ref
	// Applier is the object of Flux that has applied the outermost owner, if any has.
	Applier report.Ref
	// Native is set for a workload that kube-system had before the cluster's
	// first rehearsal, unless git or Helm can change it.
	Native bool
}

// OriginOf reads a lineage, which is an object followed by its owners, in a
// cluster whose first rehearsal began at since.
func OriginOf(lineage []metav1.PartialObjectMetadata, since time.Time) Origin {
	var origin Origin
	for _, each := range lineage {
		if slices.Contains(workloadKinds, each.Kind) {
			origin.Workloads = append(origin.Workloads, report.Ref{Kind: each.Kind, Namespace: each.Namespace, Name: each.Name})
		}
		origin.Applier = cmp.Or(flux.AppliedBy(each.Labels), origin.Applier)
	}
	outermost := lineage[len(lineage)-1]
	origin.Native = outermost.CreationTimestamp.Time.Before(since) && outermost.Namespace == metav1.NamespaceSystem &&
		slices.Contains(workloadKinds, outermost.Kind) && origin.Applier.Name == "" && outermost.Labels["app.kubernetes.io/managed-by"] != "Helm"
	return origin
}

// isIncluded reports whether something may reach whatever it would on the real cluster.
func (r Rules) isIncluded(origin Origin) bool {
	return origin.Native || slices.ContainsFunc(r.Included, func(ref report.Ref) bool {
		return ref == origin.Applier || slices.Contains(origin.Workloads, ref)
	})
}

// Verdict is what becomes of a Pod. The zero value starts it with no network
// beyond the cluster.
type Verdict struct {
	// Open starts it with all of the network.
	Open bool
	// Held says why it does not start.
	Held string
	// Missing names a claim that has to exist before the Pod can be judged.
	Missing string
}

// Judge decides on a Pod. enforced says that the cluster was seen to enforce NetworkPolicies.
func (r Rules) Judge(pod *corev1.Pod, origin Origin, storage Storage, enforced bool) Verdict {
	if pod.Namespace == backup.Namespace { // Not even --include releases it.
		return Verdict{Held: "it would write to the store of the real backups"}
	}
	if r.isIncluded(origin) {
		return Verdict{Open: true}
	}
	var missing string
	for _, volume := range pod.Spec.Volumes {
		name := claimOf(pod, volume)
		switch claim := storage.claim(pod.Namespace, name); {
		case name == "" && !slices.Contains(passingVolumes, typeOf(volume)):
			return Verdict{Held: fmt.Sprintf("it mounts the %s volume %s", cmp.Or(typeOf(volume), "unknown"), volume.Name)}
		case name == "":
		case claim == nil || claim.DeletionTimestamp != nil:
			missing = name
		case storage.reasonToHold(claim) != "":
			return Verdict{Held: "its claim " + name + " " + storage.reasonToHold(claim)}
		}
	}
	isFlux := origin.Applier.Kind == kindInstance
	switch escape := wayAroundPolicies(pod); {
	case escape != "" && !isFlux:
		return Verdict{Held: escape}
	case missing != "":
		return Verdict{Missing: missing}
	case !enforced && !isFlux:
		return Verdict{Held: "this cluster cannot close its network"}
	}
	return Verdict{Open: isFlux}
}

// wayAroundPolicies says how a Pod gets at a network or a disk that no
// NetworkPolicy or volume accounts for, or gives "".
func wayAroundPolicies(pod *corev1.Pod) string {
	switch {
	case pod.Spec.HostNetwork:
		return "it uses the host's network"
	case pod.Spec.HostPID:
		return "it shares the host's processes"
	case pod.Annotations["k8s.v1.cni.cncf.io/networks"]+pod.Annotations["v1.multus-cni.io/default-network"] != "":
		return "it joins another network through Multus"
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if security := container.SecurityContext; security != nil && security.Privileged != nil && *security.Privileged {
			return "its container " + container.Name + " is privileged"
		}
		if slices.ContainsFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 }) {
			return "it takes a port of the host's network"
		}
	}
	return ""
}

// Step is what the Gatekeeper does to a Pod.
type Step int

// The steps. Stop deletes a Pod that an earlier verdict let through, so that its
// owner makes a new one behind the gate.
const (
	Leave Step = iota
	Start
	Stop
	MarkHeld
	MarkUnschedulable
)

// nextStep gives what a Pod still needs to be in line with its verdict.
func nextStep(pod *corev1.Pod, verdict Verdict) Step {
	if !isGated(pod) {
		running := pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
		if running && (verdict.Held != "" || verdict.Open != (pod.Labels[networkLabel] == open)) {
			return Stop
		}
		return Leave
	}
	switch {
	case verdict.Held+verdict.Missing == "":
		return Start
	case verdict.Held != "" && pod.Annotations[heldAnnotation] != verdict.Held:
		return MarkHeld
	case verdict.Missing != "" && (pod.Annotations[heldAnnotation] != "" ||
		!slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Message == unschedulable(verdict).Message })):
		return MarkUnschedulable
	}
	return Leave
}

func isGated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: gate})
}

// unschedulable is what the scheduler would say of a missing claim, if it got to see the Pod.
func unschedulable(verdict Verdict) corev1.PodCondition {
	return corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
		Message: fmt.Sprintf("persistentvolumeclaim %q not found", verdict.Missing)}
}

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
