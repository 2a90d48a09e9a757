package nodefile

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/repo/yamledit"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const header = `# The machines of this cluster. "pilotlight up" installs k3s on them as this file says.
# renovate: datasource=github-releases depName=k3s-io/k3s
`

const kustomization = `# "pilotlight up" reads this folder. Flux applies none of it, as this list is empty.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: []
`

// Write makes git say what is wanted, and changes no other byte. The secret
// settings go into a file of their own: keys open it, and ruleFor says how to
// encrypt it.
func Write(d *draft.Draft, clusterPath string, wanted *File, keys secrets.Keyring, ruleFor func(file string) (secrets.Rule, error)) error {
	before, err := readHidden(d.FS(), clusterPath, keys)
	if err != nil {
		return err
	}
	public, entries := wanted.split(before)
	err = d.Edit(Path(clusterPath), func(present []byte) ([]byte, error) { return rewrite(Path(clusterPath), present, public) })
	if err != nil {
		return err
	}
	return errors.Join(writeHidden(d, SecretsPath(clusterPath), before, entries, ruleFor), HideFromFlux(d, clusterPath))
}

// HideFromFlux gives the folder a kustomization.yaml, without which Flux would
// take every file in it for a manifest.
func HideFromFlux(d *draft.Draft, clusterPath string) error {
	if _, found := d.KustomizationIn(tree.NodesDir(clusterPath)); found {
		return nil
	}
	return d.Create(path.Join(tree.NodesDir(clusterPath), "kustomization.yaml"), []byte(kustomization))
}

func rewrite(name string, present []byte, wanted *File) ([]byte, error) {
	text := bytes.NewBufferString(header)
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(wanted), encoder.Close()); err != nil {
		return nil, err
	}
	wanted, faults := Parse(name, text.Bytes())
	if present == nil || wanted == nil {
		return text.Bytes(), asError(faults)
	}
	old, faults := Parse(name, present)
	var from, to yaml.Node
	if err := errors.Join(asError(faults), from.Encode(old), to.Encode(wanted)); err != nil {
		return nil, err
	}
	return amend(present, nil, &from, &to)
}

// amend edits only the values that differ, so the others keep the owner's spelling.
func amend(data []byte, at []string, from, to *yaml.Node) (_ []byte, err error) {
	var doc yamledit.Selector
	below := func(key string) []string { return append(slices.Clone(at), key) }
	switch {
	case from == nil || from.Kind != to.Kind || from.Value != to.Value || to.Kind == yaml.SequenceNode && len(from.Content) > len(to.Content):
		return yamledit.Set(data, doc, at, to)
	case to.Kind == yaml.SequenceNode:
		for i := 0; i < len(to.Content) && err == nil; i++ {
			if i < len(from.Content) {
				data, err = amend(data, below(strconv.Itoa(i)), from.Content[i], to.Content[i])
			} else {
				data, err = yamledit.Append(data, doc, at, to.Content[i])
			}
		}
	case to.Kind == yaml.MappingNode:
		for i := 0; i < len(to.Content) && err == nil; i += 2 {
			key := to.Content[i].Value
			data, err = amend(data, below(key), valueOf(from, key), to.Content[i+1])
		}
		for i := 0; i < len(from.Content) && err == nil; i += 2 {
			if key := from.Content[i].Value; valueOf(to, key) == nil {
				data, err = yamledit.Delete(data, doc, below(key))
			}
		}
	}
	return data, err
}

func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}
