package rekey

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/draft"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// need says whose key the rule of a file has to name: the new one, the old one
// for another cluster's sake, or both.
type need struct {
	file         string
	ours, theirs bool
}

func (r Rotation) updateRules(d *draft.Draft, needs []need) error {
	if err := r.separateRule(d, needs); err != nil {
		return err
	}
	shared := map[string]map[int]need{}
	for _, each := range append(needs, need{file: SampleFile(r.Cluster.Path), ours: true}) {
		if !each.ours && !each.theirs {
			continue
		}
		rule, err := RuleFor(d.FS(), each.file)
		if err != nil {
			return err
		}
		if shared[rule.Config] == nil {
			shared[rule.Config] = map[int]need{}
		}
		sum := shared[rule.Config][rule.index]
		shared[rule.Config][rule.index] = need{ours: sum.ours || each.ours, theirs: sum.theirs || each.theirs}
	}
	var errs []error
	for _, name := range regularFiles(d.FS()) {
		if path.Base(name) == secrets.ConfigFile {
			errs = append(errs, r.updateConfig(d, name, shared[name]))
		}
	}
	return errors.Join(errs...)
}

// separateRule gives the cluster a rule of its own, if the one that it has must
// keep the old key for another cluster.
func (r Rotation) separateRule(d *draft.Draft, needs []need) error {
	sample := SampleFile(r.Cluster.Path)
	own, err := RuleFor(d.FS(), sample)
	if err != nil || !Overlap(own.Recipients, r.Old.Recipients()) || !slices.ContainsFunc(needs, func(n need) bool {
		rule, _ := RuleFor(d.FS(), n.file) // updateRules reports a fault.
		return n.theirs && rule.Same(own) && !draft.Within(r.Cluster.Path, n.file)
	}) {
		return err
	}
	rule := own.Rule
	rule.PathRegex, rule.Recipients = own.RegexFor(r.Cluster.Path), r.replaced(own.Recipients)
	return d.Edit(own.Config, func(config []byte) ([]byte, error) { return secrets.AddRule(config, rule, own.Relative(sample)) })
}

// RegexFor gives the path_regex for the YAML files under a folder, in r's file.
func (r Rule) RegexFor(dir string) string {
	const yamlFiles = `.*\.ya?ml$`
	if dir = r.Relative(dir); dir != "." {
		return "^" + regexp.QuoteMeta(dir) + "/" + yamlFiles
	}
	return yamlFiles
}

// updateConfig replaces the key in the text where it can, which keeps anchors
// and comments true, and otherwise edits rule by rule.
func (r Rotation) updateConfig(d *draft.Draft, name string, needs map[int]need) error {
	config, err := fs.ReadFile(d.FS(), name)
	if err != nil || !Overlap(publicKey.FindAllString(string(config), -1), r.Old.Recipients()) {
		return err
	}
	rules, err := secrets.Rules(config)
	if err != nil {
		return err
	}
	keepsOld := false
	for i, rule := range rules {
		keepsOld = keepsOld || needs[i].theirs && Overlap(rule.Recipients, r.Old.Recipients())
	}
	for i, rule := range rules {
		wanted := r.replaced(rule.Recipients)
		switch {
		case !Overlap(rule.Recipients, r.Old.Recipients()), needs[i].theirs && !needs[i].ours:
			continue
		case needs[i].theirs:
			wanted = Union(rule.Recipients, r.New.Recipients())
		case !keepsOld && len(wanted) == len(rule.Recipients):
			continue
		}
		if !slices.Equal(wanted, rule.Recipients) {
			err = errors.Join(err, Rule{Rule: rule, Config: name, index: i}.SetRecipients(d, wanted))
		}
	}
	if keepsOld || err != nil {
		return err
	}
	return d.Edit(name, func(config []byte) ([]byte, error) {
		for _, old := range r.Old.Recipients() {
			config = bytes.ReplaceAll(config, []byte(old), []byte(r.New.Recipients()[0]))
		}
		return config, nil
	})
}
