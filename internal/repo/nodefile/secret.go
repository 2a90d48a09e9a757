package nodefile

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const secretsFile = tree.NodeSecretsFile

// SecretsPath is the name of the file with a cluster's secret settings.
func SecretsPath(clusterPath string) string {
	return path.Join(tree.NodesDir(clusterPath), secretsFile)
}

// hidden has the shape of a Secret, which the rules in people's .sops.yaml are
// written for. An entry is a config key or a variable, with NODE. before it if
// it is one node's.
type hidden struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   map[string]string `json:"metadata"`
	StringData map[string]string `json:"stringData"`
}

// Open is Read, with the secret settings in their places.
func Open(fsys fs.FS, clusterPath string, keys secrets.Keyring) (*File, error) {
	file, err := Read(fsys, clusterPath)
	if file == nil {
		return nil, err
	}
	entries, err := readHidden(fsys, clusterPath, keys)
	if err != nil {
		return nil, err
	}
	file = file.Clone()
	for entry, value := range entries {
		settings, name := file.Settings, entry
		if dot := strings.LastIndex(entry, "."); dot >= 0 {
			i := slices.IndexFunc(file.Nodes, func(node Node) bool { return node.Name == entry[:dot] })
			if i < 0 {
				continue // Its node has left the file.
			}
			settings, name = file.Nodes[i].Settings, entry[dot+1:]
		}
		switch {
		case variableForm.MatchString(name):
			settings.Env[name] = value
		case keyForm.MatchString(name) && !IsManaged(name):
			settings.Config[name] = value
		default:
			return nil, report.Errorf(report.Usage, "%s has the entry %q, which is no setting of k3s", SecretsPath(clusterPath), entry).WithHint(seeDocs)
		}
	}
	return file, nil
}

func readHidden(fsys fs.FS, clusterPath string, keys secrets.Keyring) (map[string]string, error) {
	name := SecretsPath(clusterPath)
	data, err := fs.ReadFile(fsys, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		data, err = keys.Decrypt(data, secrets.YAML)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	var content hidden
	if yaml.UnmarshalStrict(data, &content) != nil { // The parser's own words may quote a value.
		return nil, report.Errorf(report.Usage, "%s is not a Secret with text under stringData", name).WithHint(seeDocs)
	}
	return content.StringData, nil
}

// split takes out the settings that are secret, and those that were encrypted before.
func (f *File) split(before map[string]string) (public *File, entries map[string]string) {
	public, entries = f.Clone(), map[string]string{}
	take := func(prefix string, settings Settings) {
		hide := func(name string, value any) bool {
			_, wasHidden := before[prefix+name]
			text, isText := value.(string)
			secret := isText && (wasHidden || IsSecret(name, text))
			if secret {
				entries[prefix+name] = text
			}
			return secret
		}
		maps.DeleteFunc(settings.Config, hide)
		maps.DeleteFunc(settings.Env, func(name, value string) bool { return hide(name, value) })
	}
	take("", public.Settings)
	for _, node := range public.Nodes {
		take(node.Name+".", node.Settings)
	}
	return public, entries
}

// writeHidden lays entries over those before. It removes none, so a node can come back.
func writeHidden(d *draft.Draft, name string, before, entries map[string]string, ruleFor func(file string) (secrets.Rule, error)) error {
	all := map[string]string{}
	maps.Copy(all, before)
	if maps.Copy(all, entries); maps.Equal(all, before) {
		return nil
	}
	plain, err := yaml.Marshal(hidden{APIVersion: "v1", Kind: "Secret", Metadata: map[string]string{"name": "pilotlight-nodes"}, StringData: all})
	if err != nil {
		return err
	}
	rule, err := ruleFor(name)
	if err != nil {
		return err
	}
	return d.Edit(name, func([]byte) ([]byte, error) { return secrets.EncryptSecret(plain, rule) })
}
