package git

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Checkout is the files of one commit.
type Checkout struct {
	// Files has the interfaces of Repository.FS.
	Files  fs.FS
	Commit string
	// Ref is the full name of the branch or tag, unless a commit was asked for.
	Ref string
}

// CheckOut fetches what source-controller would for a revision.
func CheckOut(ctx context.Context, u URL, auth Auth, revision flux.Revision) (found Checkout, err error) {
	remote, err := newRemote(u, auth)
	if err != nil {
		return found, err
	}
	err = remote.converse(ctx, uploadPack, func(s session) (err error) {
		found.Ref = strings.TrimSuffix(revision.Ref, "^{}")
		if revision.SemVer != "" {
			found.Ref = newestTag(s.refs, revision.SemVer)
		}
		commit := commitOf(s.refs, found.Ref)
		if plumbing.IsHash(revision.Commit) {
			commit = plumbing.NewHash(revision.Commit)
		}
		var files *snapshot
		switch {
		case commit.IsZero():
			return report.Errorf(report.Refused, "%s has no %s", u, describeRevision(revision)).
				WithHint("push it, or correct the ref that git gives Flux")
		case found.Ref != "" || s.refs.Capabilities.Supports(capability.AllowReachableSHA1InWant):
			files, err = s.fetch(ctx, commit)
		default:
			files, err = s.search(ctx, revision.Commit, commit)
		}
		if err == nil {
			found.Files, found.Commit = treeFS{files.root}, commit.String()
		}
		return err
	})
	if err != nil && revision.Commit != "" && report.CodeOf(err) != report.Refused {
		err = fmt.Errorf("cannot fetch the commit %s: %w", revision.Commit, err)
	}
	return found, err
}

func describeRevision(revision flux.Revision) string {
	switch {
	case revision.Commit != "":
		return "commit with the whole hash " + revision.Commit
	case revision.SemVer != "":
		return "tag in the range " + revision.SemVer
	}
	return revision.Ref
}

// newestTag gives "" if no tag is in the range. As in Flux, a version has three numbers.
func newestTag(refs *packp.AdvRefs, versions string) (name string) {
	wanted, err := semver.NewConstraint(versions)
	if err != nil {
		return ""
	}
	var newest *semver.Version
	for _, ref := range slices.Sorted(maps.Keys(refs.References)) {
		tag, isTag := strings.CutPrefix(ref, tagPrefix)
		version, err := semver.NewVersion(tag)
		if isTag && err == nil && strings.Count(tag, ".") >= 2 && wanted.Check(version) && (newest == nil || !version.LessThan(newest)) {
			name, newest = ref, version
		}
	}
	return name
}
