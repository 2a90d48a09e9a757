package inspect_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/registry"
)

const widgetCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec: {group: example.com, scope: Namespaced, names: {kind: Widget}, versions: [{name: v1, served: true}]}
`

func TestChartsAreJudgedByWhatTheyRender(t *testing.T) {
	h := serve(t)
	h.pushChart("maker", registry.Chart{"templates/crd.yaml": "{{ if .Values.crds }}\n" + widgetCRD + "{{ end }}"})
	h.pushChart("user", registry.Chart{"templates/a.yaml": `{{ if not (.Capabilities.APIVersions.Has "example.com/v1") }}{{ fail "no widgets" }}{{ end }}` +
		object("example.com/v1 Widget a") + `{{ if .Capabilities.APIVersions.Has "route.openshift.io/v1" }}` + object("route.openshift.io/v1 Route a") + "{{ end }}"})
	repository := func(crds bool) files {
		return files{"cluster/a.yaml": h.release("maker", "1.0.0", fmt.Sprintf("values: {crds: %t}", crds)) + h.release("user", "1.0.0")}
	}
	h.expect(repository(true))
	h.expect(repository(false), "error missing-crd: Widget default/a of HelmRelease default/user needs the CRD")
}

func TestChartThatIsGone(t *testing.T) {
	h := serve(t)
	h.pushChart("web", registry.Chart{})
	h.web["/index.yaml"] = "entries: {web: [{version: 1.0.0, digest: a, urls: [web.tgz]}, {version: 0.9.0, urls: [lost.tgz]}]}"
	h.web["/web.tgz"] = string(must(registry.Chart{"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}"}.Pack("web")))
	from := func(spec, version string) files {
		return files{"cluster/a.yaml": object("source.toolkit.fluxcd.io/v1 HelmRepository default/charts", "spec: "+spec) +
			object("helm.toolkit.fluxcd.io/v2 HelmRelease default/web", "spec: {chart: {spec: {chart: web, version: "+version+", sourceRef: {kind: HelmRepository, name: charts}}}}")}
	}
	index, oci := "{url: '"+h.webURL+"'}", "{type: oci, url: 'oci://"+h.registry.Addr+"/charts'}"
	h.expect(from(index, "1.0.0"))
	h.expect(from(oci, "1.0.0"))
	h.expect(from(index, "0.8.0"), "error missing-artifact: has no version 0.8.0")
	h.expect(from(index, "0.9.0"), "error missing-artifact: its archive is gone")
	h.expect(from(oci, "0.8.0"), "error missing-artifact: has no version 0.8.0")
	h.expect(files{"cluster/a.yaml": h.release("web", "v1.0.0")}, "error missing-artifact: v1.0.0 is not in its registry")

	// The cache has both charts by now, and must hide neither loss.
	delete(h.web, "/web.tgz")
	h.expect(from(index, "1.0.0"), "error missing-artifact: its archive is gone")
	h.registry.Stop()
	h.expect(from(oci, "1.0.0"), "note not-checked: connection refused")
}

func TestImages(t *testing.T) {
	h := serve(t)
	both, intel := must(h.registry.PushImage("web", "1", "linux/amd64", "linux/arm64")), must(h.registry.PushImage("intel", "1", "linux/amd64"))
	gone := both + "0"
	h.pushChart("db", registry.Chart{
		"values.yaml": "image: " + gone, "templates/a.yaml": deployment("db", "{{ .Values.image }}"),
		"templates/test.yaml": "apiVersion: v1\nkind: Pod\nmetadata: {name: t, annotations: {helm.sh/hook: test}}\nspec: {containers: [{image: '" + gone + "1'}]}",
	})
	for name, test := range map[string]struct {
		objects, nodes, want string
	}{
		"a build for each node":  {deployment("a", both), "arm64 amd64", ""},
		"gone, and used twice":   {deployment("a", gone) + deployment("b", gone), "", "error missing-image: Deployment default/a runs image " + gone},
		"gone, in a chart":       {h.release("db", "1.0.0"), "", "error missing-image: of HelmRelease default/db"},
		"replaced by the values": {h.release("db", "1.0.0", "values: {image: '"+both+"'}"), "", ""},
		"replaced afterwards":    {h.release("db", "1.0.0", "postRenderers: [{kustomize: {images: [{name: '"+h.registry.Addr+"/web', newTag: '1'}]}}]"), "", ""},
		"gone, and not due":      {object("batch/v1 CronJob default/a", "spec: {jobTemplate: {spec: {template: {spec: {containers: [{image: '"+gone+"'}]}}}}}"), "", "warning missing-image: when they are due"},
		"behind a missing login": {deployment("a", gone, "imagePullSecrets: [{name: login}]"), "", "warning missing-secret: login|note not-checked: without its login"},
		"nodes that are assumed": {deployment("a", intel), "", "warning wrong-architecture: --arch"},
		"nodes that are known":   {deployment("a", intel), "arm64", "error wrong-architecture: no build for arm64, only for linux/amd64"},
		"other nodes":            {deployment("a", intel), "amd64", ""},
		"mixed nodes":            {deployment("a", intel), "amd64 arm64", "warning wrong-architecture: only on the other nodes"},
		"kept to its own":        {deployment("a", intel, "nodeSelector: {kubernetes.io/arch: amd64}"), "", ""},
		"kept to one node":       {deployment("a", intel, "nodeSelector: {kubernetes.io/hostname: nuc}"), "amd64 arm64", ""},
		"kept to the wrong ones": {deployment("a", intel, "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: "+
			"[{matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}]}}}"), "", "error wrong-architecture: no build for arm64"},
	} {
		t.Run(name, func(t *testing.T) {
			h := *h
			h.t, h.online.Architectures = t, strings.Fields(test.nodes)
			h.expect(files{"cluster/a.yaml": test.objects}, strings.FieldsFunc(test.want, func(r rune) bool { return r == '|' })...)
		})
	}
}

func TestRemoteBasesAndOtherSources(t *testing.T) {
	h := serve(t)
	content := gitserver.Files{
		"deploy/kustomization.yaml": "resources: [../base]\nnamespace: lost",
		"base/kustomization.yaml":   "resources: [a.yaml]", "base/a.yaml": object("v1 ConfigMap default/a"),
	}
	upstream := gitHost.NewRepo(t, "vendor/product")
	upstream.SetPublic(true)
	commit := upstream.Commit(t, "Release", content)
	upstream.Git(t, "tag", "v1.0.0")
	upstream.Commit(t, "Mend", gitserver.Files{"deploy/kustomization.yaml": "resources: [../base]"})
	private := gitHost.NewRepo(t, "vendor/private")
	must(h.registry.PushFiles("product", "1.0.0", content))
	h.web["/v1/install.yaml"], h.web["/login.yaml"] = object("v1 ConfigMap lost/a"), "<html>Sign in</html>"

	base := func(address string) files {
		return files{"cluster/kustomization.yaml": "resources: [sub]", "cluster/sub/kustomization.yaml": "resources: ['" + address + "']"}
	}
	source := func(kind, spec string) files {
		return files{"cluster/a.yaml": object("source.toolkit.fluxcd.io/v1 "+kind+" default/product", "spec: "+spec) +
			object("kustomize.toolkit.fluxcd.io/v1 Kustomization default/product", "spec: {path: deploy, sourceRef: {kind: "+kind+", name: product}}")}
	}
	const read, gone, unread = "error missing-namespace: lost", "error missing-artifact: ", "note not-checked: "
	h.expect(base(upstream.URL + "//deploy"))
	h.expect(base(upstream.URL+"//deploy?ref=v1.0.0"), read)
	h.expect(base(upstream.URL+"/deploy?ref="+commit), read)
	h.expect(base(upstream.URL+"//deploy?ref=v2"), gone+"has no branch or tag v2")
	h.expect(base(upstream.URL+"//typo"), "error missing-path: typo")
	h.expect(base(private.URL+"//deploy"), unread)
	h.expect(base(h.webURL+"/v1/install.yaml"), read)
	h.expect(base(h.webURL+"/v2/install.yaml"), gone+"/v2/install.yaml")
	h.expect(base(h.webURL+"/login.yaml"), unread+"other than manifests")
	h.expect(source("GitRepository", "{url: '"+upstream.URL+"', ref: {semver: 1.x}}"), read)
	h.expect(source("GitRepository", "{url: '"+upstream.URL+"', ref: {branch: main}}"))
	h.expect(source("GitRepository", "{url: '"+upstream.URL+"'}"), gone+"refs/heads/master")
	h.expect(source("GitRepository", "{url: '"+private.URL+"'}"), unread)
	h.expect(source("OCIRepository", "{url: 'oci://"+h.registry.Addr+"/product', ref: {semver: 1.x}}"), read)
	h.expect(source("OCIRepository", "{url: 'oci://"+h.registry.Addr+"/product'}"), gone+"latest")

	var downloads atomic.Int32
	gitHost.Intercept(counting(&downloads, func(r *http.Request) bool { return r.Method == http.MethodPost }))
	defer gitHost.Intercept(nil)
	if h.expect(base(upstream.URL+"//deploy?ref=v1.0.0"), read); downloads.Load() > 0 {
		t.Error("a commit that is in the cache was downloaded again")
	}
}

func TestOfflineContactsNothing(t *testing.T) {
	h := serve(t)
	var requests atomic.Int32
	h.registry.Intercept(counting(&requests, func(*http.Request) bool { return true }))
	address := h.registry.URL() + "/a.json"
	repository := files{
		"cluster/kustomization.yaml": "resources: [a.yaml, '" + address + "']",
		"cluster/a.yaml":             h.release("web", "1.0.0") + deployment("a", h.registry.Addr+"/web:1") + localRelease("strict") + localRelease("wrapper"),
		"charts/strict/Chart.yaml":   "{apiVersion: v2, name: strict, version: 1.0.0}", "charts/strict/values.schema.json": `{"$ref": "` + address + `"}`,
		"charts/wrapper/Chart.yaml": "{apiVersion: v2, name: wrapper, version: 1.0.0, dependencies: [{name: db, version: 1.x, repository: 'oci://" + h.registry.Addr + "/charts'}]}",
	}
	h.online.Enabled = false
	h.expect(repository, "note not-checked: only `check --online` pulls", "note not-checked: fetched from the network")
	if requests.Load() > 0 {
		t.Errorf("it made %d requests", requests.Load())
	}

	h.online.Enabled = true
	h.pushChart("db", registry.Chart{"templates/a.yaml": object("v1 ConfigMap lost/db")})
	repository["cluster/kustomization.yaml"], repository["cluster/a.yaml"] = "resources: [a.yaml]", localRelease("wrapper")
	h.expect(repository, "error missing-namespace: ConfigMap lost/db")
}

func TestSecretsStayWhereTheyAre(t *testing.T) {
	const password, hidden = "hunter2-of-the-registry", "decrypted7value"
	h := serve(t)
	h.pushChart("web", registry.Chart{"templates/a.yaml": deployment("web", h.registry.Addr+"/web:{{ .Values.tag }}") + object("v1 ConfigMap lost/{{ .Values.tag }}")})
	h.pushChart("rude", registry.Chart{"templates/a.yaml": "{{ fail (.Values.tag | upper | b32enc) }}"})
	h.registry.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, hidden) {
				t.Errorf("the registry was asked for %s", r.URL.Path)
			}
			if _, given, _ := r.BasicAuth(); given != password {
				w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	private := gitHost.NewRepo(t, "me/secrets")
	private.Commit(t, "Start", gitserver.Files{"a.yaml": object("v1 ConfigMap default/private")})
	withLogin := func(release string) string {
		return strings.Replace(release, "ref: {tag", "secretRef: {name: login}, ref: {tag", 1)
	}
	valuesFrom := "valuesFrom: [{kind: Secret, name: values, valuesKey: TAG, targetPath: tag}]"
	repository := files{
		"cluster/login.yaml":  encrypted("login", fmt.Sprintf(`.dockerconfigjson: '{"auths": {%q: {"username": "me", "password": %q}}}'`, h.registry.Addr, password)),
		"cluster/git.yaml":    encrypted("git", "username: me, password: "+gitHost.Token),
		"cluster/values.yaml": encrypted("values", "TAG: "+hidden),
		"cluster/a.yaml": withLogin(h.release("web", "1.0.0", valuesFrom)) + withLogin(h.release("rude", "1.0.0", valuesFrom)) +
			object("source.toolkit.fluxcd.io/v1 GitRepository default/private", "spec: {url: '"+private.URL+"', ref: {branch: main}, secretRef: {name: git}}") +
			object("kustomize.toolkit.fluxcd.io/v1 Kustomization default/private", "spec: {sourceRef: {kind: GitRepository, name: private}}") +
			object("kustomize.toolkit.fluxcd.io/v1 Kustomization default/apps",
				"spec: {path: apps, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}, postBuild: {substituteFrom: [{kind: Secret, name: values}]}}"),
		"apps/a.yaml": deployment("a", h.registry.Addr+"/a:${TAG}", "imagePullSecrets: [{name: login}]") + withLogin(h.release("b", "${TAG}")),
	}
	h.key = true
	output := h.expect(repository,
		"error missing-namespace: lost", "error chart-failed: its templates fail at rude/templates/a.yaml:1",
		"note not-checked: an image of Deployment default/", "note not-checked: holds a decrypted value")
	for _, secret := range []string{password, hidden, gitHost.Token, "IRCUGUSZ"} { // The last starts the value in base32.
		if strings.Contains(output, secret) {
			t.Errorf("%s is in the output:\n%s", secret, output)
		}
	}
	if entries := must(filepath.Glob(filepath.Join(h.online.CacheDir, "*"))); len(entries) > 0 {
		t.Errorf("the cache holds %q", must(os.ReadFile(entries[0])))
	}

	h.key = false
	if output := h.check(repository); strings.Contains(output, "error ") || !strings.Contains(output, "needs a login") {
		t.Errorf("with no key, got:\n%s", output)
	}
}
