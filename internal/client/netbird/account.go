package netbird

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Cluster is what git says about a cluster's place in the account.
type Cluster struct {
	// Name is that of its NetworkRouter, and so of its network. The group of its
	// Services and their policy have it too.
	Name string
	Zone string
	// AllowGroups name the groups whose peers may connect.
	AllowGroups []string
}

// Account is what the server had when it was read.
type Account struct {
	client   *Client
	groups   []named
	zones    []zone
	policies []policy[named]
	networks []named
}

type named struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name"`
}

type zone struct {
	named
	Domain       string   `json:"domain"`
	Enabled      bool     `json:"enabled"`
	SearchDomain bool     `json:"enable_search_domain"`
	Groups       []string `json:"distribution_groups"`
	Records      []record `json:"records,omitempty"`
}

type record struct {
	named
	Type, Content string
}

// policy has whole groups in answers, and their IDs in requests.
type policy[Group any] struct {
	named
	Description   string        `json:"description"`
	Enabled       bool          `json:"enabled"`
	PostureChecks []string      `json:"source_posture_checks,omitempty"`
	Rules         []rule[Group] `json:"rules"`
}

type rule[Group any] struct {
	terms
	Sources      []Group `json:"sources,omitempty"`
	Destinations []Group `json:"destinations,omitempty"`
}

// terms are the fields of a rule that go back to the server as they came.
type terms struct {
	named
	Description         string          `json:"description,omitempty"`
	Enabled             bool            `json:"enabled"`
	Action              string          `json:"action"`
	Bidirectional       bool            `json:"bidirectional"`
	Protocol            string          `json:"protocol"`
	Ports               json.RawMessage `json:"ports,omitempty"`
	PortRanges          json.RawMessage `json:"port_ranges,omitempty"`
	AuthorizedGroups    json.RawMessage `json:"authorized_groups,omitempty"`
	DestinationResource json.RawMessage `json:"destinationResource,omitempty"`
}

// Read fetches the account's lists, side by side.
func (c *Client) Read(ctx context.Context) (*Account, error) {
	a := &Account{client: c}
	return a, c.getAll(ctx, map[string]any{
		pathTo("groups"):       &a.groups,
		pathTo("dns", "zones"): &a.zones,
		pathTo("policies"):     &a.policies,
		pathTo("networks"):     &a.networks,
	})
}

func (c *Client) getAll(ctx context.Context, answers map[string]any) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(8)
	for path, answer := range answers {
		calls.Go(func() error { return c.get(ctx, path, answer) })
	}
	return calls.Wait()
}

var titles = map[report.Verb]string{report.Create: "Create", report.Update: "Update", report.Delete: "Delete"}

// change is one write to the account. Its kind gets the prefix NetBird.
func change(verb report.Verb, kind, name, diff string, apply func(plan.WriteContext) error) plan.Plan {
	ref := report.Ref{Kind: "NetBird" + kind, Name: name}
	return plan.Plan{{Title: titles[verb] + " " + ref.String(), Writes: []report.Change{{Verb: verb, Ref: ref, Diff: diff}}, Apply: apply}}
}

func idsOf(list []named) []string { return sets.Map(list, func(n named) string { return n.ID }) }

func namesOf(list []named) []string { return sets.Map(list, func(n named) string { return n.Name }) }

// Mark ends the name of a cluster's network. Many clusters are called home, but
// no two have the same repository, given as HOST/OWNER/NAME, and path.
func Mark(repository, path string) string { return digest(strings.ToLower(repository), path) }

// HasMark reports whether a network's name was made for this path and repository.
// Some names in git were made from the repository's address as it was spelled.
func HasMark(name, path string, spellings ...string) bool {
	return slices.ContainsFunc(spellings, func(repository string) bool {
		return strings.HasSuffix(name, Mark(repository, path)) || strings.HasSuffix(name, digest(repository, path))
	})
}

func digest(repository, path string) string {
	sum := sha256.Sum256([]byte(repository + "\n" + path))
	return fmt.Sprintf("-%x", sum[:4])
}
