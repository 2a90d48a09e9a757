package restore

import (
	"bytes"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/deliver"
)

// A chart whose install times out on a held claim is uninstalled with its saved
// Secrets, and generates new passwords at its next try. So each such Secret has a
// spare in the add-on's namespace until its HelmRelease is ready.
const (
	spareType corev1.SecretType = "pilotlight.sh/spare"
	// These annotations of a spare name its Secret, and the UID that it had when it was last seen to be right.
	spareNamespace = "pilotlight.sh/secret-namespace"
	spareName      = "pilotlight.sh/secret-name"
	spareUID       = "pilotlight.sh/secret-uid"

	// putBackAnnotation is on a Secret whose values differ from its release's record.
	putBackAnnotation = "pilotlight.sh/put-back"
	driftAnnotation   = flux.HelmGroup + "/driftDetection"
	forceAnnotation   = "reconcile.fluxcd.io/forceAt"
	// forceToken is the same for all the Secrets of a release, so that one upgrade does for them all.
	forceToken = "restored"
)

type spare struct{ *corev1.Secret }

// keepSpare copies the cluster's Secret, if a HelmRelease has made the saved one.
func keepSpare(ctx plan.WriteContext, cluster *kube.Client, saved corev1.Secret) error {
	release := flux.AppliedBy(saved.Labels)
	if release.Kind != flux.HelmRelease {
		return nil
	}
	live, err := cluster.Secret(ctx, saved.Namespace, saved.Name)
	if live == nil {
		return err
	}
	return create(ctx, cluster, flux.Secret, &corev1.Secret{Type: spareType, Data: live.Data, ObjectMeta: metav1.ObjectMeta{
		Namespace: backup.Namespace, Name: "spare-" + digest(saved.Namespace, saved.Name), Annotations: map[string]string{
			spareNamespace: saved.Namespace, spareName: saved.Name, spareUID: string(live.UID),
			flux.HelmGroup + "/namespace": release.Namespace, flux.HelmGroup + "/name": release.Name,
		},
	}})
}

// needsSpares reports whether a claim's chart may be in its first install.
func needsSpares(held hold.Claim) bool { return held.Reason == hold.Rebuild && !held.Late }

func readSpares(ctx context.Context, cluster *kube.Client) ([]spare, error) {
	all, err := list[corev1.Secret](ctx, cluster, "v1", flux.Secret, backup.Namespace)
	return sets.Map(sets.Where(all, func(s *corev1.Secret) bool { return s.Type == spareType }), func(s *corev1.Secret) spare { return spare{s} }), err
}

// dropSpares deletes them all, unless a claim still needs them.
func dropSpares(ctx plan.WriteContext, cluster *kube.Client) error {
	record, err := hold.Read(ctx, cluster)
	if err != nil || slices.ContainsFunc(record.Claims, needsSpares) {
		return err
	}
	spares, err := readSpares(ctx, cluster)
	for _, each := range spares {
		if err == nil {
			err = cluster.Delete(ctx, "v1", refOf(*each.Secret))
		}
	}
	return err
}

// guard keeps the saved values in the Secrets of a namespace, or of all, and notes which still need their spare.
func (r *restorer) guard(ctx plan.WriteContext, only string) error {
	if r.guarded == nil {
		return nil
	}
	spares, err := readSpares(ctx, r.cluster)
	maps.DeleteFunc(r.guarded, func(namespace string, _ standing) bool { return only == "" || only == namespace })
	for _, each := range spares {
		if namespace := each.Annotations[spareNamespace]; err == nil && (only == "" || only == namespace) {
			var stands standing
			if stands, err = r.guardOne(ctx, each); stands != finished && r.guarded[namespace] != moving {
				r.guarded[namespace] = stands
			}
		}
	}
	return err
}

func (r *restorer) guardOne(ctx plan.WriteContext, s spare) (standing, error) {
	// The release is read first: once it is ready, it deletes the Secret no more.
	release, err := r.cluster.Get(ctx, flux.HelmAPI, flux.AppliedBy(s.Annotations))
	if err != nil {
		return settling, err
	}
	live, err := r.cluster.Secret(ctx, s.Annotations[spareNamespace], s.Annotations[spareName])
	if err != nil || live == nil {
		return settling, err
	}
	isPutBack := live.Annotations[putBackAnnotation] != ""
	switch {
	case string(live.UID) != s.Annotations[spareUID] && !isPutBack && s.differsFrom(live):
		r.events.Say(report.Info, "Helm has made the %s anew, so it gets its saved values again", refOf(*live))
		if err := s.putBack(ctx, r.cluster, live); err != nil {
			return moving, err
		}
		return r.guardOne(ctx, s)
	case string(live.UID) != s.Annotations[spareUID]:
		if isPutBack {
			err = restartReaders(ctx, r.cluster, live)
		}
		if err == nil {
			err = patch(ctx, r.cluster, refOf(*s.Secret), annotations(fields{spareUID: live.UID}))
		}
		return moving, err
	case !isPutBack && s.differsFrom(live): // The chart has seen the saved values, and wants others.
		return moving, patch(ctx, r.cluster, refOf(*s.Secret), fields{"data": live.Data})
	case release == nil || !kube.IsReady(release):
		return settling, nil
	case isPutBack && !nested.Bool(release, "spec", "suspend") && nested.Text(release, "status", "lastHandledForceAt") != forceToken:
		return moving, r.renderAgain(ctx, release)
	case isPutBack:
		err = patch(ctx, r.cluster, refOf(*live), annotations(fields{putBackAnnotation: nil, driftAnnotation: nil}))
	}
	if err != nil {
		return moving, err
	}
	return finished, r.cluster.Delete(ctx, "v1", refOf(*s.Secret))
}

func (s spare) differsFrom(live *corev1.Secret) bool {
	for key, value := range live.Data {
		if saved, found := s.Data[key]; found && !bytes.Equal(saved, value) {
			return true
		}
	}
	return false
}

// putBack keeps drift detection from undoing it.
func (s spare) putBack(ctx plan.WriteContext, cluster *kube.Client, live *corev1.Secret) error {
	marks := map[string]string{putBackAnnotation: "true", driftAnnotation: "disabled"}
	values := maps.Clone(live.Data)
	maps.Copy(values, s.Data)
	if live.Immutable == nil || !*live.Immutable {
		return patch(ctx, cluster, refOf(*live), fields{"metadata": fields{"annotations": marks, "resourceVersion": live.ResourceVersion}, "data": values})
	}
	maps.Copy(marks, live.Annotations)
	if err := cluster.Delete(ctx, "v1", refOf(*live)); err != nil {
		return err
	}
	return create(ctx, cluster, flux.Secret, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: live.Namespace, Name: live.Name, Labels: live.Labels, Annotations: marks},
		Type:       live.Type, Immutable: live.Immutable, Data: values,
	})
}

// restartReaders replaces the pods that may have started with the values that Helm made up.
func restartReaders(ctx plan.WriteContext, cluster *kube.Client, secret *corev1.Secret) error {
	pods, err := list[corev1.Pod](ctx, cluster, "v1", "Pod", secret.Namespace)
	for _, pod := range pods {
		if err == nil && pod.Spec.NodeName != "" && !hasEnded(pod) && metav1.GetControllerOf(pod) != nil && deliver.UsesSecret(&pod.Spec, secret.Name) {
			err = cluster.Delete(ctx, "v1", report.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name})
		}
	}
	return err
}

// renderAgain has Helm upgrade a release, which then finds the saved values and records them.
func (r *restorer) renderAgain(ctx plan.WriteContext, release *unstructured.Unstructured) error {
	if release.GetAnnotations()[forceAnnotation] == forceToken {
		return nil
	}
	r.released++
	return r.cluster.MergePatchAs(ctx, fieldManager, flux.HelmAPI, kube.RefOf(release),
		annotations(fields{forceAnnotation: forceToken, "reconcile.fluxcd.io/requestedAt": forceToken}))
}
