package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/commitguard"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// findRelease finds a HelmRelease by its chart or, since a mirror may call the
// chart anything, by its own name.
func findRelease(t *tree.Tree, names ...string) (tree.Release, bool) {
	for _, name := range names {
		if releases := t.Releases(name); len(releases) > 0 {
			return releases[0], true
		}
	}
	for _, object := range t.OfKind(tree.HelmGroup, kindHelmRelease) {
		if object.GetName() == names[0] {
			return t.Release(object), true
		}
	}
	return tree.Release{}, false
}

func operatorRelease(t *tree.Tree) (tree.Release, bool) { return findRelease(t, operatorName) }

// operatorManifests are the operator's objects, where git has them without Helm.
func operatorManifests(t *tree.Tree) []*tree.Object {
	deployment := t.Find("apps", kindDeployment, t.Root.Namespace, operatorName)
	if deployment == nil {
		return nil
	}
	var objects []*tree.Object
	for _, object := range t.Objects() {
		if object.File == deployment.File || object.GetLabels()["app.kubernetes.io/name"] == operatorName ||
			object.GetKind() == kindCRD && strings.HasSuffix(object.GetName(), tree.OperatorGroup) {
			objects = append(objects, object)
		}
	}
	return objects
}

// defineOperator adds the operator's HelmRelease to a tree that has an instance
// and nothing to run it. A release that the cluster has is written down as it is.
func (u *up) defineOperator(ctx context.Context) error {
	t := u.draft.Tree()
	if _, found := operatorRelease(t); found || t.Instance == nil || len(operatorManifests(t)) > 0 {
		return nil
	}
	if owner, err := u.operatorResourceSet(ctx); err != nil {
		return err
	} else if owner != "" {
		u.say(report.Info, "the operator updates itself through the ResourceSet %s, so git gets no second definition of it", owner)
		return nil
	}
	if err := u.guardHiddenDefinition(operatorMention); err != nil {
		return err
	}

	operator := manifests.Operator{
		Namespace:   t.Root.Namespace,
		ReleaseName: text(u.liveOperator(), "metadata", "annotations", "meta.helm.sh/release-name"),
		Chart:       u.operatorChart,
		FluxVersion: fluxVersion(t),
	}
	if isMultitenant(t) {
		operator.ServiceAccount = operatorName
	}
	installed := u.installedOperatorVersion()
	release, err := helm.New(u.cluster).Inspect(ctx, cmp.Or(operator.ReleaseName, operatorName), operator.Namespace)
	if err != nil {
		return err
	}
	if release != nil && release.Status != helm.Uninstalled {
		installed, _, _ = strings.Cut(release.ChartVersion, "+")
		if operator.Values = release.Values; operator.Values == nil {
			operator.Values = map[string]any{}
		}
	}
	if err := u.guardPlaintext("the operator's Helm release", operator.Values); err != nil {
		return err
	}
	if !versions.Lacks(installed, operator.FluxVersion) {
		operator.Chart.Version = cmp.Or(operator.Chart.Version, installed)
	}

	content, err := operator.Render()
	if err != nil {
		return err
	}
	u.draft.Because("Let Flux manage the operator's Helm release")
	return u.addFluxFile("flux-operator.yaml", content)
}

// operatorResourceSet names the ResourceSet whose Kustomization applies the
// operator, as `flux-operator install` arranges, or gives "".
func (u *up) operatorResourceSet(ctx context.Context) (string, error) {
	applier := applierOf(u.liveOperator())
	if applier.Name == "" {
		return "", nil
	}
	kustomization, err := u.cluster.Get(ctx, kustomizeAPI, applier)
	return text(kustomization, "metadata", "labels", resourceSetLabel), err
}

func (u *up) liveOperator() *unstructured.Unstructured { return u.live.operator() }

func (l *liveFlux) operator() *unstructured.Unstructured {
	for _, name := range sortedKeys(l.deployments) {
		if deployment := l.deployments[name]; name == operatorName ||
			deployment.GetLabels()["app.kubernetes.io/name"] == operatorName && !strings.Contains(name, "web") {
			return deployment
		}
	}
	return nil
}

// installedOperatorVersion reads the tag of the running image, or gives "".
func (u *up) installedOperatorVersion() string {
	for _, container := range entries(u.liveOperator(), "spec", "template", "spec", "containers") {
		image, _, _ := strings.Cut(text(container, "image"), "@")
		if version := versions.Exact(image[strings.LastIndex(image, ":")+1:]); version != nil {
			return version.String()
		}
	}
	return ""
}

// isMultitenant reports whether what pilotlight writes has to name a ServiceAccount.
func isMultitenant(t *tree.Tree) bool {
	return commitguard.LockdownOf(t).DefaultAccount != "" || t.Instance == nil && t.Root.Spec.ServiceAccountName != ""
}

// defineAccounts keeps Flux's own releases and pilotlight's Kustomizations working
// when the commit turns multitenancy on, which leaves whatever names no
// ServiceAccount without rights. The commit's guard refuses for all else.
func (u *up) defineAccounts(context.Context) error {
	t := u.draft.Tree()
	if !isMultitenant(t) || isMultitenant(u.draft.Before()) {
		return nil
	}
	var errs []error
	runAs := func(account string, object *tree.Object) {
		if object.GetNamespace() == t.Root.Namespace && text(object.Unstructured, "spec", "serviceAccountName") == "" {
			u.draft.Because("Let " + object.Ref().String() + " run as " + account + ", as multitenancy requires")
			errs = append(errs, u.draft.Set(object, []string{"spec", "serviceAccountName"}, account))
		}
	}
	if release, found := operatorRelease(t); found {
		runAs(cmp.Or(text(u.liveOperator(), "spec", "template", "spec", "serviceAccountName"), operatorName), release.Object)
	}
	if t.Instance != nil && t.Instance.Source.GetKind() == kindHelmRelease {
		runAs("helm-controller", t.Instance.Source)
	}
	for _, k := range t.Kustomizations {
		if labels := k.Definition.GetLabels(); labels[manifests.AddonLabel] != "" || labels[secretsLabel] != "" {
			runAs("kustomize-controller", k.Definition)
		}
	}
	return errors.Join(errs...)
}
