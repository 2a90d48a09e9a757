package doctor

import "github.com/pilotlight-sh/pilotlight/internal/report"

var apiServer = rule[contact]{"api-server", checkAPIServer}

func checkAPIServer(c contact) ([]report.Finding, error) {
	if c.badKubeconfig() {
		return nil, errNoEvidence
	}
	return explained(c.err)
}
