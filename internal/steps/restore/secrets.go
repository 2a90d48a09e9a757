package restore

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Helm adopts an object that has these annotations, and the label that was saved with them.
const (
	releaseName      = "meta.helm.sh/release-name"
	releaseNamespace = "meta.helm.sh/release-namespace"
)

// savedSecrets gives those of the last run. Where a volume is from an earlier
// run, the Secrets of the charts in its namespace are too: a database knows the password of its own day.
func savedSecrets(ctx plan.WriteContext, cluster *kube.Client, from stores, c catalog, claims []hold.Claim, t *tree.Tree) ([]corev1.Secret, error) {
	last, found := c.LatestSecrets()
	if !found {
		return nil, nil
	}
	read := map[string][]corev1.Secret{}
	secretsOf := func(snapshot backup.Snapshot) ([]corev1.Secret, error) {
		if known, found := read[snapshot.ID]; found {
			return known, nil
		}
		origin, err := from.named(c.storeOf[snapshot.ID])
		if err == nil {
			read[snapshot.ID], err = origin.Secrets(snapshot, from.runner(ctx, cluster))
		}
		return read[snapshot.ID], err
	}

	// The newest volume of a namespace decides, since its neighbours may be of claims that are long gone.
	newest := map[string]backup.Snapshot{}
	for _, held := range claims {
		if held.Snapshot != nil && held.Folder == "" && held.Snapshot.Time.After(newest[held.Namespace].Time) {
			newest[held.Namespace] = *held.Snapshot
		}
	}
	releases := sets.Map(t.OfKind(flux.HelmGroup, flux.HelmRelease), t.Release)
	var secrets []corev1.Secret
	for _, namespace := range sets.Keys(newest) {
		sameRun, found := c.SecretsOf(newest[namespace])
		if !found || sameRun.ID == last.ID || !slices.ContainsFunc(releases, func(r tree.Release) bool { return r.TargetNamespace == namespace }) {
			continue
		}
		earlier, err := secretsOf(sameRun)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, sets.Where(earlier, func(s corev1.Secret) bool { return s.Namespace == namespace && isOfChart(s, releases) })...)
	}
	latest, err := secretsOf(last)
	for _, secret := range latest {
		if !slices.ContainsFunc(secrets, func(s corev1.Secret) bool { return refOf(s) == refOf(secret) }) {
			secrets = append(secrets, secret)
		}
	}
	return sets.Where(secrets, func(s corev1.Secret) bool {
		// Of those that Flux has applied, a backup saves only the shells that something else has filled.
		isShell := flux.AppliedBy(s.Labels).Kind == flux.Kustomization
		return (isShell || t.Find("", flux.Secret, s.Namespace, s.Name) == nil) && (isOfChart(s, releases) || mayUse(t, releases, s.Namespace))
	}), err
}

func refOf(secret corev1.Secret) report.Ref { return report.SecretRef(secret.Namespace, secret.Name) }

func isOfChart(secret corev1.Secret, releases []tree.Release) bool {
	return slices.ContainsFunc(releases, func(r tree.Release) bool {
		return r.Name == secret.Annotations[releaseName] && r.TargetNamespace == secret.Annotations[releaseNamespace]
	})
}

// mayUse is false only for a namespace that git is known to have nothing to do with.
func mayUse(t *tree.Tree, releases []tree.Release, namespace string) bool {
	return kube.IsBuiltInNamespace(namespace) || t.Find("", flux.Namespace, "", namespace) != nil ||
		slices.ContainsFunc(t.Kustomizations, func(k *tree.Kustomization) bool { return k.Incomplete }) ||
		slices.ContainsFunc(t.Objects(), func(o *tree.Object) bool { return o.GetNamespace() == namespace }) ||
		slices.ContainsFunc(releases, func(r tree.Release) bool { return r.TargetNamespace == namespace })
}

// putSecrets creates those that are absent, and their namespaces.
func putSecrets(ctx plan.WriteContext, cluster *kube.Client, secrets []corev1.Secret) (writes []report.Change, _ error) {
	put := func(ref report.Ref, object any) error {
		present, err := cluster.Get(ctx, "v1", ref)
		if err != nil || present != nil {
			return err
		}
		writes = append(writes, report.Change{Verb: report.Create, Ref: ref})
		return create(ctx, cluster, ref.Kind, object)
	}
	for _, secret := range secrets {
		err := put(report.Ref{Kind: flux.Namespace, Name: secret.Namespace}, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: secret.Namespace}})
		if err == nil {
			err = put(refOf(secret), &secret)
		}
		if err != nil {
			return writes, err
		}
	}
	return writes, nil
}
