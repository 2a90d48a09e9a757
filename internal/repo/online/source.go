package online

import (
	"context"
	"errors"
	"io/fs"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/registry"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// Source is the tree.Fetcher for GitRepositories and OCIRepositories.
func (r *Reader) Source(source *tree.Object, data func(tree.Ref) map[string]string) (fs.FS, error) {
	if source.Sealed {
		return nil, nil
	}
	if source.GetKind() == flux.OCIRepository {
		artifact, q := artifactOf(source, data)
		return ask(r, q, func(ctx context.Context) (fs.FS, error) {
			pulled, err := registry.Pull(ctx, artifact, r.cache)
			if err != nil {
				return nil, err
			}
			return pulled.Files, nil
		})
	}
	address, revision := nested.Text(source.Unstructured, "spec", "url"), flux.RevisionOf(source.Unstructured)
	// The default branch and the prefixes are not written in the source.
	written := nested.TextMap(source.Unstructured, "spec", "ref")
	confidential := tree.IsConfidential(source, data, address, written["branch"], written["tag"], written["semver"], written["name"], written["commit"])
	return r.checkOut(question{address: address, access: accessOf(source, data), confidential: confidential}, revision.String(), revision)
}

// checkOut gives the files of the first revision that the repository has. wanted names them in a message.
func (r *Reader) checkOut(q question, wanted string, revisions ...flux.Revision) (fs.FS, error) {
	q.about = revisions
	return ask(r, q, func(ctx context.Context) (fs.FS, error) {
		address, err := git.ParseURL(q.address)
		if err != nil {
			return nil, err
		}
		login := map[string][]byte{}
		for key, value := range q.login {
			login[key] = []byte(value)
		}
		auth := git.AuthFromSecret(login)
		if address.IsSSH() && len(auth.PrivateKey) == 0 {
			return nil, errors.New("git does not hold the SSH key for " + address.String()) // The user's agent is not Flux's.
		}
		if err := auth.Validate(address); err != nil {
			return nil, err
		}
		revision, commit, err := git.Locate(ctx, address, auth, revisions...)
		if err != nil {
			return nil, err
		} else if commit == "" {
			return nil, download.Errorf(download.ErrGone, "%s has no %s", address, wanted)
		}
		return r.cache.Unless(address.IsSSH() || auth.HasToken(address)).Files(address.String()+" "+commit, func() (fs.FS, bool, error) {
			found, err := git.CheckOut(ctx, address, auth, revision)
			// The branch may have moved meanwhile, and only a clone knows its submodules' commits.
			return found.Files, err == nil && found.Commit == commit && len(git.Submodules(found.Files)) == 0, err
		})
	})
}
