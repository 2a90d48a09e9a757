package bootstrap

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// planOperator installs the operator as git defines it, or mends what is left of it.
func (u *up) planOperator(ctx context.Context) (plan.Plan, error) {
	t := u.draft.Tree()
	var install plan.Plan
	var err error
	if release, found := operatorRelease(t); found {
		install, err = u.planRelease(ctx, "the Flux Operator", release)
	} else {
		install, err = u.planSeed(ctx, "Install the Flux Operator", plain(operatorManifests(t)))
	}
	return plan.Sequence(u.planOperatorStart(), install), err
}

// planOperatorStart undoes a scale to zero. The chart sets no replicas, so
// neither an upgrade nor drift detection would.
func (u *up) planOperatorStart() plan.Plan {
	operator := u.liveOperator()
	if operator == nil || u.live.has(operator.GetName()) || u.draft.Tree().Instance == nil {
		return nil
	}
	ref := kube.RefOf(operator)
	return plan.Plan{{Title: "Start the Flux Operator", Writes: []Change{{Verb: report.Update, Ref: ref}}, Apply: func(ctx context.Context) error {
		return u.cluster.MergePatch(ctx, operator.GetAPIVersion(), ref, map[string]any{"spec": map[string]any{"replicas": 1}})
	}}}
}

// planRelease brings up a release that has to run before helm-controller can.
// Once Flux owns it, no revision is written: Flux would only undo it.
func (u *up) planRelease(ctx context.Context, name string, release tree.Release) (plan.Plan, error) {
	ref := kube.RefOf(release.Object.Unstructured)
	var state *helm.State
	var owner *unstructured.Unstructured
	if err := together(
		func() (err error) {
			state, err = helm.New(u.cluster).Inspect(ctx, release.Name, release.StorageNamespace)
			return err
		},
		func() (err error) {
			owner, err = u.cluster.Get(ctx, helmAPI, ref)
			return err
		},
	); err != nil {
		return nil, err
	}
	if state == nil || state.Status == helm.Uninstalled {
		return u.planInstall(ctx, name, release, state)
	}

	if len(entries(owner, "status", "history")) > 0 || owner != nil && u.live.has("helm-controller") {
		u.say(report.Info, "Flux manages %s, at %s, through %s", name, state.ChartVersion, ref)
		return u.planRestore(ctx, name, state)
	}
	if state.Status == helm.Deployed {
		values, err := u.draft.Tree().Values(release.Object)
		if err != nil || sameValues(values, state.Values) && !versionDiffers(release.Version, state.ChartVersion) {
			return u.planRestore(ctx, name, state)
		}
	}
	return u.planInstall(ctx, name, release, state)
}

func sameValues(a, b map[string]any) bool {
	textA, errA := json.Marshal(a)
	textB, errB := json.Marshal(b)
	return len(a)+len(b) == 0 || errA == nil && errB == nil && string(textA) == string(textB)
}

// versionDiffers is false for a range, which Flux settles at the hand-over.
func versionDiffers(wanted, installed string) bool {
	return versions.Exact(wanted) != nil && !versions.Equal(wanted, installed)
}

func (u *up) planRestore(ctx context.Context, name string, state *helm.State) (plan.Plan, error) {
	live, err := getAll(ctx, u.cluster, state.Objects)
	if err != nil {
		return nil, err
	}
	restore := &plan.Change{Title: "Restore " + name}
	var missing []*unstructured.Unstructured
	for i, object := range state.Objects {
		if live[i] == nil {
			missing = append(missing, object)
			restore.Writes = append(restore.Writes, Change{Verb: report.Create, Ref: kube.RefOf(object)})
		}
	}
	if len(missing) == 0 {
		return nil, nil
	}
	restore.Apply = func(ctx context.Context) error { return helm.New(u.cluster).Restore(ctx, state, missing) }
	return plan.Plan{restore}, nil
}

func (u *up) planInstall(ctx context.Context, name string, release tree.Release, state *helm.State) (plan.Plan, error) {
	wanted, err := u.helmRelease(ctx, release)
	if err != nil {
		return nil, err
	}
	objects, err := helm.New(u.cluster).Render(ctx, wanted)
	if err != nil {
		return nil, err
	}
	version := wanted.Chart.Version()
	change := Change{Verb: report.Create, Ref: report.Ref{Kind: "Release", Namespace: release.TargetNamespace, Name: release.Name}}
	change.Diff = fmt.Sprintf("+chart: %s %s\n", wanted.Chart.Name(), version)
	installed := ""
	if state != nil && state.Status != helm.Uninstalled {
		installed = state.ChartVersion
		change.Verb, change.Diff = report.Update, fmt.Sprintf("-chart: %s %s (%s)\n%s", wanted.Chart.Name(), installed, state.Status, change.Diff)
		if state.Status == helm.Pending {
			u.say(report.Info, "an earlier install of %s was cut short; its abandoned revision will be cleared", name)
		}
	}
	if installed = cmp.Or(installed, u.installedOperatorVersion()); wanted.Chart.Name() == operatorName && versions.Less(version, installed) && u.operatorChart.Version == "" {
		err = report.Errorf(report.Refused, "this would downgrade %s from %s to %s", name, installed, version).
			WithHint("say which to run with --operator-version, and add --update if git is to change")
	}
	return plan.Plan{{
		Title:  "Install " + name,
		Writes: []Change{change},
		Apply:  func(ctx context.Context) error { return helm.New(u.cluster).Install(ctx, wanted) },
	}}, errors.Join(err, u.guardChart(name, release, objects), u.guardKinds(name, release, objects))
}

// guardChart refuses a chart that would leave the cluster with no FluxInstance
// kind, as one at a mistyped address does.
func (u *up) guardChart(name string, release tree.Release, objects []*unstructured.Unstructured) error {
	served, err := u.cluster.Serves(operatorAPI, kindInstance)
	if err != nil || served || slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool {
		return object.GetName() == instanceCRD || object.GetKind() == kindInstance
	}) {
		return err
	}
	return report.Errorf(report.Refused, "the chart %s does not install %s with its CRDs", release.Chart, name).
		WithHint("check the chart's address; if git sets installCRDs to false, apply the operator's CRDs first")
}

// guardKinds refuses a chart that needs a kind which only the tree would bring.
func (u *up) guardKinds(name string, release tree.Release, objects []*unstructured.Unstructured) error {
	var lacking []string
	for _, object := range objects {
		kind := object.GroupVersionKind()
		served, err := u.cluster.Serves(object.GetAPIVersion(), kind.Kind)
		if err != nil {
			return err
		}
		if !served && kind.Group != tree.OperatorGroup {
			lacking = union(lacking, []string{kind.Kind + " (" + object.GetAPIVersion() + ")"})
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	return report.Errorf(report.Refused, "with git's values, the chart of %s needs a kind that the cluster does not serve", name).
		WithDetails(lacking...).
		WithHint("install its CRD first (for monitoring.coreos.com, the chart prometheus-operator-crds), or turn it off in %s", release.Object.File)
}

// helmRelease gathers all that helm-controller will render the release from.
func (u *up) helmRelease(ctx context.Context, release tree.Release) (helm.Release, error) {
	object := release.Object.Unstructured
	wanted := helm.Release{
		Name: release.Name, Namespace: release.TargetNamespace, StorageNamespace: release.StorageNamespace,
		Owner: kube.RefOf(object),
		// The only hook of these charts waits for Flux, which the last step does better.
		SkipHooks: true,
	}
	wanted.PostRenderers, _, _ = unstructured.NestedSlice(object.Object, "spec", "postRenderers")
	wanted.CommonLabels, _, _ = unstructured.NestedStringMap(object.Object, "spec", "commonMetadata", "labels")
	wanted.CommonAnnotations, _, _ = unstructured.NestedStringMap(object.Object, "spec", "commonMetadata", "annotations")

	var err error
	if wanted.Values, err = u.draft.Tree().Values(release.Object); err != nil {
		return wanted, report.Errorf(report.Refused, "cannot tell the values of %s: %w", wanted.Owner, err).
			WithHint("commit what %s names under valuesFrom", release.Object.File)
	}
	source, err := u.chartSource(ctx, release)
	if err != nil {
		return wanted, err
	}
	err = u.task("Pull the chart "+release.Chart, func() (string, error) {
		if wanted.Chart, err = helm.Pull(ctx, source); err != nil {
			return "", err
		}
		return wanted.Chart.Version(), nil
	})
	return wanted, err
}

func (u *up) chartSource(ctx context.Context, release tree.Release) (helm.Source, error) {
	source := helm.Source{URL: release.URL, Version: release.Version, Digest: release.Digest}
	switch {
	case release.Source != nil && release.SourceRef.Kind == "OCIRepository":
		source.StampDigest = true
	case release.Source != nil && release.SourceRef.Kind == "HelmRepository":
		source.Chart = release.Chart
	default:
		return source, report.Errorf(report.Refused, "cannot pull the chart %s from %s", release.Chart, release.SourceRef).
			WithHint("in %s, name an OCIRepository or a HelmRepository that the repository defines", release.Object.File)
	}
	object := release.Source.Unstructured
	source.Insecure, _, _ = unstructured.NestedBool(object.Object, "spec", "insecure")

	login, err := u.secretValues(ctx, secretRef(object.GetNamespace(), text(object, "spec", "secretRef", "name")))
	if err != nil {
		return source, err
	}
	trust, err := u.secretValues(ctx, secretRef(object.GetNamespace(), text(object, "spec", "certSecretRef", "name")))
	source.Username, source.Password = login["username"], strings.TrimSpace(login["password"])
	source.DockerConfig, source.CA = []byte(login[corev1.DockerConfigJsonKey]), []byte(trust["ca.crt"])
	u.conceal(source.Password)
	return source, err
}

// secretValues reads a Secret from git, or else from the cluster. planSecrets
// reports one that neither has.
func (u *up) secretValues(ctx context.Context, ref report.Ref) (map[string]string, error) {
	if ref.Name == "" {
		return nil, nil
	}
	if inGit := cmp.Or(u.keyed, u).secretInGit(ref); inGit != nil {
		return valuesOf(inGit.Unstructured), nil
	}
	live, err := u.cluster.Get(ctx, "v1", ref)
	return valuesOf(live), err
}
