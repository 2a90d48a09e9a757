package ready

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	// hostTimeout keeps a look at the cluster quick where the git host is out of reach.
	hostTimeout = 4 * time.Second
	// hostInterval is how often Follow asks the git host.
	hostInterval = 30 * time.Second
)

// ErrCredential is what an error of Options.Head matches if the git host has
// refused the credential that Flux reads with.
var ErrCredential = errors.New("the git host refuses the credential that Flux reads with")

// askHost brings Revision up to date for a look that writes nothing. It returns
// the error of a host that cannot be asked, which is no fault of the cluster.
func (o *Options) askHost(ctx context.Context) error {
	if o.Head == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	head, err := o.Head(ctx)
	o.Revision, o.deadCredential = head, nil
	if !errors.Is(err, ErrCredential) {
		return err
	}
	o.deadCredential = &failure{message: err.Error(), hint: credentialHint}
	return nil
}

const credentialHint = "give Flux a new token with `pilotlight up --flux-token-file FILE`, or a new SSH key with `pilotlight up --deploy-key`"

func hostOutOfReach(err error) report.Message {
	return report.Message{Level: report.Info, Text: fmt.Sprintf("the git host could not be asked whether the branch is ahead: %v", err)}
}

// appliedCommit returns the commit that the root Kustomization has applied, or "".
func (f facts) appliedCommit() string {
	root := f.cluster.get(f.root)
	switch {
	case root == nil || root.source.Kind != kindGit:
		return ""
	case root.checking:
		return digest(root.attempted)
	}
	return digest(root.built)
}
