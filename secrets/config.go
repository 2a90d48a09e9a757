package secrets

import (
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/repo/yamledit"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// ConfigFile is the only name under which sops looks for its rules.
const ConfigFile = ".sops.yaml"

// Rules returns the creation rules of a .sops.yaml, in order.
func Rules(config []byte) ([]Rule, error) {
	var file struct {
		Rules []creationRule `yaml:"creation_rules"`
	}
	if err := yaml.Unmarshal(config, &file); err != nil {
		return nil, report.Errorf(report.Usage, "%s is not a valid sops configuration%s", ConfigFile, atLine(err)).
			WithHint("correct it: creation_rules is a list of rules, each with path_regex and age")
	}
	var rules []Rule
	for i, written := range file.Rules {
		rule := written.rule()
		// Callers show recipients, so a private key must not get this far.
		if slices.ContainsFunc(rule.Recipients, hasPrivateKey) {
			return nil, report.Errorf(report.Usage, "rule %d of %s has a private key for a recipient", i+1, ConfigFile).
				WithHint("put the public key (age1…) there; if the file was ever pushed, rotate the key")
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// RuleFor returns the rule that sops would pick for a file: the first that
// matches its path, which is relative to the directory of config.
func RuleFor(config []byte, path string) (Rule, bool, error) {
	rules, err := Rules(config)
	if err != nil {
		return Rule{}, false, err
	}
	i, err := firstMatch(rules, path)
	if err != nil || i == len(rules) {
		return Rule{}, false, err
	}
	return rules[i], true, nil
}

// firstMatch returns len(rules) if no rule matches.
func firstMatch(rules []Rule, path string) (int, error) {
	path = filepath.ToSlash(filepath.Clean(path))
	for i, rule := range rules {
		matches, err := regexp.MatchString(rule.PathRegex, path)
		if err != nil {
			return 0, report.Errorf(report.Usage, "rule %d of %s has an invalid path_regex: %w", i+1, ConfigFile, err).
				WithHint("correct it: it is a regular expression, not a glob")
		}
		if matches {
			return i, nil
		}
	}
	return len(rules), nil
}

// AddRule makes rule the one that sops picks for samplePath, which it must
// match. The rule goes before the first that would shadow it, or else last, and
// every other byte of config stays. config may be empty. If sops picks an equal
// rule already, config is returned as it is.
func AddRule(config []byte, rule Rule, samplePath string) ([]byte, error) {
	if err := rule.validate(); err != nil {
		return nil, err
	}
	if i, err := firstMatch([]Rule{rule}, samplePath); err != nil || i != 0 {
		return nil, report.Errorf(report.Usage, "the path_regex %q of the new sops rule does not match %s", rule.PathRegex, samplePath)
	}
	rules, err := Rules(config)
	if err != nil {
		return nil, err
	}
	i, err := firstMatch(rules, samplePath)
	if err != nil {
		return nil, err
	}
	written := creationRule{Rule: rule, Keys: keyGroup{Age: splitRecipients(rule.Recipients)}}
	for _, recipient := range rule.PGP {
		written.Keys.PGP = append(written.Keys.PGP, recipient.Fingerprint)
	}
	if i < len(rules) && reflect.DeepEqual(rules[i], written.rule()) {
		return config, nil
	}
	return yamledit.Insert(config, yamledit.Selector{}, []string{"creation_rules"}, i, written)
}

// creationRule is a Rule as it is written.
type creationRule struct {
	Rule      `yaml:",inline"`
	KeyGroups []keyGroup `yaml:"key_groups,omitempty"`
	Keys      keyGroup   `yaml:",inline"`
}

type keyGroup struct {
	Merge    []keyGroup    `yaml:"merge,omitempty"`
	Age      recipientList `yaml:"age,omitempty"`
	PGP      recipientList `yaml:"pgp,omitempty"`
	AWS      any           `yaml:"kms,omitempty"`
	Google   any           `yaml:"gcp_kms,omitempty"`
	Huawei   any           `yaml:"hckms,omitempty"`
	Azure    any           `yaml:"azure_keyvault,omitempty"`
	Vault    any           `yaml:"hc_vault,omitempty"`
	VaultURI any           `yaml:"hc_vault_transit_uri,omitempty"`
}

func (c creationRule) rule() Rule {
	rule := c.Rule
	rule.Recipients, rule.PGP, rule.KeyServices = nil, nil, len(c.KeyGroups) > 1
	if len(c.KeyGroups) > 0 {
		c.Keys = keyGroup{Merge: c.KeyGroups} // sops ignores the keys beside key_groups
	}
	c.Keys.addTo(&rule)
	rule.Recipients, rule.OtherKeys = splitRecipients(rule.Recipients), rule.KeyServices || len(rule.PGP) > 0
	return rule
}

func (g keyGroup) addTo(rule *Rule) {
	for _, merged := range g.Merge {
		merged.addTo(rule)
	}
	rule.Recipients = append(rule.Recipients, g.Age...)
	rule.PGP = append(rule.PGP, pgpRecipients(splitRecipients(g.PGP))...)
	for _, keys := range []any{g.AWS, g.Google, g.Huawei, g.Azure, g.Vault, g.VaultURI} {
		if list, isList := keys.([]any); len(list) > 0 || !isList && keys != nil && keys != "" {
			rule.KeyServices = true
		}
	}
}

// recipientList is a list, or one string with commas.
type recipientList []string

func (l *recipientList) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*l = recipientList{node.Value}
		return nil
	}
	return node.Decode((*[]string)(l))
}

// MarshalYAML writes the string, the one form that every version of sops reads.
func (l recipientList) MarshalYAML() (any, error) { return strings.Join(l, ","), nil }

// splitRecipients returns each recipient in entries once.
func splitRecipients(entries []string) []string {
	var recipients []string
	for recipient := range strings.SplitSeq(strings.Join(entries, ","), ",") {
		if recipient = strings.TrimSpace(recipient); recipient != "" && !slices.Contains(recipients, recipient) {
			recipients = append(recipients, recipient)
		}
	}
	return recipients
}
