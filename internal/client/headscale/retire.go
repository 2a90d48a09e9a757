package headscale

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Router is a cluster's subnet router.
type Router struct {
	Hostname string
	// Addresses are those of its present login.
	Addresses []string
	// Key is the one that it logs in with. User is set if pilotlight created that key.
	Key, User string
}

type node struct {
	ID, Name    string
	IPAddresses []string
	PreAuthKey  Key
}

// Retire plans to delete a router's nodes, those from before a rebuild too, and
// to end its key. A key that the user brought may serve other machines, and stays.
func (c Client) Retire(ctx context.Context, router Router) (plan.Plan, error) {
	ending, err := c.planEnd(ctx, router)
	if err != nil {
		return nil, err
	}
	var answer struct{ Nodes []node }
	err = c.call(ctx, http.MethodGet, "node", nil, &answer)
	var deletions plan.Plan
	for _, n := range answer.Nodes {
		if n.Name == router.Hostname && (n.PreAuthKey.is(router.Key) || sets.Overlap(n.IPAddresses, router.Addresses)) {
			deletions = append(deletions, deletion(report.Ref{Kind: "HeadscaleNode", Name: n.Name + " (" + n.ID + ")"}, func(ctx plan.WriteContext) error {
				return c.call(ctx, http.MethodDelete, "node/"+url.PathEscape(n.ID), nil, new(struct{}))
			}))
		}
	}
	// The key goes first, so that the router cannot come back.
	return plan.Sequence(ending, deletions), err
}

func (c Client) planEnd(ctx context.Context, router Router) (plan.Plan, error) {
	if router.User == "" {
		return nil, nil
	}
	user, err := c.User(ctx, router.User)
	if err != nil {
		return nil, err
	}
	key, found, err := c.findKey(ctx, user, router.Key)
	if !found || !key.isValidAt(time.Now()) {
		return nil, err
	}
	key.Key = router.Key
	return plan.Plan{deletion(keyRef(user), func(ctx plan.WriteContext) error { return c.expireKey(ctx, key) })}, nil
}

func deletion(ref report.Ref, apply func(plan.WriteContext) error) *plan.Change {
	return &plan.Change{Title: "Delete " + ref.String(), Writes: []report.Change{{Verb: report.Delete, Ref: ref}}, Apply: apply}
}
