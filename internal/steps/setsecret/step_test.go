package setsecret

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/deliver"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
	"github.com/pilotlight-sh/pilotlight/internal/steps/wait"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// commitValue runs the steps of `secrets set` that decide whether it commits, and what.
func commitValue(t *testing.T, s *pipelinetest.Scene, name, kind, entry, value string) *pipelinetest.Outcome {
	t.Helper()
	namespace, name, _ := strings.Cut(name, "/")
	secret, err := Parse(namespace, name, kind, map[string][]byte{entry: []byte(value)})
	if err != nil {
		t.Fatal(err)
	}
	key, goal := agekey.New(s.Keys), &deliver.Goal{}
	return s.Run(secret.Step(key, goal), pipeline.StopIfRefused, key.Settle(), (&publish.Publisher{}).Step(), deliver.Step(goal, true, &wait.Outcome{}))
}

func TestSetRefuses(t *testing.T) {
	key := pipelinetest.NewKey(t)
	secret := func(namespace, name, metadata string) string {
		return pipelinetest.Encrypt(t, key, fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: %s, %s}\nstringData: {ZONE: old}\n", name, namespace, metadata))
	}
	mark := func(text string) string { return "annotations: {kustomize.toolkit.fluxcd.io/" + text + "}" }
	s := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: key, Files: map[string]string{
		"clusters/home/apps.yaml": secretsSync("staging", secretsDecryption) + secretsSync("prod", secretsDecryption) + secretsSync("paused", secretsDecryption) +
			secretsSync("site", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"),
		"clusters/home/vars.yaml":    secret("flux-system", "vars", ""),
		"clusters/home/once.yaml":    secret("default", "once", mark("ssa: IfNotPresent")),
		"clusters/home/frozen.yaml":  secret("default", "frozen", ""),
		"paused/paused.yaml":         secret("default", "paused", ""),
		"site/web.yaml":              "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web, namespace: default}\ndata:\n  host: ${ZONE}\n",
		"base/db.yaml":               secret("default", "db", ""),
		"base/kustomization.yaml":    "resources: [db.yaml]",
		"staging/kustomization.yaml": "{namespace: default, resources: [../base]}",
		"prod/kustomization.yaml":    "{namespace: kube-system, resources: [../base]}",
	}, Objects: secretsSync("paused", "suspend: true") +
		"---\n{apiVersion: v1, kind: Secret, metadata: {name: frozen, namespace: default, " + mark("reconcile: disabled") + "}}\n" +
		"---\n{apiVersion: v1, kind: Secret, metadata: {name: chart, namespace: default, labels: {app.kubernetes.io/managed-by: Helm}}}\n",
	}.Start(t)

	const value = "mistyped-value"
	for _, test := range []struct{ secret, kind, entry, want string }{
		{"default/db", "", "ZONE", "Secret kube-system/db in base/db.yaml"},
		{"flux-system/vars", "", "api-key", "cannot be a variable"},
		{"flux-system/vars", "kubernetes.io/tls", "tls.crt", "cannot be changed"},
		{"flux-system/sops-age", "", "age.agekey", "secrets rotate"},
		{"flux-system/flux-system", "", "password", "would no longer open"},
		{"flux-system/flux-system", "", "ca.crt", "would no longer open"},
		{"default/chart", "", "ZONE", "belongs to a chart"},
		{"default/paused", "", "ZONE", "Kustomization flux-system/paused is suspended"},
		{"default/once", "", "ZONE", "ssa: IfNotPresent"},
		{"default/frozen", "", "ZONE", "reconcile: disabled in the cluster"},
	} {
		commitValue(t, s, test.secret, test.kind, test.entry, value).Refused(report.Refused, test.want).NeverSaid(value)
	}
}

func TestADryRunShowsTheFilesAndNoValue(t *testing.T) {
	s := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t)}.Start(t)
	s.DryRun = true
	for _, test := range []struct{ secret, entry, value, file string }{
		{"vpn/auth", "key", "hskey-0123456789", "clusters/home/secrets/vpn/app/auth.sops.yaml"},
		{"flux-system/flux-system", "password", s.Git.NewToken(gitserver.ReadOnly), "flux-system.sops.yaml"},
	} {
		planned := commitValue(t, s, test.secret, "", test.entry, test.value).Succeeded().Untouched().NeverSaid(test.value)
		pipelinetest.Contains(t, strings.Join(planned.Writes(), "\n"), test.file)
	}
}

func TestCommentsStayEncryptedAndTheFileFollowsItsRule(t *testing.T) {
	const file = "clusters/home/noted.sops.yaml"
	key, leaver := pipelinetest.NewKey(t), pipelinetest.NewKey(t)
	s := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: key, Files: map[string]string{file: pipelinetest.Encrypt(t, key.Merge(leaver),
		"apiVersion: v1\nkind: Secret\nmetadata: {name: noted, namespace: default}\nstringData:\n  # it was hunter2\n  password: old\n  # the PIN is 73914628\n")}}.Start(t)
	commitValue(t, s, "default/noted", "", "password", "pa$$word").Succeeded().NeverSaid("hunter2", "73914628")
	pipelinetest.Lacks(t, s.Repo.Objects(t), "hunter2", "73914628")
	pipelinetest.Lacks(t, s.Repo.Read(t, file), leaver.Recipients()[0])

	plain, err := key.Decrypt([]byte(s.Repo.Read(t, file)), secrets.YAML)
	if s.Sync(); err != nil || s.Cluster.Secret("default", "noted")["password"] != "pa$$word" {
		t.Errorf("got %v and %q", err, s.Cluster.Secret("default", "noted"))
	}
	pipelinetest.Contains(t, string(plain), "# it was hunter2", "# the PIN is 73914628")
}
