package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

const backupRestores = "the backup brings it back, if the cluster has it"

// hasBackup reports whether a rebuild restores volumes and Secrets.
func (c *cluster) hasBackup() bool { return !c.opts.WithoutBackup && store.IsNamed(c.tree) }

// backupSaves reports whether the backup would save a Secret that git lacks. It
// leaves out those that Flux fetches or decrypts git with.
func (c *cluster) backupSaves(target id) bool {
	namedBy := func(k kind, field ...string) bool {
		return slices.ContainsFunc(c.byKind[k], func(o *object) bool {
			return o.id.namespace == target.namespace && o.spec().Text(field...) == target.name
		})
	}
	return target.kind == secret && target.namespace != backup.Namespace && c.hasBackup() &&
		!namedBy(kind{Group: flux.SourceGroup, Kind: flux.GitRepository}, "secretRef", "name") && !namedBy(kustomization, "decryption", "secretRef", "name")
}

// fateWithBackup says what a claim holds after a rebuild. body has its metadata and spec.
func fateWithBackup(c *cluster, inNamespace, name string, body nested.Fields) string {
	spec := body.Map("spec")
	fate := fateOf(c, inNamespace, name, spec)
	if !c.hasBackup() {
		return fate
	}
	facts := backup.ClaimFacts{Claim: as[corev1.PersistentVolumeClaim](body)}
	facts.Claim.Namespace = inNamespace
	if pv := staticVolume(c, inNamespace, name, spec); pv != nil {
		facts.Volume = as[corev1.PersistentVolume](pv.body())
	}
	if home := c.find(id{kind: namespace, name: inNamespace}); home != nil {
		facts.Namespace = as[corev1.Namespace](home.body())
	}
	facts.VolSync = slices.ContainsFunc(c.byKind[kind{Group: "volsync.backube", Kind: "ReplicationSource"}], func(o *object) bool {
		return o.id.namespace == inNamespace && o.spec().Text("sourcePVC") == name
	})

	switch reason := backup.LeftAlone(facts); {
	case reason == "" && fate == comesBackEmpty:
		return "comes back from the backup"
	case reason == "":
		return fate + "; if that leaves it empty, it comes back from the backup"
	case reason == backup.Outlives:
		return fate
	default:
		return fate + ", and is not backed up: " + reason.String()
	}
}

// as keeps the fields that decide about a backup. The others may hold variables, which do not convert.
func as[T any](body nested.Fields) *T {
	typed, spec := new(T), body.Map("spec")
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{ // Judging a malformed field is the API server's job.
		"metadata": map[string]any{"annotations": body.Get("metadata", "annotations"), "labels": body.Get("metadata", "labels")},
		"spec":     map[string]any{"volumeMode": spec["volumeMode"], "nfs": spec["nfs"], "csi": spec["csi"], "hostPath": spec["hostPath"]},
	}, typed)
	return typed
}
