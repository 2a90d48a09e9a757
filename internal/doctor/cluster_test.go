package doctor

import (
	"cmp"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/kubeapi"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// node describes the node pi, which every cluster here has, or another.
func node(name, architecture, spec, status string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Node
metadata: {name: %s, labels: {kubernetes.io/os: linux, kubernetes.io/arch: %[2]s, node-role.kubernetes.io/control-plane: "true"}}
spec: {%s}
status: {nodeInfo: {architecture: %[2]s}, %[4]s}
`, name, architecture, spec, status)
}

func memory(size string) string {
	return fmt.Sprintf(`capacity: {memory: %s}, allocatable: {memory: %[1]s}, conditions: [{type: Ready, status: "True"}]`, size)
}

func coreDNS(ready int) string {
	return fmt.Sprintf("---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: coredns, namespace: kube-system}, status: {readyReplicas: %d}}\n", ready)
}

// webhookFor has the empty selectors that the API server fills in.
func webhookFor(namespaces, more string) string {
	return fmt.Sprintf(`---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gate}
webhooks:
  - {name: pods.gate.example.com, clientConfig: {service: {namespace: default, name: gone}}, objectSelector: {}, namespaceSelector: {%s},
     rules: [{apiGroups: [""], operations: [CREATE], resources: [pods]}], %s}
`, namespaces, more)
}

const (
	month     = 30 * day
	troubled  = `conditions: [{type: Ready, status: "False", message: container runtime is down}, {type: DiskPressure, status: "True"}]`
	reserved  = "taints: [{key: CriticalAddonsOnly, value: 'true', effect: NoExecute}]"
	fluxKind  = "---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: buckets.source.toolkit.fluxcd.io}}\n"
	memoryHog = "---\n{apiVersion: v1, kind: Pod, metadata: {name: hog, namespace: default}, spec: {nodeName: pi, containers: [{resources: {requests: {memory: 700Mi}}}]}}\n"
)

var spare = node("spare", "arm64", "", memory("4Gi"))

func running(name, image string) string {
	return fmt.Sprintf("---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: default}, spec: {template: {spec: {containers: [{image: %q}]}}}}\n", name, image)
}

type arrangement func(*testing.T, *kubeapi.Server, *Options)

func clockOffBy(offset time.Duration) arrangement {
	return func(_ *testing.T, cluster *kubeapi.Server, _ *Options) {
		cluster.Intercept(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Date", time.Now().Add(offset).UTC().Format(http.TimeFormat))
				next.ServeHTTP(w, r)
			})
		})
	}
}

func kubernetes(version, flux string) arrangement {
	return func(_ *testing.T, cluster *kubeapi.Server, options *Options) {
		cluster.SetVersion(version)
		options.Flux = flux
	}
}

func asVisitor(_ *testing.T, cluster *kubeapi.Server, _ *Options) {
	cluster.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if resource := path.Base(r.URL.Path); resource == "nodes" || resource == "selfsubjectaccessreviews" {
				http.Error(w, "forbidden", http.StatusForbidden)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
}

// serveTLS serves under a certificate for an address, which is valid from and until these times from now.
func serveTLS(t *testing.T, handler http.Handler, from, until time.Duration, address string) (url string, ca []byte) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Now().Add(from), NotAfter: time.Now().Add(until), IPAddresses: []net.IP{net.ParseIP(address)}}
	der, err := x509.CreateCertificate(nil, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func certified(from, until time.Duration, address string) arrangement {
	return func(t *testing.T, cluster *kubeapi.Server, options *Options) {
		url, ca := serveTLS(t, cluster, from, until, address)
		options.Cluster.Kubeconfig = filepath.Join(files{"config": fmt.Sprintf(`{current-context: test, contexts: [{name: test, context: {cluster: test, user: test}}],
  users: [{name: test, user: {token: test}}], clusters: [{name: test, cluster: {server: %q, certificate-authority-data: %s}}]}`,
			url, base64.StdEncoding.EncodeToString(ca))}.write(t), "config")
	}
}

var clusterFixtures = []struct {
	rule, name, objects string
	arrange             arrangement
	severity            report.Severity
	words               []string
}{
	{rule: "kubeconfig", name: "an unknown context", severity: report.SeverityError, words: []string{"contexts: test"},
		arrange: func(_ *testing.T, _ *kubeapi.Server, options *Options) { options.Cluster.Context = "pi" }},
	{rule: "api-server", name: "a certificate from the future", arrange: certified(month, 2*month, "127.0.0.1"), severity: report.SeverityError,
		words: []string{"not yet valid", "valid from: ", "time here: ", "time sync"}},
	{rule: "api-server", name: "a certificate for another address", arrange: certified(-month, month, "192.0.2.7"), severity: report.SeverityError,
		words: []string{"does not name 127.0.0.1", "192.0.2.7", "tls-san"}},
	{rule: "git-host", name: "a certificate from the future", severity: report.SeverityError, words: []string{"time here: ", "valid from: ", "time sync"},
		arrange: func(t *testing.T, _ *kubeapi.Server, options *Options) {
			options.URL, options.CA = serveTLS(t, nil, month, 2*month, "127.0.0.1")
			options.URL += "/home/fleet.git"
		}},
	{rule: "git-host", name: "by SSH", arrange: func(t *testing.T, _ *kubeapi.Server, options *Options) {
		options.URL = gitserver.Start(t).NewRepo(t, "home/fleet").SSHURL
	}},
	{rule: "certificate-expiry", name: "in two weeks", arrange: certified(-12*month, month/2, "127.0.0.1"), severity: report.SeverityWarning,
		words: []string{"of the API server expires", "restart k3s"}},
	{rule: "certificate-expiry", name: "in two months", arrange: certified(-12*month, 2*month, "127.0.0.1")},
	{rule: "clock", name: "a month behind", arrange: clockOffBy(-month), severity: report.SeverityError, words: []string{"the clocks disagree", "time sync"}},
	{rule: "clock", name: "ten minutes ahead", arrange: clockOffBy(10 * time.Minute), severity: report.SeverityWarning},
	{rule: "kubernetes-version", name: "too old", arrange: kubernetes("v1.31.4+k3s1", ""), severity: report.SeverityError, words: []string{"needs Kubernetes 1.33", "1.31.4"}},
	{rule: "kubernetes-version", name: "for an older Flux", arrange: kubernetes("v1.31.4+k3s1", "2.6.x")},
	{rule: "permissions", name: "a visitor", arrange: asVisitor, severity: report.SeverityError, words: []string{"not a cluster administrator"}},
	{rule: "node-ready", name: "a visitor", arrange: asVisitor, severity: report.SeverityNote, words: []string{"not checked"}},

	{rule: "cluster-dns", name: "none", severity: report.SeverityWarning, words: []string{"no CoreDNS"},
		arrange: func(_ *testing.T, cluster *kubeapi.Server, _ *Options) {
			cluster.Delete("Deployment", "kube-system", "coredns")
		}},
	{rule: "cluster-dns", name: "down", objects: coreDNS(0), severity: report.SeverityError, words: []string{"no ready pod", "logs deployment/coredns"}},
	{rule: "node-ready", name: "the only node", objects: node("pi", "arm64", "", troubled), severity: report.SeverityError, words: []string{"node pi", "container runtime is down"}},
	{rule: "node-ready", name: "one of two", objects: node("pi", "arm64", "", troubled) + spare, severity: report.SeverityWarning},
	{rule: "node-pressure", name: "the only node", objects: node("pi", "arm64", "", troubled), severity: report.SeverityError, words: []string{"disk space"}},
	{rule: "node-pressure", name: "one of two", objects: node("pi", "arm64", "", troubled) + spare, severity: report.SeverityWarning},
	{rule: "node-memory", name: "a board of 1 GB", objects: node("pi", "arm64", "", memory("906Mi")), severity: report.SeverityWarning, words: []string{"906 MiB"}},
	{rule: "node-memory", name: "no room", objects: node("pi", "arm64", "", "allocatable: {memory: 906Mi}") + memoryHog, severity: report.SeverityError,
		words: []string{"request 320 MiB", "leave 206 MiB"}},
	{rule: "node-memory", name: "a board of 2 GB", objects: node("pi", "arm64", "", memory("1845Mi")) + memoryHog},
	{rule: "node-taints", name: "a cordon", objects: node("pi", "arm64", "unschedulable: true", ""), severity: report.SeverityError, words: []string{"kubectl uncordon pi"}},
	{rule: "node-taints", name: "a taint, and a node that the operator cannot use", objects: node("pi", "arm64", reserved, "") + node("armv7", "arm", "", ""),
		severity: report.SeverityError, words: []string{"CriticalAddonsOnly=true:NoExecute", "kubectl taint node pi CriticalAddonsOnly-"}},
	{rule: "node-taints", name: "those that pass or only advise",
		objects: node("pi", "arm64", "taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}, {key: slow, effect: PreferNoSchedule}]", "")},
	{rule: "node-architecture", name: "one 32-bit node", objects: node("armv7", "arm", "", ""), severity: report.SeverityWarning, words: []string{"armv7", "is kept on the 64-bit"}},
	{rule: "node-architecture", name: "only 32-bit nodes", objects: node("pi", "arm", "", ""), severity: report.SeverityError, words: []string{"every node", "64-bit system"}},

	{rule: "dead-webhook", name: "no Service", objects: webhookFor("", ""), severity: report.SeverityError,
		words: []string{"pods.gate.example.com", "Service default/gone does not exist", "no pods are created", "namespaceSelector"}},
	{rule: "dead-webhook", name: "no pod", objects: webhookFor("", "") + "---\n{apiVersion: v1, kind: Service, metadata: {name: gone, namespace: default}}",
		severity: report.SeverityError, words: []string{"has no ready pod"}},
	{rule: "dead-webhook", name: "one that leaves Flux out", severity: report.SeverityWarning,
		objects: webhookFor("matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [flux-system]}]", "")},
	{rule: "dead-webhook", name: "one that is ignored", objects: webhookFor("", "failurePolicy: Ignore"), severity: report.SeverityNote},
	{rule: "flux-leftovers", name: "a Flux that runs", objects: fluxKind + running("source-controller", "ghcr.io/fluxcd/source-controller:v1")},
	{rule: "flux-leftovers", name: "kinds with no controller", objects: fluxKind, severity: report.SeverityWarning, words: []string{"buckets.source.toolkit.fluxcd.io", "pilotlight down"}},
	{rule: "flux-leftovers", name: "Flux 1", objects: running("flux", "docker.io/fluxcd/flux:1.25.4"), severity: report.SeverityWarning,
		words: []string{"Deployment default/flux is part of Flux 1"}},
	{rule: "flux-leftovers", name: "a namespace that hangs", severity: report.SeverityWarning, words: []string{"flux-system is still terminating"},
		objects: "{apiVersion: v1, kind: Namespace, metadata: {name: flux-system, finalizers: [example.com/hold]}}",
		arrange: func(_ *testing.T, cluster *kubeapi.Server, _ *Options) {
			cluster.Delete("Namespace", "", "flux-system")
		}},
}

func healthyCluster(t *testing.T) (*kubeapi.Server, Options) {
	cluster := kubeapi.Start(t)
	cluster.Put(node("pi", "arm64", "", memory("4Gi")) + coreDNS(1))
	return cluster, Options{Cluster: kube.Config{Kubeconfig: cluster.Kubeconfig}}
}

func TestClusterRules(t *testing.T) {
	for _, fixture := range clusterFixtures {
		t.Run(fixture.rule+"/"+fixture.name, func(t *testing.T) {
			cluster, options := healthyCluster(t)
			if cluster.Put(fixture.objects); fixture.arrange != nil {
				fixture.arrange(t, cluster, &options)
			}
			diagnosis, err := Examine(t.Context(), options)
			var outcomes []Outcome
			if findings := where(diagnosis.Findings, func(f report.Finding) bool { return f.Rule == fixture.rule }); len(findings) > 0 || slices.Contains(diagnosis.Passed, fixture.rule) {
				outcomes = []Outcome{{Rule: fixture.rule, Findings: findings}}
			}
			wantOutcome(t, outcomes, fixture.rule, fixture.severity, fixture.words...)

			want := report.OK
			if fixture.rule == "kubeconfig" {
				want = report.Usage
			} else if diagnosis.Count(report.SeverityError) > 0 {
				want = report.Refused
			}
			if report.CodeOf(err) != want || len(cluster.Writes()) > 0 {
				t.Errorf("got %v and the writes %q, want the status %d and none", err, cluster.Writes(), want)
			}
		})
	}
}

func TestEachNetworkRulePassesAHealthyClusterAndHasAFailingFixture(t *testing.T) {
	_, options := healthyCluster(t)
	host := gitserver.Start(t)
	options.URL, options.CA = host.NewRepo(t, "home/fleet").URL, host.CA
	if diagnosis, err := Examine(t.Context(), options); err != nil || !slices.Equal(diagnosis.Passed, NetworkRules()) {
		t.Errorf("got %+v, %v", diagnosis, err)
	}
	fails := map[string]bool{}
	for _, fixture := range clusterFixtures {
		fails[fixture.rule] = fails[fixture.rule] || fixture.severity == report.SeverityError || fixture.severity == report.SeverityWarning
	}
	for _, name := range NetworkRules() {
		if !fails[name] {
			t.Errorf("%s has no failing fixture", name)
		}
	}
}

// operatorWith is a cluster's folder whose operator has values of the user's own.
func operatorWith(values string) string {
	return `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: flux-operator, namespace: flux-system},
  spec: {chart: {spec: {chart: flux-operator}}, values: {` + values + `}}}`
}

func TestUpIsRefusedOnlyWhatWaitingCannotMend(t *testing.T) {
	const classic = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: source-controller, namespace: flux-system},
  spec: {template: {spec: {containers: [{image: "ghcr.io/fluxcd/source-controller:v1"}]}}}}`
	for name, test := range map[string]struct {
		rule, inGit, objects string
		arrange              arrangement
		canWait              bool
		severity             report.Severity
		words                string
	}{
		"a node that is not ready": {rule: "node-ready", objects: node("pi", "arm64", "", troubled), severity: report.SeverityWarning},
		"a full disk":              {rule: "node-pressure", objects: node("pi", "arm64", "", troubled), severity: report.SeverityWarning},
		"a clock that is behind":   {rule: "clock", arrange: clockOffBy(-month), severity: report.SeverityWarning},
		"a taint":                  {rule: "node-taints", objects: node("pi", "arm64", reserved, ""), severity: report.SeverityError, words: "no node will take"},
		"a taint, with no wait":    {rule: "node-taints", objects: node("pi", "arm64", reserved, ""), canWait: true, severity: report.SeverityWarning, words: "no node would take"},
		"a taint that git tolerates": {
			rule: "node-taints", objects: node("pi", "arm64", reserved, ""), inGit: operatorWith("tolerations: [{key: CriticalAddonsOnly, operator: Exists}]"),
		},
		"an operator that may land on a 32-bit node": {rule: "node-architecture", objects: node("armv7", "arm", "", ""), severity: report.SeverityWarning, words: "nothing keeps the Flux Operator"},
		"only 32-bit nodes":                          {rule: "node-architecture", objects: node("pi", "arm", "", ""), severity: report.SeverityError, words: "every node is 32-bit"},
		"only 32-bit nodes, and no operator":         {rule: "node-architecture", objects: node("pi", "arm", "", ""), inGit: classic, severity: report.SeverityNote},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, options := healthyCluster(t)
			if cluster.Put(test.objects); test.arrange != nil {
				test.arrange(t, cluster, &options)
			}
			client, err := kube.Connect(t.Context(), options.Cluster)
			if err != nil {
				t.Fatal(err)
			}
			inGit := fstest.MapFS{"home/flux.yaml": {Data: []byte(cmp.Or(test.inGit, operatorWith("")))}}
			wanted := FluxInGit(tree.Render(inGit, tree.Options{Path: "home"}), &live.Flux{})
			wanted.CanWait = test.canWait
			wantOutcome(t, Preflight(t.Context(), client, wanted), test.rule, test.severity, test.words)
		})
	}
}
