// Package hold keeps pods off the claims that await their data. A hold is an
// admission policy, so it needs nothing to run and outlasts the command that
// made it. The policy also carries the Record of what is to be restored, from
// which a later run carries on. Start at Read and Update.
package hold

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Reason says why a claim is held, and so how.
type Reason string

// The values appear in JSON output.
const (
	// Rebuild is a claim of a new cluster. It gets a volume, but is not bound to it.
	Rebuild Reason = "rebuild"
	// Reflash is a bound claim whose node has lost its disk. Its pods are refused.
	Reflash Reason = "reflash"
	// Replace is a bound claim whose files `backup restore` replaces. Its pods are refused.
	Replace Reason = "replace"
)

// Claim is a held claim, and what it is to get.
type Claim struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Reason    Reason `json:"reason"`

	// Snapshot is in the store whose Secret has the name Store.
	Snapshot *backup.Snapshot `json:"snapshot,omitempty"`
	Store    string           `json:"store,omitempty"`
	// Token tells this hold of a bound claim from an earlier one, whose Job may still exist.
	Token string `json:"token,omitempty"`
	// At is what the user chose the Snapshot by.
	At string `json:"at,omitempty"`
	// Node and Folder are where the claim's old volume has survived.
	Node   string `json:"node,omitempty"`
	Folder string `json:"folder,omitempty"`

	// Obsolete says that the cluster no longer had the claim at its last backup.
	Obsolete bool `json:"obsolete,omitempty"`
	// Late says that the cluster has turned ready without making the claim.
	Late bool `json:"late,omitempty"`
	// Begun says that a Replace may have changed some of the files.
	Begun bool `json:"begun,omitempty"`
}

// String gives "namespace/name".
func (c Claim) String() string { return c.Namespace + "/" + c.Name }

// Ref names the PersistentVolumeClaim.
func (c Claim) Ref() report.Ref {
	return report.Ref{Kind: "PersistentVolumeClaim", Namespace: c.Namespace, Name: c.Name}
}

// Record is all that a cluster holds. With no Claims, the cluster has no policy.
type Record struct {
	// From is the UID of the cluster whose snapshots a rebuild takes.
	From string `json:"from,omitempty"`
	// Image is that of the restoring Jobs, for a command that cannot read git.
	Image  string  `json:"image,omitempty"`
	Claims []Claim `json:"claims"`
}

// Find looks a claim up.
func (r Record) Find(namespace, name string) (Claim, bool) {
	return sets.Find(r.Claims, func(c Claim) bool { return c.Namespace == namespace && c.Name == name })
}

// Put adds claims, each in the place of any of its name.
func (r *Record) Put(claims ...Claim) {
	r.Drop(claims...)
	r.Claims = append(r.Claims, claims...)
	slices.SortFunc(r.Claims, func(a, b Claim) int { return strings.Compare(a.String(), b.String()) })
}

// Drop removes claims by their names.
func (r *Record) Drop(claims ...Claim) {
	names := sets.Map(claims, Claim.String)
	r.Claims = sets.Where(r.Claims, func(c Claim) bool { return !slices.Contains(names, c.String()) })
}

// Read gives an empty Record for a cluster that holds nothing.
func Read(ctx context.Context, cluster *kube.Client) (Record, error) {
	policy, err := cluster.Get(ctx, api, Policy)
	if err != nil {
		return Record{}, err
	}
	return recordOf(policy)
}

func recordOf(policy *unstructured.Unstructured) (record Record, _ error) {
	if policy == nil {
		return record, nil
	}
	if err := json.Unmarshal([]byte(policy.GetAnnotations()[recordAnnotation]), &record); err != nil {
		return record, report.Errorf(report.Failed, "cannot read which claims the %s holds: %w", Policy, err).
			WithHint("undo the edit of its annotation %s; `%s` lets all apps start on their volumes as they are", recordAnnotation, ByHand)
	}
	return record, nil
}

// Update has edit change the cluster's Record, and returns the new one. The API
// server takes a second to act on it: see AwaitInForce.
func Update(ctx plan.WriteContext, cluster *kube.Client, edit func(*Record)) (record Record, err error) {
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		present, err := cluster.Get(ctx, api, Policy)
		if err != nil {
			return err
		}
		if record, err = recordOf(present); err != nil {
			return err
		}
		edit(&record)
		return write(ctx, cluster, present, record)
	})
	if apierrors.IsConflict(err) {
		err = fmt.Errorf("something else keeps changing the %s: %w", Policy, err)
	}
	return record, err
}

// write makes the binding first and deletes it last, so that a run that is killed
// leaves no Record that is not enforced.
func write(ctx plan.WriteContext, cluster *kube.Client, present *unstructured.Unstructured, record Record) error {
	if len(record.Claims) == 0 {
		if present == nil {
			return nil
		}
		if err := cluster.Delete(ctx, api, Policy); err != nil {
			return err
		}
		return cluster.Delete(ctx, api, Binding)
	}
	if err := cluster.Apply(ctx, binding()); err != nil {
		return err
	}
	wanted := record.policy()
	switch {
	case present == nil:
		return cluster.Create(ctx, wanted)
	case present.GetAnnotations()[recordAnnotation] == record.text():
		return nil
	}
	wanted.SetResourceVersion(present.GetResourceVersion())
	return cluster.MergePatch(ctx, api, Policy, wanted.Object)
}

func (r Record) text() string {
	text, _ := json.Marshal(r) // Strings, numbers and times always encode.
	return string(text)
}
