// Package twins holds, for each fault that package check calls an error, a
// small repository that has it and a twin that does not. The quick tests put
// them through check, and the lab through the real controllers. Start with All.
package twins

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"text/template"

	"github.com/rogpeppe/go-internal/txtar"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Password is the value in each twin's Secret, which is default/NAME. It is
// valid base64, so that it suits both data and stringData.
const Password = "correcthorse"

//go:embed cases
var cases embed.FS

// Twin is one side of a case. Its folder, namespaces and API groups are named
// after it, so that all twins fit into one repository and one cluster.
type Twin struct {
	Name   string `json:"-"`
	Broken bool   `json:"-"`
	// Files are keyed by their path in the repository.
	Files map[string]string `json:"-"`

	// Rule, File and Finding are the one error that check has for the broken
	// twin: Finding is a part of its message, and File is below the twin's folder.
	Rule    string `json:"rule"`
	File    string `json:"file"`
	Finding string `json:"finding"`
	// Object, as in "kustomization/flux-system/name", never turns Ready in the
	// broken twin, and Flux is a part of the reason that its controller gives.
	// If Flux is empty, the controller does not notice the fault.
	Object string `json:"object"`
	Flux   string `json:"flux"`
}

// All returns every twin, for the cluster at clusterPath whose key is recipient.
func All(clusterPath, recipient string) ([]Twin, error) {
	stranger, err := secrets.Generate()
	if err != nil {
		return nil, err
	}
	files, err := fs.Glob(cases, "cases/*.txtar")
	if err != nil {
		return nil, err
	}
	var all []Twin
	for _, file := range files {
		for _, side := range []string{"broken", "fixed"} {
			twin := Twin{Name: strings.TrimSuffix(path.Base(file), ".txtar") + "-" + side, Broken: side == "broken"}
			if err := twin.render(file, clusterPath, map[string]string{"own": recipient, "stranger": stranger.Recipients()[0]}); err != nil {
				return nil, fmt.Errorf("%s: %w", twin.Name, err)
			}
			all = append(all, twin)
		}
	}
	return all, nil
}

// Dir is the twin's folder. The cluster applies its subfolder top.
func (t *Twin) Dir() string { return "cases/" + t.Name }

func (t *Twin) render(file, clusterPath string, recipients map[string]string) error {
	parsed, err := template.New(path.Base(file)).Funcs(template.FuncMap{
		"sync": t.sync,
		"namespace": func() string {
			return fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", t.Name)
		},
		"configMap": t.configMap,
		"release":   t.release,
		"secret":    func(key, field string) (string, error) { return t.secret(recipients[key], field) },
	}).ParseFS(cases, file)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := parsed.Execute(&text, t); err != nil {
		return err
	}
	archive := txtar.Parse(text.Bytes())
	t.Files = map[string]string{path.Join(clusterPath, t.Name+".yaml"): t.sync("top")}
	for _, f := range archive.Files {
		t.Files[path.Join(t.Dir(), f.Name)] = string(f.Data)
	}
	return yaml.UnmarshalStrict(archive.Comment, t)
}

// sync writes the Kustomization NAME-folder, and the first lines of its spec.
func (t *Twin) sync(folder string) string {
	return fmt.Sprintf(`---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: %s-%s
  namespace: flux-system
spec:
  interval: 1h
  retryInterval: 2m
  timeout: 30s
  prune: true
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./%s/%[2]s`, t.Name, folder, t.Dir())
}

func (t *Twin) configMap(name, namespace string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: ConfigMap
metadata:
  name: %s-%s
  namespace: %q`, t.Name, name, namespace)
}

// release writes a HelmRelease of the chart in the twin's folder.
func (t *Twin) release(namespace string) string {
	return fmt.Sprintf(`---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: %s
  namespace: %s
spec:
  interval: 1h
  chart:
    spec:
      chart: ./%s/%[1]s
      sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}`, t.Name, namespace, t.Dir())
}

func (t *Twin) secret(recipient, field string) (string, error) {
	plain := fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata:\n  name: %s\n  namespace: default\n%s:\n  password: %s\n", t.Name, field, Password)
	encrypted, err := secrets.EncryptSecret([]byte(plain), secrets.Rule{Recipients: []string{recipient}})
	return string(encrypted), err
}
