package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/repo/workcopy"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// repository is the files that Check reads, and the clusters in them.
type repository struct {
	report.Sink
	files fs.FS
	// url is the address of a clone, or the remote of a working copy, which is local.
	url   string
	local *workcopy.Copy
	// paths are the clusters to check, and clusters all that there are.
	paths    []string
	clusters func() []string
}

func open(ctx context.Context, opts Options) (*repository, error) {
	r := &repository{Sink: opts.Events}
	path, err := flux.ParseFolder("--path", opts.Repository.Path)
	switch {
	case err != nil:
	case opts.Dir != "" && opts.Repository.URL != "":
		err = report.BadUsage("both a folder and --url are given", "give one of them")
	case opts.Repository.URL != "":
		err = r.clone(ctx, opts)
	case opts.Repository.Branch != "":
		err = report.BadUsage("--branch needs --url", "a working copy is checked as it is; switch its branch with git")
	default:
		path, err = r.openFolder(opts.Dir, path)
	}
	if err == nil {
		err = r.choosePaths(path, cmp.Or(opts.Dir, r.url, "this folder"))
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *repository) close() {
	if r.local != nil {
		_ = r.local.Close() // It was only read.
	}
}

func (r *repository) clone(ctx context.Context, opts Options) error {
	t, err := remote.Parse(opts.Repository, opts.Keys.Passphrase, opts.Events)
	if err != nil {
		return err
	}
	return r.Track("Read the repository", func() (string, error) {
		clone, _, err := t.Fetch(ctx, t.Branch, git.Auth{})
		if err != nil {
			return "", err
		}
		r.files, r.url = clone.FS(), t.URL.String()
		return r.url + ", " + remote.DescribeHead(clone), nil
	})
}

// openFolder takes a folder that the user names for the repository's root,
// unless it is one of the clusters of a repository around it.
func (r *repository) openFolder(dir, path string) (string, error) {
	root, below, found := workcopy.Root(cmp.Or(dir, "."))
	switch {
	case found && dir == "":
		return path, r.openCopy(root)
	case found && below != "." && path == "" && r.openCopy(root) == nil:
		if slices.Contains(tree.Clusters(r.files), below) {
			return below, nil
		}
		r.close()
	}
	return path, r.openCopy(cmp.Or(dir, "."))
}

func (r *repository) openCopy(dir string) error {
	local, err := workcopy.Open(dir)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return report.Errorf(report.Usage, "cannot read the folder %s: %w", dir, err).
			WithHint("give the root of a working copy, or the repository's address with --url")
	}
	r.local, r.files = local, local
	address, _ := git.ParseURL(local.RemoteURL) // One that Flux could not read says nothing. Parsing drops a token.
	r.url = address.String()
	return nil
}

func (r *repository) choosePaths(given, where string) error {
	r.clusters = sync.OnceValue(func() []string { return tree.Clusters(r.files) })
	if given != "" {
		r.paths = []string{given}
		return nil
	}
	if r.paths = r.clusters(); len(r.paths) > 0 {
		return nil
	}
	if info, err := fs.Stat(r.files, remote.DefaultPath); err == nil && info.IsDir() {
		r.paths = []string{remote.DefaultPath}
		return nil
	}
	return report.ForWantOf("url", report.Errorf(report.Usage, "found no cluster in %s", where).
		WithHint("name the repository with --url or the cluster's folder with --path, or run `pilotlight up` to start one"))
}

// warnOfUntracked names what makes this copy pass, and Flux has never seen.
func (r *repository) warnOfUntracked(trees []*tree.Tree) {
	if r.local == nil {
		return
	}
	var files []string
	for _, t := range trees {
		for _, o := range t.Objects() {
			if !tree.IsForeign(o.File) && r.local.Untracked(o.File) {
				files = append(files, o.File)
			}
		}
	}
	slices.Sort(files)
	if files = slices.Compact(files); len(files) == 1 {
		r.Warn(files[0]+" counts in this check, but is not in git yet", "git add it")
	} else if len(files) > 1 {
		r.Warn(fmt.Sprintf("%s and %d more count in this check, but are not in git yet", files[0], len(files)-1), "git add them")
	}
}
