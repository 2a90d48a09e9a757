package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/mask"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// ClusterStatus is the tree of Flux's objects, and why it is not ready.
type ClusterStatus = report.Snapshot

// StatusOptions are the options of Status.
type StatusOptions struct {
	Cluster ClusterOptions
	// Watch follows the cluster until the context ends or Timeout has passed.
	Watch bool
	// Timeout bounds the whole command. Zero means no limit.
	Timeout time.Duration
	// Events receives each new ClusterStatus of a Watch. It may be nil.
	Events func(Event)
}

// Status reads how far any cluster with Flux has come, and writes nothing. If
// the cluster is not ready, is behind its branch or can no longer read it, it
// returns the status and an error that says so.
func Status(ctx context.Context, opts StatusOptions) (ClusterStatus, error) {
	if opts.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, opts.Timeout)
		defer cancel()
	}
	cluster, err := opts.Cluster.connect(ctx, opts.Events)
	if err != nil {
		return ClusterStatus{}, err
	}
	look := ready.Observe
	if opts.Watch {
		look = ready.Follow
	}
	head := func(ctx context.Context) (string, error) { return headAsFlux(ctx, cluster) }
	status, err := look(ctx, cluster.RESTConfig(), ready.Options{Events: opts.Events, Head: head})
	if err == nil && !status.Ready {
		err = report.Errorf(report.NotReady, "the cluster is not ready, because of %s", status.Causes[0].Ref)
	}
	return status, err
}

// headAsFlux asks the git host for the branch's head, with the credential that
// the cluster has at that moment.
func headAsFlux(ctx context.Context, cluster *kube.Client) (string, error) {
	live, err := findLiveFlux(ctx, cluster)
	if err != nil || live.source == nil {
		return "", err
	}
	follows := followedBy(live.root, live.source)
	url, err := git.ParseURL(follows.url)
	if err = errors.Join(err, live.readGitAuth(ctx, cluster)); err != nil {
		return "", err
	}
	auth := live.gitAuth
	switch {
	case !live.readsWithSecretAlone():
		return "", errors.New("only the cluster can use the identity, certificate or proxy that it reads git with")
	case url.IsInsecure() && auth.HasToken(url):
		return "", errors.New("the cluster's credential would cross this machine's network unencrypted")
	}
	head, err := git.BranchHead(ctx, url, auth, follows.branch)
	if err == nil {
		return head, nil
	}
	text := mask.Of(auth.Token, auth.BearerToken, auth.Passphrase).Text(err.Error())
	if turnedDown(err) {
		return "", fmt.Errorf("%w: %s", ready.ErrCredential, text)
	}
	return "", errors.New(text)
}
