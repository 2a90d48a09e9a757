package backup

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Reason is why a claim got no snapshot. A Cause is one too.
type Reason string

// Why a claim is left alone. Only a run can tell Unbound and Unmounted.
const (
	OptedOut      Reason = "opted-out"
	Own           Reason = "own"
	Block         Reason = "block"
	CloudNativePG Reason = "cloudnative-pg"
	VolSync       Reason = "volsync"
	Ephemeral     Reason = "ephemeral"
	Restoring     Reason = "restoring"
	Outlives      Reason = "outlives"
	NotAFolder    Reason = "not-a-folder"
	Unbound       Reason = "unbound"
	Unmounted     Reason = "unmounted"
)

// Why a claim that should have a snapshot got none.
const (
	NodeDown          Reason = "node-down"
	WorkerFailed      Reason = "worker"
	Unreadable        Reason = "unreadable"
	UnfinishedRestore Reason = "unfinished-restore"
	KeptChanging      Reason = "kept-changing"
	TooBusy           Reason = "too-busy"
	NotPaused         Reason = "not-paused"
	Unfinished        Reason = "unfinished"
)

const settleForLive = "if a copy that is not of one instant will do, annotate the claim with " + Annotation + "=live"

var reasons = map[Reason]struct{ text, hint string }{
	OptedOut:      {text: "the annotation " + Annotation + " opts it out"},
	Own:           {text: "it belongs to a restore"},
	Block:         {text: "it is a block device, and has no files"},
	CloudNativePG: {text: "CloudNativePG manages it, and backs it up if its Cluster says so"},
	VolSync:       {text: "VolSync backs it up"},
	Ephemeral:     {text: "it goes when its pod does"},
	Restoring:     {text: "it awaits its restore"},
	Outlives:      {text: "it is a share that was set up by hand, and outlives the cluster"},
	NotAFolder:    {text: "its volume is not a folder"},
	Unbound:       {text: "it has no volume yet"},
	Unmounted:     {text: "no running pod mounts it, so its files are on no known node"},

	NodeDown:          {"its node is down", "bring the node back, and run `pilotlight backup now`"},
	WorkerFailed:      {"the pod that backs it up did not finish", "see the events in the namespace " + Namespace + ", and run `pilotlight backup now`"},
	Unreadable:        {"some of its files cannot be read or copied", "check the node's disk, with dmesg"},
	UnfinishedRestore: {"it holds an unfinished restore", "run the restore again; or, to keep what is there, delete the file " + Marker + " in the volume"},
	KeptChanging:      {"its files never stood still", settleForLive},
	TooBusy:           {"too much changes in it", "schedule the backup for a quieter hour; or, " + settleForLive},
	NotPaused:         {"its pods could not be paused", "run `pilotlight backup now`; or, " + settleForLive},
	Unfinished:        {"the run ended before it had a good snapshot", "run `pilotlight backup now`"},
}

// String is a clause about the claim.
func (r Reason) String() string { return cmp.Or(reasons[r].text, causes[Cause(r)].fault, string(r)) }

// Hint is the next step for a claim that has failed.
func (r Reason) Hint() string {
	return cmp.Or(reasons[r].hint, causes[Cause(r)].hint, causes[Other].hint)
}

// ClaimFacts is a claim and what surrounds it, in git or in a cluster.
type ClaimFacts struct {
	Claim *corev1.PersistentVolumeClaim
	// Volume and Namespace may be nil.
	Volume    *corev1.PersistentVolume
	Namespace *corev1.Namespace
	// VolSync says that a ReplicationSource names the claim.
	VolSync bool
}

// LeftAlone says why a claim is not backed up, or gives "". scripts/plan.jq has the same rule.
func LeftAlone(facts ClaimFacts) Reason {
	claim, volume := facts.Claim, cmp.Or(facts.Volume, &corev1.PersistentVolume{})
	_, restoring := claim.Annotations[RestoringAnnotation]
	_, provisioned := volume.Annotations["pv.kubernetes.io/provisioned-by"]
	driver := cmp.Or(volume.Spec.CSI, &corev1.CSIPersistentVolumeSource{}).Driver
	switch hostPath := volume.Spec.HostPath; {
	case claim.Namespace == Namespace:
		return Own
	case strings.EqualFold(cmp.Or(claim.Annotations[Annotation], cmp.Or(facts.Namespace, &corev1.Namespace{}).Annotations[Annotation]), "false"):
		return OptedOut
	case claim.Spec.VolumeMode != nil && *claim.Spec.VolumeMode == corev1.PersistentVolumeBlock:
		return Block
	case claim.Labels["cnpg.io/cluster"] != "":
		return CloudNativePG
	case facts.VolSync, claim.Labels["app.kubernetes.io/created-by"] == "volsync":
		return VolSync
	case slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Pod" }):
		return Ephemeral
	case restoring:
		return Restoring
	case !provisioned && (volume.Spec.NFS != nil || strings.Contains(driver, "nfs") || strings.Contains(driver, "smb")):
		return Outlives
	case hostPath != nil && hostPath.Type != nil && !slices.Contains(folderTypes, *hostPath.Type):
		return NotAFolder
	}
	return ""
}

var folderTypes = []corev1.HostPathType{corev1.HostPathUnset, corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate}
