//go:build lab

package rehearsal

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// admitter gives a JSONPath of what is stored when manager applies the manifest.
type admitter func(manager, manifest, path string, flags ...string) string

func podManifest(name, labels, spec string) string {
	return strings.Replace(manifest("v1", kindPod, name, "spec: {"+spec+"}"), "metadata: {", "metadata: {labels: {"+labels+"}, ", 1)
}

func claimManifest(name, metadata, spec string) string {
	return strings.Replace(manifest("v1", kindClaim, name, "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, "+spec+"}"),
		"metadata: {", "metadata: {"+metadata, 1)
}

func checkIsolationPolicies(t *testing.T, cluster *kube.Client, admit admitter) {
	if err := cluster.Apply(plan.AllowWrites(t.Context()), standIn("cilium.io", "CiliumNetworkPolicy", []string{"v2"}), standIn(gatewayGroup, "Gateway", []string{"v1", "v1beta1"})); err != nil {
		t.Fatal(err)
	}
	policy := func(spec string) string {
		return manifest("networking.k8s.io/v1", kindNetworkPolicy, "a", "spec: {"+spec+"}")
	}
	service := func(address string) string {
		return manifest("v1", "Service", "a", "spec: {ports: [{port: 80}], clusterIP: "+address+"}")
	}
	const (
		web, flux = "containers: [{name: a, image: web}]", "containers: [{name: a, image: 'example.com:5000/fluxcd/source-controller:v1@sha256:0a'}]"
		replica   = "pod-template-hash: a"
		gates     = `{.spec.schedulingGates[*].name} {.metadata.labels.pilotlight\.sh/rehearsal-network} {.spec.initContainers[*].name}`
		behind    = gate + " closed " + Name
		rules     = "{.spec.policyTypes[*]} {.spec.podSelector.matchLabels.*} {.spec.ingress}{.spec.egress}"
		provided  = `{.metadata.annotations.volume\.kubernetes\.io/storage-provisioner}`
		asks      = "annotations: {volume.kubernetes.io/storage-provisioner: "
	)
	for _, test := range []struct{ manifest, path, want string }{
		{podManifest("a", "", web), gates, behind},
		{podManifest("a", networkLabel+": open", web+", initContainers: [{name: b, image: b}], schedulingGates: [{name: b}]"), gates, gate + " b closed " + Name + " b"},
		{podManifest("a", "", web+", nodeName: pi"), gates + " {.spec.nodeName}{.spec.nodeSelector.*}", behind + " pi"},
		{podManifest("a", "", "containers: [{name: a, image: a, resources: {limits: {memory: 1Gi}}}]"), "{.spec.initContainers[0].resources.limits.memory}", "1Gi"},
		{manifest("apps/v1", "Deployment", "helm-controller", "spec: {selector: {matchLabels: {a: a}}, template: {metadata: {labels: {a: a}}, spec: {"+web+"}}}"),
			"{.spec.template.spec.containers[0].args[*]}{.spec.template.metadata.annotations.*}", "--concurrent=50"},
		{podManifest("a", replica, flux), gates, "  "},
		{podManifest("a", "", flux), gates, behind},
		{podManifest("a", replica, flux+", volumes: [{name: a, nfs: {server: nas, path: /}}]"), gates, behind},
		{strings.Replace(podManifest("a", replica, flux), "flux-system", "default", 1), gates, behind},
		{strings.Replace(podManifest("a", "k8s-app: kube-dns", web), "flux-system", "kube-system", 1), gates, "  "},
		{strings.Replace(podManifest("a", "", web), "flux-system", "kube-system", 1), gates, behind},

		{policy("podSelector: {}, ingress: [{}], egress: [{}]"), rules, "Ingress  [{}]"},
		{policy("podSelector: {}, policyTypes: [Ingress, Egress]"), rules, "Ingress  "},
		{policy("podSelector: {matchLabels: {app: a}}, policyTypes: [Egress], egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0}}]}]"), rules, "Egress no-pod "},
		{manifest("cilium.io/v2", "CiliumNetworkPolicy", "a", "spec: {egress: [{toEntities: [world]}]}\nspecs: [{ingress: [{}]}, {egress: [{}]}]"),
			"{.spec}{.specs}", `{"egress":[]}[{"ingress":[{}]},{"egress":[]}]`},

		{claimManifest("a", asks+"nfs.csi.k8s.io}, ", ""), provided, ""},
		{claimManifest("a", asks+"rancher.io/local-path}, ", ""), provided, "rancher.io/local-path"},
		{claimManifest("a", asks+"nfs.csi.k8s.io, "+storageAnnotation+": open}, ", ""), provided, "nfs.csi.k8s.io"},

		{service("None"), "{.spec.clusterIP}", "None"},
		{syncOf("a", "healthChecks: [{kind: Deployment, namespace: kube-system, name: traefik}, {kind: Deployment, name: web}]"), "{.spec.healthChecks[*].name}", "web"},
	} {
		if got := admit("kustomize-controller", test.manifest, test.path, "--dry-run=server"); got != test.want {
			t.Errorf("got %q, want %q, for:\n%s", got, test.want, test.manifest)
		}
	}
	for range 2 {
		if got := admit("kustomize-controller", service("10.43.0.80"), "{.spec.clusterIP}"); !strings.HasPrefix(got, "127.43.") {
			t.Errorf("a Service with an address of k3s gets %q", got)
		}
	}
}

// checkGatekeeper has the lab's Pods start, or not.
func checkGatekeeper(t *testing.T, l *lab.Lab, cluster *kube.Client, admit admitter) {
	const nas = "192.0.2.10:2049"
	if err := cluster.Apply(plan.AllowWrites(t.Context()), marker()); err != nil {
		t.Fatal(err)
	}
	observe := func() (network Network) {
		must(must(network.PlanProbe(t.Context(), cluster)).Run(plan.AllowWrites(t.Context()), nil))
		return network
	}
	sweep := func(network Network, included ...report.Ref) {
		t.Helper()
		if err := must(newGatekeeper(t.Context(), cluster, Rules{Included: included}, network)).During(plan.AllowWrites(t.Context()), func() {}); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(object, path, want string) {
		t.Helper()
		l.Eventually(path+" of "+object+" to be "+want, func() error {
			if got := l.Kubectl("get", "--ignore-not-found", "-n", "flux-system", object, "-o=jsonpath="+path); got != want {
				return fmt.Errorf("it is %q", got)
			}
			return nil
		})
	}
	refused := func(why string, args ...string) {
		t.Helper()
		if result := l.Command("kubectl", append(args, "-n", "flux-system")...).Expect(1); !strings.Contains(result.Stderr, why) {
			t.Error(result)
		}
	}
	const state = `{.status.phase}:{.metadata.annotations.pilotlight\.sh/held}`
	pod := func(name, volume string) string {
		return podManifest(name, "app: "+name, "containers: [{name: a, image: a}], initContainers: [{name: b, image: b}], volumes: [{name: data, "+volume+"}]")
	}
	web := pod("web", "persistentVolumeClaim: {claimName: web}")
	for _, each := range []string{
		"apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: local}\nprovisioner: rancher.io/local-path\n",
		claimManifest("web", "", "storageClassName: local"), claimManifest("db", "", "storageClassName: nas"),
		web, pod("db", "persistentVolumeClaim: {claimName: db}"), pod("typo", "persistentVolumeClaim: {claimName: bd}"),
		manifest("networking.k8s.io/v1", kindNetworkPolicy, "everything", "spec: {podSelector: {}, policyTypes: [Egress], egress: [{}]}"),
	} {
		admit("kustomize-controller", each, "{.kind}")
	}

	network := observe()
	if network.Enforced() || !strings.Contains(network.Doubt, "does not enforce") {
		t.Fatalf("a cluster that enforces nothing gives %+v", network)
	}
	sweep(network)
	expect("pod/web", state, "Pending:this cluster cannot close its network")
	refused("only pilotlight lets", "patch", "pod/web", "--type=json", `-p=[{"op":"remove","path":"/spec/schedulingGates"}]`)

	l.EnforceNetworkPolicies()
	if network = observe(); !network.Enforced() {
		t.Fatalf("a cluster that enforces gives %+v", network)
	}
	sweep(network)
	expect("pod/web", state, "Running:")
	expect("pod/web", `{.metadata.annotations.pilotlight\.sh/rehearsal-canary}`, network.Canary)
	expect("pod/db", state, "Pending:its claim db needs the storage class nas, which this cluster lacks")
	expect("pod/typo", "{.spec.schedulingGates[*].name} {.status.conditions[*].message}", gate+` persistentvolumeclaim "bd" not found`)
	admit("kustomize-controller", web, "{.kind}") // Flux applies it again at each interval.
	if l.Reaches("flux-system", "app=web", nas) || !l.Reaches("flux-system", "app=web", l.Kubectl("get", "-n", "flux-system", "pod/web", "-o=jsonpath={.status.podIP}")+":53") {
		t.Error("a closed Pod has to reach other Pods, and nothing beyond")
	}
	refused("only pilotlight lets", "label", "pod/web", networkLabel+"-")
	refused(fenceRefusal, "delete", "networkpolicy", Name)
	refused("only a new, empty volume", "patch", "pvc/web", `-p={"spec":{"volumeName":"nas"}}`)
	l.Kubectl("patch", "-n", "flux-system", "pvc/web", `-p={"spec":{"volumeName":"pvc-`+l.Kubectl("get", "-n", "flux-system", "pvc/web", "-o=jsonpath={.metadata.uid}")+`"}}`)

	sweep(network, ref(kindPod, "db"))
	expect("pod/db", state, "Running:")
	expect("pvc/db", `{.metadata.annotations.pilotlight\.sh/rehearsal-storage}`, open)
	if !l.Reaches("flux-system", "app=db", nas) {
		t.Error("an included Pod has no network")
	}
	sweep(network)
	expect("pod/db", "{.kind}", "")

	// The rehearsal's objects neither break Pod Security nor keep a namespace from going.
	l.Kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
	admit("kustomize-controller", strings.Replace(podManifest("a", "", "containers: [{name: a, image: a, securityContext: {runAsNonRoot: true, "+
		"allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]"), "flux-system", "default", 1), "{.kind}", "--dry-run=server")
	l.Kubectl("delete", "namespace", Name, "--timeout=4m")
}
