package kubeconfig

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/locate"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Step is all of `pilotlight kubeconfig`.
type Step struct {
	Dialer *ssh.Dialer
	// Servers are those that the user has named. With none, the Repository lists them.
	Servers    []machine.Member
	Repository remote.Options
	// Cluster names the file to write to, and the context to make in it.
	Cluster kube.Config

	// Merge and Server are set once it has planned.
	Merge  Merge
	Server string
}

// Edit leaves git alone.
func (*Step) Edit(context.Context, pipeline.View, *draft.Draft) error { return nil }

// Plan fetches the kubeconfig.
func (s *Step) Plan(ctx context.Context, view pipeline.View) (plan.Plan, error) {
	target, members, err := s.find(ctx, view.Run().Sink)
	if err == nil {
		err = target.Check()
	}
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, report.BadUsage("the repository lists no nodes for this cluster", "name a k3s server with --server")
	}
	access, err := FetchFromAny(ctx, s.Dialer, members, view.Run().Sink)
	if err != nil {
		return nil, err
	}
	s.Server = access.Server
	if s.Merge, err = target.Plan(access); err == nil && target.Context != "" && target.Context != s.Merge.Context {
		view.Run().Warn("the context "+target.Context+" is not pilotlight's, so it stays as it is", "")
	}
	return slices.Concat(s.Dialer.PlanHostKeys(), s.Merge.Plan), err
}

// find names the cluster's machines, and its place in the user's kubeconfig.
func (s *Step) find(ctx context.Context, events report.Sink) (Target, []machine.Member, error) {
	if len(s.Servers) > 0 {
		return Target{File: s.Cluster.Kubeconfig, Context: s.Cluster.Context, Name: path.Base(remote.DefaultPath)}, s.Servers, nil
	}
	clone, listed, err := locate.Hosts(ctx, s.Repository, s.Cluster, events)
	if clone == nil && err == nil {
		err = report.BadUsage("neither a server nor a repository is given", "name a k3s server with --server, or the repository that lists the nodes with --url")
	}
	if err != nil {
		return Target{}, nil, err
	}
	return For(clone.URL, clone.Path, s.Cluster.Kubeconfig, s.Cluster.Context), listed, nil
}

// FetchFromAny asks the servers among the members in turn, so that the user logs in to no more than is needed.
func FetchFromAny(ctx context.Context, dialer *ssh.Dialer, members []machine.Member, events report.Sink) (*Access, error) {
	var failures []error
	for _, server := range sets.Where(members, func(m machine.Member) bool { return m.Role == k3s.Server }) {
		var access *Access
		conn, err := dialer.Dial(ctx, server.Address)
		if err == nil {
			access, err = Fetch(ctx, conn, events)
		}
		if err == nil {
			for _, failure := range failures {
				events.Warn(failure.Error(), report.Split(failure)[0].Hint)
			}
			return access, nil
		}
		if failures = append(failures, err); errors.Is(err, context.Canceled) || ctx.Err() != nil {
			break
		}
	}
	return nil, errors.Join(failures...)
}
