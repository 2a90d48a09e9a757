package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/repo/workcopy"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// checkedRepository is the files that Check reads, and the clusters in them.
type checkedRepository struct {
	narrator
	files fs.FS
	// url is set for a clone, and local for a working copy.
	url   string
	local *workcopy.Copy
	// paths are the clusters to check, and clusters all that there are.
	paths    []string
	clusters func() []string
}

func openChecked(ctx context.Context, opts CheckOptions) (*checkedRepository, error) {
	r := &checkedRepository{narrator: narrator{opts.Events}}
	path, err := parseFolder("--path", opts.Repository.Path)
	switch {
	case err != nil:
	case opts.Dir != "" && opts.Repository.URL != "":
		err = usage("both a folder and --url are given", "give one of them")
	case opts.Repository.URL != "":
		err = r.clone(ctx, opts)
	case opts.Repository.Branch != "":
		err = usage("--branch needs --url", "a working copy is checked as it is; switch its branch with git")
	default:
		path, err = r.openFolder(opts.Dir, path)
	}
	if err == nil {
		err = r.choosePaths(path, cmp.Or(r.url, opts.Dir, "this folder"))
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *checkedRepository) close() {
	if r.local != nil {
		_ = r.local.Close() // It was only read.
	}
}

func (r *checkedRepository) clone(ctx context.Context, opts CheckOptions) error {
	t, err := parseTarget(ClusterOptions{}, opts.Repository, opts.Keys, opts.Events)
	if err != nil {
		return err
	}
	return r.task("Read the repository", func() (string, error) {
		repository, _, err := t.clone(ctx, git.Auth{})
		if err != nil {
			return "", err
		}
		r.files, r.url = repository.FS(), t.url.String()
		return r.url + ", " + describeHead(repository), nil
	})
}

// openFolder takes a folder that the user names for the repository's root,
// unless it is one of the clusters of a repository around it.
func (r *checkedRepository) openFolder(dir, path string) (string, error) {
	root, below, found := workcopy.Root(cmp.Or(dir, "."))
	switch {
	case found && dir == "":
		return path, r.open(root)
	case found && below != "." && path == "" && r.open(root) == nil:
		if slices.Contains(tree.Clusters(r.files), below) {
			return below, nil
		}
		r.close()
	}
	return path, r.open(cmp.Or(dir, "."))
}

func (r *checkedRepository) open(dir string) error {
	local, err := workcopy.Open(dir)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return report.Errorf(report.Usage, "cannot read the folder %s: %w", dir, err).
			WithHint("give the root of a working copy, or the repository's address with --url")
	}
	r.local, r.files = local, local
	return nil
}

func (r *checkedRepository) choosePaths(given, where string) error {
	r.clusters = sync.OnceValue(func() []string { return tree.Clusters(r.files) })
	if given != "" {
		r.paths = []string{given}
		return nil
	}
	if r.paths = r.clusters(); len(r.paths) > 0 {
		return nil
	}
	if info, err := fs.Stat(r.files, defaultPath); err == nil && info.IsDir() {
		r.paths = []string{defaultPath}
		return nil
	}
	return report.Errorf(report.Usage, "found no cluster in %s", where).
		WithHint("name the repository with --url or the cluster's folder with --path, or run `pilotlight up` to start one")
}

// warnOfUntracked names what makes this copy pass, and Flux has never seen.
func (r *checkedRepository) warnOfUntracked(trees []*tree.Tree) {
	if r.local == nil {
		return
	}
	var files []string
	for _, t := range trees {
		for _, o := range t.Objects() {
			if r.local.Untracked(o.File) {
				files = append(files, o.File)
			}
		}
	}
	slices.Sort(files)
	if files = slices.Compact(files); len(files) == 1 {
		r.warn(files[0]+" counts in this check, but is not in git yet", "git add it")
	} else if len(files) > 1 {
		r.warn(fmt.Sprintf("%s and %d more count in this check, but are not in git yet", files[0], len(files)-1), "git add them")
	}
}
