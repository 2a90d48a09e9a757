// Package recovery notes what a rebuild of the cluster needs.
package recovery

import (
	"context"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
)

// Needs is all that besides access to the repository.
type Needs struct {
	URL           string
	Branch        string
	Path          string
	AgeRecipients []string
	AgeKeyFile    string
	OnNode        bool
	Nodes         bool
	Backup        bool
}

// Step calls note once everything is written, so it holds even if the wait fails.
func Step(key *agekey.Key, listsNodes func() bool, note func(Needs)) pipeline.Step {
	return pipeline.Funcs{Plans: func(_ context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		return plan.Plan{{Apply: func(ctx plan.WriteContext) error {
			keys := s.Keys.Only(sets.Union(tree.RecipientsOf(s.Tree().Ciphertext()), key.Chosen().Recipients())...)
			note(Needs{
				URL: s.URL.String(), Branch: s.Git.Branch(), Path: s.Path,
				AgeRecipients: append([]string{}, keys.Recipients()...), AgeKeyFile: key.File(s, keys), OnNode: runsOnNode(ctx, s.Cluster),
				Nodes: listsNodes(), Backup: store.IsNamed(s.Tree()),
			})
			return nil
		}}}.In(plan.Summary), nil
	}}
}

// runsOnNode goes by the host's name, as k3s does, and by the machine's ID for
// a node that was named otherwise. What cannot be read matches nothing.
func runsOnNode(ctx context.Context, cluster *kube.Client) bool {
	host, _ := os.Hostname()
	id, _ := os.ReadFile("/etc/machine-id")
	nodes, _ := cluster.List(ctx, "v1", "Node", "")
	return slices.ContainsFunc(nodes, func(node *unstructured.Unstructured) bool {
		nodeID := nested.Text(node, "status", "nodeInfo", "machineID")
		return strings.EqualFold(node.GetName(), host) || nodeID != "" && nodeID == strings.TrimSpace(string(id))
	})
}
