package bootstrap

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/gotk"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// planFlux starts the Flux that git defines.
func (u *up) planFlux(ctx context.Context) (plan.Plan, error) {
	switch t := u.draft.Tree(); {
	case t.Instance != nil && syncsItself(t):
		instance, err := u.planInstance(ctx, t.Instance)
		root, rootErr := u.planSeed(ctx, "Apply the root Kustomization and its source", plain([]*tree.Object{t.Root.Source, t.Root.Definition}))
		return plan.Sequence(instance, u.afterCRDs(root, "gitrepositories."+tree.SourceGroup, "kustomizations."+tree.KustomizeGroup)), errors.Join(err, rootErr)
	case t.Instance != nil:
		return u.planInstance(ctx, t.Instance)
	case t.Classic != nil:
		return u.planClassic(ctx)
	}
	return nil, nil
}

// planInstance does not wait for the operator's readiness probe: the instance
// only needs its CRD, and the operator finds it the moment that it starts.
func (u *up) planInstance(ctx context.Context, instance *tree.Instance) (plan.Plan, error) {
	var changes plan.Plan
	var err error
	switch live := u.live.instance; {
	case instance.Source.GetKind() == kindHelmRelease:
		changes, err = u.planRelease(ctx, "the FluxInstance", u.draft.Tree().Release(instance.Source))
	case live == nil || !kube.ManagedByFlux(live) || !u.live.syncing() || !sameAccess(live, instance.Unstructured):
		changes, err = u.planApply(ctx, "Apply the FluxInstance", instance.Unstructured)
	}
	if len(changes) == 0 {
		repair, repairErr := u.planInstanceRepair()
		handOver, handOverErr := u.planReleaseRepair(ctx)
		return plan.Sequence(repair, handOver), errors.Join(err, repairErr, handOverErr)
	}
	return u.afterCRDs(changes, instanceCRD), err
}

// afterCRDs makes changes wait until the kinds that they write are served.
func (u *up) afterCRDs(changes plan.Plan, crds ...string) plan.Plan {
	for _, change := range changes {
		apply := change.Apply
		change.Apply = func(ctx context.Context) error {
			for _, crd := range crds {
				if err := u.cluster.AwaitCRD(ctx, crd); err != nil {
					return err
				}
			}
			return apply(ctx)
		}
	}
	return changes
}

// syncsItself reports whether git has the root and its source as objects of its
// own, beside an instance that generates neither.
func syncsItself(t *tree.Tree) bool {
	return t.Instance != nil && text(t.Instance.Unstructured, "spec", "sync", "url") == "" && t.Root.Definition.Owner != nil && t.Root.Source.Owner != nil
}

// sameAccess compares how two instances reach git. Flux cannot fetch the commit
// that tells it how to fetch.
func sameAccess(a, b *unstructured.Unstructured) bool {
	return !slices.ContainsFunc([]string{"url", "pullSecret", "provider"}, func(field string) bool {
		return text(a, "spec", "sync", field) != text(b, "spec", "sync", field)
	})
}

// planInstanceRepair wakes the operator when a part of Flux has been deleted. It
// would notice by itself only at its next turn, which is an hour away.
func (u *up) planInstanceRepair() (plan.Plan, error) {
	instance := u.live.instance
	if instance == nil || !kube.IsReady(instance) {
		return nil, nil
	}
	if text(instance, "metadata", "annotations", tree.OperatorGroup+"/reconcile") == "disabled" {
		return nil, nil
	}
	whole := syncsItself(u.draft.Tree()) || u.live.root != nil && (u.live.source != nil || !u.followsGit())
	for _, component := range entries(instance, "status", "components") {
		whole = whole && u.live.has(text(component, "name"))
	}
	served, err := u.cluster.Resources()
	for _, entry := range entries(instance, "status", "inventory", "entries") {
		if crd, found := strings.CutSuffix(text(entry, "id"), "_apiextensions.k8s.io_"+kindCRD); found {
			whole = whole && served[strings.TrimPrefix(crd, "_")]
		}
	}
	if whole || err != nil {
		return nil, err
	}
	return u.planRequest("Ask the operator to restore Flux", instance, false), nil
}

// planReleaseRepair has Flux clear a revision of the operator that someone's
// helm command left pending or failed while the HelmRelease still says Ready.
func (u *up) planReleaseRepair(ctx context.Context) (plan.Plan, error) {
	release, found := operatorRelease(u.draft.Tree())
	if !found {
		return nil, nil
	}
	owner, err := u.cluster.Get(ctx, helmAPI, kube.RefOf(release.Object.Unstructured))
	if err != nil || owner == nil || !kube.IsReady(owner) {
		return nil, err
	}
	state, err := helm.New(u.cluster).Inspect(ctx, release.Name, release.StorageNamespace)
	if err != nil || state == nil || state.Status != helm.Pending && state.Status != helm.Failed {
		return nil, err
	}
	u.say(report.Info, "an earlier operation on the operator's release was cut short or failed; Flux will clear it")
	return u.planRequest("Ask Flux to mend the operator's release", owner, true), nil
}

// planRequest asks a controller to look at an object again, as `flux reconcile`
// does, and waits until it has, so that an old Ready is not taken for a new one.
func (u *up) planRequest(title string, object *unstructured.Unstructured, reset bool) plan.Plan {
	ref := kube.RefOf(object)
	return plan.Plan{{Title: title, Writes: []Change{{Verb: report.Update, Ref: ref}}, Apply: func(ctx context.Context) error {
		token := time.Now().Format(time.RFC3339Nano)
		annotations := map[string]string{"reconcile.fluxcd.io/requestedAt": token}
		if reset {
			annotations["reconcile.fluxcd.io/resetAt"] = token
		}
		if err := u.cluster.MergePatch(ctx, object.GetAPIVersion(), ref, map[string]any{"metadata": map[string]any{"annotations": annotations}}); err != nil {
			return err
		}
		return u.cluster.Await(ctx, object.GetAPIVersion(), ref, func(live *unstructured.Unstructured) (bool, error) {
			return live == nil || !kube.IsReady(live) || text(live, "status", "lastHandledReconcileAt") == token, nil
		})
	}}}
}

// planClassic recovers a `flux bootstrap` repository from its own files.
func (u *up) planClassic(ctx context.Context) (plan.Plan, error) {
	if u.live.instance != nil {
		u.warn("the Flux Operator runs this cluster, but git still has the files of `flux bootstrap`", "finish the move with `pilotlight up --migrate`")
		return nil, nil
	}
	u.say(report.Info, "git defines Flux as `flux bootstrap` does, and it is run that way; `pilotlight up --migrate` moves it to the operator")
	t := u.draft.Tree()
	companions := slices.DeleteFunc(gotk.Companions(t), func(object *tree.Object) bool {
		return object.Sealed || object.GetAPIVersion() != "v1" || object.GetNamespace() != t.Root.Namespace
	})
	return u.planSeed(ctx, "Install Flux from "+t.Classic.Dir, plain(slices.Concat(gotk.Objects(t), companions)))
}

// planSeed applies the objects of the tree that Flux cannot apply by itself:
// those that are missing and, while it does not run, those that differ.
func (u *up) planSeed(ctx context.Context, title string, objects []*unstructured.Unstructured) (plan.Plan, error) {
	live, err := getAll(ctx, u.cluster, objects)
	if err != nil {
		return nil, err
	}
	var needed []*unstructured.Unstructured
	for i, object := range objects {
		seededElsewhere := object.GetKind() == kindNamespace && object.GetName() == u.draft.Tree().Root.Namespace
		if !seededElsewhere && (live[i] == nil || !u.live.syncing()) {
			needed = append(needed, object)
		}
	}
	return u.planApply(ctx, title, needed...)
}

// planApply applies those of the objects that differ from the cluster's.
func (u *up) planApply(ctx context.Context, title string, objects ...*unstructured.Unstructured) (plan.Plan, error) {
	change := &plan.Change{Title: title}
	var differing []*unstructured.Unstructured
	for _, object := range objects {
		write, err := u.cluster.Diff(ctx, object)
		if err != nil {
			return nil, err
		}
		if write == nil {
			continue
		}
		// Thousands of lines that git already shows would bury the plan.
		if write.Verb == report.Create && len(objects) > 1 || u.mayHoldSecret(object) {
			write.Diff = ""
		}
		change.Writes, differing = append(change.Writes, *write), append(differing, object)
	}
	if len(differing) == 0 {
		return nil, nil
	}
	change.Apply = func(ctx context.Context) error { return u.cluster.Apply(ctx, differing...) }
	return plan.Plan{change}, nil
}

// mayHoldSecret reports whether an object that no diff masks may have a value
// from ciphertext, or from a Secret's variables.
func (u *up) mayHoldSecret(object *unstructured.Unstructured) bool {
	kind := object.GroupVersionKind()
	inGit := u.draft.Tree().Find(kind.Group, kind.Kind, object.GetNamespace(), object.GetName())
	if inGit == nil || kind.Kind == kindSecret {
		return false
	}
	postBuild := inGit.Owner.Spec.PostBuild
	return inGit.Encrypted || postBuild != nil && slices.ContainsFunc(postBuild.SubstituteFrom, func(from kustomizev1.SubstituteReference) bool {
		return from.Kind == kindSecret
	})
}
