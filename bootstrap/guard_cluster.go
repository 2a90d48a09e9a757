package bootstrap

import "context"

// guardCluster refuses a cluster on which the run could not succeed.
func (u *up) guardCluster(ctx context.Context) error {
	return u.cluster.RequireAdmin(ctx)
}
