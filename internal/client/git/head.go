package git

import "context"

// BranchHead asks the host for the commit that a branch is at, without a clone.
// It gives "" if the repository can be read and has no such branch.
func BranchHead(ctx context.Context, u URL, auth Auth, branch string) (string, error) {
	r, err := newRemote(u, auth)
	if err != nil {
		return "", err
	}
	defer r.transport.closeIdle()
	refs, err := r.list(ctx, uploadPack)
	if err != nil {
		return "", err
	}
	if head, found := refs.References[branchPrefix+branch]; found {
		return head.String(), nil
	}
	return "", nil
}
