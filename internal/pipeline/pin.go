package pipeline

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// maxPins bounds a chain of tags of which each tells Flux to read another.
const maxPins = 8

// followPin turns to the tag, commit or artifact that the branch tells Flux to
// read. That may name another in turn, which Flux would then move on to.
func (r *Repository) followPin(ctx context.Context) error {
	branch := r.Before()
	var read []string
	for {
		source := r.Before().Root.Source
		pin := fmt.Sprint(flux.SourceURL(source.Unstructured), flux.RevisionOf(source.Unstructured), artifactDigest(source))
		switch {
		case len(read) == 0 && !flux.IsPinned(source.Unstructured), len(read) > 0 && pin == read[len(read)-1]:
			return nil
		case len(read) == 0 && branch.FollowsGit() && !r.URL.Is(flux.SourceURL(source.Unstructured)):
			return nil // The step that compares the addresses refuses it.
		case slices.Contains(read, pin), len(read) == maxPins, !flux.IsPinned(source.Unstructured):
			r.fallBackToBranch(fmt.Sprintf("%s tells Flux to read another revision, in %s, so Flux will not stay there", r.Pin.Name, source.File),
				"release a commit in which that file names its own tag, or a semver range")
			return nil
		}
		read = append(read, pin)

		content, err := r.readPin(ctx, branch, source)
		if err != nil && source.GetKind() == flux.GitRepository {
			return fmt.Errorf("cannot read what %s tells Flux to: %w", source.File, err)
		} else if err != nil {
			r.fallBackToBranch(fmt.Sprintf("cannot read %s: %v", source.Ref(), err), "if the cluster cannot read it either, publish it, or correct "+source.File)
			return nil
		}
		r.events.Say(report.Info, "git tells Flux to read %s, so the plan is made from that", content.Name)
		r.Pin, r.pinnedBy, r.head = &content, branch, content.Files
		r.render()
	}
}

// artifactDigest is the part of an OCIRepository's ref that a GitRepository's lacks.
func artifactDigest(source *tree.Object) string {
	return nested.Text(source.Unstructured, "spec", "ref", "digest")
}

func (r *Repository) fallBackToBranch(reason, hint string) {
	r.events.Warn(reason+"; the plan is made from "+r.Git.Branch(), hint)
	r.Pin, r.pinnedBy, r.head = nil, nil, r.branch
	r.render()
}

// readPin gives files in which the cluster's folder has the path that it has in git.
func (r *Repository) readPin(ctx context.Context, branch *tree.Tree, source *tree.Object) (remote.Content, error) {
	content, err := r.Read(ctx, source, func(ref report.Ref) map[string]string {
		values, _ := branch.Data(ref)
		return values
	})
	if err != nil || content.Commit != "" {
		return content, err
	}
	folder, found := tree.ArtifactFolder(r.Before())
	if !found {
		return content, fmt.Errorf("its path %s is no part of %s", r.Before().Follows().Path, r.Path)
	}
	content.Files, err = withFolderReplaced(r.branch, folder, content.Files)
	return content, err
}

// withFolderReplaced keeps the rules of sops, which no artifact has.
func withFolderReplaced(base fs.FS, folder string, files fs.FS) (fs.FS, error) {
	var edits []git.Edit
	_ = fs.WalkDir(base, folder, func(name string, entry fs.DirEntry, err error) error { // A missing folder has nothing to delete.
		if err == nil && !entry.IsDir() && entry.Name() != secrets.ConfigFile {
			edits = append(edits, git.Edit{Path: name, Delete: true})
		}
		return nil
	})
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, name)
		edits = append(edits, git.Edit{Path: path.Join(folder, name), Content: content})
		return err
	})
	return git.Overlay(base, edits), err
}
