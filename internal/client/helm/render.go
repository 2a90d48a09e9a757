package helm

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/fluxcd/pkg/ssa/utils"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	kubefake "helm.sh/helm/v3/pkg/kube/fake"
	"helm.sh/helm/v3/pkg/release"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Render returns the objects that Install would write, hooks aside. It writes
// nothing, and does not mind kinds that the cluster does not serve.
func (c *Client) Render(ctx context.Context, r Release) ([]*unstructured.Unstructured, error) {
	cfg, _, err := c.configuration(ctx)
	if err != nil {
		return nil, err
	}
	cfg.KubeClient = &kubefake.PrintingKubeClient{Out: io.Discard}

	loaded, values, err := r.inputs()
	if err != nil {
		return nil, err
	}
	install := r.installAction(cfg)
	install.DryRunOption = "server"
	rendered, err := install.Run(loaded, values)
	if ctx.Err() != nil {
		return nil, fmt.Errorf("stopped while rendering chart %s: %w", r.Chart.Name(), ctx.Err())
	}
	if err != nil {
		return nil, c.renderFault(r, loaded, err)
	}
	return c.objectsOf(rendered)
}

func (c *Client) renderFault(r Release, loaded *chart.Chart, err error) error {
	if wanted := loaded.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, c.cluster.Version().String()) {
		return report.Errorf(report.Refused, "chart %s %s needs Kubernetes %s, and the cluster runs %s", r.Chart.Name(), r.Chart.Version(), wanted, c.cluster.Version()).
			WithHint("upgrade k3s, or choose another version of the chart")
	}
	return report.Errorf(report.Refused, "chart %s %s does not render with the values of release %s", r.Chart.Name(), r.Chart.Version(), r.Name).
		WithDetails(strings.Split(strings.TrimSpace(err.Error()), "\n")...).
		WithHint("correct the values or post-renderers of its HelmRelease, or choose a version of the chart that accepts them")
}

// inputs returns copies that Helm may modify. The values make the trip through
// JSON that they make in a HelmRelease, since a template prints an int and a
// float64 differently.
func (r Release) inputs() (*chart.Chart, map[string]any, error) {
	loaded, err := r.Chart.load()
	if err != nil {
		return nil, nil, err
	}
	values := map[string]any{}
	if len(r.Values) > 0 {
		if err := convert(r.Values, &values); err != nil {
			return nil, nil, fmt.Errorf("the values of release %s are not JSON: %w", r.Name, err)
		}
	}
	return loaded, values, nil
}

func convert(from, to any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, to)
}

// objectsOf returns a revision's objects as Helm sends them to the cluster.
func (c *Client) objectsOf(revision *release.Release) ([]*unstructured.Unstructured, error) {
	objects, err := utils.ReadObjects(strings.NewReader(revision.Manifest))
	if err != nil {
		// The parser's own words may quote a Secret.
		return nil, report.Errorf(report.Failed, "revision %d of Helm release %s holds a manifest that is not YAML", revision.Version, revision.Name).
			WithHint("delete its Secret sh.helm.release.v1.%s.v%d, then run the command again", revision.Name, revision.Version)
	}
	for _, obj := range objects {
		addMetadata(obj, map[string]string{"app.kubernetes.io/managed-by": "Helm"}, map[string]string{
			"meta.helm.sh/release-name":      revision.Name,
			"meta.helm.sh/release-namespace": revision.Namespace,
		})
		if obj.GetNamespace() != "" {
			continue
		}
		global, err := c.cluster.ClusterScoped(obj.GetAPIVersion(), obj.GetKind())
		if err != nil {
			return nil, err
		}
		if !global {
			obj.SetNamespace(revision.Namespace)
		}
	}
	return objects, nil
}

func addMetadata(obj *unstructured.Unstructured, labels, annotations map[string]string) {
	if len(labels) > 0 {
		obj.SetLabels(merged(obj.GetLabels(), labels))
	}
	if len(annotations) > 0 {
		obj.SetAnnotations(merged(obj.GetAnnotations(), annotations))
	}
}

func merged(base, over map[string]string) map[string]string {
	both := map[string]string{}
	maps.Copy(both, base)
	maps.Copy(both, over)
	return both
}
