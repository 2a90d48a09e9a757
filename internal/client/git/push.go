package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// CheckWrite reports whether the credential may push, and writes nothing. It
// cannot foresee a hook or a protected branch: those only answer a real push.
func (r *Repository) CheckWrite(ctx context.Context) error {
	_, err := r.remote.list(ctx, receivePack)
	return err
}

// CheckReview reports whether a commit can go to a branch of its own.
func (r *Repository) CheckReview() error {
	if r.Head() != "" {
		return nil
	}
	return report.Errorf(report.Refused, "%s is empty, so there is nothing to review a change against", r.remote.url).
		WithHint("leave out --pull-request, to push the first commit straight to %s", r.branch)
}

// Push commits c on top of Head and returns the commit's hash. It never forces:
// if the branch has moved since the clone, the error matches ErrMoved. Edits
// that change nothing make no commit, and Head is returned.
func (r *Repository) Push(ctx plan.WriteContext, c Commit) (sha string, err error) {
	base := r.head.Load()
	branch := cmp.Or(c.Branch, r.branch)
	if err := checkBranchName(branch); err != nil {
		return "", err
	}
	p := &push{remote: r.remote, branch: branch, review: branch != r.branch}
	if err := r.CheckReview(); p.review && err != nil {
		return "", err
	}
	root, err := applyEdits(base.root, c.Edits)
	if err != nil {
		return "", err
	}
	if root == base.root { // An empty repository's root must get no hash.
		return hashText(base.commit), nil
	}
	made := objects{}
	if err := made.add(root); err != nil {
		return "", err
	}
	if root.hash == base.root.hash {
		return hashText(base.commit), nil
	}
	commit, err := c.encode(root.hash, base.commit)
	if err != nil {
		return "", err
	}
	made[commit.Hash()] = commit
	p.objects, p.to = made, commit.Hash()
	if !p.review {
		p.from = base.commit
	}
	if err := p.run(ctx); err != nil {
		return "", err
	}
	if !p.review {
		r.head.Store(&snapshot{commit: p.to, root: root})
	}
	return p.to.String(), nil
}

// push moves one branch from one commit to another. The host compares from
// under its lock, so to repeat a push is always safe.
type push struct {
	remote   *remote
	branch   string
	review   bool
	from, to plumbing.Hash
	objects  objects
	sent     bool
}

func (p *push) run(ctx context.Context) error {
	failure := p.remote.converse(ctx, receivePack, func(s session) error {
		if settled, err := p.outcome(s.refs); settled {
			return err
		}
		return p.send(ctx, s)
	})
	if failure == nil || !p.sent || errors.Is(failure, ErrMoved) {
		return failure
	}
	// Hosts word a lost race as they please, and an answer may get lost after
	// the push was taken. Where the branch is now tells for certain.
	if refs, err := p.remote.list(ctx, receivePack); err == nil {
		if settled, err := p.outcome(refs); settled {
			return err
		}
	}
	return failure
}

// outcome reports whether refs show that the push has been won or lost already.
func (p *push) outcome(refs *packp.AdvRefs) (settled bool, err error) {
	switch current := refs.References[branchPrefix+p.branch]; {
	case current == p.to:
		return true, nil
	case p.review && current != p.from:
		return true, report.Errorf(report.Refused, "%s already has a branch %s", p.remote.url, p.branch).
			WithHint("merge or delete that branch, then run the command again")
	case current != p.from, !p.review && p.from.IsZero() && len(branchNames(refs)) > 0:
		// On an empty remote, another's first branch wins whatever its name.
		return true, errorOf(ErrMoved, report.Failed, "someone else pushed to %s in the meantime", p.remote.url).
			WithHint("run the command again")
	}
	return false, nil
}

var saysLocked = regexp.MustCompile(`\.lock': File exists`)

func (p *push) send(ctx context.Context, s session) error {
	var pack, remarks bytes.Buffer
	storage := memory.NewStorage()
	storage.Objects = p.objects
	// The objects go whole: they are too few and small for deltas.
	if _, err := packfile.NewEncoder(&pack, storage, false).Encode(slices.Collect(maps.Keys(p.objects)), 0); err != nil {
		return err
	}
	p.sent = true
	status, err := s.Session.(transport.ReceivePackSession).ReceivePack(ctx, &packp.ReferenceUpdateRequest{
		Capabilities: s.supported(capability.ReportStatus, capability.Sideband64k, capability.Quiet),
		Commands:     []*packp.Command{{Name: plumbing.NewBranchReferenceName(p.branch), Old: p.from, New: p.to}},
		Packfile:     io.NopCloser(&pack),
		Progress:     &remarks,
	})
	if status == nil {
		return cmp.Or(err, io.EOF)
	}
	verdict := status.UnpackStatus
	if verdict == "ok" {
		if len(status.CommandStatuses) != 1 {
			return errors.New("the host did not say what became of the push")
		}
		verdict = status.CommandStatuses[0].Status
	}
	switch {
	case verdict == "ok":
		return nil
	case saysLocked.MatchString(remarks.String()):
		return errBusy
	}
	next := "if the branch is protected, add --pull-request and run the command again after the merge; or lift the rule that the host names"
	if p.review {
		next = "lift the rule that the host names, or commit the changes by hand: --dry-run shows them"
	}
	return report.Errorf(report.Refused, "%s refused the push to %s: %s",
		p.remote.url.Host(), p.branch, printable(p.remote.redact(verdict))).
		WithDetails(p.remote.quote(remarks.String())...).WithHint("%s", next)
}
