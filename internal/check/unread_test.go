package check_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func examine(repository files) check.Result {
	return check.Examine(installed().with(repository).render(false), check.Options{})
}

// worst is the severity of the gravest finding of a rule, or "".
func worst(findings []check.Finding, rule string) report.Severity {
	for _, f := range findings {
		if f.Rule == rule {
			return f.Severity
		}
	}
	return ""
}

func TestARemoteBaseExcusesOnlyWhatItCouldBring(t *testing.T) {
	const (
		daemon   = "https://downloads.example.com/reboot-daemon/v1.2.0/install.yaml"
		postgres = "https://raw.githubusercontent.com/cloudnative-pg/cloudnative-pg/release-1.27/releases/cnpg-1.27.0.yaml"
		certs    = "https://github.com/cert-manager/cert-manager/releases/download/v1.21.1/cert-manager.crds.yaml"
		anything = "https://github.com/someone/homelab//infrastructure/base?ref=main"
		own      = "https://git.example.com/home/tardis//deploy"
	)
	monitor := objectOf("monitoring.coreos.com/v1 ServiceMonitor default/web")
	for _, c := range []struct {
		base, objects, rule string
		want                report.Severity
	}{
		{daemon, certManager + issuer, check.RuleCRDOrder, "error"},
		{postgres, certManager + issuer, check.RuleCRDOrder, "error"},
		{own, certManager + issuer, check.RuleCRDOrder, "error"},
		{certs, certManager + issuer, check.RuleCRDOrder, "warning"},
		{anything, certManager + issuer, check.RuleCRDOrder, "warning"},
		{daemon, issuer, check.RuleMissingCRD, "error"},
		{certs, releaseOf("cert-manager") + issuer, check.RuleMissingCRD, "note"},
		{certs, monitor, check.RuleMissingCRD, "error"},
		{"github.com/prometheus-operator/kube-prometheus?ref=v0.16.0", monitor, check.RuleMissingCRD, "note"},
		{daemon, objectOf("tunnels.example.net/v1 Binding default/web"), check.RuleMissingCRD, "warning"},
		{daemon, inMedia, check.RuleMissingNamespace, "error"},
		{own, inMedia, check.RuleMissingNamespace, "warning"},
		{postgres, objectOf("v1 ConfigMap cnpg-system/settings"), check.RuleMissingNamespace, "note"},
		{daemon, reader("{name: password}"), check.RuleMissingSecret, "error"},
		{daemon, reader("{name: reboot-token}"), check.RuleMissingSecret, "note"},
		{daemon, syncOf("b", "dependsOn: [{name: database}]"), check.RuleMissingDependency, "error"},
	} {
		findings := findingsOf(files{top: syncOf("a"), "a/a.yaml": c.objects, "b/b.yaml": settings, "a/kustomization.yaml": fmt.Sprintf("resources: [a.yaml, %q]", c.base)})
		if got := worst(findings, c.rule); got != c.want {
			t.Errorf("beside %s, %s is %q, want %q: %v", c.base, c.rule, got, c.want, findings)
		}
	}
}

func TestAChartOrAnAccountExcusesOnlyWhatItCouldBring(t *testing.T) {
	monitor := objectOf("monitoring.coreos.com/v1 ServiceMonitor default/web")
	admin := func(name, namespace string) string {
		return objectOf("rbac.authorization.k8s.io/v1 ClusterRoleBinding "+name,
			"roleRef: {name: cluster-admin}", "subjects: [{kind: ServiceAccount, name: a, namespace: "+namespace+"}]")
	}
	for name, c := range map[string]struct{ first, then, want string }{
		"an application":               {releaseOf("wiki"), monitor, "error missing-crd"},
		"an exporter":                  {releaseOf("prometheus-ping-exporter"), monitor, "error missing-crd"},
		"a relative":                   {releaseOf("prometheus-bundle"), monitor, "warning missing-crd"},
		"a subchart":                   {releaseOf("forge", "values: {cert-manager: {enabled: true}}"), issuer, "warning missing-crd"},
		"a namesake":                   {releaseOf("postgresql"), objectOf("postgresql.cnpg.io/v1 Cluster default/db"), "error missing-crd"},
		"a helper of a chart":          {releaseOf("cert-manager") + releaseOf("cert-manager-webhook-dns"), issuer, "error missing-crd: without its CRDs"},
		"a person's account":           {admin("admin-user", "kube-system"), monitor, "error missing-crd"},
		"a program's account":          {admin("system-upgrade", "default"), objectOf("upgrade.cattle.io/v1 Plan default/k3s"), "note missing-crd"},
		"a chart with another name":    {releaseOf("wiki"), reader("{name: password}"), "error missing-secret"},
		"an account elsewhere":         {admin("admin-user", "kube-system"), reader("{name: password}"), "error missing-secret"},
		"an account beside the Secret": {admin("generator", "default"), reader("{name: password}"), "warning missing-secret"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, findingsOf(after(c.first, c.then)), c.want) })
	}
}

func TestOneCauseGivesOneFinding(t *testing.T) {
	many := func(each func(i int) string) (all string) {
		for i := range 6 {
			all += each(i)
		}
		return all
	}
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"a missing source": {files{top: many(func(i int) string {
			return strings.Replace(syncOf(fmt.Sprint("k", i)), "name: flux-system}\n  ", "name: fleet}\n  ", 1)
		})}, "GitRepository flux-system/fleet, which nothing in git creates (and 5 more with the same cause: clusters/home/top.yaml:"},
		"a release beside its objects": {files{top: syncOf("a"), "a/a.yaml": certManager + issuer + objectOf("cert-manager.io/v1 Issuer default/ca")}, "and 1 more with the same cause: a/a.yaml:"},
		"a broken base": {files{
			top: syncOf("a") + syncOf("b"), "a/kustomization.yaml": "resources: [../base]", "b/kustomization.yaml": "resources: [../base]",
			"base/kustomization.yaml": "resources: [gone.yaml]",
		}, "base/gone.yaml does not exist"},
		"a source with no namespace": {files{top: strings.Replace(releaseOf("wiki"), ", namespace: default", "", 1)}, "has no namespace"},
		"a broken file that holds a namespace": {
			files{top: syncOf("a") + syncOf("b"), "a/a.yaml": media + "labels: [", "b/b.yaml": inMedia}, "not valid YAML",
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := examine(c.files)
			if result.Count(report.SeverityError) != 1 || !strings.Contains(result.Findings[0].Message, c.want) {
				t.Errorf("got %v, want one error with %q", result.Findings, c.want)
			}
		})
	}
}

func TestAFileThatIsEncryptedWhole(t *testing.T) {
	plain := []byte("apiVersion: v1\nkind: Secret\nmetadata: {name: web, namespace: default}\nstringData: {TOKEN: correct-horse}\n")
	for _, readable := range []string{"", "^(apiVersion|kind)$"} {
		sealed := string(must(secrets.Encrypt(plain, secrets.YAML, secrets.Rule{Recipients: clusterKey().Recipients(), UnencryptedRegex: readable})))
		repository := installed().with(files{top: syncOf("a", decrypts), "a/secret.yaml": sealed, "a/web.yaml": reader("{name: web}")})
		expect(t, check.Run(repository.render(true), check.Options{HaveKey: true}))

		result := check.Examine(repository.render(false), check.Options{})
		expect(t, result.Detailed, "note not-checked: kind or name is encrypted too", "note missing-secret: among the objects whose names are encrypted")
		if result.Read.Kustomizations != 1 {
			t.Errorf("%d Kustomizations count as read, want only the root", result.Read.Kustomizations)
		}

		repository[top] = syncOf("a")
		undecrypted := check.Examine(repository.render(false), check.Options{})
		if text := fmt.Sprint(result, undecrypted); strings.Contains(text, "ENC[") || worst(undecrypted.Detailed, check.RuleNoDecryption) != "error" {
			t.Errorf("want no ciphertext, and an error without decryption: %s", text)
		}
	}
}

func TestWhatFluxSkipsIsNamed(t *testing.T) {
	for want, added := range map[string]fstest.MapFS{
		"a/linked.yaml, which is a symbolic link": {"a/linked.yaml": {Mode: fs.ModeSymlink, Data: []byte("../b/b.yaml")}},
		"a/shared, which is a symbolic link":      {"a/shared": {Mode: fs.ModeSymlink, Data: []byte("../b")}},
		"a/theirs, which is a submodule":          {".gitmodules": {Data: []byte("[submodule \"theirs\"]\n\tpath = a/theirs\n\turl = https://git.example.com/theirs\n")}},
		"a/more.YAML, since":                      {"a/more.YAML": {Data: []byte(inMedia)}},
		"a/more.json, since":                      {"a/more.json": {Data: []byte(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "more"}}`)}},
		`the field "resource"`:                    {"a/kustomization.yaml": {Data: []byte("resource: [a.yaml]\n")}},
		"is marked so that Flux never applies it": {"a/more.yaml": {Data: []byte(strings.Replace(media, "{name:", "{annotations: {kustomize.toolkit.fluxcd.io/ssa: Ignore}, name:", 1))}},
	} {
		for name, content := range installed().with(files{top: syncOf("a"), "a/a.yaml": settings, "a/dashboard.json": "{}", "a/README.md": "Hello"}) {
			added[name] = &fstest.MapFile{Data: []byte(content)}
		}
		expect(t, check.Run(tree.Render(added, tree.Options{Path: home}), check.Options{}), "warning skipped: "+want)
	}
}

func TestCoverage(t *testing.T) {
	if result := examine(files{top: elsewhere}); result.Read.Kustomizations != 1 || !result.MostlyUnread() {
		t.Errorf("with only another repository's Kustomization, got %+v", result.Checked)
	}
	if result := examine(files{top: elsewhere + syncOf("a"), "a/a.yaml": settings}); result.Read.Kustomizations != 2 || result.MostlyUnread() {
		t.Errorf("with one of its own too, got %+v", result.Checked)
	}
}

func TestASourceIsKnownByWhatItsUserCallsIt(t *testing.T) {
	charts := objectOf("source.toolkit.fluxcd.io/v1 GitRepository flux-system/charts", "spec: {url: https://github.com/someone/helm-charts}")
	for name, want := range map[string]report.Severity{"metallb-crds": "error", "base": "warning"} {
		sync := objectOf("kustomize.toolkit.fluxcd.io/v1 Kustomization flux-system/"+name, "spec: {sourceRef: {kind: GitRepository, name: charts}}")
		if got := worst(findingsOf(files{top: charts + sync + syncOf("a"), "a/a.yaml": inMedia}), check.RuleMissingNamespace); got != want {
			t.Errorf("beside %s, a missing namespace is %q, want %q", name, got, want)
		}
	}
}

func TestAnOperatorsSecretWhoseNameIsEncrypted(t *testing.T) {
	maker := objectOf("isindir.github.com/v1alpha3 SopsSecret default/all", "spec: {secretTemplates: [{name: 'ENC[AES256_GCM,data:AA==,type:str]'}]}")
	expect(t, findingsOf(after(releaseOf("sops-secrets-operator"), maker+reader("{name: web}"))), "warning missing-secret")
}
