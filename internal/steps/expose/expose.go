// Package expose commits a way from the private network to a Service or a URL,
// on NetBird or on the private ingress, or takes one back.
package expose

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/ingress"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Options say what to expose. With none of Host, TCP and UDP, it is published on NetBird.
type Options struct {
	Target   string
	Host     string
	TCP, UDP bool
	Port     int
	Remove   bool
}

// Wanted is Options, checked as far as that needs no git.
type Wanted struct {
	// route has no Protocol for NetBird.
	route       manifests.Route
	servicePort string
	remove      bool
}

// Parse reports the first fault of the options.
func Parse(opts Options) (w Wanted, err error) {
	w.remove, w.route = opts.Remove, manifests.Route{Host: opts.Host, Port: opts.Port}
	for protocol, chosen := range map[string]bool{"https": opts.Host != "", "tcp": opts.TCP, "udp": opts.UDP} {
		if chosen && w.route.Protocol != "" {
			return w, report.BadUsage("--host, --tcp and --udp exclude each other", "run the command once for each")
		} else if chosen {
			w.route.Protocol = protocol
		}
	}
	switch {
	case opts.Port < 0 || opts.Port > ingress.MaxPort || opts.Port != 0 && !opts.TCP && !opts.UDP:
		err = report.Errorf(report.Usage, "%d is not a TCP or UDP port", opts.Port).WithHint("give --tcp or --udp a number from 1 to %d", ingress.MaxPort)
	case opts.Target == "" && opts.Remove && (opts.Host != "" || opts.Port != 0):
	case opts.Target == "":
		err = report.BadUsage("no Service is given", "name it as NAMESPACE/SERVICE; `pilotlight expose --help` has examples")
	case strings.Contains(opts.Target, "://") && opts.Host == "":
		err = report.BadUsage("a URL can be exposed only under a name", "give one with --host")
	case strings.Contains(opts.Target, "://"):
		w.route.To, err = ingress.ParseURL(opts.Target)
	default:
		err = w.parseService(opts.Target)
	}
	return w, err
}

// parseService reads NAMESPACE/SERVICE[:PORT]. The port is a number or a name.
func (w *Wanted) parseService(target string) error {
	address, port, _ := strings.Cut(target, ":")
	namespace, name, _ := strings.Cut(address, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Label(name)) > 0 {
		// It is not quoted, since it may be a URL with a password.
		return report.BadUsage("the target does not name a Service", "give it as NAMESPACE/SERVICE or NAMESPACE/SERVICE:PORT, such as monitoring/grafana")
	}
	if port != "" && w.route.Protocol == "" {
		return report.BadUsage("NetBird publishes all of a Service's ports, and cannot pick one",
			"leave the port out, or publish that one on the private ingress with --host, --tcp or --udp")
	}
	w.servicePort, w.route.To = port, manifests.Backend{Namespace: namespace, Name: name}
	w.route.To.Port, _ = strconv.Atoi(port) // A name is looked up later.
	return nil
}

// Step edits the add-on that does the exposing.
func (w Wanted) Step(addons addon.Context) pipeline.Step {
	return pipeline.Funcs{Edits: func(ctx context.Context, editor pipeline.Editor) error {
		e, service := addon.Editor{Editor: editor, Context: addons}, addon.ServiceRef(w.route.To.Namespace, w.route.To.Name)
		switch {
		case w.route.Protocol != "":
			return ingress.Expose(ctx, e, w.route, w.servicePort, w.remove)
		case w.remove:
			return netbird.Withdraw(e, service)
		}
		return netbird.Expose(ctx, e, service)
	}}
}

// List gives all that git publishes, sorted.
func List(t *tree.Tree) []report.Exposure {
	all := slices.Concat(netbird.Exposures(t), ingress.Exposures(t))
	slices.SortFunc(all, func(a, b report.Exposure) int {
		return cmp.Or(strings.Compare(a.Via, b.Via), strings.Compare(a.Address, b.Address))
	})
	return all
}
