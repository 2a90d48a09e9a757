package bootstrap

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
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

// Expose commits a way to a Service or a URL from the private network, or takes
// one back, and waits until Flux has applied that.
func Expose(ctx context.Context, opts ExposeOptions) (Result, error) {
	asked, err := parseExposeOptions(opts)
	if err != nil {
		return Result{}, err
	}
	return amend(ctx, opts.upOptions(), func(ctx context.Context, u *up) (amendment, error) {
		if asked.route.Protocol == "" {
			return u.exposeOnNetBird(ctx, opts)
		}
		return u.exposeOnIngress(ctx, asked)
	})
}

// Exposures lists what git publishes on the private network. It writes nothing.
func Exposures(ctx context.Context, opts AmendOptions) ([]Exposure, error) {
	ctx, cancel := context.WithTimeout(ctx, opts.timeout())
	defer cancel()
	target, err := parseTarget(opts.Cluster, opts.Repository, opts.Keys, opts.Events)
	if err != nil {
		return nil, err
	}
	found, err := readSnapshot(ctx, target)
	if err != nil {
		return nil, err
	}
	t := tree.Render(found.repo.FS(), found.treeOptions(ctx))
	all := slices.Concat(netBirdExposures(t), findIngress(t).exposures())
	slices.SortFunc(all, func(a, b Exposure) int {
		return cmp.Or(strings.Compare(a.Via, b.Via), strings.Compare(a.Address, b.Address))
	})
	return all, nil
}

// exposeRequest is ExposeOptions, checked as far as that needs no git.
type exposeRequest struct {
	// route has no Protocol for NetBird. Its Host and its ports may be incomplete.
	route       manifests.Route
	service     report.Ref
	servicePort string
	remove      bool
}

func parseExposeOptions(opts ExposeOptions) (asked exposeRequest, err error) {
	asked.remove, asked.route = opts.Remove, manifests.Route{Host: opts.Host, Port: opts.Port}
	for protocol, chosen := range map[string]bool{"https": opts.Host != "", "tcp": opts.TCP, "udp": opts.UDP} {
		if chosen && asked.route.Protocol != "" {
			return asked, usage("--host, --tcp and --udp exclude each other", "run the command once for each")
		} else if chosen {
			asked.route.Protocol = protocol
		}
	}
	switch {
	case opts.Port < 0 || opts.Port > addon.MaxPort || opts.Port != 0 && !opts.TCP && !opts.UDP:
		err = report.Errorf(report.Usage, "%d is not a TCP or UDP port", opts.Port).WithHint("give --tcp or --udp a number from 1 to %d", addon.MaxPort)
	case opts.Target == "" && opts.Remove && (opts.Host != "" || opts.Port != 0):
	case opts.Target == "":
		err = usage("no Service is given", "name it as NAMESPACE/SERVICE; `pilotlight expose --help` has examples")
	case strings.Contains(opts.Target, "://") && opts.Host == "":
		err = usage("a URL can be exposed only under a name", "give one with --host")
	case strings.Contains(opts.Target, "://"):
		asked.route.To, err = addon.ParseURL(opts.Target)
	default:
		asked.service, asked.servicePort, err = parseService(opts.Target)
		asked.route.To = manifests.Backend{Namespace: asked.service.Namespace, Name: asked.service.Name}
		asked.route.To.Port, _ = strconv.Atoi(asked.servicePort) // A name is looked up later.
	}
	return asked, err
}

func serviceRef(namespace, name string) report.Ref {
	return report.Ref{Kind: "Service", Namespace: namespace, Name: name}
}
