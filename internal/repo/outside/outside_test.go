package outside

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

func object(apiVersion, kind, namespace, name, rest string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: %q}\n%s\n", apiVersion, kind, name, namespace, rest)
}

func secret(namespace, name, entry string) string {
	return object("v1", "Secret", namespace, name, "stringData: {"+entry+": x}")
}

// closed is a Secret as sops leaves it. No key is at hand, so only its shape counts.
func closed(name, recipient string) string {
	const value = "'ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]'"
	return object("v1", "Secret", "flux-system", name, "data: {sops.asc: "+value+"}\nsops: {"+recipient+", lastmodified: '2026-01-01T00:00:00Z', mac: "+value+", version: 3.9.0}")
}

func store(kind, namespace, name, provider string) string {
	return object("external-secrets.io/v1", kind, namespace, name, "spec: {provider: "+provider+"}")
}

func external(namespace, name, clusterStore string) string {
	return object("external-secrets.io/v1", "ExternalSecret", namespace, name, "spec: {secretStoreRef: {kind: ClusterSecretStore, name: "+clusterStore+"}}")
}

func release(chart, rest string) string {
	return object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "op", "op", "spec: {chart: {spec: {chart: "+chart+", sourceRef: {kind: HelmRepository, name: 1password}}}, "+rest+"}")
}

func TestKeys(t *testing.T) {
	const (
		pgp = "pgp: [{fp: ABCD, created_at: '2026-01-01T00:00:00Z', enc: '-----BEGIN PGP MESSAGE-----'}]"
		kms = "gcp_kms: [{resource_id: projects/p, created_at: '2026-01-01T00:00:00Z', enc: eA==}]"
		age = "age: [{recipient: age1x, enc: x}]"

		sealingKey = "apiVersion: v1\nkind: Secret\nmetadata: {name: key-b7x, namespace: kube-system, labels: {sealedsecrets.bitnami.com/sealed-secrets-key: STATE}}\n"
	)
	root := object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system", "flux-system",
		"spec: {path: ./home, sourceRef: {kind: GitRepository, name: flux-system}, decryption: {provider: sops, secretRef: {name: sops-gpg}}}")
	sealed := object("bitnami.com/v1alpha1", "SealedSecret", "web", "login", "")
	doppler := store("ClusterSecretStore", "", "doppler", "{doppler: {auth: {secretRef: {dopplerToken: {name: token, key: t, namespace: eso}}}}}")
	connect := store("ClusterSecretStore", "", "op", "{onepassword: {auth: {secretRef: {connectTokenSecretRef: {name: op-login, key: token, namespace: op}}}}}")
	const dopplerLogin, pgpKey = "the login of External Secrets in Secret eso/token, for ClusterSecretStore doppler", "the PGP key in Secret flux-system/sops-gpg, for home/apps.yaml"

	for name, c := range map[string]struct {
		applied, adopted string
		want             []string
	}{
		"only age":                   {applied: root + closed("db", age)},
		"PGP beside age":             {applied: root + closed("db", pgp+", "+age)},
		"PGP":                        {applied: root + closed("db", pgp), want: []string{"lacks " + pgpKey}},
		"PGP, adopted":               {applied: root + closed("db", pgp), adopted: closed("sops-gpg", age), want: []string{"holds " + pgpKey}},
		"PGP, encrypted with itself": {applied: root + closed("sops-gpg", pgp), want: []string{"lacks " + pgpKey}},
		"PGP, another key adopted":   {applied: root + closed("db", pgp), adopted: closed("signing", age), want: []string{"lacks " + pgpKey}},
		"PGP under a root that was made by hand": {
			applied: closed("db", pgp), adopted: closed("sops-gpg", age), want: []string{"holds the PGP key in Secret flux-system/sops-age, for home/apps.yaml"},
		},
		"a key service": {applied: root + closed("db", kms), want: []string{"lacks the login of sops's key service in Secret flux-system/sops-gpg, for home/apps.yaml"}},

		"SealedSecrets": {applied: sealed + strings.Replace(sealed, "login", "other", 1), want: []string{"lacks the Sealed Secrets key, for SealedSecret web/login and 1 more"}},
		"SealedSecrets, adopted": {
			applied: sealed, adopted: strings.Replace(sealingKey, "STATE", "'ENC[AES256_GCM,data:eA==]'", 1), want: []string{"holds the Sealed Secrets key, for SealedSecret web/login"},
		},
		"SealedSecrets, with the key in the tree": {
			applied: strings.Replace(sealingKey, "STATE", "active", 1) + sealed, want: []string{"holds the Sealed Secrets key, for SealedSecret web/login"},
		},
		"SealedSecrets, with a key that the controller ignores": {
			applied: sealed, adopted: strings.Replace(sealingKey, "STATE", "compromised", 1), want: []string{"lacks the Sealed Secrets key, for SealedSecret web/login"},
		},

		"a store":                       {applied: doppler, want: []string{"lacks " + dopplerLogin}},
		"a store, adopted":              {applied: doppler, adopted: secret("eso", "token", "t"), want: []string{"holds " + dopplerLogin}},
		"a store whose login is in git": {applied: doppler + secret("eso", "token", "t"), want: []string{"holds " + dopplerLogin}},
		"a store that fetches its own":  {applied: doppler + external("eso", "token", "doppler"), want: []string{"lacks " + dopplerLogin}},
		"a store whose login another fetches": {
			applied: doppler + external("eso", "token", "op") + connect,
			want:    []string{"holds " + dopplerLogin, "lacks the login of 1Password in Secret op/op-login, for ClusterSecretStore op"},
		},
		"a store that reads from its user's namespace": {
			applied: store("ClusterSecretStore", "", "vault", "{vault: {auth: {tokenSecretRef: {name: token}}}}") + external("web", "db", "vault"),
			want:    []string{"lacks the login of External Secrets in Secret web/token, for ClusterSecretStore vault"},
		},
		"a store with no login": {
			applied: store("SecretStore", "web", "vault", "{vault: {caProvider: {type: Secret, name: ca, key: ca.crt}, auth: {kubernetes: {serviceAccountRef: {name: eso}}}}}"),
		},

		"1Password's chart": {applied: release("connect", "values: {operator: {create: true}}"), want: []string{
			"lacks the login of 1Password in Secret op/op-credentials, for HelmRelease op/op", "lacks the login of 1Password in Secret op/onepassword-token, for HelmRelease op/op",
		}},
		"1Password's chart, with the login in its values": {applied: release("connect", "values: {connect: {credentials_base64: eA==}}")},
		"1Password's chart, with values from outside git": {
			applied: release("connect", "valuesFrom: [{kind: Secret, name: op-values}]"), want: []string{"lacks the login of 1Password in Secret op/op-values, for HelmRelease op/op"},
		},
		"1Password's image in another chart, which fetches its own login": {
			applied: release("app-template", "values: {api: {image: {repository: ghcr.io/1password/connect-api}, env: {OP_SESSION: {valueFrom: {secretKeyRef: {name: op-login, key: s}}}}}}") +
				connect + external("op", "op-login", "op"),
			want: []string{"lacks the login of 1Password in Secret op/op-login, for HelmRelease op/op"},
		},
		"another chart": {applied: release("app-template", "values: {env: {A: {valueFrom: {secretKeyRef: {name: db, key: s}}}}}")},

		"Vault's AppRole": {
			applied: object("secrets.hashicorp.com/v1beta1", "VaultAuth", "vso", "home", "spec: {method: appRole, appRole: {roleId: r, secretRef: approle}}") +
				object("secrets.hashicorp.com/v1beta1", "VaultStaticSecret", "web", "db", "spec: {vaultAuthRef: vso/home}"),
			want: []string{"lacks the login of Vault in Secret web/approle, for VaultAuth vso/home"},
		},
		"Vault by a service account": {
			applied: object("secrets.hashicorp.com/v1beta1", "VaultAuth", "web", "home", "spec: {method: kubernetes, kubernetes: {role: r}}") +
				object("secrets.hashicorp.com/v1beta1", "VaultStaticSecret", "web", "db", "spec: {vaultAuthRef: home}"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			rendered := tree.Render(fstest.MapFS{
				"home/apps.yaml": {Data: []byte(c.applied)},
				"home/pilotlight-adopted/kustomization.yaml": {Data: []byte("resources: []\n")},
				"home/pilotlight-adopted/saved.yaml":         {Data: []byte(c.adopted)},
			}, tree.Options{Path: "home"})
			if problems := append(rendered.AdoptedProblems, rendered.Root.Problems...); len(problems) > 0 {
				t.Fatal(problems)
			}
			var got []string
			for _, key := range Keys(rendered) {
				got = append(got, map[bool]string{true: "holds ", false: "lacks "}[key.Held]+key.String()+", for "+key.For)
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
