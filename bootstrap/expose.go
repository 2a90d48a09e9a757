package bootstrap

import (
	"github.com/pilotlight-sh/pilotlight/internal/report"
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
type Exposure struct {
	// Via is netbird, https, tcp or udp.
	Via string `json:"via"`
	// Address is what a client connects to.
	Address string `json:"address"`
	// Target is NAMESPACE/SERVICE[:PORT], or a URL.
	Target string `json:"target"`
	File   string `json:"file"`
}

func serviceRef(namespace, name string) report.Ref {
	return report.Ref{Kind: "Service", Namespace: namespace, Name: name}
}
