package restore

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// folderName is how k3s names a volume's folder: by the volume, the namespace and the claim.
var folderName = regexp.MustCompile(`^(pvc-[0-9a-f-]{36})_([a-z0-9-]+)_([a-z0-9.-]+)$`)

// survivors gives a hold for each claim whose folder an earlier cluster has left on a node.
func (o Options) survivors(ctx context.Context, record hold.Record, present storage) ([]hold.Claim, error) {
	var folders []machine.Folder
	if o.Survivors != nil {
		var err error
		if folders, err = o.Survivors(ctx); err != nil {
			return nil, err
		}
	}
	var claims []hold.Claim
	matches := map[hold.Claim][]machine.Folder{}
	for _, folder := range folders {
		name := folderName.FindStringSubmatch(path.Base(folder.Path))
		if name == nil || present.hasFolder(folder.Path) {
			continue
		}
		held := hold.Claim{Namespace: name[2], Name: name[3], Reason: hold.Rebuild}
		if claim, _ := present.find(held); !isBound(claim) {
			claims, matches[held] = sets.Add(claims, held), append(matches[held], folder)
		}
	}
	var errs []error
	for _, unknown := range sets.Without(o.Folders, sets.Map(folders, machine.Folder.String)) {
		errs = append(errs, report.Errorf(report.Usage, "--restore-folder %q is not a volume's folder on any node", unknown).
			WithHint("leave it out: `up` then lists the folders that it cannot choose between"))
	}
	for i, held := range claims {
		earlier, _ := record.Find(held.Namespace, held.Name)
		folder, err := o.chooseFolder(ctx, held, matches[held], machine.Folder{Node: earlier.Node, Path: earlier.Folder})
		if errors.Is(err, context.Canceled) {
			return nil, err
		}
		claims[i].Node, claims[i].Folder, errs = folder.Node, folder.Path, append(errs, err)
	}
	return claims, errors.Join(errs...)
}

// chooseFolder does not ask again what an earlier run was told.
func (o Options) chooseFolder(ctx context.Context, held hold.Claim, folders []machine.Folder, earlier machine.Folder) (machine.Folder, error) {
	for _, wanted := range append(slices.Clone(o.Folders), earlier.String()) {
		if folder, found := sets.Find(folders, func(f machine.Folder) bool { return f.String() == wanted || len(folders) == 1 }); found {
			return folder, nil
		}
	}
	slices.SortStableFunc(folders, func(a, b machine.Folder) int { return b.Modified.Compare(a.Modified) })
	i, err := o.Choose.among(ctx, fmt.Sprintf("%d folders on the nodes were volumes of the claim %s", len(folders), held),
		sets.Map(folders, func(f machine.Folder) string { return f.String() + ", changed " + report.Stamp(f.Modified) }),
		"name the one with its data, as in --restore-folder "+folders[0].String())
	return folders[i], err
}

// adoptFolder makes the volume that k3s would have made for a folder, under its old name.
func adoptFolder(ctx plan.WriteContext, cluster *kube.Client, held hold.Claim, claim *corev1.PersistentVolumeClaim) error {
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: folderName.FindStringSubmatch(path.Base(held.Folder))[1], Annotations: map[string]string{
			reservedAnnotation: held.String(), policyAnnotation: string(corev1.PersistentVolumeReclaimRetain),
			"pv.kubernetes.io/provisioned-by": localPath, "local.path.provisioner/selected-node": held.Node,
		}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource:        corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: held.Folder}},
			NodeAffinity:                  &corev1.VolumeNodeAffinity{Required: onNode(held.Node)},
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimRetain,
			Capacity:                      claim.Spec.Resources.Requests,
			AccessModes:                   claim.Spec.AccessModes,
			ClaimRef:                      &corev1.ObjectReference{APIVersion: "v1", Kind: kindClaim, Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		},
	}
	if claim.Spec.StorageClassName != nil {
		volume.Spec.StorageClassName = *claim.Spec.StorageClassName
		class, err := cluster.Get(ctx, "storage.k8s.io/v1", report.Ref{Kind: "StorageClass", Name: volume.Spec.StorageClassName})
		if err != nil {
			return err
		}
		if class != nil && class.Object["provisioner"] == localPath && class.Object["reclaimPolicy"] == string(corev1.PersistentVolumeReclaimDelete) {
			volume.Annotations[policyAnnotation] = string(corev1.PersistentVolumeReclaimDelete)
		}
	}
	return create(ctx, cluster, kindVolume, volume)
}

// localPath is the provisioner of k3s's volumes.
const localPath = "rancher.io/local-path"

func onNode(name string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{name}},
	}}}}
}
