package headscale

import (
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const withdrawalTimeout = 10 * time.Second

// Order is a pre-auth key on its way into git. Its zero value has ordered none.
type Order struct {
	// Key is empty until the planned change has been made.
	Key    Key
	client Client
}

func keyRef(user User) report.Ref { return report.Ref{Kind: "HeadscaleKey", Name: user.label()} }

// Plan gives the change that creates the key.
func (o *Order) Plan(client Client, user User, expiration time.Time) *plan.Change {
	ref := keyRef(user)
	return &plan.Change{
		Title:  "Create a pre-auth key in Headscale for " + ref.Name,
		Writes: []report.Change{{Verb: report.Create, Ref: ref, Diff: "+reusable until " + expiration.Format(time.DateOnly) + "\n"}},
		Apply: func(ctx plan.WriteContext) (err error) {
			o.client = client
			o.Key, err = client.createKey(ctx, user, expiration)
			return err
		},
	}
}

// Withdraw expires a key that was created but has not reached git, and
// returns what it wrote.
func (o *Order) Withdraw(ctx plan.WriteContext) ([]report.Change, error) {
	if o.Key.Key == "" {
		return nil, nil
	}
	ctx, cancel := plan.WithTimeout(ctx, withdrawalTimeout)
	defer cancel()
	if err := o.client.expireKey(ctx, o.Key); err != nil {
		return nil, report.Errorf(report.Failed, "the new pre-auth key is not in git, and is still valid: %w", err).
			WithHint("end it with `headscale preauthkeys expire`; its ID is %s", o.Key.ID)
	}
	return []report.Change{{Verb: report.Delete, Ref: keyRef(o.Key.User)}}, nil
}
