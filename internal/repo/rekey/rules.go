package rekey

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/yamledit"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Rule is a creation rule, and where it is written.
type Rule struct {
	secrets.Rule
	// Config is the .sops.yaml, which need not exist.
	Config string
	// index is -1 if no rule there matches.
	index int
}

// SampleFile stands for any Secret that a user might encrypt in a folder.
func SampleFile(dir string) string { return path.Join(dir, "secret.sops.yaml") }

// RuleFor gives the rule of the nearest .sops.yaml above a file. It has no
// recipients if there is none.
func RuleFor(fsys fs.FS, file string) (Rule, error) {
	for dir := path.Dir(file); ; dir = path.Dir(dir) {
		found := Rule{Config: path.Join(dir, secrets.ConfigFile), index: -1}
		config, err := fs.ReadFile(fsys, found.Config)
		switch {
		case err == nil:
			return found.match(config, file)
		case !errors.Is(err, fs.ErrNotExist):
			return found, err
		case dir == ".":
			return found, nil
		}
	}
}

func (r Rule) match(config []byte, file string) (Rule, error) {
	rule, found, err := secrets.RuleFor(config, r.Relative(file))
	if !found {
		return r, err
	}
	rules, err := secrets.Rules(config)
	r.Rule, r.index = rule, slices.IndexFunc(rules, func(each secrets.Rule) bool { return each.PathRegex == rule.PathRegex })
	return r, err
}

// Relative gives a path as the rules of r's file see it.
func (r Rule) Relative(name string) string {
	if name == path.Dir(r.Config) {
		return "."
	}
	return strings.TrimPrefix(name, path.Dir(r.Config)+"/")
}

// Same reports whether both are the very same entry.
func (r Rule) Same(other Rule) bool { return r.Config == other.Config && r.index == other.index }

// SetRecipients changes the rule's age recipients, in the form in which it lists them.
func (r Rule) SetRecipients(d *draft.Draft, recipients []string) error {
	return d.Edit(r.Config, func(config []byte) ([]byte, error) {
		var file struct {
			Rules []struct {
				Age       any   `yaml:"age"`
				KeyGroups []any `yaml:"key_groups"`
			} `yaml:"creation_rules"`
		}
		if err := yaml.Unmarshal(config, &file); err != nil {
			return nil, errors.New("it is not a valid sops configuration")
		}
		written, at := file.Rules[r.index], []string{"creation_rules", strconv.Itoa(r.index)}
		var value any = recipients
		switch _, isList := written.Age.([]any); {
		case len(written.KeyGroups) > 1:
			return nil, errors.New("its rule splits the key among several key groups")
		case len(written.KeyGroups) == 1:
			at = append(at, "key_groups", "0")
		case !isList:
			value = strings.Join(recipients, ",")
		}
		return yamledit.Set(config, yamledit.Selector{}, append(at, "age"), value)
	})
}
