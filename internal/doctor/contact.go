package doctor

import (
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// contact is how the attempt to connect to the cluster went.
type contact struct {
	err error
	// node is nil unless this machine is one.
	node *Host
}

// CheckContact judges the error of kube.Connect, which may be nil.
func CheckContact(err error, node *Host) []Outcome { return run(contact{err, node}, contactRules) }

func (c contact) badKubeconfig() bool { return report.CodeOf(c.err) == report.Usage }

// expectsKubeconfig says that k3s should have written one here, and has not.
func (c contact) expectsKubeconfig() bool {
	return c.node != nil && errors.Is(c.err, kube.ErrNoKubeconfig)
}
