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
	// Charts, of one file each, are to be published by name, in the twin's Version.
	Charts map[string]map[string]string `json:"-"`
	// Late marks a twin that would disturb the others. It is for a cluster whose
	// FluxInstance ends with Lockdown, once the others have been judged.
	Late bool `json:"late"`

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

// Lockdown is one more of the patches that end a FluxInstance.
const Lockdown = `      - target: {kind: Deployment, name: kustomize-controller}
        patch: |
          - {op: add, path: /spec/template/spec/containers/0/args/-, value: --no-cross-namespace-refs=true}
`

// Unrelated is a manifest that no twin needs.
const Unrelated = "{apiVersion: v1, kind: ConfigMap, metadata: {name: reboot-daemon}}\n"

// Setting is the cluster that the twins are for.
type Setting struct {
	// Path is its folder, and Recipient its age key.
	Path, Recipient string
	// Charts is the address below which the Charts are published.
	Charts string
	// Downloads is that of a server which answers with Unrelated.
	Downloads string
}

// All returns every twin.
func All(setting Setting) ([]Twin, error) {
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
			if err := twin.render(file, setting, map[string]string{"own": setting.Recipient, "stranger": stranger.Recipients()[0]}); err != nil {
				return nil, fmt.Errorf("%s: %w", twin.Name, err)
			}
			all = append(all, twin)
		}
	}
	return all, nil
}

// Dir is the twin's folder. The cluster applies its subfolder top.
func (t *Twin) Dir() string { return "cases/" + t.Name }

// Version is that of the twin's Charts.
func (t *Twin) Version() string { return "9.0.0-" + t.Name }

func (t *Twin) render(file string, setting Setting, recipients map[string]string) error {
	parsed, err := template.New(path.Base(file)).Funcs(template.FuncMap{
		"sync": t.sync,
		"namespace": func() string {
			return fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", t.Name)
		},
		"configMap":  t.configMap,
		"release":    t.release,
		"pulled":     func(chart string) string { return t.pulled(setting.Charts + "/" + chart) },
		"deployment": deployment,
		"crd":        definition,
		"unrelated":  func() string { return setting.Downloads + "/reboot-daemon/v1.2.0/install.yaml" },
		"wholeSecret": func() (string, error) {
			encrypted, err := secrets.Encrypt(t.plainSecret("stringData"), secrets.YAML, secrets.Rule{Recipients: []string{setting.Recipient}})
			return string(encrypted), err
		},
		"secret": func(key, field string) (string, error) { return t.secret(recipients[key], field) },
	}).ParseFS(cases, file)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := parsed.Execute(&text, t); err != nil {
		return err
	}
	archive := txtar.Parse(text.Bytes())
	t.Files = map[string]string{path.Join(setting.Path, t.Name+".yaml"): t.sync("top")}
	t.Charts = map[string]map[string]string{}
	for _, f := range archive.Files {
		if below, published := strings.CutPrefix(f.Name, "published/"); published {
			chart, file, _ := strings.Cut(below, "/")
			t.Charts[chart] = map[string]string{file: string(f.Data)}
		} else {
			t.Files[path.Join(t.Dir(), f.Name)] = string(f.Data)
		}
	}
	return yaml.UnmarshalStrict(archive.Comment, t)
}
