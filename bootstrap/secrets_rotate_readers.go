package bootstrap

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// keyReader is a Kustomization that has an old key, now or after a rebuild. One
// that is both in the cluster and in git is there twice, since the two may differ.
type keyReader struct {
	report.Ref
	// live is nil for git's definition.
	live *unstructured.Unstructured
	// build is nil if it reads another repository, branch, tag or kind of source.
	build *tree.Kustomization
	// foreignFolders are its source's submodules and includes.
	foreignFolders []string
	inGit          bool
}

func (r *rotation) findReaders(ctx context.Context) error {
	before := r.draft.Before()
	for _, secret := range r.copies {
		if !r.holdsOld(secret) {
			continue
		}
		for _, k := range r.decryptingWith(secret.Ref) {
			reader := keyReader{Ref: k.Ref, inGit: true}
			if !k.External {
				reader.build, reader.foreignFolders = k, before.ForeignFolders(k.Source.Unstructured)
			}
			r.readers = append(r.readers, reader)
		}
		for _, user := range secret.users {
			reader, err := r.liveReader(ctx, user)
			if err != nil {
				return err
			}
			r.readers = append(r.readers, reader)
		}
	}
	return nil
}

func (r *rotation) liveReader(ctx context.Context, user *unstructured.Unstructured) (keyReader, error) {
	reader, before := keyReader{Ref: kube.RefOf(user), live: user}, r.draft.Before()
	field := func(name string) string { return text(user, "spec", "sourceRef", name) }
	if field("kind") != kindGitRepository {
		return reader, nil
	}
	ref := report.Ref{Kind: kindGitRepository, Namespace: cmp.Or(field("namespace"), user.GetNamespace()), Name: field("name")}
	source, err := r.cluster.Get(ctx, sourceAPI, ref)
	follows := followedBy(user, source)
	if err != nil || !sameRepository(r.url, follows.url) || follows.branch != r.repo.Branch() {
		return reader, err
	}
	reader.foreignFolders = before.ForeignFolders(source)
	i := slices.IndexFunc(before.Kustomizations, func(k *tree.Kustomization) bool { return k.Ref == reader.Ref && k.Path == follows.path })
	if reader.inGit = i >= 0; reader.inGit {
		reader.build = before.Kustomizations[i]
	} else {
		reader.build = tree.Render(r.repo.FS(), tree.Options{Path: follows.path}).Root
	}
	return reader, nil
}

// filesRead lists the encrypted files that this cluster's Flux is seen to read.
func (r *rotation) filesRead() []string {
	names := namesOf(r.draft.Before().Ciphertext())
	for _, reader := range r.readers {
		if reader.build != nil && !reader.inGit {
			names = union(names, namesOf(reader.build.Encrypted))
		}
	}
	return names
}

// noteUnseenFiles keeps the old key for the Kustomizations whose files the
// rotation cannot see.
func (r *rotation) noteUnseenFiles() {
	for _, reader := range r.readers {
		if reader.build == nil {
			r.doubt(reader.String() + " reads another source, whose files may need it")
			continue
		}
		part := rekey.UnreadPart(reader.build, reader.foreignFolders, r.left)
		if part == "" && !reader.inGit && len(r.left) > 0 {
			part = "is not in git, and may read a file that is left behind"
		}
		if part != "" && !r.force {
			r.unread = union(r.unread, []string{reader.String() + " " + part})
		}
	}
}

// kustomizationsToAwait lists those that have yet to apply the commit, and notes
// those that no wait would settle.
func (r *rotation) kustomizationsToAwait() []report.Ref {
	if r.opts.Wait == WaitNone && slices.ContainsFunc(r.copies, r.holdsOld) {
		r.need("--wait=none does not wait for Flux to apply the commit")
	}
	var awaited []report.Ref
	for _, reader := range r.readers {
		switch {
		case reader.live == nil, reader.build == nil:
		case len(r.draft.Commits()) == 0 && hasMovedTo(reader.live, r.repo.Head()):
		case r.force && isFailing(reader.live):
		case isSuspended(reader.live):
			r.doubt(reader.String() + " is suspended at an earlier commit")
		default:
			awaited = append(awaited, reader.Ref)
		}
	}
	return awaited
}
