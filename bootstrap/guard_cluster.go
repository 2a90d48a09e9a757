package bootstrap

import (
	"context"
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/doctor"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// guardCluster refuses a cluster on which the run could not succeed, and warns
// of what may hold it up.
func (u *up) guardCluster(ctx context.Context) error {
	outcomes := doctor.Preflight(ctx, u.cluster, u.profile())
	refusals := []error{failuresOf(outcomes)}
	for _, outcome := range outcomes {
		for _, finding := range outcome.Findings {
			switch finding.Severity {
			case report.SeverityError:
				refusals = append(refusals, refusalFor(finding))
			case report.SeverityWarning:
				u.events.Send(finding)
			}
		}
	}
	return errors.Join(refusals...)
}
