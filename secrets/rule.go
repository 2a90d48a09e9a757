package secrets

import (
	"regexp"

	"github.com/getsops/sops/v3"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Rule is a creation rule of .sops.yaml: for whom to encrypt, and what.
type Rule struct {
	// PathRegex picks the files. It is not anchored, and if empty picks all.
	PathRegex string `yaml:"path_regex,omitempty"`
	// Recipients are the age public keys.
	Recipients []string `yaml:"-"`
	// OtherKeys is set if Recipients is not the whole story: the rule also
	// names PGP or a key service, or has several key groups.
	OtherKeys bool `yaml:"-"`
	// PGP are the PGP recipients.
	PGP []PGPRecipient `yaml:"-"`
	// KeyServices is set if there are other keys than age and PGP, or several key groups.
	KeyServices bool `yaml:"-"`

	// At most one of these selects the values to encrypt, as the sops option of
	// the same name does. With none, all are, except under keys that end in
	// "_unencrypted".
	EncryptedRegex          string `yaml:"encrypted_regex,omitempty"`
	UnencryptedRegex        string `yaml:"unencrypted_regex,omitempty"`
	EncryptedSuffix         string `yaml:"encrypted_suffix,omitempty"`
	UnencryptedSuffix       string `yaml:"unencrypted_suffix,omitempty"`
	EncryptedCommentRegex   string `yaml:"encrypted_comment_regex,omitempty"`
	UnencryptedCommentRegex string `yaml:"unencrypted_comment_regex,omitempty"`

	// MACOnlyEncrypted lets the readable values be edited without sops.
	MACOnlyEncrypted bool `yaml:"mac_only_encrypted,omitempty"`
}

// Selecting returns the rule with an encrypted_regex in place of its own choice of values.
func (r Rule) Selecting(encryptedRegex string) Rule {
	r.UnencryptedRegex, r.EncryptedSuffix, r.UnencryptedSuffix, r.EncryptedCommentRegex, r.UnencryptedCommentRegex = "", "", "", "", ""
	r.EncryptedRegex = encryptedRegex
	return r
}

// selections counts the options that select values.
func (r Rule) selections() int {
	count := 0
	for _, option := range []string{
		r.EncryptedRegex, r.UnencryptedRegex, r.EncryptedSuffix, r.UnencryptedSuffix,
		r.EncryptedCommentRegex, r.UnencryptedCommentRegex,
	} {
		if option != "" {
			count++
		}
	}
	return count
}

// validate checks that a file can be encrypted under the rule.
func (r Rule) validate() error {
	if r.KeyServices || r.OtherKeys && len(r.PGP) == 0 {
		return keyServicesError("the sops rule")
	}
	if r.selections() > 1 {
		return report.Errorf(report.Usage, "the sops rule selects the values to encrypt in more than one way").
			WithHint("keep one of its encrypted_* and unencrypted_* options in %s", ConfigFile)
	}
	// sops takes a broken expression to match nothing, and may then encrypt nothing.
	for _, expression := range []string{r.EncryptedRegex, r.UnencryptedRegex, r.EncryptedCommentRegex, r.UnencryptedCommentRegex} {
		if _, err := regexp.Compile(expression); err != nil {
			return report.Errorf(report.Usage, "the sops rule cannot select values: %w", err).WithHint("correct it in %s", ConfigFile)
		}
	}
	if len(r.Recipients) == 0 && len(r.PGP) > 0 {
		return nil
	}
	_, err := parseRecipients(r.Recipients)
	return err
}

func (r Rule) metadata() sops.Metadata {
	if r.selections() == 0 {
		r.UnencryptedSuffix = sops.DefaultUnencryptedSuffix
	}
	return sops.Metadata{
		EncryptedRegex:          r.EncryptedRegex,
		UnencryptedRegex:        r.UnencryptedRegex,
		EncryptedSuffix:         r.EncryptedSuffix,
		UnencryptedSuffix:       r.UnencryptedSuffix,
		EncryptedCommentRegex:   r.EncryptedCommentRegex,
		UnencryptedCommentRegex: r.UnencryptedCommentRegex,
		MACOnlyEncrypted:        r.MACOnlyEncrypted,
	}
}
