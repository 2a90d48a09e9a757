package doctor

import "github.com/pilotlight-sh/pilotlight/internal/report"

var permissions = rule[*cluster]{"permissions", checkPermissions}

func checkPermissions(c *cluster) ([]report.Finding, error) {
	err := c.client.RequireAdmin(c.ctx)
	if report.CodeOf(err) == report.Refused {
		return explained(err)
	}
	return nil, err
}
