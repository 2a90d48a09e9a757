package agekey

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Export saves the cluster's age keys to a new file, and gives their public keys.
func Export(ctx context.Context, config kube.Config, file string) ([]string, error) {
	if file == "" || file == "-" {
		return nil, report.BadUsage("the key is saved only to a file, never printed", "give the name of a new file, such as keys.txt")
	}
	cluster, err := kube.Connect(ctx, config)
	if err != nil {
		return nil, err
	}
	keys, err := live.AllKeys(ctx, cluster)
	if err != nil {
		return nil, err
	}
	if err := keys.Save(file); err != nil {
		return nil, err
	}
	return keys.Recipients(), nil
}
