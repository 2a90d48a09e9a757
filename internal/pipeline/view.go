package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// A View is all that a step can look at. It opens each thing on first use, and
// gives nothing that writes without a plan.WriteContext.
type View interface {
	Run() Run
	OpenCluster() (*kube.Client, error)
	// OpenFlux reads the Flux that the cluster has now.
	OpenFlux() (*live.Flux, error)
	// OpenRepository clones it, and finds the keys that open it. It works without a cluster.
	OpenRepository() (*Repository, error)
}

// Wait says what has to be ready before a command returns. The zero Wait is WaitTree.
type Wait string

// The values of --wait.
const (
	WaitTree Wait = "tree"
	WaitFlux Wait = "flux"
	WaitNone Wait = "none"
)

// Options are the user's wishes that concern every step.
type Options struct {
	report.Sink
	DryRun bool
	// Update commits the options that disagree with git, in place of refusing them.
	Update bool
	// NoCommit leaves git as it is, whatever the draft says.
	NoCommit bool
	Wait     Wait
	// FetchesSources also reads the submodules, includes and other revisions that the tree takes in.
	FetchesSources bool
	// WithoutCluster works on git alone. A Snapshot then has no Cluster, and an empty Live.
	WithoutCluster bool
	// FollowsPin plans from the tag, commit or artifact that git tells Flux to read, in place of the branch.
	FollowsPin bool
}

// Run is a command under way: what was asked, and what has come of it so far.
type Run struct {
	Options
	journal *journal
}

// journal is written by the pipeline alone, and never while a step runs.
type journal struct {
	writes   []report.Change
	findings []check.Finding
}

// Written lists the writes of the plans that have been applied.
func (r Run) Written() []report.Change { return cmp.Or(r.journal, &journal{}).writes }

// Findings are those of the rules of `check` about the tree with the commit.
// They are known once every step has planned.
func (r Run) Findings() []check.Finding { return cmp.Or(r.journal, &journal{}).findings }

// lazyView is the View of one attempt.
type lazyView struct {
	run        Run
	cluster    func() (*kube.Client, error)
	flux       func() (*live.Flux, error)
	repository func() (*Repository, error)
	// clusterUsed says that a step has asked for the cluster.
	clusterUsed atomic.Bool
	// clone, if set, is that of an earlier View.
	clone *remote.Clone
	// failure is the end of the task that reads the cluster. It is held back while a Site may name another.
	failure report.Event
}

// Look gives the View of a command that only reads.
func Look(ctx context.Context, command Command) View { return newView(ctx, command, &journal{}) }

func newView(ctx context.Context, command Command, journal *journal) *lazyView {
	v := &lazyView{run: Run{command.Options, journal}}
	v.cluster = sync.OnceValues(func() (*kube.Client, error) { return kube.Connect(ctx, command.Cluster) })
	v.flux = sync.OnceValues(func() (*live.Flux, error) { return v.readFlux(ctx, command) })
	if command.WithoutCluster {
		v.cluster = func() (*kube.Client, error) { return nil, nil }
		v.flux = func() (*live.Flux, error) { return &live.Flux{}, nil }
	}
	v.repository = sync.OnceValues(func() (*Repository, error) { return v.readRepository(ctx, command) })
	return v
}

func (v *lazyView) Run() Run                             { return v.run }
func (v *lazyView) OpenRepository() (*Repository, error) { return v.repository() }

func (v *lazyView) OpenCluster() (*kube.Client, error) {
	v.clusterUsed.Store(true)
	return v.cluster()
}

func (v *lazyView) OpenFlux() (*live.Flux, error) {
	v.clusterUsed.Store(true)
	return v.flux()
}

// usedCluster is nil if no step has asked for one, or none answered.
func (v *lazyView) usedCluster() *kube.Client {
	if !v.clusterUsed.Load() {
		return nil
	}
	cluster, _ := v.cluster() // The step has reported it.
	return cluster
}

func (v *lazyView) readFlux(ctx context.Context, command Command) (found *live.Flux, err error) {
	events := report.Sink(func(event report.Event) {
		if task, _ := event.(report.Task); task.State == report.Broken && command.Site != nil {
			v.failure = event
			return
		}
		v.run.Send(event)
	})
	err = events.Track("Read the cluster", func() (string, error) {
		cluster, err := v.cluster()
		if err != nil {
			return "", err
		}
		found, err = live.Read(ctx, cluster)
		v.run.Conceal(found.GitAuth.Token, found.GitAuth.BearerToken)
		if cluster.IsBlank() {
			return "none runs yet", err
		}
		return fmt.Sprintf("%s, Kubernetes %s", cluster.Context(), cluster.Version()), err
	})
	return found, err
}

func (v *lazyView) admitFailure() {
	if v.failure != nil {
		v.run.Send(v.failure)
	}
}

// readRepository reads the cluster beside it, since a cluster that is up has the
// defaults for the branch, the path, the credential and the key.
func (v *lazyView) readRepository(ctx context.Context, command Command) (*Repository, error) {
	// A prompt for a passphrase is over before any progress is drawn.
	keys, keysErr := command.Keys.Find(ctx)

	present := func() *live.Flux {
		if found, err := v.flux(); err == nil {
			return found
		}
		return &live.Flux{}
	}
	clone := v.clone
	var cloneErr error
	clusterErr := parallel.All(
		func() error { _, err := v.flux(); return err },
		func() error {
			if clone == nil {
				clone, cloneErr = command.Target.Open(ctx, func() remote.Reader { return present().Reader() })
			}
			return nil
		},
	)
	if command.Site != nil && command.Site.MayBeNew() {
		clusterErr = nil
	}
	if err := errors.Join(cloneErr, keysErr); err != nil {
		return nil, errors.Join(clusterErr, err)
	}

	fromCluster := false
	if command.Keys.Key.Empty() {
		var err error
		if keys, err = keyring.WithSpare(keys, clone.Path); err != nil {
			return nil, errors.Join(clusterErr, err)
		}
		if fromCluster = keys.Empty() && !present().Keys.Empty(); fromCluster {
			keys = present().Keys
		}
	}
	if command.FetchesSources {
		clone.Fetch = clone.Fetcher(ctx)
	}
	r, _ := NewRepository(clone, clone.Git.FS(), keys.WithPGP(command.Keys.PGP), func(ref report.Ref) (*unstructured.Unstructured, error) {
		cluster, err := v.cluster()
		if cluster == nil {
			return nil, err
		}
		return cluster.Get(ctx, "v1", ref)
	}, v.run.Sink)
	r.KeysFromCluster = fromCluster
	if command.FollowsPin {
		return r, r.followPin(ctx)
	}
	return r, nil
}
