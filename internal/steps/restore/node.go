package restore

import (
	"context"
	"crypto/rand"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

// FoldersOn lists the folders on a node that are volumes of claims.
func FoldersOn(ctx context.Context, cluster *kube.Client, node string) ([]string, error) {
	volumes, err := volumesOn(ctx, cluster, node)
	return sets.Map(volumes, folderOf), err
}

// HoldNode keeps pods off the volumes of a node that has lost its disk, until
// Step has restored them. Call it before the node joins again.
func HoldNode(ctx plan.WriteContext, cluster *kube.Client, node string) error {
	volumes, err := volumesOn(ctx, cluster, node)
	if err != nil || len(volumes) == 0 {
		return err
	}
	var claims []hold.Claim
	_, err = hold.Update(ctx, cluster, func(record *hold.Record) {
		claims = sets.Map(volumes, func(volume *corev1.PersistentVolume) hold.Claim {
			// A restore that was under way has chosen its snapshot already.
			earlier, _ := record.Find(volume.Spec.ClaimRef.Namespace, volume.Spec.ClaimRef.Name)
			return hold.Claim{
				Namespace: volume.Spec.ClaimRef.Namespace, Name: volume.Spec.ClaimRef.Name, Reason: hold.Reflash,
				Snapshot: earlier.Snapshot, Store: earlier.Store, Node: node, Token: rand.Text(),
			}
		})
		record.Put(claims...)
	})
	if err == nil {
		err = hold.AwaitInForce(ctx, cluster)
	}
	for _, held := range claims {
		if err == nil {
			_, err = evict(ctx, cluster, held)
		}
	}
	return err
}

// volumesOn lists the volumes that are folders on a node, and have a claim.
func volumesOn(ctx context.Context, cluster *kube.Client, node string) ([]*corev1.PersistentVolume, error) {
	present, err := readStorage(ctx, cluster)
	if err != nil {
		return nil, err
	}
	var volumes []*corev1.PersistentVolume
	for _, claim := range present.claims {
		held := hold.Claim{Namespace: claim.Namespace, Name: claim.Name}
		_, volume := present.find(held)
		if !isBound(claim) || volume == nil || volume.Spec.ClaimRef == nil || folderOf(volume) == "" || claim.Namespace == backup.Namespace {
			continue
		}
		nodes, err := placesOf(ctx, cluster, held, volume)
		if err != nil {
			return nil, err
		}
		if slices.Contains(nodes, node) {
			volumes = append(volumes, volume)
		}
	}
	return volumes, nil
}

// placesOf lists the nodes that a volume names, or else those that its claim's pods are tied to.
func placesOf(ctx context.Context, cluster *kube.Client, held hold.Claim, volume *corev1.PersistentVolume) ([]string, error) {
	if nodes := nodesOf(volume); len(nodes) > 0 {
		return nodes, nil
	}
	pods, err := podsOf(ctx, cluster, held)
	var nodes []string
	for _, pod := range pods {
		nodes = sets.Union(nodes, []string{pod.Spec.NodeName, pod.Spec.NodeSelector[corev1.LabelHostname]})
	}
	return sets.Without(nodes, []string{""}), err
}
