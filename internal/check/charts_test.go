package check_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/check"
)

func findingsOf(repository files) []check.Finding {
	return check.Run(installed().with(repository).render(false), check.Options{})
}

// after applies an object once a release is ready.
func after(release, object string) files {
	return files{top: syncOf("a", "wait: true") + syncOf("b", "dependsOn: [{name: a}]"), "a/a.yaml": release, "b/b.yaml": object}
}

func TestTraefikBringsTheGatewayAPIOnlyInOlderCharts(t *testing.T) {
	route := objectOf("gateway.networking.k8s.io/v1 HTTPRoute default/web")
	for version, brings := range map[string]bool{
		"39.0.9": true, "40.1.0": true, "39.x": true, "~40.1": true, ">=39 <40.2.0": true,
		"40.2.0": false, "v41.0.1": false, "40.x": false, ">=39": false, ">41": false, "41.x": false, "*": false,
	} {
		release := strings.Replace(releaseOf("traefik"), "tag: 1.0.0", "semver: '"+version+"'", 1)
		missing := false
		for _, finding := range findingsOf(after(release, route)) {
			if missing = missing || finding.Rule == check.RuleMissingCRD; strings.Contains(finding.Fix, "or traefik or") {
				t.Errorf("the fix names a chart that would not help: %s", finding.Fix)
			}
		}
		if missing == brings {
			t.Errorf("with version %s, the CRD is missing: %v", version, missing)
		}
	}
}

func TestEnvoyGatewayBringsTheExperimentalKinds(t *testing.T) {
	for _, chart := range []string{"gateway-helm", "gateway-crds-helm"} {
		expect(t, findingsOf(after(releaseOf(chart), objectOf("gateway.networking.x-k8s.io/v1alpha1 XBackendTrafficPolicy default/web"))))
	}
}

func TestChartsThatNeedCertManager(t *testing.T) {
	for chart, without := range map[string]string{
		"trust-manager":             "app: {webhook: {tls: {helmCert: {enabled: true}}}}",
		"plugin-barman-cloud":       "certificate: {createIssuer: false, createClientCertificate: false, createServerCertificate: false}",
		"opentelemetry-operator":    "admissionWebhooks: {create: false}",
		"actions-runner-controller": "certManagerEnabled: false",
	} {
		t.Run(chart, func(t *testing.T) {
			expect(t, findingsOf(files{top: releaseOf(chart)}), "error missing-crd: which needs cert-manager")
			expect(t, findingsOf(files{top: releaseOf(chart, "values: {"+without+"}")}))
			expect(t, findingsOf(after(certManager, releaseOf(chart))))
		})
	}
	expect(t, findingsOf(files{top: releaseOf("plugin-barman-cloud", "values: {certificate: {createIssuer: false}}")}),
		"error missing-crd: certificate.createServerCertificate to false")
}

func TestASourceThatSpellsThisRepositoryInAnotherCaseIsRead(t *testing.T) {
	source := objectOf("source.toolkit.fluxcd.io/v1 GitRepository flux-system/same", "spec: {url: https://git.example.com/Home/Fleet, ref: {branch: main}}")
	sync := strings.Replace(syncOf("a"), "name: flux-system}\n  ", "name: same}\n  ", 1)
	expect(t, findingsOf(files{top: source + sync, "a/a.yaml": inMedia}), "error missing-namespace: media")
}

func TestValuesThatNeedACRD(t *testing.T) {
	const on = "prometheus: {servicemonitor: {enabled: true}}"
	for _, c := range []struct{ chart, spec, want string }{
		{"cert-manager", "values: {" + on + "}", "error missing-crd: set prometheus.servicemonitor.enabled to false"},
		{"cert-manager", "values: {prometheus: {enabled: false, servicemonitor: {enabled: true}}}", ""},
		{"ingress-nginx", "values: {controller: {metrics: {serviceMonitor: {enabled: true}}}}", ""},
		{"ingress-nginx", "values: {controller: {metrics: {enabled: true, prometheusRule: {enabled: true}}}}", "error missing-crd: turn on a PrometheusRule"},
		{"podinfo", "values: {serviceMonitor: {enabled: '${MONITOR}'}}", "warning missing-crd"},
		{"wiki", "values: {metrics: {serviceMonitor: {enabled: true}}}", "warning missing-crd: unless the chart leaves it out"},
		{"wiki", "values: {metrics: {enabled: false, serviceMonitor: {enabled: true}}}", ""},
		{"kube-prometheus-stack", "values: {grafana: {serviceMonitor: {enabled: true}}}", ""},
	} {
		release := releaseOf(c.chart, c.spec)
		expect(t, findingsOf(files{top: release}), slices.Collect(strings.Lines(c.want))...)
		expect(t, findingsOf(after(releaseOf("prometheus-operator-crds"), release)))
	}
}

func TestSettingsThatLeaveCRDsOut(t *testing.T) {
	monitor := objectOf("monitoring.coreos.com/v1 ServiceMonitor default/web")
	expect(t, findingsOf(after(releaseOf("kube-prometheus-stack", "install: {crds: Skip}"), monitor)), "error missing-crd: set install.crds: Create")
	expect(t, findingsOf(after(releaseOf("kube-prometheus-stack", "values: {crds: {enabled: false}}"), monitor)), "error missing-crd: set crds.enabled: true")
	expect(t, findingsOf(after(releaseOf("kube-prometheus-stack", "install: {crds: Skip}")+releaseOf("prometheus-operator-crds"), monitor)))
	expect(t, findingsOf(after(releaseOf("cert-manager", "install: {crds: Skip}", "values: {installCRDs: true}"), issuer)))
}

func TestAppTemplateSpellsOutItsPods(t *testing.T) {
	app := func(controller, more string) files {
		values := "values: {controllers: {main: {" + controller + " containers: {app: {envFrom: [{secretRef: {name: app-template-login}}]}}}}, " + more + "}"
		return files{top: strings.Replace(releaseOf("app-template", values), "1.0.0", "4.0.0", 1)}
	}
	expect(t, findingsOf(app("", "")), "error missing-secret: runs pods that read Secret default/app-template-login")
	expect(t, findingsOf(app("type: cronjob,", "")), "warning missing-secret")
	expect(t, findingsOf(app("replicas: 0,", "")))
	expect(t, findingsOf(app("", "secrets: {login: {stringData: {}}}")))
	expect(t, findingsOf(app("", "secrets: {login: {}}, persistence: {data: {existingClaim: photos}}")), "error missing-object: PersistentVolumeClaim default/photos")
	expect(t, findingsOf(app("enabled: false,", "serviceMonitor: {app: {}}")), "error missing-crd: set serviceMonitor.app.enabled to false")
}

func TestTheVersionOfFluxThatGitRuns(t *testing.T) {
	controller := func(label, tag string) string {
		return strings.Replace(objectOf("apps/v1 Deployment flux-system/kustomize-controller", "spec: {template: {spec: {containers: [{image: 'fluxcd/kustomize-controller:"+tag+"'}]}}}"),
			"{name:", "{labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/version: '"+label+"'}, name:", 1)
	}
	for want, repository := range map[string]files{
		"0.24": {top: oldSource + controller("v0.24.0", "v0.18.0")},
		"2.7":  {top: oldSource + controller("", "v1.7.3")},
		"2.2":  {top: oldSource, home + "/kustomization.yaml": "resources:\n- top.yaml\n- github.com/fluxcd/flux2/manifests/install?ref=v2.2.3\n"},
	} {
		if result := check.Examine(repository.render(false), check.Options{}); result.Flux != want || worst(result.Detailed, check.RuleRemovedAPI) != "warning" {
			t.Errorf("got Flux %s and %v, want %s and a warning", result.Flux, result.Findings, want)
		}
	}
}
