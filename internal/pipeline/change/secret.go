package change

import (
	"bytes"
	"context"
	"encoding/base64"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Secret sets some values of a Secret, and removes those that are nil. The other
// keys of present, which is the cluster's copy or nil, stay, whoever wrote them.
func Secret(cluster *kube.Client, ref report.Ref, present *corev1.Secret, values map[string][]byte) plan.Plan {
	return SecretAs(kube.FieldManager, cluster, ref, present, values)
}

// SecretAs is Secret with the field manager for a Secret that exists.
func SecretAs(manager string, cluster *kube.Client, ref report.Ref, present *corev1.Secret, values map[string][]byte) plan.Plan {
	write := report.Change{Verb: report.Update, Ref: ref}
	if present == nil {
		write.Verb, present = report.Create, &corev1.Secret{}
	}
	data := map[string]any{}
	for _, key := range sets.Keys(values) {
		old, found := present.Data[key]
		switch value := values[key]; {
		case value == nil && found:
			data[key], write.Diff = nil, write.Diff+"-"+key+": ***\n"
		case value == nil, found && bytes.Equal(old, value):
		case found:
			data[key], write.Diff = base64.StdEncoding.EncodeToString(value), write.Diff+"-"+key+": ***\n+"+key+": *** (changed)\n"
		default:
			data[key], write.Diff = base64.StdEncoding.EncodeToString(value), write.Diff+"+"+key+": ***\n"
		}
	}
	if write.Verb == report.Update && len(data) == 0 {
		return nil
	}
	return plan.Plan{{Title: "Write " + ref.String(), Writes: []report.Change{write}, Apply: func(ctx plan.WriteContext) error {
		if write.Verb == report.Update {
			return cluster.MergePatchAs(ctx, manager, "v1", ref, map[string]any{"data": data})
		}
		secret := kube.Stub("v1", ref)
		secret.Object["data"] = data
		return cluster.Apply(ctx, secret)
	}}}
}

// SecretFromGit seeds a Secret that git defines. One that Flux manages is Flux's
// to mend, unless it is stuck for want of this very Secret.
func SecretFromGit(ctx context.Context, s *pipeline.Snapshot, secret *tree.Object, fluxIsStuck bool) (plan.Plan, error) {
	ref := secret.Ref()
	present, err := s.Cluster.Secret(ctx, ref.Namespace, ref.Name)
	switch {
	case err != nil:
		return nil, err
	case present == nil:
		return Apply(ctx, s, "Write "+ref.String(), secret.Unstructured)
	case secret.Owner == nil, kube.ManagedByFlux(present) && !fluxIsStuck:
		// A file outside the tree only ever gets a cluster started.
		return nil, nil
	}
	return Secret(s.Cluster, ref, present, nested.Bytes(secret.Unstructured)), nil
}

// MissingSecret is the refusal for a Secret that there is nothing to seed from.
func MissingSecret(ref report.Ref, purpose string) error {
	return report.Errorf(report.Refused, "Flux needs the %s to %s, and neither git nor the cluster has it", ref, purpose).
		WithHint("commit it with `pilotlight secrets set`, which needs no cluster, or create it in the cluster with kubectl")
}
