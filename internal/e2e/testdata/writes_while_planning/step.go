// Package step must not compile: it writes while it plans.
package step

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var _ = pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	_ = s.Cluster.Apply(ctx)
	_ = s.Cluster.MergePatch(ctx, "v1", report.Ref{}, nil)
	_ = s.Cluster.Delete(ctx, "v1", report.Ref{})
	_, _ = s.Cluster.Lock(ctx)
	_, _ = plan.Plan{}.Run(ctx, nil)
	return nil, nil
}}
