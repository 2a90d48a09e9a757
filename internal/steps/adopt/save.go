package adopt

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"go.yaml.in/yaml/v3"
	k8syaml "sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// encryptedFields includes labels and annotations, which may repeat a password.
const encryptedFields = "^(data|stringData|binaryData|labels|annotations)$"

const kustomization = `# "pilotlight adopt" saves here what only the living cluster had, and "pilotlight up"
# creates whatever of it a cluster lacks. Flux applies none of it, as this list is empty.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: []
`

func fileFor(clusterPath string, ref report.Ref) string {
	dir := tree.AdoptedDir(clusterPath)
	if ref.Kind == flux.Namespace {
		return path.Join(dir, draft.FileName(ref.Name), "namespace.yaml")
	}
	return path.Join(dir, draft.FileName(ref.Namespace), draft.FileName(strings.ToLower(ref.Kind)+"-"+ref.Name)+".sops.yaml")
}

// save edits the draft, and reads each object back as a rebuild would.
func save(e pipeline.Editor, key *agekey.Key, chosen []*gap) error {
	e.Draft.Because("Adopt what a rebuild of " + e.Path + " would lack")
	if _, found := e.Draft.KustomizationIn(tree.AdoptedDir(e.Path)); !found {
		if err := e.Draft.Create(path.Join(tree.AdoptedDir(e.Path), "kustomization.yaml"), []byte(kustomization)); err != nil {
			return err
		}
	}
	before := e.Tree()
	for _, g := range chosen {
		e.Draft.Because(g.String())
		if err := errors.Join(refuseSharedFile(before, g), saveOne(e, key, g)); err != nil {
			return err
		}
	}
	if e.KeysFromCluster {
		e.Warn("this machine has no age key of this cluster, so the cluster's own copy is used",
			"a rebuild needs that key: unless it is backed up, save it now with `pilotlight secrets export-key FILE`")
	}
	return readBack(e, key, chosen)
}

// refuseSharedFile keeps an object that someone has put in another's file.
func refuseSharedFile(t *tree.Tree, g *gap) error {
	for _, other := range t.Adopted {
		if other.File == g.File && other.Ref() != g.Ref {
			return report.Errorf(report.Refused, "%s belongs in %s, which holds %s", g.Ref, g.File, other.Ref()).WithHint("move that to a file of its own")
		}
	}
	return nil
}

func saveOne(e pipeline.Editor, key *agekey.Key, g *gap) error {
	if g.Kind == flux.Namespace {
		return e.Draft.Edit(g.File, func([]byte) ([]byte, error) { return k8syaml.Marshal(g.object.Object) })
	}
	recipients, err := recipientsFor(e, key, tree.AdoptedDir(e.Path), g.File)
	if err != nil {
		return err
	}
	return e.Draft.Edit(g.File, func([]byte) ([]byte, error) {
		plain, err := yaml.Marshal(quoted(g.object.Object))
		if err != nil {
			return nil, err
		}
		return secrets.Encrypt(plain, secrets.YAML, secrets.Rule{Recipients: recipients, EncryptedRegex: encryptedFields})
	})
}

// quoted puts all text in double quotes, the one style of YAML that keeps any text exact.
func quoted(value any) *yaml.Node {
	switch value := value.(type) {
	case map[string]any:
		mapping := &yaml.Node{Kind: yaml.MappingNode}
		for _, name := range sets.Keys(value) {
			mapping.Content = append(mapping.Content, quoted(name), quoted(value[name]))
		}
		return mapping
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: value}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
}

// recipientsFor follows the repository's rule if that has the right keys. If not,
// the folder gets rules of its own: Flux may have no age key, so no other file
// must come to be encrypted to one.
func recipientsFor(e pipeline.Editor, key *agekey.Key, folder, file string) ([]string, error) {
	rule, err := rekey.RuleFor(e.Files(), file)
	if err := errors.Join(err, keyring.CheckRecipients("--age-recipient", key.Backups())); err != nil {
		return nil, err
	}
	recipients := sets.Union(key.Chosen().Recipients(), key.Backups())
	if sets.Overlap(rule.Recipients, key.Chosen().Recipients()) {
		recipients = sets.Union(rule.Recipients, recipients)
	}
	config := path.Join(folder, secrets.ConfigFile)
	switch {
	case sets.Equal(recipients, rule.Recipients):
		return recipients, nil
	case rule.Config == config && len(rule.Recipients) > 0:
		return recipients, rule.SetRecipients(e.Draft, recipients)
	}
	return recipients, e.Draft.Edit(config, func(present []byte) ([]byte, error) {
		return secrets.AddRule(present, secrets.Rule{PathRegex: `\.sops\.yaml$`, Recipients: recipients, EncryptedRegex: encryptedFields}, file)
	})
}

func readBack(e pipeline.Editor, key *agekey.Key, chosen []*gap) error {
	e.AddKeys(key.Chosen())
	for _, object := range e.Tree().Objects() {
		if tree.Within(tree.AdoptedDir(e.Path), object.File) && e.Before().Counterpart(object.Unstructured) == nil {
			return report.Errorf(report.Refused, "%s would apply %s, and so take the living object over", object.Owner, object.File).
				WithHint("see that %s has a kustomization.yaml which lists nothing, and which no .sourceignore hides", tree.AdoptedDir(e.Path))
		}
	}
	var altered []string
	for _, g := range chosen {
		if inGit := e.Tree().AdoptedCopy(g.Ref); inGit == nil || !isSame(inGit.Unstructured, g.object) {
			altered = append(altered, g.String())
		}
	}
	if len(altered) > 0 {
		return report.Errorf(report.Refused, "a rebuild would not get these objects back exactly as they are").
			WithDetails(altered...).WithHint("adopt the other objects by name, as in `pilotlight adopt NAMESPACE/NAME`, and commit these ones with the sops program")
	}
	return nil
}
