//go:build lab

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

// production is an address beyond the cluster. The lab only computes who may reach it.
const production = "192.0.2.10:5432"

// workloadWith is workloadYAML with one more line in its Pods' spec.
func workloadWith(namespace, line string) string {
	return workloadYAML(namespace) + "      " + line + "\n"
}

const (
	staticVolumeYAML = `---
apiVersion: v1
kind: PersistentVolume
metadata: {name: photos}
spec: {capacity: {storage: 1Ti}, accessModes: [ReadWriteMany], nfs: {server: 192.0.2.10, path: /photos}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: photos, namespace: photos}
spec: {volumeName: photos, storageClassName: "", accessModes: [ReadWriteMany], resources: {requests: {storage: 1Ti}}}
`
	lonelyClaimYAML = `# pilotlight:ignore missing-object the class is installed with the NAS
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: archive, namespace: default}
spec: {storageClassName: nfs-client, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Ti}}}
`
	openEgressYAML = `---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: anywhere, namespace: blog}
spec: {podSelector: {}, policyTypes: [Egress], egress: [{}]}
`
	k3sKindsYAML = `---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: grafana, namespace: kube-system}
spec: {chart: grafana}
---
apiVersion: k3s.cattle.io/v1
kind: Addon
metadata: {name: extra, namespace: kube-system}
---
apiVersion: traefik.io/v1alpha1
kind: Middleware
metadata: {name: redirect, namespace: kube-system}
`
)

// started lists the namespaces in which a Pod was ever given a node.
func (w world) started(since int) []string {
	var namespaces []string
	for _, request := range w.Requests("")[since:] {
		if request.Object.Subresource == "binding" && request.Object.Namespace != "flux-system" && request.Object.Namespace != "pilotlight-rehearsal" {
			namespaces = append(namespaces, request.Object.Namespace)
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// TestRehearsalIsolation drills a repository that was made on k3s, and whose
// workloads would reach production in every way.
func TestRehearsalIsolation(t *testing.T) {
	w := start(t)
	w.startK3sTraefik()
	w.upOverSSH("--wait=flux").Expect(0)
	w.amendCommand("add private-ingress --domain home.example.com --wait=none").Expect(0)
	w.Wipe()
	w.Repo.Commit(t, "Add the applications", files{
		"clusters/home/apps.yaml": syncYAML("flux-system", "blog", "blog", "wait: true") + syncYAML("flux-system", "db", "db", "wait: true") +
			syncYAML("flux-system", "reports", "reports", "dependsOn: [{name: db}]") + syncYAML("flux-system", "media", "media") +
			syncYAML("flux-system", "archive", "archive", "wait: true") + syncYAML("flux-system", "k3s", "k3s", "wait: true") +
			syncYAML("flux-system", "charts", "charts"),
		"blog/all.yaml":    workloadYAML("blog") + openEgressYAML,
		"db/all.yaml":      workloadWith("db", "volumes: [{name: data, nfs: {server: 192.0.2.10, path: /db}}]"),
		"reports/all.yaml": workloadYAML("reports"),
		"media/all.yaml": workloadWith("photos", "volumes: [{name: data, persistentVolumeClaim: {claimName: photos}}]") + staticVolumeYAML +
			workloadWith("dlna", "hostNetwork: true"),
		"archive/all.yaml": lonelyClaimYAML,
		"k3s/all.yaml":     k3sKindsYAML,
		"charts/all.yaml": fmt.Sprintf(`apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: app, namespace: flux-system}
spec: {interval: 1h, url: "oci://%s/charts/app", ref: {tag: 1.0.0}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: wiki, namespace: flux-system}
spec:
  interval: 1h
  releaseName: wiki
  targetNamespace: wiki
  install: {createNamespace: true}
  chartRef: {kind: OCIRepository, name: app}
  postRenderers:
    - kustomize:
        patches:
          - target: {kind: Deployment}
            patch: |
              - op: add
                path: /spec/template/spec/volumes
                value: [{name: data, iscsi: {targetPortal: 192.0.2.10, iqn: "iqn.2001-04.com.example:wiki", lun: 0}}]
`, w.Getenv("LAB_REGISTRY")),
	})
	since := len(w.Requests(""))

	w.step("where no policy is enforced, only what is included starts", func(w world) {
		drill := w.rehearse(0, "--include=Deployment/photos/web")
		w.equal("isolated", drill.Isolated, false)
		w.contains(drill.notProven, "does not enforce NetworkPolicies, so no workload was started")
		w.contains(drill.held, "Deployment blog/web: this cluster cannot close its network", "Kustomization flux-system/blog")
		w.equal("where Pods have started", w.started(since), []string{"photos"})
	})

	w.step("where they are, what reaches storage or the host is held, and the rest is closed in", func(w world) {
		w.EnforceNetworkPolicies()
		since := len(w.Requests(""))
		drill := w.rehearse(0)
		w.equal("isolated", drill.Isolated, true)
		w.contains(drill.held,
			"Deployment db/web: it mounts the nfs volume data", "Kustomization flux-system/reports: waits for Kustomization flux-system/db",
			"Deployment photos/web: its claim photos uses the static volume photos", "Deployment dlna/web: it uses the host's network",
			"Deployment wiki/wiki: it mounts the iscsi volume data", "HelmRelease flux-system/wiki", "Kustomization flux-system/media",
			"PersistentVolumeClaim default/archive: it needs the storage class nfs-client", "Kustomization flux-system/archive")
		w.contains(drill.up, "Kustomization flux-system/blog", "Kustomization flux-system/k3s", "HelmRelease private-ingress/private-ingress")
		w.contains(drill.notProven, "HelmChartConfig kube-system/traefik: only k3s", "HelmChart kube-system/grafana", "Addon kube-system/extra", "Middleware kube-system/redirect")
		w.equal("where Pods have started", w.started(since), []string{"blog", "cert-manager", "private-ingress"})
		w.equal("what still runs of the workload that was included", w.Kubectl("get", "pods", "-n", "photos", "--field-selector=status.phase=Running", "-o", "name"), "")

		requests := w.Requests("")[since:]
		first := func(resource, subresource string) int {
			return slices.IndexFunc(requests, func(r lab.Request) bool {
				return r.IsWrite() && r.Object.Namespace == "blog" && r.Object.Resource == resource && r.Object.Subresource == subresource
			})
		}
		if fence := first("networkpolicies", ""); fence < 0 || fence > first("pods", "binding") {
			w.t.Error("a Pod had a node before its namespace had the NetworkPolicy")
		}
		w.equal("a workload reaches production", w.Reaches("blog", "app=web", production), false)
		w.equal("Flux reaches beyond the cluster", w.Reaches("flux-system", "app=source-controller", production), true)
		flux := strings.Fields(w.Kubectl("get", "pods", "-n", "flux-system", "-l", "app=source-controller", "-o", "jsonpath={.items[*].status.podIP}"))
		w.equal("a workload reaches other Pods", w.Reaches("blog", "app=web", flux[0]+":8080"), true)
	})

	w.step("an included object's workloads have their storage and network", func(w world) {
		drill := w.rehearse(0, "--include=Kustomization/flux-system/db,HelmRelease/flux-system/wiki")
		w.contains(drill.up, "Kustomization flux-system/db", "Kustomization flux-system/reports", "HelmRelease flux-system/wiki")
		w.equal("an included workload reaches production", w.Reaches("db", "app=web", production), true)
		w.equal("one that only waited for it does", w.Reaches("reports", "app=web", production), false)
	})

	w.step("the GitHub Action does the same", func(w world) {
		w.rehearseByAction("Kustomization/flux-system/db\r\nHelmRelease/flux-system/wiki\n")
		w.equal("an included workload reaches production", w.Reaches("db", "app=web", production), true)
		w.equal("one that is included on the next line does", w.Reaches("wiki", "app=wiki", production), true)
	})

	w.step("a broken workload counts beside a held one, and without wait", func(w world) {
		broken := func(namespace string) string {
			return strings.Replace(workloadYAML(namespace), "web:1", "web:missing", 1)
		}
		w.Repo.Commit(w.t, "Break two", files{"db/broken.yaml": broken("beside-held"), "charts/broken.yaml": broken("without-wait")})
		drill := w.rehearse(4)
		w.contains(drill.error, "Kustomization flux-system/db is not ready", "Kustomization flux-system/charts is not ready", "cannot pull")
		w.equal("the number of causes", len(drill.Failed), 2)
	})
}
