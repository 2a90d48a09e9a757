package bootstrap

import "context"

// AddNetBirdOptions are the options of AddNetBird.
type AddNetBirdOptions struct {
	AmendOptions
	NetBird NetBirdOptions
	// ClusterName defaults to the last element of the path.
	ClusterName string
}

// AddNetBird does Up's part for NetBird on a cluster that is up, and waits for
// the add-on alone.
func AddNetBird(ctx context.Context, opts AddNetBirdOptions) (Result, error) {
	asked := opts.upOptions()
	asked.NetBird, asked.ClusterName = opts.NetBird, opts.ClusterName
	return amend(ctx, asked, func(ctx context.Context, u *up) (amendment, error) {
		if _, found := findNetBird(u.draft.Tree()); !found && opts.NetBird.APIKey == "" {
			return amendment{}, needNetBirdKey()
		}
		err := u.defineNetBird(ctx)
		made := u.awaitAddon(netBirdNetworkAddon)
		if release, found := findNetBird(u.draft.Tree()); found {
			made.awaited = append(made.awaited, release.Object.Owner.Ref, release.Object.Ref())
		}
		return made, err
	})
}
