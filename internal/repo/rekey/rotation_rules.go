package rekey

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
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
	for _, name := range Configs(d.FS()) {
		errs = append(errs, r.updateConfig(d, name, shared[name]))
	}
	return errors.Join(errs...)
}

// separateRule gives the cluster a rule of its own, if the one that it has must
// keep the old key for another cluster.
func (r Rotation) separateRule(d *draft.Draft, needs []need) error {
	sample := SampleFile(r.Cluster.Path)
	own, err := RuleFor(d.FS(), sample)
	if err != nil || !sets.Overlap(own.Recipients, r.Retired()) || !slices.ContainsFunc(needs, func(n need) bool {
		rule, _ := RuleFor(d.FS(), n.file) // updateRules reports a fault.
		return n.theirs && rule.Same(own) && !tree.Within(r.Cluster.Path, n.file)
	}) {
		return err
	}
	rule := own.ForSecrets()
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
	if err != nil || !slices.ContainsFunc(sets.Union(r.Retired(), r.Backup, r.Removed), func(key string) bool { return bytes.Contains(config, []byte(key)) }) {
		return err
	}
	rules, err := secrets.Rules(config)
	if err != nil {
		return err
	}
	keepsOld := false
	for i, rule := range rules {
		keepsOld = keepsOld || needs[i].theirs && sets.Overlap(rule.Recipients, r.Retired())
	}
	wanted := make([][]string, len(rules))
	for i, rule := range rules {
		wanted[i] = r.wantedInRule(rule.Recipients, needs[i])
		if !slices.Equal(wanted[i], rule.Recipients) && (keepsOld || !slices.Equal(wanted[i], r.swapped(rule.Recipients))) {
			err = errors.Join(err, Rule{Rule: rule, Config: name, index: i}.SetRecipients(d, wanted[i]))
		}
	}
	if err != nil {
		return err
	}
	return d.Edit(name, func(config []byte) ([]byte, error) {
		for _, old := range r.Retired() {
			if !keepsOld {
				config = bytes.ReplaceAll(config, []byte(old), []byte(r.newKey()))
			}
		}
		edited, err := secrets.Rules(config)
		for i, rule := range edited {
			if !sets.Equal(rule.Recipients, wanted[i]) {
				return nil, fmt.Errorf("rule %d takes recipients from another place in the file, and has to name just %s", i+1, strings.Join(wanted[i], ", "))
			}
		}
		return config, err
	})
}

// wantedInRule gives a rule's recipients after the rotation. A rule for files
// that are not this cluster's keeps them.
func (r Rotation) wantedInRule(recipients []string, n need) []string {
	hasOld := sets.Overlap(recipients, r.Retired())
	switch {
	case len(recipients) == 0, n.theirs && !n.ours, !n.ours && !hasOld && !slices.Contains(recipients, r.newKey()):
		return recipients
	case n.theirs && hasOld:
		return sets.Without(sets.Union(recipients, r.New.Recipients()), r.removed())
	}
	return r.replaced(recipients)
}
