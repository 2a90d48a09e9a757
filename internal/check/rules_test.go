package check_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const (
	top      = home + "/top.yaml"
	nodesDir = home + "/pilotlight-nodes/"
	oneNode  = "version: v1.36.3+k3s1\nnodes: [{name: one, address: pi@one.local, role: server}]"
)

var (
	certManager = releaseOf("cert-manager", "values: {crds: {enabled: true}}")
	issuer      = objectOf("cert-manager.io/v1 ClusterIssuer letsencrypt")
	settings    = objectOf("v1 ConfigMap default/settings")
	inMedia     = objectOf("v1 ConfigMap media/settings")
	media       = objectOf("v1 Namespace media")
	oldSource   = objectOf("source.toolkit.fluxcd.io/v1beta2 HelmRepository default/charts")
	elsewhere   = objectOf("source.toolkit.fluxcd.io/v1 GitRepository flux-system/other", "spec: {url: https://git.example.com/other}") +
		objectOf("kustomize.toolkit.fluxcd.io/v1 Kustomization flux-system/other", "spec: {sourceRef: {kind: GitRepository, name: other}}")
	decrypts = "decryption: {provider: sops, secretRef: {name: sops-age}}"
)

func reader(secret string) string {
	return objectOf("apps/v1 Deployment default/web", "spec: {template: {spec: {containers: [{envFrom: [{secretRef: "+secret+"}]}]}}}")
}

func crdOf(group, kind, version string) string {
	return objectOf("apiextensions.k8s.io/v1 CustomResourceDefinition things."+group,
		fmt.Sprintf("spec: {group: %s, scope: Namespaced, names: {kind: %s}, versions: [{name: %s, served: true}]}", group, kind, version))
}

func TestRules(t *testing.T) {
	own, other := clusterKey().Recipients()[0], must(secrets.Generate()).Recipients()[0]
	floating := strings.Replace(installed()[instanceFile], "version: 2.9.5", "version: 2.x\n    artifact: oci://registry.example.com/manifests:latest", 1)
	netBird := func(values string) string {
		return releaseOf("netbird-operator", "values: {webhook: {enableCertManager: false}, "+values+"}")
	}
	netBirdKey := encrypted("default", "netbird-mgmt-api-key", own)

	for name, c := range map[string]struct {
		files files
		opts  check.Options
		want  []string
	}{
		"a slip in the file of nodes": {
			files: files{nodesDir + "kustomization.yaml": "resources: []", nodesDir + "nodes.yaml": strings.Replace(oneNode, "role:", "roll:", 1)},
			want:  []string{`error nodes-file: unknown key "roll"`},
		},
		"a raised version of k3s, and secret settings in the clear": {
			files: files{nodesDir + "kustomization.yaml": "resources: []", nodesDir + "nodes.yaml": oneNode, nodesDir + "secrets.sops.yaml": "stringData: {token: a}"},
			want:  []string{"error plaintext-secret: the secret settings of the nodes", "note nodes-file: no checksums of k3s v1.36.3+k3s1"},
		},
		"a custom object beside its chart": {
			files: files{top: certManager + issuer + releaseOf("wiki")},
			want:  []string{"error crd-order: move HelmRelease default/cert-manager into a Kustomization with wait: true"},
		},
		"an unrelated repository does not excuse that": {
			files: files{top: elsewhere + syncOf("a"), "a/a.yaml": certManager + issuer},
			want:  []string{"error crd-order: ClusterIssuer letsencrypt", "note not-checked: GitRepository flux-system/other"},
		},
		"a remote base of unknown content beside it may": {
			files: files{top: syncOf("a"), "a/a.yaml": certManager + issuer, "a/kustomization.yaml": "resources: [a.yaml, https://example.com/all.yaml]"},
			want:  []string{"warning crd-order: it may come from Kustomization flux-system/a", "note not-checked"},
		},
		"split, with wait": {
			files: files{top: syncOf("a", "wait: true") + syncOf("b", "dependsOn: [{name: a}]"), "a/a.yaml": certManager, "b/b.yaml": issuer},
		},
		"split, in no order, is only slow": {
			files: files{top: syncOf("a") + syncOf("b") + syncOf("c"), "a/a.yaml": certManager, "b/b.yaml": issuer, "c/c.yaml": objectOf("cert-manager.io/v1 Issuer default/ca")},
			want:  []string{"warning crd-order: retry only after 10m (and 1 more like it)"},
		},
		"a parent of the chart's Kustomization": {
			files: files{top: syncOf("a") + issuer, "a/a.yaml": certManager},
			want:  []string{"error crd-order: flux-system/flux-system → HelmRelease default/cert-manager → Kustomization flux-system/a → Kustomization flux-system/flux-system"},
		},
		"a chart that is told to bring no CRDs": {
			files: files{top: syncOf("a", "wait: true") + syncOf("b", "dependsOn: [{name: a}]"), "a/a.yaml": releaseOf("cert-manager"), "b/b.yaml": issuer},
			want:  []string{"error missing-crd: set crds.enabled: true in the values of HelmRelease default/cert-manager"},
		},
		"no chart at all": {
			files: files{top: issuer},
			want:  []string{"error missing-crd: cert-manager with crds.enabled: true"},
		},
		"CRDs from git beside the chart": {
			files: files{top: certManager + objectOf("cert-manager.io/v1 Issuer default/ca") + crdOf("cert-manager.io", "Issuer", "v1")},
		},
		"a version that the CRD lacks": {
			files: files{top: objectOf("example.com/v1alpha1 Thing default/one") + crdOf("example.com", "Thing", "v1")},
			want:  []string{"error missing-crd: does not serve that version"},
		},
		"an unknown chart may bring any CRD": {
			files: files{top: releaseOf("wiki") + syncOf("b"), "b/b.yaml": objectOf("example.com/v1 Thing default/one")},
			want:  []string{"warning missing-crd: such as HelmRelease default/wiki"},
		},
		"what k3s ships": {
			files: files{top: objectOf("traefik.io/v1alpha1 Middleware default/auth") + objectOf("helm.cattle.io/v1 HelmChartConfig kube-system/traefik") +
				objectOf("gateway.networking.k8s.io/v1 HTTPRoute default/web")},
			want: []string{"note missing-crd: Traefik of k3s"},
		},
		"a kind in the wrong group": {
			files: files{top: objectOf("v1 Deployment default/web")},
			want:  []string{"error missing-crd: Kubernetes has no such API"},
		},
		"a misspelt kind of Flux": {
			files: files{top: strings.Replace(syncOf("a"), "kind: Kustomization", "kind: kustomization", 1)},
			want:  []string{"error missing-crd: Flux has no such kind"},
		},
		"a kind that the cluster serves": {
			files: files{top: certManager + issuer},
			opts:  check.Options{Serves: func(_, kind string) bool { return kind == "ClusterIssuer" }},
		},

		"a namespace from a dependency": {
			files: files{top: syncOf("a") + syncOf("b", "dependsOn: [{name: a}]"), "a/a.yaml": media, "b/b.yaml": inMedia},
		},
		"a dependency that is named like its dependent": {
			files: files{top: syncOf("apps", "dependsOn: [{name: apps-db}]") + syncOf("apps-db-main-eu"), "apps/a.yaml": media, "apps-db-main-eu/b.yaml": settings},
			want:  []string{"error missing-dependency: did you mean Kustomization flux-system/apps-db-main-eu?"},
		},
		"a namespace from a parent": {files: files{top: media + syncOf("b"), "b/b.yaml": inMedia}},
		"a namespace from a sibling": {
			files: files{top: syncOf("a") + syncOf("b"), "a/a.yaml": media, "b/b.yaml": inMedia},
			want:  []string{"warning missing-namespace: add Kustomization flux-system/a to its dependsOn"},
		},
		"a namespace from a child": {
			files: files{top: inMedia + syncOf("a"), "a/a.yaml": media},
			want:  []string{"error missing-namespace: each of these waits"},
		},
		"a namespace that a dependency makes before it is stuck": {
			files: files{top: syncOf("a") + syncOf("b"), "a/a.yaml": media + objectOf("v1 ConfigMap books/a"), "b/b.yaml": objectOf("v1 Namespace books") + inMedia},
			want:  []string{"warning missing-namespace", "warning missing-namespace"},
		},
		"a namespace that the cluster has": {
			files: files{top: inMedia},
			opts:  check.Options{Exists: func(ref report.Ref) bool { return ref == report.Ref{Kind: "Namespace", Name: "media"} }},
		},
		"a namespace that an operator may make": {
			files: files{top: crdOf("example.com", "Tenant", "v1") + objectOf("example.com/v1 Tenant default/media") + syncOf("b"), "b/b.yaml": inMedia},
			want:  []string{"warning missing-namespace: such as Kustomization flux-system/flux-system"},
		},
		"a target namespace": {
			files: files{top: releaseOf("podinfo", "targetNamespace: media") + releaseOf("wiki", "targetNamespace: wiki", "install: {createNamespace: true}")},
			want:  []string{"error missing-namespace: installs into namespace media"},
		},
		"a cluster-wide kind ignores its namespace": {files: files{top: objectOf("cert-manager.io/v1 ClusterIssuer none/ca")}, opts: check.Options{Serves: func(_, _ string) bool { return true }}},
		"the namespace of an age key":               {files: files{top: strings.Replace(syncOf("a", decrypts), "namespace: flux-system}", "namespace: media}", 1), "a/a.yaml": settings}, want: []string{"error missing-source: did you mean"}},

		"a dependency that another repository may define": {
			files: files{top: elsewhere + syncOf("a", "dependsOn: [{name: db}]"), "a/a.yaml": settings},
			want:  []string{"warning missing-dependency: such as Kustomization flux-system/other", "note not-checked"},
		},
		"a loop of releases": {
			files: files{top: releaseOf("one", "dependsOn: [{name: two}]") + releaseOf("two", "dependsOn: [{name: one}]")},
			opts:  check.Options{Exists: func(report.Ref) bool { return true }},
			want:  []string{"error dependency-cycle: HelmRelease default/one → HelmRelease default/two → HelmRelease default/one"},
		},
		"a dependency on itself": {
			files: files{top: syncOf("a", "dependsOn: [{name: a}]"), "a/a.yaml": settings},
			want:  []string{"error dependency-cycle: top.yaml:9: Kustomization flux-system/a depends on Kustomization flux-system/a, and so waits for itself"},
		},
		"an expression instead of readiness": {files: files{top: syncOf("a", "dependsOn: [{name: a, readyExpr: 'true'}]"), "a/a.yaml": settings}},
		"wait overrides health checks": {
			files: files{top: syncOf("a", "wait: true", "healthChecks: [{kind: Deployment, name: none, namespace: default}]"), "a/a.yaml": settings},
		},
		"the health of what a chart creates": {
			files: files{top: syncOf("a", "healthChecks: [{kind: Deployment, name: server, namespace: default}]"), "a/a.yaml": releaseOf("wiki")},
		},
		"a fault below a suspension": {
			files: files{top: syncOf("a", "suspend: true"), "a/a.yaml": inMedia},
			want:  []string{"warning missing-namespace: no longer suspended", "warning suspended"},
		},

		"an API that a later Flux drops": {
			files: files{top: oldSource}, opts: check.Options{Flux: semver.MustParse("2.7.5")},
			want: []string{"warning removed-api: Flux 2.7 still serves and 2.8 does not"},
		},
		"an upgrade that drops what the cluster serves": {
			files: files{top: oldSource}, opts: check.Options{Serves: func(_, _ string) bool { return true }},
			want: []string{"error removed-api: write it as source.toolkit.fluxcd.io/v1"},
		},
		"an older Kubernetes": {
			files: files{top: objectOf("flowcontrol.apiserver.k8s.io/v1beta3 FlowSchema fast")}, opts: check.Options{Kubernetes: semver.MustParse("v1.31.4+k3s1")},
			want: []string{"warning removed-api: 1.32 does not"},
		},

		"a Secret that is made by hand": {
			files: files{top: syncOf("a", "postBuild: {substituteFrom: [{kind: Secret, name: cluster-secrets}]}"), "a/a.yaml": settings},
			want:  []string{"error missing-secret: Secret flux-system/cluster-secrets, which nothing in git creates"},
		},
		"a Secret that up seeds from a sops file": {
			files: files{top: syncOf("a", "postBuild: {substituteFrom: [{kind: Secret, name: cluster-secrets}]}"), "a/a.yaml": reader("{name: cluster-secrets}")},
			opts:  check.Options{InSops: func(ref report.Ref) bool { return ref.Name == "cluster-secrets" }},
			want:  []string{"error missing-secret: Deployment default/web reads Secret default/cluster-secrets"},
		},
		"optional ones": {
			files: files{top: syncOf("a", "postBuild: {substituteFrom: [{kind: Secret, name: none, optional: true}]}"), "a/a.yaml": reader("{name: none, optional: true}")},
		},
		"a generated Secret": {
			files: files{top: syncOf("a"), "a/a.yaml": reader("{name: web}"), "a/ca.crt": "public", "a/kustomization.yaml": "namespace: default\nresources: [a.yaml]\nsecretGenerator: [{name: web, files: [ca.crt]}]"},
		},
		"Secrets that operators make": {
			files: files{top: reader("{name: tls}}, {secretRef: {name: fetched}}, {secretRef: {name: sealed}}, {secretRef: {name: db-app}") +
				objectOf("cert-manager.io/v1 Certificate default/web", "spec: {secretName: tls}") +
				objectOf("external-secrets.io/v1 ExternalSecret default/web", "spec: {target: {name: fetched}}") +
				objectOf("bitnami.com/v1alpha1 SealedSecret default/sealed") + objectOf("postgresql.cnpg.io/v1 Cluster default/db")},
			opts: check.Options{Serves: func(_, _ string) bool { return true }},
		},
		"a Secret that a chart nearby may make": {
			files: files{top: reader("{name: wiki-password}") + releaseOf("wiki")},
			want:  []string{"warning missing-secret: such as HelmRelease default/wiki"},
		},
		"a pod that waits for a dependent's Secret": {
			files: files{top: syncOf("a", "wait: true") + syncOf("b", decrypts, "dependsOn: [{name: a}]"), "a/a.yaml": reader("{name: web}"), "b/b.yaml": encrypted("default", "web", own)},
			want:  []string{"error missing-secret: each of these waits"},
		},
		"a Secret in a release's values": {
			files: files{top: releaseOf("wiki", "values: {auth: {existingSecret: admin}}")},
			want:  []string{"warning missing-secret: Secret default/admin"},
		},
		"a plain Secret": {
			files: files{top: objectOf("v1 Secret default/web", "stringData: {password: correct-horse, ca.crt: public, empty: ''}")},
			want:  []string{"warning plaintext-secret: in the clear (password)"},
		},
		"a private key under the name of a public one": {
			files: files{top: objectOf("v1 Secret default/pgp", "stringData: {sops.asc: '-----BEGIN PGP PRIVATE KEY BLOCK-----'}")},
			want:  []string{"warning plaintext-secret: in the clear (sops.asc)"},
		},
		"a Secret that is filled in, beside a plain one": {
			files: files{
				top:        syncOf("a", "postBuild: {substitute: {WORD: x}}"),
				"a/a.yaml": objectOf("v1 Secret default/filled", "stringData: {password: '${WORD}'}") + objectOf("v1 Secret default/plain", "stringData: {password: x}"),
			},
			want: []string{"warning plaintext-secret: Secret default/plain"},
		},
		"two keys, and none at hand": {
			files: files{home + "/a.yaml": encrypted("default", "a", own), home + "/b.yaml": encrypted("default", "b", own), home + "/c.yaml": encrypted("default", "c", other)},
			want:  []string{"warning wrong-key: c.yaml:1: this file is encrypted to " + other},
		},
		"another key than .sops.yaml names": {
			files: files{top: encrypted("default", "a", other)}, opts: check.Options{Recipients: func(string) []string { return []string{own} }},
			want: []string{"warning wrong-key: names " + own},
		},

		"two owners": {
			files: files{top: strings.Replace(syncOf("apps"), "./apps", home+"/apps", 1), home + "/apps/a.yaml": settings},
			want:  []string{"warning duplicate-object: ConfigMap default/settings is applied by both Kustomization flux-system/flux-system and Kustomization flux-system/apps"},
		},
		"a moving tag": {
			files: files{top: strings.Replace(releaseOf("wiki"), "tag: 1.0.0", "tag: latest", 1) + strings.Replace(releaseOf("blog"), "tag: 1.0.0", "semver: 1.x", 1)},
			want:  []string{`warning unpinned-chart: follows "latest"`, `warning unpinned-chart: follows "1.x"`},
		},
		"a pinned operator and a floating Flux": {files: files{instanceFile: floating}, want: []string{"warning unpinned-flux: 2.9.x"}},
		"NetBird with no server": {
			files: files{top: netBird(""), home + "/key.yaml": netBirdKey}, opts: check.Options{NetBirdURL: "https://netbird.example.com"},
			want: []string{"warning netbird-url: cloud service, https://api.netbird.io, not to netbird.example.com"},
		},
		"NetBird with neither key nor cert-manager": {
			files: files{top: releaseOf("netbird-operator", "values: {managementURL: https://netbird.example.com}")},
			want:  []string{"error missing-crd: needs cert-manager", "error missing-secret: Secret default/netbird-mgmt-api-key"},
		},

		"a waiver in a comment": {
			files: files{top: inMedia + "# pilotlight:ignore unpinned-chart, missing-namespace the installer makes it\n"},
			want:  []string{"note missing-namespace: (waived: the installer makes it)"},
		},
		"a waiver on the Kustomization": {
			files: files{top: strings.Replace(syncOf("a"), "name: a,", "name: a, annotations: {pilotlight.sh/ignore: 'missing-namespace: by hand'},", 1), "a/a.yaml": inMedia},
			want:  []string{"note missing-namespace: (waived: by hand)"},
		},
		"a waiver with no reason": {
			files: files{top: inMedia + "# pilotlight:ignore missing-namespace\n"},
			want:  []string{"error missing-namespace: does not count without a reason"},
		},
		"a waiver in another document": {
			files: files{top: settings + "# pilotlight:ignore missing-namespace by hand\n" + inMedia},
			want:  []string{"error missing-namespace"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, check.Run(installed().with(c.files).render(false), c.opts), c.want...)
		})
	}
}

func TestConsequences(t *testing.T) {
	repository := installed().with(files{
		top:        oldSource + syncOf("a"),
		"a/a.yaml": objectOf("batch/v1beta1 CronJob default/backup"),
	})
	var got []string
	for _, f := range check.Run(repository.render(false), check.Options{}) {
		got = append(got, fmt.Sprintf("%s root=%t flux=%t", f.Subject, f.BlocksRoot, f.FluxAPI))
	}
	want := []string{"Kustomization flux-system/a root=false flux=false", "Kustomization flux-system/flux-system root=true flux=true"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOutside(t *testing.T) {
	own := clusterKey().Recipients()[0]
	repository := installed().with(files{
		top: elsewhere + objectOf("v1 PersistentVolumeClaim default/photos") +
			reader("{name: by-hand}") + "# pilotlight:ignore missing-secret from the password manager\n",
		home + "/token.yaml": encrypted("default", "token", own),
	})
	var got []string
	for _, need := range check.Examine(repository.render(false), check.Options{}).Outside {
		got = append(got, need.Kind+": "+need.Name)
	}
	want := []string{
		"key: the git credential", "key: the age key of " + own, "secret: Secret default/by-hand",
		"source: GitRepository flux-system/other", "volume: PersistentVolumeClaim default/photos",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestGraph(t *testing.T) {
	rendered := files{
		top:        syncOf("a") + syncOf("b", `dependsOn: [{name: a}, {name: 'x"]; click'}]`),
		"a/a.yaml": releaseOf("podinfo"),
		"b/b.yaml": settings,
	}.render(false)
	want := `flowchart LR
  n0["flux-system/flux-system"]
  n1["flux-system/a"]
  n2(["default/podinfo"])
  n3["flux-system/b"]
  n4["flux-system/x#34;#93;#59;#32;click"]
  n0 -.-> n1
  n1 -.-> n2
  n0 -.-> n3
  n1 --> n3
  n4 --> n3
  style n3 stroke:red,stroke-width:3px
`
	if diff := cmp.Diff(want, check.Graph(rendered, check.Run(rendered, check.Options{}))); diff != "" {
		t.Error(diff)
	}
}
