package check_test

import (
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
