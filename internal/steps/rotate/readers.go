package rotate

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// reader is a Kustomization that has an old key, now or after a rebuild. One
// that is both in the cluster and in git is there twice, since the two may differ.
type reader struct {
	report.Ref
	// present is the cluster's object. It is nil for git's definition.
	present *unstructured.Unstructured
	// build is nil if it reads another repository, branch, tag or kind of source.
	build *tree.Kustomization
	// foreignFolders are its source's submodules and includes.
	foreignFolders []string
	inGit          bool
}

func (a *attempt) findReaders(ctx context.Context) error {
	for _, secret := range sets.Where(a.copies, a.holdsOld) {
		for _, k := range a.Tree().DecryptingWith(secret.Ref) {
			found := reader{Ref: k.Ref, inGit: true}
			if !k.External {
				found.build, found.foreignFolders = k, a.Before().ForeignFolders(k.Source.Unstructured)
			}
			a.readers = append(a.readers, found)
		}
		for _, user := range secret.Users {
			found, err := readerInCluster(ctx, a.Snapshot, user)
			if err != nil {
				return err
			}
			a.readers = append(a.readers, found)
		}
	}
	return nil
}

func readerInCluster(ctx context.Context, s *pipeline.Snapshot, user *unstructured.Unstructured) (reader, error) {
	found, before := reader{Ref: kube.RefOf(user), present: user}, s.Before()
	field := func(name string) string { return nested.Text(user, "spec", "sourceRef", name) }
	if field("kind") != flux.GitRepository {
		return found, nil
	}
	source, err := s.Cluster.Get(ctx, flux.SourceAPI, report.Ref{Kind: flux.GitRepository, Namespace: cmp.Or(field("namespace"), user.GetNamespace()), Name: field("name")})
	follows := flux.FollowedBy(user, source)
	if err != nil || !s.URL.Is(follows.URL) || follows.Branch != s.Git.Branch() {
		return found, err
	}
	found.foreignFolders = before.ForeignFolders(source)
	i := slices.IndexFunc(before.Kustomizations, func(k *tree.Kustomization) bool { return k.Ref == found.Ref && k.Path == follows.Path })
	if found.inGit = i >= 0; found.inGit {
		found.build = before.Kustomizations[i]
	} else {
		found.build = tree.Render(s.Head(), tree.Options{Path: follows.Path}).Root
	}
	return found, nil
}

// filesRead lists the encrypted files that this cluster's Flux is seen to read.
func (a *attempt) filesRead() []string {
	names := tree.NamesOf(a.Before().Ciphertext())
	for _, each := range a.readers {
		if each.build != nil && !each.inGit {
			names = sets.Union(names, tree.NamesOf(each.build.Encrypted))
		}
	}
	return names
}

// noteUnseenFiles keeps the old key for the Kustomizations whose files the rotation cannot see.
func (a *attempt) noteUnseenFiles() {
	for _, each := range a.readers {
		if each.build == nil {
			a.keepOldKeyUnlessForced(each.String() + " reads another source, whose files may need it")
			continue
		}
		part := rekey.UnreadPart(each.build, each.foreignFolders, a.left)
		if part == "" && !each.inGit && len(a.left) > 0 {
			part = "is not in git, and may read a file that is left behind"
		}
		if part != "" && !a.ForceRetire {
			a.unread = sets.Add(a.unread, each.String()+" "+part)
		}
	}
}

// findKustomizationsToAwait also notes those that no wait would settle.
func (a *attempt) findKustomizationsToAwait() {
	if a.Wait == pipeline.WaitNone && slices.ContainsFunc(a.copies, a.holdsOld) {
		a.keepOldKey("--wait=none does not wait for Flux to apply the commit")
	}
	for _, each := range a.readers {
		switch {
		case each.present == nil, each.build == nil:
		case len(a.Commits()) == 0 && hasMovedTo(each.present, a.Git.Head()):
		case a.ForceRetire && kube.IsFailing(each.present):
		case nested.Bool(each.present, "spec", "suspend"):
			a.keepOldKeyUnlessForced(each.String() + " is suspended at an earlier commit")
		default:
			a.awaited = append(a.awaited, each.Ref)
		}
	}
}

// hasMovedTo also holds for a Kustomization that has failed on the commit, as
// with a broken workload: Flux never goes back to the one before.
func hasMovedTo(kustomization *unstructured.Unstructured, commit string) bool {
	at := func(field string) bool {
		return strings.HasSuffix(nested.Text(kustomization, "status", field), ":"+commit)
	}
	return at("lastAppliedRevision") || at("lastAttemptedRevision") && kube.IsFailing(kustomization)
}
