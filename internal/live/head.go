package live

import (
	"context"
	"errors"
	"fmt"

	"github.com/pilotlight-sh/pilotlight/internal/base/mask"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
)

// BranchHead asks the git host for the head of the branch that the cluster
// follows, with the credential that the cluster has at that moment.
func BranchHead(ctx context.Context, cluster *kube.Client) (string, error) {
	f, err := find(ctx, cluster)
	if err != nil || f.Source == nil || f.Source.GetKind() != flux.GitRepository {
		return "", err
	}
	follows := flux.FollowedBy(f.Root, f.Source)
	url, err := git.ParseURL(follows.URL)
	if err = errors.Join(err, f.readGitAuth(ctx, cluster)); err != nil {
		return "", err
	}
	if provider := flux.AccessOf(f.Source).Provider; provider != flux.ProviderGeneric && provider != flux.ProviderGitHub ||
		f.clientCertificate || nested.Text(f.Source, "spec", "proxySecretRef", "name") != "" {
		return "", errors.New("only the cluster can use the identity, certificate or proxy that it reads git with")
	}

	auth := f.GitAuth
	if url.IsInsecure() && auth.HasToken(url) {
		return "", errors.New("the cluster's credential would cross this machine's network unencrypted")
	}
	head, err := git.BranchHead(ctx, url, auth, follows.Branch)
	if err == nil {
		return head, nil
	}
	text := mask.Of(auth.Token, auth.BearerToken, auth.Passphrase).Text(err.Error())
	if git.TurnedDown(err) {
		return "", fmt.Errorf("%w: %s", ready.ErrCredential, text)
	}
	return "", errors.New(text)
}
