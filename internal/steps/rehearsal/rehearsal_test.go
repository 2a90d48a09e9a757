package rehearsal

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/fluxcd/pkg/ssa/utils"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const (
	realValue = "real-4f9c1d"
	commit    = "0123456789abcdef0123456789abcdef01234567"
	decrypts  = "decryption: {provider: sops, secretRef: {name: sops-age}}"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ref(kind, name string) report.Ref {
	return report.Ref{Kind: kind, Namespace: "flux-system", Name: name}
}

func parse(manifest string) *unstructured.Unstructured {
	return must(utils.ReadObject(strings.NewReader(manifest)))
}

func manifest(apiVersion, kind, name, rest string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: flux-system}\n%s\n", apiVersion, kind, name, rest)
}

// syncOf is a Kustomization of the folder that has its name.
func syncOf(name, more string) string {
	return manifest(flux.KustomizeGroup+"/v1", kindKustomization, name,
		"spec: {interval: 1h, prune: true, path: "+name+", sourceRef: {kind: GitRepository, name: flux-system}, "+more+"}")
}

func release(name, more string) string {
	return manifest(flux.HelmGroup+"/v2", kindRelease, name, "spec: {interval: 1h, chartRef: {kind: OCIRepository, name: app}, "+more+"}")
}

func deployment(name, container string) string {
	return manifest("apps/v1", "Deployment", name, "spec: {template: {spec: {containers: [{name: app, "+container+"}]}}}")
}

func encrypt(plain string, format secrets.Format, regex string) string {
	return string(must(secrets.Encrypt([]byte(plain), format, secrets.Rule{Recipients: must(secrets.Generate()).Recipients(), EncryptedRegex: regex})))
}

func render(files map[string]string) (fstest.MapFS, *tree.Tree) {
	fsys := fstest.MapFS{}
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys, tree.Render(fsys, tree.Options{Path: "cluster", Keys: Blind{}})
}

func TestParseIncluded(t *testing.T) {
	got, err := parseIncluded([]string{" secret/flux-system/b", "", "HELMRELEASE/flux-system/a\r", "Secret/flux-system/b"})
	if diff := cmp.Diff([]report.Ref{ref(kindRelease, "a"), ref(kindSecret, "b")}, got); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	for value, want := range map[string]string{
		"web":                       "does not name an object",
		"HelmRelease//web":          "does not name an object",
		"ConfigMap/apps/web":        "holds nothing of that kind",
		"imageupdateautomation/a/b": "would push to git",
	} {
		if _, err := parseIncluded([]string{value}); report.CodeOf(err) != report.Usage || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", value, err, want)
		}
	}
}

func TestCheckIncluded(t *testing.T) {
	_, rendered := render(map[string]string{"cluster/all.yaml": release("photos", "") + release("remote", "kubeConfig: {secretRef: {name: a}}")})
	for name, want := range map[string]string{"photos": "", "from-a-chart": "", "fotos": "did you mean HelmRelease/flux-system/photos?", "remote": "another cluster"} {
		var got string
		for _, problem := range report.Split(Rules{Included: []report.Ref{ref(kindRelease, name)}}.CheckIncluded(rendered)) {
			got += problem.Error() + problem.Hint
		}
		if (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", name, got, want)
		}
	}
}

func TestBlindKeepsTheShape(t *testing.T) {
	for name, saved := range map[string]func(string) string{
		"clean":        func(text string) string { return text },
		"from Windows": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n" },
	} {
		t.Run(name, func(t *testing.T) {
			fsys, rendered := render(map[string]string{
				"cluster/apps.yaml": syncOf("apps", decrypts),
				"apps/kustomization.yaml": "resources: [secrets.yaml, settings.yaml]\n" +
					"secretGenerator: [{name: env, namespace: flux-system, envs: [app.env], options: {disableNameSuffixHash: true}}]\n",
				"apps/secrets.yaml": saved(encrypt(manifest("v1", kindSecret, "text", "stringData: {token: "+realValue+", values.yaml: 'a: b'}")+
					manifest("v1", kindSecret, "db.main", "data: {password: cmVhbA==}"), secrets.YAML, "^(data|stringData)$")),
				"apps/settings.yaml": saved(encrypt(manifest("v1", "ConfigMap", "settings", "data: {host: "+realValue+"}"), secrets.YAML, "^data$")),
				"apps/app.env":       encrypt("TOKEN="+realValue+"\n", secrets.Dotenv, ""),
			})
			for object, want := range map[report.Ref]map[string]string{
				ref(kindSecret, "text"):      {"token": Placeholder, "values.yaml": emptyDocument},
				ref(kindSecret, "db.main"):   {"password": Placeholder},
				ref(kindSecret, "env"):       {"TOKEN": Placeholder},
				ref("ConfigMap", "settings"): {"host": Placeholder},
			} {
				if got, _ := rendered.Data(object); !cmp.Equal(got, want) {
					t.Errorf("%s has %v, want %v", object, got, want)
				}
			}
			var targets []string
			for _, patch := range Patches(fsys, rendered)[ref(kindKustomization, "apps")] {
				targets = append(targets, patch.Target["name"])
			}
			if want := []string{`db\.main`, "settings"}; !cmp.Equal(targets, want) {
				t.Errorf("the patches are for %v, want %v", targets, want)
			}
		})
	}
}

func TestExcuseTakesEvidence(t *testing.T) {
	_, rendered := render(map[string]string{
		"cluster/all.yaml": syncOf("apps", "") + release("plain", "") + release("db", "valuesFrom: [{kind: Secret, name: env}]"),
		"apps/all.yaml":    deployment("web", "envFrom: [{secretRef: {name: env}}]") + deployment("cache", "image: cache"),
	})
	rules := Rules{Placeholders: []report.Ref{ref(kindSecret, "env")}}
	const required = "execution error at (db/templates/secret.yaml:1): a password is required"
	apps, db := ref(kindKustomization, "apps"), ref(kindRelease, "db")
	for _, test := range []struct {
		object  report.Ref
		message string
		excused bool
	}{
		{apps, `spec.loadBalancerIP: Invalid value: "` + Placeholder + `"`, true},
		{apps, "Pod flux-system/web-5f-x keeps crashing: container app ended with Error, status 1", true},
		{apps, "Pod flux-system/cache-5f-x keeps crashing: container app ended with Error, status 1", false},
		{apps, "Pod flux-system/web-5f-x cannot pull web:typo: not found", false},
		{apps, `namespaces "made-by-hand" not found`, false},
		{db, required, true},
		{db, `no matches for kind "Certificate"`, false},
		{ref(kindRelease, "plain"), required, false},
	} {
		cause := report.Cause{Ref: test.object, Message: test.message, Health: report.Failing}
		if excuse := rules.Excuse(rendered, cause); (excuse != "") != test.excused {
			t.Errorf("%s: %s: the excuse is %q", test.object, test.message, excuse)
		}
		if cause.Health = report.Progressing; rules.Excuse(rendered, cause) != "" {
			t.Errorf("%s: running out of time is excused", test.object)
		}
	}
}

func TestFindUnworkable(t *testing.T) {
	const api = certManagerGroup + "/v1"
	issuer := func(name, spec string) string {
		return "apiVersion: " + api + "\nkind: ClusterIssuer\nmetadata: {name: " + name + "}\nspec: " + spec + "\n"
	}
	certificate := func(issuer string) string {
		return manifest(api, "Certificate", issuer, "spec: {issuerRef: {kind: ClusterIssuer, name: "+issuer+"}}")
	}
	files := map[string]string{"cluster/store.yaml": manifest("bitnami.com/v1alpha1", "SealedSecret", "in-the-root", "")}
	want := map[report.Ref]string{}
	for name, part := range map[string]struct{ manifest, culprit string }{
		"ca":          {issuer("ca", "{ca: {secretName: env}}"), "ClusterIssuer ca"},
		"signed":      {certificate("ca"), "Certificate flux-system/ca"},
		"self":        {issuer("self", "{selfSigned: {}}"), ""},
		"self-signed": {certificate("self"), ""},
		"included":    {issuer("included", "{ca: {secretName: included}}"), ""},
		"network":     {manifest(netBirdGroup+"/v1alpha1", "NetworkRouter", "home", ""), "NetworkRouter flux-system/home"},
		"store":       {manifest("external-secrets.io/v1", "ExternalSecret", "db", ""), "ExternalSecret flux-system/db"},
		"router":      {deployment("router", "env: [{name: TS_AUTHKEY, valueFrom: {secretKeyRef: {name: env, key: a}}}]"), "Deployment flux-system/router"},
		"web":         {deployment("web", "envFrom: [{secretRef: {name: env}}]"), ""},
	} {
		files["cluster/"+name+"-sync.yaml"], files[name+"/all.yaml"] = syncOf(name, ""), part.manifest
		if part.culprit != "" {
			want[ref(kindKustomization, name)] = "its " + part.culprit + " needs a real secret"
		}
	}
	for name, kind := range map[string]string{"static": "Static", "pulls": "GitHubPullRequest"} {
		files["cluster/"+name+".yaml"] = manifest(flux.OperatorGroup+"/v1", kindInputs, name, "spec: {type: "+kind+"}") +
			manifest(flux.OperatorGroup+"/v1", kindResourceSet, name, "spec: {inputsFrom: [{name: "+name+"}], resources: []}")
	}
	want[ref(kindResourceSet, "pulls")] = "waits for ResourceSetInputProvider flux-system/pulls"
	_, rendered := render(files)
	rules := Rules{Placeholders: []report.Ref{ref(kindSecret, "env"), ref(kindSecret, "included")}, Included: []report.Ref{ref(kindSecret, "included")}}
	if diff := cmp.Diff(want, rules.FindUnworkable(rendered)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWithheld(t *testing.T) {
	_, rendered := render(map[string]string{
		"cluster/all.yaml": syncOf("storage", "") + syncOf("apps", ""),
		"storage/all.yaml": syncOf("nas", ""),
		"nas/all.yaml": "apiVersion: v1\nkind: Namespace\nmetadata: {name: media}\n---\napiVersion: apiextensions.k8s.io/v1\n" +
			"kind: CustomResourceDefinition\nmetadata: {name: shares.example.com}\nspec: {group: example.com, names: {kind: Share}}\n" +
			manifest("external-secrets.io/v1", "ExternalSecret", "nas", "spec: {target: {name: login}}"),
		"apps/all.yaml": manifest("v1", "ConfigMap", "settings", ""),
	})
	storage := ref(kindKustomization, "storage")
	for message, want := range map[string]bool{
		`namespaces "media" not found`:   true,
		`no matches for kind "Share"`:    true,
		`secret "login" not found`:       true,
		`namespaces "medai" not found`:   false,
		`configmap "settings" not found`: false,
	} {
		cause := report.Cause{Ref: ref(kindKustomization, "apps"), Message: message}
		if holder, found := withheld(rendered, cause, func(each report.Ref) bool { return each == storage }); found != want || found && holder != storage {
			t.Errorf("%s: got %s, %t", message, holder, found)
		}
	}
}

func TestApplied(t *testing.T) {
	const (
		checking = "conditions: [{type: Ready, status: Unknown}, {type: Healthy, status: Unknown}]"
		tried    = "lastAppliedRevision: 'main@sha1:older', lastAttemptedRevision: 'main@sha1:" + commit + "', "
	)
	for status, want := range map[string]bool{
		"lastAppliedRevision: 'sha1:" + commit + "', conditions: [{type: Ready, status: 'True'}]": true,
		"lastAppliedRevision: 'main@sha1:older', conditions: [{type: Ready, status: 'True'}]":     false,
		"lastAttemptedRevision: 'main@sha1:older', " + checking:                                   false,
		tried + checking: true,
		tried + "conditions: [{type: Ready, status: 'False', reason: HealthCheckFailed}, {type: Healthy, status: 'False'}]":   true,
		tried + "conditions: [{type: Ready, status: 'False', reason: ReconciliationFailed}, {type: Healthy, status: 'True'}]": false,
		tried + "conditions: [{type: Ready, status: Unknown}]":                                                                false,
		"": false,
	} {
		if got := applied(parse(syncOf("apps", "")+"status: {"+status+"}"), commit); got != want {
			t.Errorf("got %t for %s", got, status)
		}
	}
}

func TestProvedNothing(t *testing.T) {
	_, rendered := render(map[string]string{
		"cluster/all.yaml": syncOf("apps", "") + deployment("source-controller", "image: flux"),
		"apps/all.yaml":    syncOf("web", "") + syncOf("nas", "") + release("db", "") + manifest("v1", kindSecret, "env", ""),
		"web/all.yaml":     deployment("web", "image: web"),
		"nas/all.yaml":     deployment("nas", "image: nas"),
	})
	root, apps, web, nas := rendered.Root.Ref, ref(kindKustomization, "apps"), ref(kindKustomization, "web"), ref(kindKustomization, "nas")
	for name, test := range map[string]struct {
		up, untried []report.Ref
		want        bool
	}{
		"only the root":                      {[]report.Ref{root}, []report.Ref{apps}, true},
		"only the parent of what is held":    {[]report.Ref{root, apps}, []report.Ref{web, nas}, true},
		"a workload":                         {[]report.Ref{root, apps, web}, []report.Ref{nas}, false},
		"a release":                          {[]report.Ref{root, apps, ref(kindRelease, "db")}, []report.Ref{web, nas}, false},
		"there is nothing but notifications": {[]report.Ref{root}, []report.Ref{ref("Alert", "chat")}, false},
	} {
		if got := provedNothing(rendered, test.up, test.untried); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}

	_, flat := render(map[string]string{"cluster/all.yaml": strings.Replace(deployment("web", "image: web"), "flux-system", "shop", 1)})
	if !provedNothing(flat, nil, []report.Ref{flat.Root.Ref, {Kind: "Deployment", Namespace: "shop", Name: "web"}}) {
		t.Error("a held workload of the root counts as proof")
	}
}
