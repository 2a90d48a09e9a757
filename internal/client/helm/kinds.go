package helm

import (
	"bytes"

	"github.com/fluxcd/pkg/ssa/utils"
	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// CRDs lists what Install takes from the chart's crds folders, which Render leaves out.
func (r Release) CRDs() (crds []*unstructured.Unstructured, _ error) {
	loaded, values, err := r.inputs()
	if err != nil || r.SkipCRDs {
		return nil, err
	}
	if err := chartutil.ProcessDependenciesWithMerge(loaded, values); err != nil {
		return nil, err
	}
	for _, file := range loaded.CRDObjects() {
		objects, err := utils.ReadObjects(bytes.NewReader(file.File.Data))
		if err != nil {
			return nil, report.Errorf(report.Refused, "%s of chart %s is not YAML", file.Name, r.Chart.Name()).WithHint("choose another version of the chart")
		}
		crds = append(crds, objects...)
	}
	return crds, nil
}

// promiseKinds adds the ComingKinds, in both forms that a template may ask for.
func (r Release) promiseKinds(cfg *action.Configuration) {
	for _, kind := range r.ComingKinds {
		version := kind.GroupVersion().String()
		cfg.Capabilities.APIVersions = append(cfg.Capabilities.APIVersions, version, version+"/"+kind.Kind)
	}
}
