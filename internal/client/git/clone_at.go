package git

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const tagPrefix = "refs/tags/"

var commitForm = regexp.MustCompile(`^[0-9a-fA-F]{7,40}$`)

// At opens the repository at a branch, tag, commit or full ref, or at Head if
// ref is empty. The result cannot push. tip is the full name of a branch or tag
// that ends at the commit, if one does.
//
// source-controller fetches only branches and tags, so a commit that is on
// neither is refused, as that of a fork's pull request is.
func (r *Repository) At(ctx context.Context, ref string) (_ *Repository, tip string, err error) {
	reader := *r.remote
	reader.readOnly = true
	at := &Repository{remote: &reader, branch: r.branch}
	if at.head.Store(r.head.Load()); ref == "" {
		return at, branchPrefix + r.branch, nil
	}
	err = reader.converse(ctx, uploadPack, func(s session) error {
		commit, named := resolve(s.refs, ref)
		if !named && !commitForm.MatchString(ref) {
			return report.Errorf(report.Refused, "%s has no branch, tag or ref %q", reader.url, ref).
				WithHint("push it first; name a pull request as refs/pull/N/head, or on GitLab refs/merge-requests/N/head")
		}
		var head *snapshot
		if tip = tipAt(s.refs, commit); tip != "" {
			head, err = s.fetch(ctx, commit)
		} else {
			head, err = s.search(ctx, ref, commit)
		}
		at.head.Store(head)
		return err
	})
	return at, tip, err
}

// resolve finds the commit that ref names. It is zero for an abbreviated hash.
func resolve(refs *packp.AdvRefs, ref string) (commit plumbing.Hash, named bool) {
	for _, prefix := range []string{"", branchPrefix, tagPrefix, "refs/"} {
		if _, found := refs.References[prefix+ref]; found {
			return commitOf(refs, prefix+ref), true
		}
	}
	if plumbing.IsHash(ref) {
		commit = plumbing.NewHash(ref)
	}
	return commit, false
}

// commitOf looks through an annotated tag.
func commitOf(refs *packp.AdvRefs, name string) plumbing.Hash {
	if commit, annotated := refs.Peeled[name]; annotated {
		return commit
	}
	return refs.References[name]
}

// tipAt prefers a branch to a tag.
func tipAt(refs *packp.AdvRefs, commit plumbing.Hash) string {
	var tips []string
	for name := range refs.References {
		if (strings.HasPrefix(name, branchPrefix) || strings.HasPrefix(name, tagPrefix)) && commitOf(refs, name) == commit {
			tips = append(tips, name)
		}
	}
	if len(tips) == 0 {
		return ""
	}
	return slices.Min(tips)
}

// search looks for a commit in the history of every branch. A zero commit means
// that ref is the start of its hash.
func (s session) search(ctx context.Context, ref string, commit plumbing.Hash) (*snapshot, error) {
	var heads, found []plumbing.Hash
	for _, branch := range branchNames(s.refs) {
		heads = append(heads, s.refs.References[branchPrefix+branch])
	}
	var all objects
	if len(heads) > 0 {
		var err error
		if all, err = s.download(ctx, 0, heads...); err != nil {
			return nil, err
		}
	}
	for hash, object := range all {
		if object.Type() == plumbing.CommitObject && (hash == commit || commit.IsZero() && strings.HasPrefix(hash.String(), strings.ToLower(ref))) {
			found = append(found, hash)
		}
	}
	switch len(found) {
	case 0:
		return nil, report.Errorf(report.Refused, "%s is on no branch of the repository, so Flux cannot fetch it", ref).
			WithHint("push the commit to a branch of this repository; a pull request from a fork is not on one, and neither is refs/pull/N/merge")
	case 1:
		return all.snapshot(found[0])
	}
	return nil, report.Errorf(report.Usage, "several commits start with %s", ref).WithHint("give the whole hash")
}
