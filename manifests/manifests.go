// Package manifests renders the files that pilotlight commits: plain YAML that
// a person will edit. It reads no clock, network or cluster, so the same input
// gives the same bytes. Start at Operator, Instance and Recipe.
package manifests

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"text/template"

	yaml "go.yaml.in/yaml/v3"
)

// File is a file to commit. Path is relative to the repository's root.
type File struct {
	Path    string
	Content []byte
}

// Chart is a Helm chart in an OCI registry, at one version.
type Chart struct {
	URL     string
	Version string
}

//go:embed flux-system addons exposure
var templates embed.FS

// Templates pass every value through these, so that users' text stays text.
var templateFuncs = template.FuncMap{"yaml": scalar, "nested": nested, "indent": indent}

func render(name string, data any) ([]byte, error) { return renderFrom(templates, name, data) }

func renderFrom(files fs.FS, name string, data any) ([]byte, error) {
	parsed, err := template.New(path.Base(name)).Funcs(templateFuncs).ParseFS(files, name)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	if err := parsed.Execute(&out, data); err != nil {
		return nil, fmt.Errorf("rendering %s: %w", name, err)
	}
	return out.Bytes(), nil
}

// renderFolder renders each template under folder. The paths are relative to it.
func renderFolder(from fs.FS, folder string, data any) ([]File, error) {
	var files []File
	err := fs.WalkDir(from, folder, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := renderFrom(from, name, data)
		files = append(files, File{Path: strings.TrimPrefix(name, folder+"/"), Content: content})
		return err
	})
	return files, err
}

// scalar writes text on one line, quoted where YAML would misread it.
func scalar(text string) (string, error) {
	if strings.ContainsAny(text, "\r\n\u0085\u2028\u2029") {
		return nested(0, &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text})
	}
	return nested(0, text)
}

// nested writes value as a block that is indented by the given spaces.
func nested(spaces int, value any) (string, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	return indent(spaces, out.String()), nil
}

func indent(spaces int, text string) string {
	var indented strings.Builder
	for line := range strings.Lines(text) {
		if line != "\n" {
			indented.WriteString(strings.Repeat(" ", spaces))
		}
		indented.WriteString(line)
	}
	return strings.TrimSuffix(indented.String(), "\n")
}

// EmptyKustomization is a kustomization.yaml that lists nothing yet.
const EmptyKustomization = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"
