package bootstrap

import (
	"context"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// recipientsByRule says who is to open the file of a Secret that gets a new
// value, so that someone who was taken out of .sops.yaml does not.
func (u *up) recipientsByRule(ctx context.Context, secret *tree.Object, present []string) ([]string, error) {
	rule, err := rekey.RuleFor(u.draft.FS(), secret.File)
	if err != nil || len(rule.Recipients) == 0 || sameMembers(rule.Recipients, present) {
		return present, err
	}
	fluxKeys := u.keys // They are what `up` gives a cluster that has none.
	if ref, decrypts := u.draft.Before().KeySecret(secret.Owner); decrypts {
		live, err := u.cluster.Secret(ctx, ref.Namespace, ref.Name)
		if err != nil {
			return nil, err
		}
		if live != nil && rekey.Overlap(keysIn(live.Data).Recipients(), present) {
			fluxKeys = keysIn(live.Data)
		}
	}
	recipients := followRule(rule.Recipients, present, fluxKeys.Recipients())
	if dropped := rekey.Without(present, recipients); len(dropped) > 0 {
		u.say(report.Info, "%s follows its rule in %s, so a new value does not open with %s", secret.File, rule.Config, strings.Join(dropped, ", "))
	}
	if u.keys.Only(recipients...).Empty() { // The commit still has to be rendered.
		u.keys = u.keys.Merge(fluxKeys.Only(recipients...))
		u.draft.UseKeys(u.keys)
	}
	return recipients, nil
}

// followRule gives the rule's recipients, if Flux has one of their keys. A rule
// that names none of them may be another cluster's: it lets nobody new in, and
// does not lock Flux out.
func followRule(rule, present, flux []string) []string {
	if rekey.Overlap(rule, flux) {
		return rule
	}
	return slices.DeleteFunc(slices.Clone(present), func(recipient string) bool {
		return !slices.Contains(rule, recipient) && !slices.Contains(flux, recipient)
	})
}

func sameMembers(a, b []string) bool { return len(rekey.Without(a, b))+len(rekey.Without(b, a)) == 0 }
