package seed_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/lab/testkeys"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// seedCase is a row of a table, with the content of each --seed.
type seedCase struct {
	seeds []string
	pipelinetest.Case
}

const fluxNamespaceYAML = "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: flux-system}\n"

// decryptingApps is a Kustomization for the folder apps.
func decryptingApps(keySecret string) string {
	return `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {namespace: default, name: apps}
spec: {path: ./apps, sourceRef: {kind: GitRepository, namespace: flux-system, name: flux-system}, decryption: {provider: sops, secretRef: {name: ` + keySecret + "}}}\n"
}

func checkSeeds(t *testing.T, cases map[string]seedCase, steps func(*pipelinetest.Scene) []pipeline.Step) {
	for name, c := range cases {
		var files []seed.File
		for i, content := range c.seeds {
			files = append(files, seed.File{Name: fmt.Sprintf("saved-%d.yaml", i+1), Content: []byte(content)})
		}
		c.World.Flux, c.World.Objects = max(c.World.Flux, pipelinetest.FluxInGit), c.World.Objects+fluxNamespaceYAML
		t.Run(name, func(t *testing.T) {
			c.Check(t, func(s *pipelinetest.Scene) []pipeline.Step {
				return slices.Concat(seed.ReadFiles(files), []pipeline.Step{seed.Namespaces(), seed.EarlySecrets(), seed.Files()}, steps(s))
			})
		})
	}
}

func TestSeedFiles(t *testing.T) {
	const password = "correct-horse"
	key, login := pipelinetest.NewKey(t), pipelinetest.Secret("web", "login", map[string]string{"password": password})
	const dump = `apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Secret
  metadata:
    namespace: web
    name: login
    uid: 0b7e
    resourceVersion: "77"
    ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: gone, uid: 1c8f}]
    annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}
  stringData: {password: ` + password + "}\n"
	arrives := pipelinetest.Case{
		World: pipelinetest.World{Keys: key}, Writes: []string{"create Namespace web", "create Secret web/login"},
		Then: func(t *testing.T, s *pipelinetest.Scene, o *pipelinetest.Outcome) {
			o.NeverSaid(password)
			if got := s.Cluster.Get("Secret", "web", "login"); s.Cluster.Secret("web", "login")["password"] != password || len(got.GetOwnerReferences())+len(got.GetAnnotations()) > 0 {
				t.Errorf("got %v", got)
			}
		},
	}
	refused := func(code report.Code, words ...string) pipelinetest.Case {
		return pipelinetest.Case{Code: code, Refusal: words, Then: func(_ *testing.T, _ *pipelinetest.Scene, o *pipelinetest.Outcome) { o.NeverSaid(password) }}
	}
	const widget = "---\napiVersion: example.com/v1\nkind: Widget\nmetadata: {namespace: default, name: w}\n"
	other := strings.Replace(login, password, "other", 1)

	checkSeeds(t, map[string]seedCase{
		"a manifest":           {[]string{login}, arrives},
		"what kubectl prints":  {[]string{dump}, arrives},
		"saved on Windows":     {[]string{"\ufeff" + strings.ReplaceAll("# my backup\n\n---\n"+dump+"---\n", "\n", "\r\n")}, arrives},
		"JSON":                 {[]string{`{"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "web", "name": "login"}, "stringData": {"password": "` + password + `"}}`}, arrives},
		"encrypted with sops":  {[]string{pipelinetest.Encrypt(t, key, login)}, arrives},
		"in two backups alike": {[]string{login, dump}, arrives},
		"with its namespace": {[]string{login + "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: web, labels: {team: home}}\n"}, pipelinetest.Case{
			Writes: arrives.Writes, Then: func(t *testing.T, s *pipelinetest.Scene, _ *pipelinetest.Outcome) {
				pipelinetest.Contains(t, s.Cluster.Get("Namespace", "", "web").GetLabels()["team"], "home")
			},
		}},
		"a CRD and its object": {[]string{widget, pipelinetest.CRD("example.com/v1", "Widget")}, pipelinetest.Case{
			Writes: []string{"create Widget default/w", "create CustomResourceDefinition widgets.example.com"},
		}},
		"a CRD that the root needs": {[]string{pipelinetest.CRD("example.com/v1", "Widget")}, pipelinetest.Case{
			World: pipelinetest.World{Files: map[string]string{"clusters/home/widget.yaml": widget}}, Writes: []string{"create CustomResourceDefinition widgets.example.com"},
		}},
		"the cluster's Secret stays": {[]string{login}, pipelinetest.Case{World: pipelinetest.World{Objects: other}, Says: []string{"the cluster has the Secret web/login with other values"}}},
		"the adopted one wins": {[]string{login}, pipelinetest.Case{
			World: pipelinetest.World{Keys: key, Files: map[string]string{
				"clusters/home/pilotlight-adopted/kustomization.yaml": "resources: []\n", "clusters/home/pilotlight-adopted/login.sops.yaml": pipelinetest.Encrypt(t, key, other),
			}},
			Says: []string{"login.sops.yaml has the Secret web/login with other values"},
		}},
		"one that Flux needs is written once": {[]string{pipelinetest.Secret("flux-system", "settings", map[string]string{"A": password})}, pipelinetest.Case{
			World: pipelinetest.World{Files: map[string]string{"apps/kustomization.yaml": "resources: []\n", "clusters/home/apps.yaml": `apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {namespace: flux-system, name: apps}
spec: {path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}, postBuild: {substituteFrom: [{kind: Secret, name: settings}]}}
`}},
			Writes: []string{"create Secret flux-system/settings"},
		}},

		"a title line":            {[]string{"My backup\n" + login}, refused(report.Usage, "document 1 of saved-1.yaml is not a Kubernetes object", "no title line")},
		"a bare key":              {[]string{"-----BEGIN KEY-----\n" + password + "\n"}, refused(report.Usage, "is not a Kubernetes object")},
		"no kind":                 {[]string{login + "---\npassword: " + password + "\n"}, refused(report.Usage, "document 2 of saved-1.yaml", "lacks its apiVersion")},
		"an empty list":           {[]string{"apiVersion: v1\nkind: List\nitems: []\n"}, refused(report.Usage, "holds no object", "wrong namespace")},
		"no namespace":            {[]string{strings.Replace(login, "  namespace: web\n", "", 1)}, refused(report.Usage, "has no namespace")},
		"two that differ":         {[]string{login, other}, refused(report.Usage, "saved-1.yaml and saved-2.yaml both have the Secret web/login")},
		"a value is not base64":   {[]string{strings.Replace(login, "stringData", "data", 1)}, refused(report.Refused, "not a valid Secret")},
		"a kind that is missing":  {[]string{widget}, refused(report.Refused, "no such kind (example.com/v1)")},
		"encrypted to a lost key": {[]string{pipelinetest.Encrypt(t, key, login)}, refused(report.Refused, "cannot decrypt saved-1.yaml")},
	}, func(*pipelinetest.Scene) []pipeline.Step { return nil })
}

func TestSealingKeys(t *testing.T) {
	age, old, latest := pipelinetest.NewKey(t), testkeys.NewSealing(t), testkeys.NewSealing(t)
	const controller = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {namespace: kube-system, name: sealing}
spec: {chart: {spec: {chart: sealed-secrets}}}
`
	const pod = `---
apiVersion: v1
kind: Pod
metadata: {namespace: kube-system, name: sealing-1, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: sealing, uid: "1", controller: true}]}
spec: {containers: [{name: controller, image: "example.com/sealed-secrets-controller:1"}]}
`
	world := func(cluster string, more ...string) pipelinetest.World {
		files := map[string]string{"clusters/home/apps.yaml": decryptingApps("sops-age"), "apps/sealed.yaml": controller + old.SealedSecret(t, "default", "a") + latest.SealedSecret(t, "default", "b")}
		for i := 0; i < len(more); i += 2 {
			files[more[i]] = more[i+1]
		}
		return pipelinetest.World{Keys: age, Files: files, Objects: cluster}
	}
	oldKey, latestKey := old.Secret("kube-system", "old"), latest.Secret("kube-system", "latest")
	both, written := oldKey+"---\n"+latestKey, []string{"create Secret kube-system/old", "create Secret kube-system/latest"}
	stray := testkeys.NewSealing(t).Secret("kube-system", "new")

	checkSeeds(t, map[string]seedCase{
		"no key":             {nil, pipelinetest.Case{World: world(""), Refusal: []string{"neither in git nor in the cluster", "SealedSecret default/a in apps/sealed.yaml", "--seed", "adopt"}}},
		"a backup":           {[]string{both}, pipelinetest.Case{World: world(""), Writes: written}},
		"a backup each":      {[]string{oldKey, latestKey}, pipelinetest.Case{World: world(""), Writes: written}},
		"an outdated backup": {[]string{oldKey}, pipelinetest.Case{World: world(""), Refusal: []string{"do not open all", "SealedSecret default/b", "every 30 days"}}},
		"a backup from another namespace": {[]string{strings.ReplaceAll(both, "kube-system", "default")}, pipelinetest.Case{
			World: world(""), Refusal: []string{"the controller runs in kube-system", "change the namespace in saved-1.yaml"},
		}},
		"keys in the tree go in before Flux": {nil, pipelinetest.Case{World: world("", "clusters/home/keys.sops.yaml", pipelinetest.Encrypt(t, age, both)), Writes: written}},
		"so do keys beside it":               {nil, pipelinetest.Case{World: world("", "bootstrap/keys.sops.yaml", pipelinetest.Encrypt(t, age, both)), Writes: written}},
		"a store has the key": {nil, pipelinetest.Case{World: world("", "apps/key.yaml", `apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata: {namespace: kube-system, name: key}
spec: {target: {template: {metadata: {labels: {sealedsecrets.bitnami.com/sealed-secrets-key: active}}}}}
`)}},
		"the cluster has them":              {nil, pipelinetest.Case{World: world(both + pod)}},
		"the controller has made a new one": {nil, pipelinetest.Case{World: world(stray), Says: []string{"no key of Sealed Secrets opens the SealedSecret default/a"}}},
		"a backup mends that":               {[]string{both}, pipelinetest.Case{World: world(stray + pod), Writes: append(slices.Clip(written), "delete Pod kube-system/sealing-1")}},
		"a wrong backup does not":           {[]string{oldKey}, pipelinetest.Case{World: world(stray + pod), Refusal: []string{"do not open all"}}},
	}, func(*pipelinetest.Scene) []pipeline.Step { return []pipeline.Step{seed.SealingKeys(true)} })
}

func TestPGPAndSavedKeys(t *testing.T) {
	age, tenant, pgp, personal := pipelinetest.NewKey(t), pipelinetest.NewKey(t), testkeys.NewPGP(t, ""), testkeys.NewPGP(t, "")
	login := pipelinetest.Secret("default", "login", map[string]string{"password": "x"})
	world := func(file string, keys secrets.Keyring, adopted string) pipelinetest.World {
		files := map[string]string{"apps/login.yaml": file, "clusters/home/apps.yaml": decryptingApps("keys")}
		if adopted != "" {
			files["clusters/home/pilotlight-adopted/kustomization.yaml"] = "resources: []\n"
			files["clusters/home/pilotlight-adopted/keys.sops.yaml"] = pipelinetest.Encrypt(t, age, adopted)
		}
		return pipelinetest.World{Keys: keys, Files: files}
	}
	names := func(keys ...testkeys.PGP) func(*testing.T, *pipelinetest.Scene) {
		return func(_ *testing.T, s *pipelinetest.Scene) {
			for _, key := range keys {
				s.Keys.PGP = s.Keys.PGP.Merge(key.Keys)
			}
		}
	}
	// holds wants these entries in Flux's Secret, and no PGP key but the cluster's.
	holds := func(entries ...string) func(*testing.T, *pipelinetest.Scene, *pipelinetest.Outcome) {
		return func(t *testing.T, s *pipelinetest.Scene, o *pipelinetest.Outcome) {
			o.NeverSaid("PRIVATE KEY", "AGE-SECRET-KEY")
			data := s.Cluster.Secret("default", "keys")
			if got := slices.Sorted(maps.Keys(data)); !slices.Equal(got, entries) {
				t.Errorf("the entries are %q, want %q", got, entries)
			}
			for entry, text := range data {
				if got := secrets.PGPKeysIn([]byte(text)).Private().String(); strings.HasSuffix(entry, keyring.PGPSuffix) && got != pgp.Fingerprint {
					t.Errorf("%s has the keys %q", entry, got)
				}
			}
		}
	}
	onlyPGP, mixed := pgp.Encrypt(t, login), pgp.Encrypt(t, login, age.Recipients()...)
	saved := pipelinetest.Secret("default", "keys", map[string]string{"home.asc": pgp.Private, "sops.vault-token": "x"})
	written := []string{"create Secret default/keys", "create Secret flux-system/sops-age"}
	living := world(onlyPGP, age, "")
	living.Objects = saved
	damaged := strings.Replace(onlyPGP, "password: ENC[", "other: ENC[", 1)

	checkSeeds(t, map[string]seedCase{
		"only the key that is needed goes in": {nil, pipelinetest.Case{World: world(onlyPGP, age, ""), Given: names(personal, pgp), Writes: written, Then: holds("sops.asc")}},
		"age is enough where it opens":        {nil, pipelinetest.Case{World: world(mixed, age, ""), Given: names(pgp), Writes: written, Then: holds("age.agekey")}},
		"so is PGP":                           {nil, pipelinetest.Case{World: world(mixed, secrets.Keyring{}, ""), Given: names(pgp), Writes: written, Then: holds("sops.asc")}},
		"a saved Secret":                      {[]string{saved}, pipelinetest.Case{World: world(onlyPGP, age, ""), Writes: written, Then: holds("home.asc", "sops.vault-token")}},
		"an adopted one":                      {nil, pipelinetest.Case{World: world(onlyPGP, age, saved), Writes: written, Then: holds("home.asc", "sops.vault-token")}},
		"an adopted one of another name": {nil, pipelinetest.Case{
			World: world(onlyPGP, age, strings.Replace(saved, "name: keys", "name: sops-gpg", 1)), Writes: written, Then: holds("sops.asc"),
		}},
		"a tenant's adopted age key stays the tenant's": {nil, pipelinetest.Case{
			World:  world(pipelinetest.Encrypt(t, tenant, login), age, pipelinetest.Secret("default", "keys", map[string]string{"own.agekey": string(tenant.Marshal())})),
			Writes: written, Then: func(t *testing.T, s *pipelinetest.Scene, o *pipelinetest.Outcome) {
				holds("own.agekey")(t, s, o)
				pipelinetest.Lacks(t, fmt.Sprint(s.Cluster.Secret("flux-system", "sops-age")), tenant.Recipients()...)
			},
		}},
		"the cluster has it": {nil, pipelinetest.Case{World: living, Writes: written[1:]}},

		"no key":                    {nil, pipelinetest.Case{World: world(onlyPGP, age, ""), Refusal: []string{"there is no PGP key", "apps/login.yaml is encrypted to " + pgp.Fingerprint, "--sops-pgp-key-file"}}},
		"another key":               {nil, pipelinetest.Case{World: world(onlyPGP, age, ""), Given: names(personal), Refusal: []string{"the PGP key does not open", personal.Fingerprint}}},
		"another key, beside age's": {nil, pipelinetest.Case{World: world(mixed, age, ""), Given: names(personal), Refusal: []string{"opens none of"}}},
		"the key, and a file that it does not open": {nil, pipelinetest.Case{World: world(damaged, age, ""), Given: names(pgp), Refusal: []string{"the PGP key does not open"}}},
		"an adopted key, and no age key": {nil, pipelinetest.Case{
			World: world(onlyPGP, secrets.Keyring{}, saved), Refusal: []string{"there is no age key"},
			Then: func(_ *testing.T, _ *pipelinetest.Scene, o *pipelinetest.Outcome) { o.NeverSaid("there is no PGP key") },
		}},
	}, func(s *pipelinetest.Scene) []pipeline.Step {
		key := agekey.New(s.Keys)
		return []pipeline.Step{agekey.OpensTree(), key.Settle(), seed.AgeKey(key)}
	})
}
