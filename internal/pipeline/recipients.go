package pipeline

import (
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// recipientsByRule says who is to open the file of a Secret that gets a new
// value, so that someone who was taken out of .sops.yaml does not.
func (r *Repository) recipientsByRule(secret *tree.Object, present []string) ([]string, error) {
	rule, err := rekey.RuleFor(r.Files(), secret.File)
	if err != nil || len(rule.Recipients) == 0 || sets.Equal(rule.Recipients, present) {
		return present, err
	}
	fluxKeys := r.Keys // They are what `up` gives a cluster that has none.
	if ref, decrypts := r.Before().KeySecret(secret.Owner); decrypts {
		held, err := r.inCluster(ref)
		if err != nil {
			return nil, err
		}
		if keys := keyring.InSecret(nested.Bytes(held)); sets.Overlap(keys.Recipients(), present) {
			fluxKeys = keys
		}
	}
	recipients := followRule(rule.Recipients, present, fluxKeys.Recipients())
	if dropped := sets.Without(present, recipients); len(dropped) > 0 {
		r.events.Say(report.Info, "%s follows its rule in %s, so a new value does not open with %s", secret.File, rule.Config, strings.Join(dropped, ", "))
	}
	if r.Keys.Only(recipients...).Empty() { // The commit still has to be rendered.
		r.addKeys(fluxKeys.Only(recipients...))
	}
	return recipients, nil
}

// followRule gives the rule's recipients, if Flux has one of their keys. A rule
// that names none of them may be another cluster's: it lets nobody new in, and
// does not lock Flux out.
func followRule(rule, present, flux []string) []string {
	if sets.Overlap(rule, flux) {
		return rule
	}
	return sets.Common(present, sets.Union(rule, flux))
}
