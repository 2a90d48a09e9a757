package doctor

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var gitHost = rule[remote]{"git-host", checkGitHost}

// remote makes contact with a git host.
type remote func() error

// CheckGitHost sees whether the host answers and can be trusted. It sends no
// credential, so a host that asks for one has passed.
func CheckGitHost(ctx context.Context, url git.URL, ca []byte) []Outcome {
	return run[remote](func() (err error) {
		if url.IsSSH() {
			_, err = git.ScanHostKeys(ctx, url)
		} else {
			_, err = git.Public(ctx, url, git.Auth{CA: ca})
		}
		return err
	}, gitRules)
}

func checkGitHost(greet remote) ([]report.Finding, error) {
	err := greet()
	if report.CodeOf(err) == report.Usage {
		return nil, err // The fault is in a flag, not in the host.
	}
	return explained(err)
}
