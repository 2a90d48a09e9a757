package git

import (
	"context"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

// Locate asks the host, without a download, for the first of the revisions that
// it has. The Ref "HEAD" is the default branch, and a whole hash is taken to be
// there. commit is empty if the host has none of them.
func Locate(ctx context.Context, u URL, auth Auth, revisions ...flux.Revision) (_ flux.Revision, commit string, _ error) {
	r, err := newRemote(u, auth)
	if err != nil {
		return flux.Revision{}, "", err
	}
	defer r.client.CloseIdleConnections()
	refs, err := r.list(ctx, uploadPack)
	if err != nil {
		return flux.Revision{}, "", err
	}
	for _, revision := range revisions {
		switch {
		case plumbing.IsHash(revision.Commit):
			return revision, strings.ToLower(revision.Commit), nil
		case revision.SemVer != "":
			revision = flux.Revision{Ref: newestTag(refs, revision.SemVer)}
		case revision.Ref == "HEAD":
			revision.Ref = branchPrefix + remoteDefault(refs, branchNames(refs))
		}
		if hash := commitOf(refs, strings.TrimSuffix(revision.Ref, "^{}")); !hash.IsZero() {
			return revision, hash.String(), nil
		}
	}
	return flux.Revision{}, "", nil
}
