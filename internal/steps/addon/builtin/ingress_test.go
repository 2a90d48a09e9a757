package builtin

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/steps/expose"
)

const (
	addIngress = "private-ingress domain=home.example.com"

	k3sConfig = `---
apiVersion: helm.cattle.io/v1
kind: HelmChartConfig
metadata: {name: traefik, namespace: kube-system}
spec:
  valuesContent: |
    # Mine.
    log: {level: DEBUG}
`
	// ownInfrastructure is a person's cert-manager, in a namespace of their choice, and a MetalLB pool.
	ownInfrastructure = `---
{apiVersion: v1, kind: Namespace, metadata: {name: security}}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: certificates, namespace: security}
spec: {interval: 1h, url: "oci://registry.example.com/charts/cert-manager", ref: {tag: v1.21.2}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: certificates, namespace: security}
spec: {interval: 1h, chartRef: {kind: OCIRepository, name: certificates}, values: {crds: {enabled: true}}}
---
{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: vpn, namespace: default}}
`
	infraSync = `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: infra, namespace: flux-system}
spec: {interval: 1h, prune: true, wait: true, path: ./infra, sourceRef: {kind: GitRepository, name: flux-system}}
`
	services = `---
{apiVersion: v1, kind: Service, metadata: {name: wiki, namespace: default}, spec: {ports: [{name: http, port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: peers, namespace: default}, spec: {clusterIP: None}}
---
apiVersion: v1
kind: Service
metadata: {name: resolver, namespace: default}
spec: {ports: [{name: dns-tcp, port: 53}, {name: dns, port: 53, protocol: UDP}, {name: admin, port: 8053}]}
`
)

// k3s is a stock k3s that has begun to install its Traefik.
var k3s = pipelinetest.CRD("helm.cattle.io/v1", "HelmChartConfig") + pipelinetest.Controller("kube-system", "traefik", "3") +
	"---\n{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: traefik, namespace: kube-system}}\n"

func withInfrastructure(more string) files {
	return files{"clusters/home/infra.yaml": infraSync, "infra/all.yaml": ownInfrastructure + more}
}

func TestAddRefuses(t *testing.T) {
	for name, test := range map[string]struct {
		add       string
		inGit     files
		inCluster string
		code      report.Code
		words     []string
	}{
		"no domain":          {add: "private-ingress", code: report.Usage, words: []string{"needs --domain"}},
		"ACME with no token": {add: "cert-manager acme-email=admin@example.com", code: report.Usage, words: []string{"needs --dns-token-file"}},
		"an address and an issuer that cannot be": {
			add: addIngress + " cluster-ip=192.0.2.1 issuer=none", code: report.Refused, words: []string{"10.43.0.0/16", "no ClusterIssuer none"},
			inCluster: "{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: kubernetes}, spec: {cidrs: [10.43.0.0/16]}}",
		},
		"an Ingress with no class on k3s": {
			add: addIngress, code: report.Refused, words: []string{"Ingress default/old", "ingressClassName: traefik"},
			inCluster: k3s + "---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: old, namespace: default}}",
		},
		"settings of k3s's Traefik that git lacks": {
			add: addIngress, inCluster: k3s + k3sConfig, code: report.Refused, words: []string{"not in git", "providers.kubernetesIngress.ingressClass: traefik"},
		},
		"a pool that nobody defines": {add: addIngress + " address-pool=lan", inGit: withInfrastructure(""), code: report.Refused, words: []string{"there is vpn"}},
		"a pool beside ServiceLB": {
			add: addIngress + " address-pool=vpn", inGit: withInfrastructure(""), code: report.Refused, words: []string{"--disable=servicelb"},
			inCluster: `{apiVersion: v1, kind: Node, metadata: {name: server, annotations: {k3s.io/node-args: '["server"]'}}}`,
		},
		"another Traefik that serves every class": {
			add: addIngress, code: report.Refused, words: []string{"another Traefik", "infra/all.yaml"},
			inGit: withInfrastructure("---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: edge, namespace: default}, " +
				"spec: {interval: 1h, chart: {spec: {chart: traefik, sourceRef: {kind: HelmRepository, name: traefik}}}}}"),
		},
		"a cert-manager that git lacks": {
			add: "cert-manager", inCluster: pipelinetest.Controller("security", "cert-manager", "1"), code: report.Refused, words: []string{"git does not define", "security"},
		},
		"a router with no key":         {add: "tailscale subnet=10.43.0.0/16", code: report.Usage, words: []string{"needs a pre-auth key"}},
		"an OAuth secret with no tags": {add: "tailscale subnet=10.43.0.0/16 auth-key=tskey-client-k1", code: report.Usage, words: []string{"needs --tags"}},
	} {
		t.Run(name, func(t *testing.T) {
			start(t, test.inGit, test.inCluster).add(test.add).Refused(test.code, test.words...)
		})
	}
}

func TestGitWinsAndEditsSurvive(t *testing.T) {
	s := start(t, nil, k3s)
	s.DryRun = true
	s.add(addIngress).Succeeded().Untouched().Said("isDefaultClass: false", "self-signed-ca.sops.yaml", "crds: Skip", "labelSelector:").NeverSaid("PRIVATE KEY")
	s.DryRun = false
	s.addOnce(addIngress)

	edited := strings.Replace(s.read(ingressRelease), "memory: 64Mi}", "memory: 99Mi} # measured", 1)
	s.Repo.Commit(t, "Tune Traefik", files{ingressRelease: edited})
	s.add("private-ingress replicas=2").Refused(report.Refused, "given:  2", "in git: 1")
	s.add("private-ingress cert-manager-version=1.21.2").Refused(report.Refused, "given:  v1.21.2", "in git: v1.21.1")
	s.updateOnce("private-ingress replicas=2")
	s.equal("the release", s.read(ingressRelease), strings.Replace(edited, "replicas: 1", "replicas: 2", 1))

	s.addOnce("cert-manager acme-email=admin@example.com dns-token=first-token")
	s.add("cert-manager dns-token=second-token").Refused(report.Refused, "sha256:").NeverSaid("first-token", "second-token")
	s.updateOnce("private-ingress issuer=acme")
	pipelinetest.Contains(t, s.read(addons+"private-ingress/config/certificate.yaml"), "name: acme")
}

func TestTheIngressUsesWhatGitAlreadyRuns(t *testing.T) {
	s := start(t, withInfrastructure(""), "")
	s.addOnce(addIngress + " force-https=false max-body-size=0").Said("already runs cert-manager")
	s.equal("the releases of cert-manager", len(s.tree().Releases("cert-manager")), 1)
	pipelinetest.Contains(t, s.Cluster.Secret("security", "self-signed-ca")["tls.crt"], "BEGIN CERTIFICATE")
	pipelinetest.Contains(t, s.read(addons+"cert-manager/sync.yaml"), "name: infra")
	pipelinetest.Lacks(t, s.Repo.Objects(t), "HelmChartConfig", "redirections")

	s.updateOnce("private-ingress address-pool=vpn force-https=true max-body-size=1G")
	pipelinetest.Contains(t, s.read(ingressRelease),
		"to: websecure", "body-limit@kubernetescrd", "metallb.io/address-pool: vpn", "type: LoadBalancer", "allocateLoadBalancerNodePorts: false")

	s.Cluster.Put(k3s + "---\n{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: private}}")
	s.Repo.Commit(t, "Configure Traefik", files{"infra/traefik.yaml": k3sConfig})
	s.addOnce("private-ingress")
	pipelinetest.Contains(t, s.read("infra/traefik.yaml"), k3sConfig, "ingressClass: traefik")
}

// An ingress that was added before k3s started its Traefik has no gate in git.
func TestARebuildShieldsTraefikBeforeAnIngressWithNoGate(t *testing.T) {
	s := start(t, nil, "")
	s.addOnce(addIngress)
	s.Cluster.Put(k3s)
	restore := func(c addon.Context) pipeline.Step { return c.Restore(All(netbird.Wanted{})) }

	// Traefik takes its settings only once the run has looked at it in vain.
	s.Cluster.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("watch") && strings.Contains(r.URL.Path, "/deployments") && s.Cluster.Get("HelmChartConfig", "kube-system", "traefik") != nil {
				s.Cluster.Put(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: traefik, namespace: kube-system}, status: {observedGeneration: 2},
  spec: {template: {spec: {containers: [{args: [--providers.kubernetesingress.ingressClass=traefik, --providers.kubernetescrd.labelSelector=a]}]}}}}`)
			}
			next.ServeHTTP(w, r)
		})
	})
	s.commit(restore).Wrote("create HelmChartConfig kube-system/traefik")
	s.equal("the generation of Traefik when the run ended", s.Cluster.Get("Deployment", "kube-system", "traefik").GetGeneration(), int64(2))
}

func TestExposeOnTheIngress(t *testing.T) {
	s := start(t, files{"clusters/home/services.yaml": services}, "")
	s.expose(expose.Options{Target: "default/wiki", Host: "wiki"}).Refused(report.Refused, "pilotlight add private-ingress")
	s.addOnce(addIngress)
	for _, options := range []expose.Options{
		{Target: "default/wiki", Host: "wiki"}, {Target: "http://192.168.1.20:8080", Host: "printer.home.example.com"},
		{Target: "default/wiki", TCP: true}, {Target: "default/resolver:admin", TCP: true}, {Target: "default/resolver", UDP: true, Port: 53},
	} {
		s.exposeOnce(options)
	}
	var listed []string
	for _, each := range expose.List(s.tree()) {
		listed = append(listed, each.Address+" "+each.Target)
	}
	s.equal("the list", listed, []string{
		"https://printer.home.example.com http://192.168.1.20:8080", "https://wiki.home.example.com default/wiki:80",
		"*.home.example.com:20000/tcp default/wiki:80", "*.home.example.com:20001/tcp default/resolver:8053", "*.home.example.com:53/udp default/resolver:53",
	})

	for _, test := range []struct {
		options expose.Options
		code    report.Code
		words   []string
	}{
		{expose.Options{Target: "default/wicki", TCP: true}, report.Refused, []string{"there is default/wiki"}},
		{expose.Options{Target: "default/resolver", TCP: true}, report.Usage, []string{"several TCP ports"}},
		{expose.Options{Target: "default/wiki", TCP: true, Port: 443}, report.Refused, []string{"taken", ingressRelease}},
		{expose.Options{Target: "default/wiki", TCP: true, Port: 20001}, report.Refused, []string{"in git: default/resolver:8053", "tcp-20001.yaml"}},
		{expose.Options{Target: "default/wiki", Host: "wiki.example.org"}, report.Usage, []string{"*.home.example.com"}},
	} {
		s.expose(test.options).Refused(test.code, test.words...)
	}
	s.update("private-ingress domain=example.org").Refused(report.Refused, "wiki.home.example.com")

	before := s.Repo.Files(t)
	s.exposeOnce(expose.Options{Target: "https://nas.example.com", Host: "spare"})
	s.updating(func() *pipelinetest.Outcome {
		return s.exposeOnce(expose.Options{Target: "default/wiki", Host: "spare"})
	})
	s.exposeOnce(expose.Options{Host: "spare", Remove: true})
	s.exposeOnce(expose.Options{Target: "default/wiki", TCP: true, Port: 2222})
	s.exposeOnce(expose.Options{TCP: true, Port: 2222, Remove: true})
	s.equal("the files", s.Repo.Files(t), before)
}
