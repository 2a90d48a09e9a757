package check_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/check"
)

func TestWhatARebuildNeeds(t *testing.T) {
	claim := func(spec string) string {
		return objectOf("v1 PersistentVolumeClaim default/photos", "spec: {"+spec+"}")
	}
	share := func(spec string) string {
		return objectOf("v1 PersistentVolume share", "spec: {nfs: {server: nas.example.com, path: /photos}, "+spec+"}")
	}
	const kept = "volume PersistentVolumeClaim default/photos: keeps its data, which is on the NFS share nas.example.com:/photos"
	for _, c := range []struct{ objects, want string }{
		{claim("volumeName: share") + share(""), kept},
		{claim("storageClassName: nas") + share("storageClassName: nas"), kept},
		{claim("storageClassName: ''") + share(""), kept},
		{claim("") + share("claimRef: {name: photos, namespace: default}"), kept},
		{claim("") + share(""), "photos: comes back empty"},
		{claim("storageClassName: local-path") + share("storageClassName: nas"), "photos: comes back empty"},
		{claim("storageClassName: nas") + objectOf("storage.k8s.io/v1 StorageClass nas", "parameters: {subDir: '${pvc.metadata.name}'}"), "photos: gets its old folder"},
		{releaseOf("wiki", "values: {persistence: {enabled: true, storageClass: nas}}") + share("storageClassName: nas"), "HelmRelease default/wiki: its storage keeps its data"},
		{objectOf("bitnami.com/v1alpha1 SealedSecret default/login"), "key the Sealed Secrets key: for SealedSecret default/login; `pilotlight adopt` saves it"},
		{
			objectOf("external-secrets.io/v1 ClusterSecretStore vault", "spec: {provider: {vault: {auth: {tokenSecretRef: {name: token, key: token, namespace: default}}}}}"),
			"key the login of External Secrets in Secret default/token",
		},
		{inMedia + "# pilotlight:ignore missing-namespace by hand\n", "object Namespace media: for ConfigMap media/settings"},
		{objectOf("cert-manager.io/v1 Certificate default/web", "spec: {issuerRef: {kind: ClusterIssuer, name: home}}"), "object ClusterIssuer home: for Certificate default/web"},
		{objectOf("networking.k8s.io/v1 Ingress default/web", "spec: {tls: [{secretName: web-tls}]}"), "secret Secret default/web-tls"},
		{objectOf("postgresql.cnpg.io/v1 Cluster default/db", "spec: {backup: {s3Credentials: {accessKeyId: {name: bucket, key: id}}}}"), "secret Secret default/bucket"},
		{issuer, "object the CRDs of cert-manager.io"},
		{objectOf("apps/v1 Deployment default/web", "spec: {template: {spec: {nodeSelector: {zigbee: stick, kubernetes.io/os: linux}}}}"), "node a node with the label zigbee=stick"},
	} {
		var got []string
		for _, need := range examine(files{top: c.objects}).Outside {
			got = append(got, need.Kind+" "+need.Name+": "+need.Detail)
		}
		if !slices.ContainsFunc(got, func(line string) bool { return strings.Contains(line, c.want) }) || strings.Contains(strings.Join(got, ""), "linux") {
			t.Errorf("got:\n\t%s\nwant %q", strings.Join(got, "\n\t"), c.want)
		}
	}
}

func TestWhatPrecedesFluxIsThere(t *testing.T) {
	result := examine(files{top: releaseOf("cilium") + objectOf("cilium.io/v2 CiliumLoadBalancerIPPool pool")})
	expect(t, result.Detailed)
	if len(result.BeforeFlux) != 1 || !strings.HasPrefix(result.BeforeFlux[0], "Cilium goes in before Flux") {
		t.Errorf("got %q", result.BeforeFlux)
	}

	marked := strings.Replace(certManager, "kind: HelmRelease\nmetadata: {", "kind: HelmRelease\nmetadata: {annotations: {pilotlight.sh/before-flux: 'true'}, ", 1)
	expect(t, findingsOf(files{top: marked + issuer}))

	adopted := home + "/pilotlight-adopted/"
	expect(t, findingsOf(files{
		top: inMedia + reader("{name: web}"), adopted + "kustomization.yaml": "resources: []",
		adopted + "media/namespace.yaml": media, adopted + "default/secret-web.sops.yaml": encrypted("default", "web", clusterKey().Recipients()[0]),
	}))
}

// The advice for a release that the root applies must not be to depend on the root.
func TestAdviceMakesNoCycle(t *testing.T) {
	expect(t, findingsOf(files{top: certManager + syncOf("b"), "b/b.yaml": issuer}),
		"warning crd-order: move HelmRelease default/cert-manager into a Kustomization of its own with wait: true, and let Kustomization flux-system/b depend on that")
	expect(t, findingsOf(after(certManager, issuer)))
}

func TestAFileThatNothingListsIsNamed(t *testing.T) {
	expect(t, findingsOf(files{top: syncOf("a"), "a/a.yaml": inMedia, "a/namespace.yaml": media, "a/kustomization.yaml": "resources: [a.yaml]"}),
		"error missing-namespace: a/namespace.yaml has it, but is not applied")
}

func TestLockdown(t *testing.T) {
	locked := installed()[instanceFile] + "  cluster: {multitenant: true}\n"
	errorsWith := func(objects string) []check.Finding {
		return slices.DeleteFunc(findingsOf(files{instanceFile: locked, top: objects, "a/a.yaml": settings}), func(f check.Finding) bool { return f.File != top })
	}
	expect(t, errorsWith(syncOf("a")), "error access-denied: runs as ServiceAccount flux-system/default")
	expect(t, errorsWith(syncOf("a", "serviceAccountName: kustomize-controller")))

	binding := objectOf("rbac.authorization.k8s.io/v1 RoleBinding default/tenant", "subjects: [{kind: ServiceAccount, name: default}]")
	expect(t, errorsWith(binding+releaseOf("wiki")))
	foreign := strings.NewReplacer("namespace: default}\nspec: {url", "namespace: flux-system}\nspec: {url", "OCIRepository, name: wiki", "OCIRepository, name: wiki, namespace: flux-system")
	expect(t, errorsWith(binding+foreign.Replace(releaseOf("wiki"))), "error access-denied: refers to namespace flux-system in spec.chartRef")
}
