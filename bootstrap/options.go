package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// ClusterOptions name the cluster. Empty fields are looked up as kubectl does,
// and then in k3s's own kubeconfig.
type ClusterOptions struct {
	Kubeconfig string
	Context    string
}

func (o ClusterOptions) connect(ctx context.Context, events report.Sink) (*kube.Client, error) {
	return kube.Connect(ctx, kube.Config{Kubeconfig: o.Kubeconfig, Context: o.Context, UserAgent: "pilotlight", Events: events})
}

// FluxOptions describe Flux and its operator. An empty field is not a choice:
// git's value counts, or else the default.
type FluxOptions struct {
	Version         string
	Registry        string
	Components      []string
	ComponentsExtra []string
	ClusterType     string
	ClusterSize     string
	// InstanceValues is a values file of the flux-instance chart. The other
	// fields win over it.
	InstanceValues  []byte
	OperatorChart   string
	OperatorVersion string
}

// Wait says what has to be ready before Up returns.
type Wait string

// The zero Wait is WaitTree.
const (
	// WaitTree waits for all that the root Kustomization leads to.
	WaitTree Wait = "tree"
	// WaitFlux waits until Flux runs and has applied the branch's head.
	WaitFlux Wait = "flux"
	// WaitNone returns when everything is written.
	WaitNone Wait = "none"
)

// UpOptions are the options of Up. Only Repository.URL is required.
type UpOptions struct {
	RunOptions
	Cluster    ClusterOptions
	Repository RepositoryOptions
	Keys       KeyOptions
	Flux       FluxOptions
	NetBird    NetBirdOptions
	Rehearsal  RehearsalOptions

	// ClusterName defaults to the last element of the path.
	ClusterName string
	// AddonsDir defaults to the folder addons under the path.
	AddonsDir string
	// Update commits the options that disagree with git, in place of refusing them.
	Update bool
	// Migrate moves a repository of `flux bootstrap` to the operator.
	Migrate bool
	// NoCommit brings the cluster up without adding to git what it lacks.
	NoCommit bool
	Wait     Wait
	// Confirm, if set, is called before a plan that writes. An error from it ends the command.
	Confirm func(ctx context.Context, cluster string, changes []Change) error

	// noRestart is that of AmendOptions.
	noRestart bool
}
