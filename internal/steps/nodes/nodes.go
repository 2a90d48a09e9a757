// Package nodes makes the machines that git lists run k3s as git says, over SSH.
//
// A Fleet is both a pipeline.Site and a step. As the Site it finds the cluster
// of those machines, or finds that there is none (locate.go, decide.go). As a
// step it works out a task for each host (task.go), and plans them (plan.go).
// It never removes k3s from a host, nor a volume.
package nodes

import (
	"context"
	"errors"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/kubeconfig"
)

// Options are the user's wishes about the nodes. An empty one is not a choice: git's value counts.
type Options struct {
	Servers, Agents []string
	Version         string
	// Config is a config.yaml of k3s.
	Config []byte
	Mirror string
	// NewCluster starts a cluster although a server that cannot be asked may have one.
	NewCluster bool
	SSH        ssh.Options
	// Cluster is what the user has named.
	Cluster kube.Config
	Volumes Volumes
}

// Volumes looks after those of a node that has lost its disk.
type Volumes struct {
	// Folders lists where the cluster has volumes on the node.
	Folders func(ctx context.Context, cluster *kube.Client, node string) ([]string, error)
	// Hold keeps their pods from starting until the data is back.
	Hold func(ctx plan.WriteContext, cluster *kube.Client, node string) error
}

// Fleet is the machines of one cluster. It outlasts the attempts of a command.
type Fleet struct {
	opts     Options
	given    given
	events   report.Sink
	dialer   *ssh.Dialer
	releases *k3s.Releases

	// cluster is the one to plan for.
	cluster kube.Config
	// entry is the cluster's place in the user's kubeconfig.
	entry kubeconfig.Target
	// wanted is nil if neither git nor the options list a node.
	wanted *wanted
	// marks are what the Nodes are to say, by name.
	marks map[string]mark
	// survey is nil unless the hosts had to be asked.
	survey *survey
	// changes are those of this attempt. busy says that the other steps have to wait for them.
	changes plan.Plan
	busy    bool
	// done says that the hosts have had their changes.
	done   bool
	warned []string
}

// Parse reports every fault that the options have by themselves. It contacts nothing.
func Parse(opts Options, events report.Sink) (*Fleet, error) {
	f := &Fleet{opts: opts, events: events, dialer: ssh.NewDialer(opts.SSH, events), cluster: opts.Cluster}
	var givenErr, mirrorErr error
	f.given, givenErr = parseGiven(opts)
	f.releases, mirrorErr = k3s.NewReleases(opts.Mirror)
	return f, errors.Join(givenErr, mirrorErr)
}

// Close hangs up on the hosts.
func (f *Fleet) Close() { f.dialer.Close() }

// Listed reports whether the cluster's nodes are in git, or on their way there.
func (f *Fleet) Listed() bool { return f.wanted != nil }

// Step commits the nodes, and changes the hosts. It edits before every step that is wrapped in Afterwards.
func (f *Fleet) Step(key *agekey.Key) pipeline.Step {
	return pipeline.Funcs{
		Edits: func(ctx context.Context, e pipeline.Editor) (err error) {
			if f.changes, f.busy = nil, false; f.wanted == nil || f.done {
				return nil
			}
			f.changes, err = f.plan(ctx, e, key)
			f.busy = err != nil || len(f.changes) > 0
			return err
		},
		Plans: func(context.Context, *pipeline.Snapshot) (plan.Plan, error) {
			return slices.Concat(f.changes.In(plan.Hosts), f.reportLostHosts()), nil
		},
	}
}

// Afterwards leaves a step out while the hosts have changes coming. It is for
// those that need a real cluster with all its nodes.
func (f *Fleet) Afterwards(step pipeline.Step) pipeline.Step { return afterwards{f, step} }

type afterwards struct {
	fleet *Fleet
	step  pipeline.Step
}

func (a afterwards) Edit(ctx context.Context, view pipeline.View, d *draft.Draft) error {
	if a.fleet.busy {
		return nil
	}
	return a.step.Edit(ctx, view, d)
}

func (a afterwards) Plan(ctx context.Context, view pipeline.View) (plan.Plan, error) {
	if a.fleet.busy {
		return nil, nil
	}
	return a.step.Plan(ctx, view)
}

// warn does not repeat itself in a later attempt.
func (f *Fleet) warn(text, hint string) {
	if !slices.Contains(f.warned, text) {
		f.warned = append(f.warned, text)
		f.events.Warn(text, hint)
	}
}

// file names the nodes file, for a message.
func (f *Fleet) file() string { return nodefile.Path(f.wanted.path) }
