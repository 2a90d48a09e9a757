package rehearsal

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func decode[T any](text string) (value T) {
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}

func TestJudge(t *testing.T) {
	storage := Storage{
		Classes: decode[[]storagev1.StorageClass](`[
   {metadata: {name: local-path}, provisioner: rancher.io/local-path},
   {metadata: {name: shared}, provisioner: rancher.io/local-path},
   {metadata: {name: nfs}, provisioner: nfs.csi.k8s.io}]`),
		Volumes: decode[[]corev1.PersistentVolume](`[
   {metadata: {name: pvc-1}, spec: {storageClassName: local-path, claimRef: {name: bound, uid: "1"}}},
   {metadata: {name: nas}, spec: {storageClassName: local-path, claimRef: {name: reserved}}},
   {metadata: {name: spare}, spec: {storageClassName: shared}}]`),
		Claims: decode[[]corev1.PersistentVolumeClaim](`[
   {metadata: {name: fresh}, spec: {storageClassName: local-path}},
   {metadata: {name: web-scratch}, spec: {storageClassName: nfs}},
   {metadata: {name: bound, uid: "1"}, spec: {storageClassName: local-path, volumeName: pvc-1}},
   {metadata: {name: exported, uid: "2"}, spec: {storageClassName: local-path, volumeName: pvc-9}},
   {metadata: {name: reserved}, spec: {storageClassName: local-path}},
   {metadata: {name: matching}, spec: {storageClassName: shared}},
   {metadata: {name: remote}, spec: {storageClassName: nfs}},
   {metadata: {name: beta, annotations: {volume.beta.kubernetes.io/storage-class: nfs}}, spec: {storageClassName: local-path}},
   {metadata: {name: unknown}, spec: {storageClassName: longhorn}},
   {metadata: {name: classless}, spec: {storageClassName: ""}}]`),
	}
	claim := func(name string) string {
		return "volumes: [{name: data, persistentVolumeClaim: {claimName: " + name + "}}]"
	}
	origin := Origin{Workloads: []report.Ref{ref(kindPod, "web"), ref("Deployment", "web")}, Applier: ref(kindRelease, "web")}
	for spec, want := range map[string]Verdict{
		"volumes: [{name: a, emptyDir: {}}, {name: b, secret: {}}, {name: c, configMap: {}}, {name: d, projected: {}}]": {},

		"volumes: [{name: data, nfs: {server: nas}}]":  {Held: "it mounts the nfs volume data"},
		"volumes: [{name: data, iscsi: {}}]":           {Held: "it mounts the iscsi volume data"},
		"volumes: [{name: data, cephfs: {}}]":          {Held: "it mounts the cephfs volume data"},
		"volumes: [{name: data, csi: {driver: smb}}]":  {Held: "it mounts the csi volume data"},
		"volumes: [{name: data, hostPath: {path: /}}]": {Held: "it mounts the hostPath volume data"},
		"volumes: [{name: data}]":                      {Held: "it mounts the unknown volume data"},
		"volumes: [{name: scratch, ephemeral: {}}]":    {Held: "its claim web-scratch gets its volume from nfs.csi.k8s.io"},

		claim("fresh"):     {},
		claim("bound"):     {},
		claim("typo"):      {Missing: "typo"},
		claim("exported"):  {Held: "its claim exported uses the static volume pvc-9"},
		claim("reserved"):  {Held: "its claim reserved may get the static volume nas"},
		claim("matching"):  {Held: "its claim matching may get the static volume spare"},
		claim("remote"):    {Held: "its claim remote gets its volume from nfs.csi.k8s.io"},
		claim("beta"):      {Held: "its claim beta gets its volume from nfs.csi.k8s.io"},
		claim("unknown"):   {Held: "its claim unknown needs the storage class longhorn, which this cluster lacks"},
		claim("classless"): {Held: "its claim classless has no storage class, and so needs a static volume"},

		"hostNetwork: true": {Held: "it uses the host's network"},
		"hostPID: true":     {Held: "it shares the host's processes"},
		"containers: [{name: a, ports: [{containerPort: 53, hostPort: 53}]}]": {Held: "it takes a port of the host's network"},
		"initContainers: [{name: a, securityContext: {privileged: true}}]":    {Held: "its container a is privileged"},
	} {
		pod := new(decode[corev1.Pod]("{metadata: {name: web}, spec: {" + spec + "}}"))
		if got := (Rules{Included: []report.Ref{ref("Deployment", "other")}}).Judge(pod, origin, storage, true); got != want {
			t.Errorf("%s: got %+v, want %+v", spec, got, want)
		}
		if got := (Rules{}).Judge(pod, origin, storage, false); nextStep(gated(pod), got) == Start {
			t.Errorf("%s starts where no policy is enforced", spec)
		}
		for _, included := range append([]report.Ref{origin.Applier}, origin.Workloads...) {
			if got := (Rules{Included: []report.Ref{included}}).Judge(pod, origin, storage, false); got != (Verdict{Open: true}) {
				t.Errorf("%s: got %+v although %s is included", spec, got, included)
			}
		}
	}

	multus := new(decode[corev1.Pod]("metadata: {annotations: {k8s.v1.cni.cncf.io/networks: lan}}"))
	if got := (Rules{}).Judge(multus, origin, storage, true); got.Held == "" {
		t.Error("a Pod with a second network starts")
	}
	for name, want := range map[string]bool{"fresh": true, "remote": false} {
		pod := new(decode[corev1.Pod]("spec: {" + claim(name) + "}"))
		if got := (Rules{}).Judge(pod, Origin{Applier: ref(kindInstance, "flux")}, storage, false); got.Open != want {
			t.Errorf("a controller of Flux with the claim %s gets %+v", name, got)
		}
	}
}

func gated(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: gate}}
	return pod
}

func TestNextStep(t *testing.T) {
	const waiting = "spec: {schedulingGates: [{name: " + gate + "}]}\n"
	network := func(access string) string { return "metadata: {labels: {" + networkLabel + ": " + access + "}}\n" }
	const marked = "metadata: {annotations: {" + heldAnnotation + ": nfs}}\n"
	for _, test := range []struct {
		pod     string
		verdict Verdict
		want    Step
	}{
		{waiting, Verdict{}, Start},
		{waiting + marked, Verdict{Open: true}, Start},
		{waiting, Verdict{Held: "nfs"}, MarkHeld},
		{waiting + marked, Verdict{Held: "nfs"}, Leave},
		{waiting, Verdict{Missing: "data"}, MarkUnschedulable},
		{waiting + `status: {conditions: [{message: 'persistentvolumeclaim "data" not found'}]}`, Verdict{Missing: "data"}, Leave},
		{network(closed), Verdict{}, Leave},
		{network(open), Verdict{Open: true}, Leave},
		{network(open), Verdict{}, Stop},
		{network(closed), Verdict{Open: true}, Stop},
		{network(closed), Verdict{Held: "nfs"}, Stop},
		{network(open) + "status: {phase: Succeeded}", Verdict{Held: "nfs"}, Leave},
	} {
		if got := nextStep(new(decode[corev1.Pod](test.pod)), test.verdict); got != test.want {
			t.Errorf("%s with %+v: got step %d, want %d", test.pod, test.verdict, got, test.want)
		}
	}
}

func TestOriginOf(t *testing.T) {
	const old, young = "2026-01-01T00:00:00Z", "2026-01-03T00:00:00Z"
	object := func(kind, created, labels string) string {
		return fmt.Sprintf("{kind: %s, metadata: {name: a, namespace: kube-system, creationTimestamp: %q, labels: {%s}}},", kind, created, labels)
	}
	by := func(group string) string { return group + "/name: a, " + group + "/namespace: flux-system" }
	pod := object(kindPod, young, "")
	for _, test := range []struct{ lineage, want string }{
		{pod, "Pod,,false"},
		{pod + object("ReplicaSet", young, "") + object("Deployment", young, by(flux.HelmGroup)), "Pod Deployment,HelmRelease,false"},
		{pod + object("Job", young, "") + object("CronJob", young, by(flux.KustomizeGroup)), "Pod Job CronJob,Kustomization,false"},
		{pod + object("StatefulSet", young, by(flux.HelmGroup)) + object("Prometheus", young, by(flux.KustomizeGroup)), "Pod StatefulSet,Kustomization,false"},
		{pod + object("DaemonSet", old, ""), "Pod DaemonSet,,true"},
		{pod + object("DaemonSet", young, ""), "Pod DaemonSet,,false"},
		{pod + object("DaemonSet", old, by(flux.KustomizeGroup)), "Pod DaemonSet,Kustomization,false"},
		{pod + object("Deployment", old, "app.kubernetes.io/managed-by: Helm"), "Pod Deployment,,false"},
		{pod + object("Node", old, ""), "Pod,,false"},
	} {
		origin := OriginOf(decode[[]metav1.PartialObjectMetadata]("["+test.lineage+"]"), time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC))
		var kinds []string
		for _, workload := range origin.Workloads {
			kinds = append(kinds, workload.Kind)
		}
		if got := fmt.Sprintf("%s,%s,%t", strings.Join(kinds, " "), origin.Applier.Kind, origin.Native); got != test.want {
			t.Errorf("%s: got %s, want %s", test.lineage, got, test.want)
		}
	}
}

func TestFenceNamesEveryAddress(t *testing.T) {
	fence := Fence("shop",
		decode[[]discoveryv1.EndpointSlice](`[{endpoints: [{addresses: [192.0.2.1]}, {addresses: ["2001:db8::1"]}], ports: [{port: 6443}]}, {}]`),
		decode[[]corev1.Node](`[{status: {addresses: [{type: InternalIP, address: 192.0.2.2}, {type: ExternalIP, address: 192.0.2.3}]}}]`))
	var got []string
	for _, rule := range fence.Spec.Egress {
		if len(rule.To) != 1 {
			t.Fatalf("this rule allows more than one peer: %v", rule)
		}
		if block := rule.To[0].IPBlock; block != nil {
			got = append(got, block.CIDR+" "+rule.Ports[0].Port.String())
		}
	}
	if diff := cmp.Diff([]string{"192.0.2.1/32 6443", "2001:db8::1/128 6443", "192.0.2.2/32 10250"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestHeldWorkloadExcusesOnlyWhatItExplains(t *testing.T) {
	state := State{Holds: map[report.Ref]Hold{
		{Kind: "StatefulSet", Namespace: "shop", Name: "db"}: {Reason: "nfs", Applier: ref(kindRelease, "db")},
		{Kind: kindClaim, Namespace: "blog", Name: "old"}:    {Reason: "nfs"},
	}}
	web := namesIn(new(decode[corev1.Pod]("spec: {containers: [{env: [{name: URL, value: 'postgres://db.shop:5432/old'}]}]}")))
	state.Names = map[report.Ref][]string{{Kind: kindPod, Namespace: "shop", Name: "web-1"}: web, {Kind: kindPod, Namespace: "blog", Name: "web-1"}: web}
	for message, want := range map[string]bool{
		"Pod shop/cache-1 keeps crashing: container web ended with Error, status 1":   false,
		"Pod shop/web-1 keeps crashing: container web ended with Error, status 1":     true,
		"Pod blog/web-1 keeps crashing: container web ended with Error, status 1":     false,
		"Pod shop/web-1 cannot pull web:typo: not found":                              false,
		`failed calling webhook "a": Post "https://hook.shop.svc:443/validate": EOF`:  true,
		`failed calling webhook "a": Post "https://hook.other.svc:443/validate": EOF`: false,
	} {
		if got := state.Excuse(report.Cause{Message: message, Health: report.Failing}); (got != "") != want {
			t.Errorf("%s: the excuse is %q", message, got)
		}
	}
	if db, web := state.Withheld(ref(kindRelease, "db")), state.Withheld(ref(kindRelease, "web")); db != "its StatefulSet shop/db is held" || web != "" {
		t.Errorf("got %q and %q", db, web)
	}
}

func TestK3sStandIns(t *testing.T) {
	traefik := func(more string) string {
		return manifest(flux.SourceGroup+"/v1", "OCIRepository", "app", "spec: {url: 'oci://example.com/charts/traefik'}") + release("traefik", more)
	}
	const routes, configs, gateways = "ingressroutes.traefik.io", "helmchartconfigs.helm.cattle.io", "gateways." + gatewayGroup
	for _, test := range []struct {
		git, crd string
		want     bool
	}{
		{"", configs, true},
		{"", "helmcharts.helm.cattle.io", true},
		{"", "addons.k3s.cattle.io", true},
		{"", routes, true},
		{"", gateways, false},
		{manifest(gatewayGroup+"/v1", "Gateway", "a", ""), gateways, true},
		{manifest("traefik.io/v1alpha1", "IngresRoute", "a", ""), "ingresroutes.traefik.io", false},
		{traefik(""), routes, false},
		{traefik(""), configs, true},
		{traefik("install: {crds: Skip}"), routes, true},
		{manifest("apiextensions.k8s.io/v1", kindCRD, "middlewares.traefik.io", ""), routes, false},
		{manifest("apiextensions.k8s.io/v1", kindCRD, "apis.hub.traefik.io", ""), routes, true},
	} {
		_, rendered := render(map[string]string{"cluster/all.yaml": test.git + manifest("v1", "ConfigMap", "a", "")})
		got := false
		for _, crd := range k3sStandIns(rendered) {
			got = got || crd.GetName() == test.crd
		}
		if got != test.want {
			t.Errorf("a stand-in for %s: got %t with:\n%s", test.crd, got, test.git)
		}
	}
}

func TestChartOfK3sExcusesWhatItWouldBring(t *testing.T) {
	_, rendered := render(map[string]string{"cluster/all.yaml": manifest(k3sHelmGroup+"/v1", "HelmChart", "a", "spec: {targetNamespace: metrics}")})
	for message, want := range map[string]bool{`no matches for kind "Probe"`: true, `namespaces "metrics" not found`: true, `namespaces "typo" not found`: false} {
		cause := report.Cause{Message: message, Health: report.Failing}
		if got := (Rules{PlaysK3s: true}).Excuse(rendered, cause); (got != "") != want || (Rules{}).Excuse(rendered, cause) != "" {
			t.Errorf("%s: the excuse is %q", message, got)
		}
	}
}

func TestRanWorkload(t *testing.T) {
	apps, nas, gone := ref(kindKustomization, "apps"), ref(kindKustomization, "nas"), ref(kindRelease, "gone")
	for applier, want := range map[report.Ref]bool{apps: true, nas: false, gone: false} {
		state := State{Started: map[report.Ref]bool{applier: true}, Reasons: map[report.Ref]string{nas: "git asks for it to be held"}}
		if got := state.RanWorkload([]report.Object{{Ref: apps}, {Ref: nas}}); got != want {
			t.Errorf("a workload of %s: got %t", applier, got)
		}
	}
}
