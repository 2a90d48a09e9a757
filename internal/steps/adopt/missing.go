package adopt

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Missing lists what a rebuild is sure to lack. Where the cluster's own keys do
// not open an adopted copy, it counts as up to date.
func Missing(ctx context.Context, s *pipeline.Snapshot) ([]report.Gap, error) {
	// Any key of the root that was not adopted may be the one that the user keeps.
	own := s.Live.Keys
	for _, inGit := range s.Tree().Adopted {
		own = keyring.Without(own, keyring.InSecret(nested.Bytes(inGit.Unstructured)).Recipients())
	}
	found, err := takeSurvey(ctx, s, own)
	if err != nil {
		return nil, err
	}
	return sets.Where(found.report(), func(g report.Gap) bool { return g.State == report.Adoptable || g.State == report.Manual }), nil
}
