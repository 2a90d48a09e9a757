package bootstrap

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/helm"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/tree"
	"github.com/pilotlight-sh/pilotlight/internal/versions"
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
	if owner := text(u.liveOperator(), "metadata", "labels", "resourceset."+tree.OperatorGroup+"/name"); owner != "" {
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
	if release != nil && release.Status == helm.Deployed {
		installed, _, _ = strings.Cut(release.ChartVersion, "+")
		if operator.Values = release.Values; operator.Values == nil {
			operator.Values = map[string]any{}
		}
	}
	if key, found := secretLooking(operator.Values); found && !u.opts.NoCommit {
		return report.Errorf(report.Refused, "the value %q of the operator's Helm release looks like a secret, and git would get it in the clear", key).
			WithHint("commit the operator's HelmRelease by hand, with that value in an encrypted Secret; or run with --no-commit")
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

func (u *up) liveOperator() *unstructured.Unstructured {
	for _, name := range sortedKeys(u.live.deployments) {
		if deployment := u.live.deployments[name]; name == operatorName ||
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

func isMultitenant(t *tree.Tree) bool {
	if t.Instance == nil {
		return t.Root.Spec.ServiceAccountName != ""
	}
	multitenant, _, _ := unstructured.NestedBool(t.Instance.Object, "spec", "cluster", "multitenant")
	return multitenant
}

var secretWord = regexp.MustCompile(`(?i)(secret|password|token|license|key)$`)

// secretLooking finds a value whose name says that it is not for git.
func secretLooking(value any) (string, bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if key, found := secretLooking(item); found {
				return key, true
			}
		}
	case map[string]any:
		if name, _ := value["name"].(string); secretWord.MatchString(name) && value["value"] != nil {
			return name, true // an environment variable
		}
		for _, key := range sortedKeys(value) {
			// A bare "key" belongs to a toleration or a selector.
			if content, _ := value[key].(string); content != "" && key != "key" && key != "topologyKey" && secretWord.MatchString(key) {
				return key, true
			}
			if key, found := secretLooking(value[key]); found {
				return key, true
			}
		}
	}
	return "", false
}
