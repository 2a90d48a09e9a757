package ingress

import (
	"fmt"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// inGit is the private ingress as git defines it. It has no release if there is none.
type inGit struct {
	release *tree.Object
	// config applies the routes.
	config *tree.Kustomization
	domain string
	ports  Ports
	routes []route
}

// route is one that git defines.
type route struct {
	manifests.Route
	object *tree.Object
}

func find(t *tree.Tree) inGit {
	in := inGit{release: addon.Object(t, name, flux.HelmRelease, name)}
	certificate := addon.Object(t, name, "Certificate", "private-wildcard")
	if in.release == nil || certificate == nil {
		return inGit{}
	}
	wildcard := nested.Text(certificate.Object, "spec", "dnsNames", "0")
	values, _ := t.Values(in.release) // The rules of `check` report values that are missing.
	in.config, in.domain, in.ports = certificate.Owner, strings.TrimPrefix(wildcard, "*."), PortsIn(values)

	externalName := func(namespace, name string) string {
		if service := t.Find("", "Service", namespace, name); service != nil {
			return nested.Text(service.Unstructured, "spec", "externalName")
		}
		return ""
	}
	for _, kind := range []string{"IngressRoute", "IngressRouteTCP", "IngressRouteUDP"} {
		for _, object := range t.OfKind("traefik.io", kind) {
			if read, private := ReadRoute(object.Unstructured, in.ports, externalName); private {
				in.routes = append(in.routes, route{read, object})
			}
		}
	}
	return in
}

// holder finds the route that has the same name or port, or gives nil.
func (in inGit) holder(wanted manifests.Route) *route {
	for _, each := range in.routes {
		if each.Protocol == wanted.Protocol && each.Host == wanted.Host && each.Port == wanted.Port {
			return &each
		}
	}
	return nil
}

// address is where a client finds a route. Every name in the domain leads to the ingress.
func (in inGit) address(r manifests.Route) string {
	if r.Host != "" {
		return "https://" + r.Host
	}
	return fmt.Sprintf("*.%s:%d/%s", in.domain, r.Port, r.Protocol)
}

// Exposures lists the routes that git defines.
func Exposures(t *tree.Tree) (all []report.Exposure) {
	in := find(t)
	for _, each := range in.routes {
		all = append(all, report.Exposure{Via: each.Protocol, Address: in.address(each.Route), Target: each.To.String(), File: each.object.File})
	}
	return all
}
