package pipeline

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
)

// A Site knows which cluster a repository is about. That need not be the one
// of the kubeconfig, and it may be yet to be made.
type Site interface {
	// Cluster is the one to open next.
	Cluster() kube.Config
	// Locate judges the cluster of a View, before any step sees it. If it is not
	// the right one, the pipeline opens Cluster in its place, and asks again.
	Locate(ctx context.Context, view View) (right bool, err error)
	// MayBeNew reports whether it is known, even without git, that no cluster needs to answer.
	MayBeNew() bool
}

// open gives the View of an attempt.
func (r *runner) open(ctx context.Context) (*lazyView, error) {
	if r.Site == nil {
		view := newView(ctx, r.Command, &r.journal)
		return view, r.openRepository(view)
	}
	var earlier *Repository
	for {
		r.Cluster = r.Site.Cluster()
		view := newView(ctx, r.Command, &r.journal)
		if earlier != nil && r.Cluster.Blank != "" { // Such a cluster has no say in how git is read.
			view.clone = earlier.Clone
		}
		right, err := false, r.openRepository(view)
		if err == nil {
			right, err = r.Site.Locate(ctx, view)
		}
		if right || err != nil {
			view.admitFailure()
			return view, err
		}
		earlier = r.repository
	}
}
