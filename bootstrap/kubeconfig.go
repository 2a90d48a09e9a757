package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/steps/kubeconfig"
)

// KubeconfigOptions are the options of Kubeconfig. All are optional.
type KubeconfigOptions struct {
	RunOptions
	// Cluster names the file to write to, and the context to make in it.
	Cluster ClusterOptions
	// Repository is read only if Hosts names no server. Without a URL, it is the one
	// that the cluster follows, or that of the clone around the current folder.
	Repository RepositoryOptions
	Hosts      HostOptions
}

// KubeconfigResult is what Kubeconfig has done, also when it failed.
type KubeconfigResult struct {
	// Changes are those that were made or, in a dry run, planned.
	Changes []Change `json:"changes"`
	File    string   `json:"file"`
	Context string   `json:"context"`
	// Server is the address of the cluster's API.
	Server string `json:"server"`
	// Current says that kubectl uses the context unless it is told otherwise.
	Current bool `json:"current"`
}

// Kubeconfig fetches the administrator's kubeconfig from the first server that
// has it, and merges it into the user's as a context. It changes no entry that
// it has not made, and a second call writes nothing.
func Kubeconfig(ctx context.Context, opts KubeconfigOptions) (KubeconfigResult, error) {
	r := newRun(opts.RunOptions, opts.Cluster)
	given, err := machine.ParseMembers(opts.Hosts.Servers, nil)
	r.note(err)
	dialer := ssh.NewDialer(opts.Hosts.SSH, opts.Events)
	defer dialer.Close()

	step := &kubeconfig.Step{Dialer: dialer, Servers: given, Repository: remote.Options(opts.Repository), Cluster: opts.Cluster.config(nil)}
	result, err := r.execute(ctx, func() []pipeline.Step { return []pipeline.Step{step} })
	return KubeconfigResult{Changes: result.Changes, File: step.Merge.File, Context: step.Merge.Context, Server: step.Server, Current: step.Merge.Current}, err
}
