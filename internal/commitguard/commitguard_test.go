package commitguard_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/commitguard"
	"github.com/pilotlight-sh/pilotlight/internal/repo/chart"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

type (
	files = map[string]string
	edit  func(*draft.Draft) error
)

var homeKey, labKey, nextKey = newKey(), newKey(), newKey()

func newKey() secrets.Keyring { return must(secrets.Generate()) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const (
	decrypts    = "decryption: {provider: sops, secretRef: {name: sops-age}}"
	substitutes = decrypts + ", postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"
	values      = "^(data|stringData)$"
)

func instance(path, cluster string) string {
	return fmt.Sprintf(`{apiVersion: fluxcd.controlplane.io/v1, kind: FluxInstance, metadata: {name: flux, namespace: flux-system}, spec: {
  distribution: {version: 2.9.5}, cluster: {%s}, sync: {kind: GitRepository, url: "https://git.example.com/fleet", ref: refs/heads/main, path: %s},
  kustomize: {patches: [{target: {kind: Kustomization}, patch: "- {op: add, path: /spec/decryption, value: {provider: sops, secretRef: {name: sops-age}}}"}]}}}
`, cluster, path)
}

func sync(name, path, more string) string {
	return fmt.Sprintf("---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s, namespace: flux-system},"+
		" spec: {path: %s, sourceRef: {kind: GitRepository, name: flux-system}, %s}}\n", name, path, more)
}

func object(kind, namespace, name, body string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: %s\nmetadata: {name: %q, namespace: %q}\n%s\n", kind, name, namespace, body)
}

func encrypt(plain, regex string, keys ...secrets.Keyring) string {
	rule := secrets.Rule{Recipients: homeKey.Recipients(), EncryptedRegex: regex}
	for _, key := range keys {
		rule.Recipients = append(rule.Recipients, key.Recipients()...)
	}
	return string(must(secrets.Encrypt([]byte(plain), secrets.YAML, rule)))
}

func with(sets ...files) files {
	all := files{}
	for _, each := range sets {
		maps.Copy(all, each)
	}
	return all
}

func setSecret(namespace, name, key, value string) edit {
	return func(d *draft.Draft) error {
		return d.SetSecret(d.Tree().Find("", "Secret", namespace, name), homeKey, map[string][]byte{key: []byte(value)})
	}
}

func setField(kind, name, field string, value any) edit {
	return func(d *draft.Draft) error {
		for _, o := range d.Tree().Objects() {
			if o.GetKind() == kind && o.GetName() == name {
				return d.Set(o, strings.Split(field, "."), value)
			}
		}
		return errors.New("no such object")
	}
}

func create(name, content string) edit {
	return func(d *draft.Draft) error { return d.Create(name, []byte(content)) }
}

func rewrite(name, content string) edit {
	return func(d *draft.Draft) error {
		return d.Edit(name, func([]byte) ([]byte, error) { return []byte(content), nil })
	}
}

func reencrypt(name string, keys secrets.Keyring) edit {
	return func(d *draft.Draft) error {
		return d.Edit(name, func(data []byte) ([]byte, error) {
			return homeKey.Reencrypt(data, secrets.FormatOf(name), keys.Recipients())
		})
	}
}

// scene is a commit to the cluster home, beside the cluster lab.
type scene struct {
	files  files
	edit   edit
	living commitguard.Cluster
	// refusal is a part of the refusal, or empty if the commit may be pushed.
	refusal string
}

func judgeAll(t *testing.T, scenes map[string]scene) {
	for name, s := range scenes {
		t.Run(name, func(t *testing.T) {
			head := fstest.MapFS{}
			for file, content := range with(files{"home/flux.yaml": instance("home", ""), "lab/flux.yaml": instance("lab", "")}, s.files) {
				if content != "" {
					head[file] = &fstest.MapFile{Data: []byte(content)}
				}
			}
			keys := homeKey.Merge(nextKey)
			d := draft.New(head, tree.Options{Path: "home", Keys: keys, Helm: chart.Offline})
			if err := s.edit(d); err != nil || len(d.Commits()) == 0 {
				t.Fatalf("the edit gives %v and %d commits", err, len(d.Commits()))
			}
			verdict := commitguard.Judge(t.Context(), commitguard.Case{Draft: d, OtherClusters: []string{"lab"}, Keys: keys, Living: s.living})
			var said string
			for _, problem := range report.Split(verdict.Refusal) {
				said += problem.Error() + "\n" + strings.Join(problem.Details, "\n") + "\n"
			}
			if (said == "") != (s.refusal == "") || !strings.Contains(said, s.refusal) || said != "" && report.CodeOf(verdict.Refusal) != report.Refused {
				t.Errorf("got %q, want %q", said, s.refusal)
			}
			for _, file := range d.Commits()[0].Files {
				said += file.Diff
			}
			for _, value := range verdict.Leaked {
				said = strings.ReplaceAll(said, value, "***")
			}
			if strings.Contains(said, "private") {
				t.Errorf("a secret is shown in:\n%s", said)
			}
		})
	}
}

var (
	login = object("Secret", "default", "db", "stringData:\n  # private note\n  password: private-password")
	// variables has a Secret that the Kustomization apps substitutes from.
	variables = files{
		"home/apps.yaml": sync("apps", "apps", substitutes),
		"home/vars.yaml": encrypt(object("Secret", "flux-system", "vars", "stringData: {ZONE: private-zone}"), values),
		"apps/web.yaml":  object("ConfigMap", "default", "web", "data:\n  host: ${ZONE}"),
	}
)

func TestOnlyTheIntendedObjectsChange(t *testing.T) {
	overlays := files{
		"home/apps.yaml":             sync("staging", "staging", decrypts) + sync("prod", "prod", decrypts),
		"base/db.yaml":               encrypt(login, values),
		"base/kustomization.yaml":    "resources: [db.yaml]",
		"staging/kustomization.yaml": "{namespace: default, resources: [../base]}",
		"prod/kustomization.yaml":    "{namespace: kube-system, resources: [../base]}",
	}
	shared := files{"home/apps.yaml": sync("apps", "apps", decrypts), "lab/apps.yaml": sync("apps", "apps", decrypts), "apps/db.yaml": encrypt(login, values, labKey),
		"lab/own.yaml": string(must(secrets.EncryptSecret([]byte(object("Secret", "default", "own", "stringData: {a: b}")), secrets.Rule{Recipients: labKey.Recipients()})))}
	dotenv := func(text string) string {
		return string(must(secrets.Encrypt([]byte(text), secrets.Dotenv, secrets.Rule{Recipients: homeKey.Recipients()})))
	}
	generator := func(kind string) files {
		return files{
			"home/apps.yaml": sync("apps", "apps", decrypts), "apps/db.env": dotenv("A=one\n"),
			"apps/kustomization.yaml": "{namespace: default, resources: [pod.yaml], " + kind + "Generator: [{name: db, files: [db.env]}]}",
			"apps/pod.yaml":           object("Pod", "default", "web", "spec: {volumes: [{name: a, secret: {secretName: db, optional: true}}, {name: b, configMap: {name: db, optional: true}}]}"),
		}
	}
	judgeAll(t, map[string]scene{
		"a Secret of its own":      {files: files{"home/db.yaml": encrypt(login, values)}, edit: setSecret("default", "db", "password", "pa$$word")},
		"two overlays of one base": {files: overlays, edit: setSecret("default", "db", "password", "new"), refusal: "Secret kube-system/db in base/db.yaml"},
		"a field in a shared base": {
			files: with(overlays, files{"base/db.yaml": object("ConfigMap", "default", "db", "data: {a: b}")}),
			edit:  setField("ConfigMap", "db", "data.a", "c"), refusal: "ConfigMap kube-system/db",
		},
		"a copy that also substitutes from the original": {
			files: with(variables, files{
				"home/vars.yaml": "", "base/vars.yaml": variables["home/vars.yaml"], "base/kustomization.yaml": "resources: [vars.yaml]",
				"home/base.yaml": sync("base", "base", decrypts), "apps/kustomization.yaml": "{namespace: default, resources: [../base]}",
			}),
			edit: setSecret("flux-system", "vars", "ZONE", "new"), refusal: "Secret default/vars",
		},
		"encrypting what another overlay does not decrypt": {
			files: with(overlays, files{"base/db.yaml": login, "home/apps.yaml": sync("staging", "staging", decrypts) + sync("prod", "prod", "")}),
			edit: func(d *draft.Draft) error {
				return d.Encrypt("base/db.yaml", secrets.Rule{Recipients: homeKey.Recipients()})
			},
			refusal: "Secret kube-system/db in base/db.yaml",
		},
		"a variable reaches its users": {files: variables, edit: setSecret("flux-system", "vars", "ZONE", "new")},
		"a variable would rename an object": {
			files: with(variables, files{"apps/web.yaml": object("PersistentVolumeClaim", "default", "data-${ZONE}", "")}),
			edit:  setSecret("flux-system", "vars", "ZONE", "new"), refusal: "the PersistentVolumeClaim at apps/web.yaml",
		},
		"another cluster has the Secret too":         {files: shared, edit: setSecret("default", "db", "password", "new"), refusal: "the cluster at lab would apply"},
		"another cluster reads the folder":           {files: shared, edit: create("apps/new.yaml", object("ConfigMap", "default", "new", "")), refusal: "apps/new.yaml"},
		"a rotation of a shared file":                {files: shared, edit: reencrypt("apps/db.yaml", nextKey.Merge(labKey))},
		"a rotation that locks another out":          {files: shared, edit: reencrypt("apps/db.yaml", homeKey), refusal: "the key of the cluster at lab"},
		"a rotation of ciphertext that an app reads": {files: generator("configMap"), edit: reencrypt("apps/db.env", nextKey)},
		"a generator's input gives another hash":     {files: generator("secret"), edit: rewrite("apps/db.env", dotenv("A=two\n"))},
		"a name that no file system takes":           {edit: create("home/"+strings.Repeat("a", 251)+".yaml", object("ConfigMap", "default", "new", "")), refusal: "too long"},
	})
}

func TestCiphertextStaysCiphertext(t *testing.T) {
	db := files{"home/db.yaml": encrypt(login, values)}
	judgeAll(t, map[string]scene{
		"a comment":      {files: db, edit: rewrite("home/db.yaml", encrypt(login, "^password$")), refusal: "a comment under stringData"},
		"a value":        {files: db, edit: rewrite("home/db.yaml", encrypt(login, "^data$")), refusal: "stringData.password"},
		"the whole file": {files: db, edit: rewrite("home/db.yaml", login), refusal: "the whole file"},
		"a new file":     {edit: create("home/db.yaml", encrypt(login, "^data$")), refusal: "stringData.password"},
		"a variable's value, in another file": {
			files: variables, edit: create("home/new.yaml", object("ConfigMap", "default", "new", "data: {host: web.private-zone}")), refusal: "ZONE of Secret flux-system/vars in home/new.yaml",
		},
		"a variable's value that git shows anyway": {
			files: with(variables, files{"home/vars.yaml": encrypt(object("Secret", "flux-system", "vars", "stringData: {ZONE: git.example.com}"), values)}),
			edit:  create("home/new.yaml", object("ConfigMap", "default", "new", "data: {host: git.example.com}")),
		},
	})
}

func TestCheckFindsNoNewError(t *testing.T) {
	homeless := object("ConfigMap", "nowhere", "old", "")
	release := files{
		"home/web.yaml": "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: web, namespace: default}, spec: {valuesFrom: [{kind: Secret, name: web}]," +
			" chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}}}",
		"chart/Chart.yaml":         "{apiVersion: v2, name: web, version: 1.0.0}",
		"chart/templates/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web, namespace: {{ if .Values.moved }}nowhere{{ else }}default{{ end }} }}",
	}
	chartValues := func(moved string) string {
		return encrypt(object("Secret", "default", "web", "stringData: {values.yaml: 'moved: "+moved+"'}"), values)
	}
	judgeAll(t, map[string]scene{
		"a chart's first values, which show its faults": {files: release, edit: create("home/values.yaml", chartValues("true"))},
		"a chart's new values, which break it": {
			files: with(release, files{"home/values.yaml": chartValues("false")}), edit: setSecret("default", "web", "values.yaml", "moved: true"), refusal: "missing-namespace",
		},
		"a key that cannot be a variable": {files: variables, edit: setSecret("flux-system", "vars", "api-key", "x"), refusal: `"api-key" cannot be a variable`},
		"a value that breaks the YAML":    {files: variables, edit: setSecret("flux-system", "vars", "ZONE", "*private"), refusal: "build-failed"},
		"a missing namespace":             {edit: create("home/new.yaml", homeless), refusal: "missing-namespace"},
		"an old error":                    {files: with(variables, files{"apps/old.yaml": homeless}), edit: setSecret("flux-system", "vars", "ZONE", "new")},
		"a key that cannot be a variable, for another source": {
			files: with(variables, files{"home/apps.yaml": strings.Replace(variables["home/apps.yaml"], "kind: GitRepository", "kind: OCIRepository", 1)}),
			edit:  setSecret("flux-system", "vars", "api-key", "x"), refusal: `"api-key" cannot be a variable`,
		},
		"a chart's values that do not parse": {
			files: files{
				"home/values.yaml": encrypt(object("Secret", "default", "db", "stringData: {values.yaml: 'a: b'}"), values),
				"home/db.yaml":     "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: db, namespace: default}, spec: {valuesFrom: [{kind: Secret, name: db}]}}",
			},
			edit: setSecret("default", "db", "values.yaml", "a: [private"), refusal: "could no longer read its values",
		},
		"an old error before the first up": {
			files: files{"home/flux.yaml": "", "home/old.yaml": homeless}, edit: create("home/flux.yaml", instance("home", "")),
		},
		"the first of several variables": {
			files: with(variables, files{"home/vars.yaml": "", "apps/more.yaml": object("ConfigMap", "default", "more", "data:\n  a: ${OTHER}")}),
			edit:  create("home/vars.yaml", variables["home/vars.yaml"]),
		},
	})
}

func controllerWith(flag string) []*unstructured.Unstructured {
	return []*unstructured.Unstructured{{Object: map[string]any{"metadata": map[string]any{"name": "kustomize-controller"}, "spec": []any{flag}}}}
}

func TestLockdownStopsNothingNew(t *testing.T) {
	const binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b, namespace: flux-system}, subjects: [{kind: ServiceAccount, name: default}]}"
	lock := setField("FluxInstance", "flux", "spec.cluster.multitenant", true)
	apps := files{"apps/web.yaml": object("ConfigMap", "default", "web", "")}
	judgeAll(t, map[string]scene{
		"no account":                {files: with(apps, files{"home/apps.yaml": sync("apps", "apps", "")}), edit: lock, refusal: "ServiceAccount flux-system/default, which has no rights"},
		"an account":                {files: with(apps, files{"home/apps.yaml": sync("apps", "apps", "serviceAccountName: kustomize-controller")}), edit: lock},
		"a default that has rights": {files: with(apps, files{"home/apps.yaml": sync("apps", "apps", ""), "home/rbac.yaml": binding}), edit: lock},
		"a source in another namespace": {
			files: with(apps, files{"home/apps.yaml": strings.NewReplacer("namespace: flux-system", "namespace: default", "name: flux-system", "name: flux-system, namespace: flux-system").
				Replace(sync("apps", "apps", "serviceAccountName: tenant"))}),
			edit: lock, refusal: "refers to another namespace",
		},
		"a remote base": {
			files: files{"home/apps.yaml": sync("apps", "apps", "serviceAccountName: kustomize-controller"), "apps/kustomization.yaml": "resources: [https://git.example.com/base]"},
			edit:  lock, refusal: "remote base",
		},
		"what it stops already": {
			files: with(variables, files{"home/flux.yaml": instance("home", "multitenant: true")}), edit: setSecret("flux-system", "vars", "ZONE", "new"),
		},
		"one that only the living cluster has": {
			files: apps, edit: create("home/apps.yaml", sync("apps", "apps", "")),
			living: commitguard.Cluster{Controllers: controllerWith("--default-service-account=tenant")}, refusal: "flux-system/tenant",
		},
	})
}

func TestTheAPIServerIsAsked(t *testing.T) {
	refusing := func(refuses func(*unstructured.Unstructured, report.Ref) bool) commitguard.Cluster {
		return commitguard.Cluster{Controllers: controllerWith(""), Refusal: func(_ context.Context, o *unstructured.Unstructured, account report.Ref, secret bool) error {
			if refuses(o, account) {
				return fmt.Errorf("it is immutable, says the server (secret: %t)", secret)
			}
			return nil
		}}
	}
	newHost := refusing(func(o *unstructured.Unstructured, _ report.Ref) bool {
		return fmt.Sprint(o.Object["data"]) == "map[host:new]"
	})
	setZone := setSecret("flux-system", "vars", "ZONE", "new")
	judgeAll(t, map[string]scene{
		"about a user of the variable": {files: variables, edit: setZone, living: newHost, refusal: "the ConfigMap at apps/web.yaml:2: it is immutable, says the server (secret: true)"},
		"unless Flux replaces it":      {files: with(variables, files{"home/apps.yaml": sync("apps", "apps", substitutes+", force: true")}), edit: setZone, living: newHost},
		"and not blamed for an old refusal": {
			files: variables, edit: setZone, living: refusing(func(o *unstructured.Unstructured, _ report.Ref) bool { return o.GetKind() == "ConfigMap" }),
		},
		"as the Kustomization's account": {
			files: files{"home/apps.yaml": sync("apps", "apps", decrypts+", serviceAccountName: tenant"), "apps/db.yaml": encrypt(login, values)},
			edit:  setSecret("default", "db", "password", "new"), refusal: "Secret default/db",
			living: refusing(func(_ *unstructured.Unstructured, account report.Ref) bool { return account.Name == "tenant" }),
		},
	})
}
