package git

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	branchPrefix  = "refs/heads/"
	defaultBranch = "main"
)

// Repository is the head of one branch, held in memory but for its photos and
// the like. It is safe for concurrent use.
type Repository struct {
	remote *remote
	branch string
	// branches are those that the remote had at the clone.
	branches []string
	head     atomic.Pointer[snapshot]
}

// Clone fetches the head of a branch, without its history. An empty branch
// means the remote's default one. An empty remote is no error: its Head is "",
// and the first Push creates the branch, which is "main" unless one is named.
func Clone(ctx context.Context, u URL, branch string, auth Auth) (*Repository, error) {
	branch = strings.TrimPrefix(branch, branchPrefix)
	if err := checkBranchName(cmp.Or(branch, defaultBranch)); err != nil {
		return nil, err
	}
	remote, err := newRemote(u, auth)
	if err != nil {
		return nil, err
	}
	r := &Repository{remote: remote}
	err = remote.converse(ctx, uploadPack, func(s session) (err error) {
		if r.branch, err = chooseBranch(u, s.refs, branch); err != nil {
			return err
		}
		r.branches = branchNames(s.refs)
		head, err := s.fetch(ctx, s.refs.References[branchPrefix+r.branch])
		r.head.Store(head)
		return err
	})
	if err != nil {
		remote.client.CloseIdleConnections()
		return nil, err
	}
	return r, nil
}

// Unborn is Clone for a repository that is yet to be created.
func Unborn(u URL, branch string, auth Auth) (*Repository, error) {
	remote, err := newRemote(u, auth)
	r := &Repository{remote: remote, branch: cmp.Or(branch, defaultBranch)}
	r.head.Store(emptySnapshot())
	return r, err
}

// Sibling clones another branch of the same remote. It returns nil if the
// remote had no such branch when r was cloned.
func (r *Repository) Sibling(ctx context.Context, branch string) (*Repository, error) {
	if !slices.Contains(r.branches, branch) {
		return nil, nil
	}
	return Clone(ctx, r.remote.url, branch, r.remote.auth)
}

// Branch returns the branch's short name.
func (r *Repository) Branch() string { return r.branch }

// Head returns the hash of the branch's last commit, or "" if it has none.
func (r *Repository) Head() string { return hashText(r.head.Load().commit) }

// RemoteHead asks the host where the branch is now.
func (r *Repository) RemoteHead(ctx context.Context) (string, error) {
	refs, err := r.remote.list(ctx, uploadPack)
	if err != nil {
		return "", err
	}
	return refs.References[branchPrefix+r.branch].String(), nil
}

// FS returns the files of the present Head; a later Push does not change them.
// It implements fs.ReadDirFS, fs.ReadFileFS, fs.StatFS and fs.ReadLinkFS, and is
// safe for concurrent use. A submodule is an empty folder, and a symbolic link
// that leaves the repository leads nowhere.
func (r *Repository) FS() fs.FS { return treeFS{r.head.Load().root} }

func checkBranchName(name string) error {
	if name == "HEAD" || plumbing.NewBranchReferenceName(name).Validate() != nil {
		return report.Errorf(report.Usage, "%q is not a valid name for a branch", name).
			WithHint("give --branch a name such as main")
	}
	return nil
}

func chooseBranch(u URL, refs *packp.AdvRefs, wanted string) (string, error) {
	branches := branchNames(refs)
	if len(branches) == 0 {
		return cmp.Or(wanted, defaultBranch), nil
	}
	if chosen := cmp.Or(wanted, remoteDefault(refs, branches)); slices.Contains(branches, chosen) {
		return chosen, nil
	}
	err := report.Errorf(report.Refused, "%s has no branch %q", u, wanted)
	if wanted == "" {
		err = report.Errorf(report.Refused, "%s has several branches and no default one", u)
	}
	const shown = 20
	list := strings.Join(branches[:min(shown, len(branches))], ", ")
	if len(branches) > shown {
		list += fmt.Sprintf(" and %d more", len(branches)-shown)
	}
	return "", err.WithDetails("branches: " + printable(list)).WithHint("name one of them with --branch")
}

// remoteDefault returns the branch that the remote's HEAD names, or else the
// only one that it can mean.
func remoteDefault(refs *packp.AdvRefs, branches []string) string {
	for _, link := range refs.Capabilities.Get(capability.SymRef) {
		if name, ok := strings.CutPrefix(link, "HEAD:"+branchPrefix); ok && slices.Contains(branches, name) {
			return name
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(branches), func(name string) bool {
		return refs.Head != nil && *refs.Head != refs.References[branchPrefix+name]
	})
	if len(candidates) != 1 {
		return ""
	}
	return candidates[0]
}

// fetch downloads one commit and its tree. The zero hash is the empty snapshot.
func (s session) fetch(ctx context.Context, commit plumbing.Hash) (*snapshot, error) {
	if commit.IsZero() {
		return emptySnapshot(), nil
	}
	all, err := s.download(ctx, packp.DepthCommits(1), commit)
	if err != nil {
		return nil, err
	}
	return all.snapshot(commit)
}

// download gets commits, with their history if depth is zero.
func (s session) download(ctx context.Context, depth packp.DepthCommits, commits ...plumbing.Hash) (objects, error) {
	req := packp.NewUploadPackRequest()
	req.Wants = commits
	req.Capabilities = s.supported(capability.Shallow, capability.Sideband64k, capability.OFSDelta,
		capability.NoProgress, capability.MultiACKDetailed)
	if req.Capabilities.Supports(capability.Shallow) {
		req.Depth = depth
	}
	answer, err := s.Session.(transport.UploadPackSession).UploadPack(ctx, req)
	if err != nil {
		return nil, err
	}
	var pack io.Reader = answer
	if req.Capabilities.Supports(capability.Sideband64k) {
		pack = sideband.NewDemuxer(sideband.Sideband64k, answer)
	}
	storage := newSpillingStorage()
	return storage.Objects, packfile.UpdateObjectStorage(storage, pack)
}
