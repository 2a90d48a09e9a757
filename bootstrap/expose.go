package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/expose"
)

// ExposeOptions are the options of Expose. With none of Host, TCP and UDP, the
// Service is published on NetBird.
type ExposeOptions struct {
	AmendOptions
	// Target is NAMESPACE/SERVICE, with :PORT if it has several. With Host, it
	// may be a URL outside the cluster.
	Target string
	// Host is a name on the private ingress: one label, or a name in its domain.
	Host string
	// TCP and UDP ask for a port of the private ingress: Port, or the next free one.
	TCP, UDP bool
	Port     int
	// Remove takes back what the other options describe.
	Remove bool
}

// Exposure is something that git publishes on the private network.
type Exposure = report.Exposure

// Expose commits a way to a Service or a URL from the private network, or takes
// one back, and waits until Flux has applied that.
func Expose(ctx context.Context, opts ExposeOptions) (Result, error) {
	wanted, err := expose.Parse(expose.Options{Target: opts.Target, Host: opts.Host, TCP: opts.TCP, UDP: opts.UDP, Port: opts.Port, Remove: opts.Remove})
	if err != nil {
		return failed(err)
	}
	return amend(ctx, opts.AmendOptions, wanted.Step)
}

// Exposures lists what git publishes on the private network. It writes nothing.
func Exposures(ctx context.Context, opts AmendOptions) ([]Exposure, error) {
	return look(ctx, opts, func(_ context.Context, _ pipeline.View, s *pipeline.Snapshot) ([]Exposure, error) {
		return expose.List(s.Tree()), nil
	})
}
