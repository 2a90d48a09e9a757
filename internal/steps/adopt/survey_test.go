package adopt_test

import (
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/steps/adopt"
)

func TestWhatARebuildWouldLack(t *testing.T) {
	const (
		helmMarks = "annotations: {meta.helm.sh/release-name: db}"
		fluxMarks = "labels: {kustomize.toolkit.fluxcd.io/name: flux-system, kustomize.toolkit.fluxcd.io/namespace: flux-system}"
	)
	ownedBy := func(apiVersion, kind string) string {
		return "ownerReferences: [{apiVersion: " + apiVersion + ", kind: " + kind + ", name: login, uid: u}]"
	}
	sealed := object("bitnami.com/v1alpha1", "SealedSecret", "default/login", "", "")
	store := object("external-secrets.io/v1", "SecretStore", "default/vault", "", "spec: {provider: {vault: {auth: {tokenSecretRef: {name: login, key: password}}}}}")
	type write struct{ manager, manifest string }

	for name, c := range map[string]struct {
		inGit, byHand string
		written       []write
		releases      []pipelinetest.Release
		want          []string
	}{
		"only what up has made": {},
		"what git has":          {inGit: deployment("default/web", "") + object("v1", "ConfigMap", "default/web", "", "")},
		"made by hand": {
			byHand: secret("media/claim", "") + object("v1", "ConfigMap", "media/settings", "", "") + deployment("media/plex", ""),
			want: []string{
				"chosen Namespace media: made by hand", "chosen ConfigMap media/settings: made by hand",
				"manual Deployment media/plex: made by hand", "chosen Secret media/claim: made by hand",
			},
		},
		"made with other tools": {
			written: []write{{"flux", secret("default/a", "")}, {"Terraform", secret("default/b", "")}, {"helm", object("v1", "Namespace", "db", "", "")}},
			want:    []string{"chosen Namespace db: made by hand", "chosen Secret default/a: made by hand", "chosen Secret default/b: made by hand"},
		},
		"copies with the marks of their originals": {
			byHand: secret("default/a", helmMarks) + secret("default/b", fluxMarks),
			want:   []string{"chosen Secret default/a: made by hand", "chosen Secret default/b: made by hand"},
		},
		"what controllers make again": {
			inGit:  sealed,
			byHand: secret("default/login", ownedBy("bitnami.com/v1alpha1", "SealedSecret")) + object("v1", "Secret", "default/token", "", "type: kubernetes.io/service-account-token"),
			written: []write{
				{"helm-controller", secret("default/chart", helmMarks)}, {"helm-controller", secret("default/hook", "")},
				{"cert-manager-certificates-issuing", secret("default/tls", "annotations: {cert-manager.io/certificate-name: tls}")},
				{"k3s", secret("kube-system/k3s-serving", "")}, {"deploy@pi", object("v1", "ConfigMap", "kube-system/coredns", "", "data: {a: b}")},
				{"unknown", secret("default/mirror", `annotations: {reflector.v1.k8s.emberstack.com/auto-reflects: "True"}`)},
				{"longhorn-manager", deployment("default/csi", "")},
			},
			want: []string{"manual Secret sealed-secrets-key: the Sealed Secrets key, for SealedSecret default/login; the cluster lacks it too"},
		},
		"an unknown program's, also after an edit": {
			written: []write{{"kube-webhook-certgen", secret("default/webhook", "")}, {"kubectl-label", object("v1", "Secret", "default/webhook", "labels: {a: b}", "")}},
			want:    []string{"unsure Secret default/webhook: made by kube-webhook-certgen"},
		},
		"what Flux has left behind": {
			written: []write{{"kustomize-controller", secret("default/old", fluxMarks)}, {"kustomize-controller", deployment("default/old", "")}},
			want:    []string{"manual Deployment default/old: Flux applied it once, and no longer does", "unsure Secret default/old: Flux applied it once, and no longer does"},
		},
		"a Secret whose maker was made by hand": {
			byHand: sealed + secret("default/login", ownedBy("bitnami.com/v1alpha1", "SealedSecret")),
			want:   []string{"manual SealedSecret default/login: made by hand, and it makes the Secret login"},
		},
		"a login that its own store maintains": {
			inGit:   store + object("external-secrets.io/v1", "ExternalSecret", "default/login", "", "spec: {secretStoreRef: {name: vault}}"),
			written: []write{{"external-secrets", secret("default/login", ownedBy("external-secrets.io/v1", "ExternalSecret"))}},
			want:    []string{"chosen Secret default/login: the login of External Secrets, for SecretStore default/vault"},
		},
		"a login that is nowhere": {
			inGit: store, want: []string{"manual Secret default/login: the login of External Secrets, for SecretStore default/vault; the cluster lacks it too"},
		},
		"a root with settings that git lacks": {
			byHand: object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/flux-system", "", "spec: {postBuild: {substitute: {ZONE: home}}}"),
			want:   []string{"manual Kustomization flux-system/flux-system: made by hand"},
		},
		"Helm releases": {
			inGit:    object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "default/web", "", "spec: {releaseName: site, chart: {spec: {chart: web}}}"),
			written:  []write{{"deploy@pi", object("helm.cattle.io/v1", "HelmChart", "kube-system/traefik", "", "spec: {chart: traefik}")}},
			releases: []pipelinetest.Release{{Namespace: "default", Name: "site"}, {Namespace: "kube-system", Name: "traefik"}, {Namespace: "default", Name: "db"}, {Namespace: "default", Name: "old", Status: "uninstalled"}},
			want:     []string{"manual Release default/db: installed with Helm by hand"},
		},
		"node labels": {
			inGit: deployment("default/zigbee", "nodeSelector: {usb: zigbee, kubernetes.io/arch: arm64, gpu: found, absent: x}") +
				deployment("default/db", "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]}}}"),
			byHand:  object("v1", "Node", "pi", "labels: {usb: zigbee, disk: ssd, unused: x, kubernetes.io/arch: arm64}", ""),
			written: []write{{"nfd-master", object("v1", "Node", "pi", "labels: {gpu: found}", "")}},
			want:    []string{"manual NodeLabel disk=ssd: on pi; Deployment default/db selects it", "manual NodeLabel usb=zigbee: on pi; Deployment default/zigbee selects it"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := pipelinetest.World{
				Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t), Files: files{"clusters/home/apps.yaml": c.inGit},
				Objects: pipelinetest.CRD("helm.cattle.io/v1", "HelmChart") + c.byHand,
			}.Start(t)
			for _, each := range c.written {
				writeAs(t, s, each.manager, each.manifest)
			}
			for _, release := range c.releases {
				s.PutRelease(release)
			}
			s.DryRun = true
			outcome, gaps := run(t, s)
			outcome.Succeeded().Untouched()
			expect(t, "gaps", gaps, c.want)
		})
	}
}

func TestMissingLeavesOutWhatIsAdoptedOrUnsure(t *testing.T) {
	s := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t), Objects: secret("default/db", "") + deployment("default/web", "")}.Start(t)
	writeAs(t, s, "some-operator", secret("default/webhook", ""))
	missing := func() []string {
		cluster := s.Connect()
		present, readErr := live.Read(t.Context(), cluster)
		opened, openErr := pipeline.OpenAsFlux(t.Context(), cluster, present)
		if readErr != nil || openErr != nil {
			t.Fatal(readErr, openErr)
		}
		gaps, err := adopt.Missing(t.Context(), opened)
		if err != nil {
			t.Fatal(err)
		}
		return describe(gaps)
	}
	const workload = "manual Deployment default/web: made by hand"
	expect(t, "at first", missing(), []string{workload, "adoptable Secret default/db: made by hand"})
	run(t, s)
	expect(t, "after adopt", missing(), []string{workload})
	s.Cluster.Put(object("v1", "Secret", "default/db", "", "stringData: {password: new}"))
	expect(t, "after a change", missing(), []string{workload, "adoptable Secret default/db: changed since it was adopted"})
}
