package install

import (
	"regexp"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// refusePlaintext refuses to copy into git what looks like a secret in something
// that only the cluster has had so far.
func refusePlaintext(s *pipeline.Snapshot, what string, value any) error {
	name, found := secretLooking(value)
	if !found || s.NoCommit {
		return nil
	}
	return report.Errorf(report.Refused, "in %s, %s looks like a secret, and git would get it in the clear", what, name).
		WithHint("commit its definition by hand, with that value in an encrypted Secret; or leave git as it is, with `pilotlight up --no-commit`")
}

var (
	secretWord = regexp.MustCompile(`(?i)(secret|password|token|license|key)$`)
	// secretForms give a secret away under any name.
	secretForms = []struct {
		what string
		form *regexp.Regexp
	}{
		{"the password in a URL", regexp.MustCompile(`(?i)://[^/@\s]+:[^/@\s$]+@|[?&]\w*(token|key|password|secret|sig)=[^&\s$]`)},
		{"the password in an argument", regexp.MustCompile(`(?i)--[\w-]*(token|password|client-secret|api-key)[= ][^\s$-]`)},
		{"a private key", regexp.MustCompile(`PRIVATE KEY( BLOCK)?-----|AGE-SECRET-KEY-1`)},
		{"a token", regexp.MustCompile(`\b(gh[pousr]_|github_pat_|glpat-|nbp_|[th]skey-|xox[abp]-|AKIA|Bearer |Basic |eyJ)[\w+/=-]{16,}`)},
	}
	// These belong to tolerations and selectors, or only name a Secret.
	harmlessWords = []string{"key", "topologyKey", "pullSecret", "imagePullSecret"}
)

// secretLooking finds a value whose name or form says that it is not for git.
func secretLooking(value any) (string, bool) {
	switch value := value.(type) {
	case string:
		for _, secret := range secretForms {
			if secret.form.MatchString(value) {
				return secret.what, true
			}
		}
	case []any:
		for _, item := range value {
			if key, found := secretLooking(item); found {
				return key, true
			}
		}
	case map[string]any:
		if name, _ := value["name"].(string); secretWord.MatchString(name) && value["value"] != nil {
			return name, true // an environment variable
		}
		for _, key := range sets.Keys(value) {
			if content, _ := value[key].(string); content != "" && !slices.Contains(harmlessWords, key) && secretWord.MatchString(key) {
				return key, true
			}
			if key, found := secretLooking(value[key]); found {
				return key, true
			}
		}
	}
	return "", false
}
