package ingress

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// maxHostLabel leaves room for a prefix in the name of a Service.
const maxHostLabel = 58

// Host gives the full name for one label, or for a name directly under domain.
// The wildcard certificate covers no other.
func Host(raw, domain string) (string, error) {
	label, _ := strings.CutSuffix(strings.TrimSuffix(strings.ToLower(raw), "."), "."+domain)
	if _, err := addon.Label(label); err != nil || len(label) > maxHostLabel {
		return "", report.Errorf(report.Usage, "--host %q is not a name that the certificate for *.%s covers", raw, domain).
			WithHint("give one label of at most %d letters, digits and hyphens, such as grafana or grafana.%s", maxHostLabel, domain)
	}
	return label + "." + domain, nil
}

// ParseURL reads the address of a server outside the cluster.
func ParseURL(raw string) (manifests.Backend, error) {
	// The address is not quoted, since it may hold a password.
	fault := report.Errorf(report.Usage, "the target is not a URL of a host alone").
		WithHint("give a scheme, a name or an IPv4 address, and perhaps a port, such as http://192.168.1.20:8080")
	parsed, err := url.Parse(raw)
	if err != nil || parsed.User != nil || strings.TrimPrefix(parsed.Path, "/")+parsed.RawQuery+parsed.Fragment != "" {
		return manifests.Backend{}, fault
	}
	backend := manifests.Backend{Scheme: parsed.Scheme}
	backend.Name, err = addon.Domain(parsed.Hostname())
	usual, known := map[string]int{"http": 80, "https": 443}[parsed.Scheme]
	if backend.Port = usual; parsed.Port() != "" {
		backend.Port, _ = strconv.Atoi(parsed.Port()) // Zero is refused below.
	}
	if err != nil || !known || backend.Port < 1 || backend.Port > MaxPort {
		return manifests.Backend{}, fault
	}
	return backend, nil
}

// ServicePort gives the number of the port that wanted names or numbers or, if
// wanted is empty, of the Service's only port for the protocol, TCP or UDP.
func ServicePort(service *unstructured.Unstructured, wanted, protocol string) (int, error) {
	var all []string
	var fitting []int
	for _, port := range nested.Maps(service, "spec", "ports") {
		number, own := int(nested.Int(port, "port")), cmp.Or(nested.Text(port, "protocol"), "TCP")
		all = append(all, strings.TrimSpace("it has "+strconv.Itoa(number)+"/"+own+" "+nested.Text(port, "name")))
		if own == protocol && slices.Contains([]string{"", nested.Text(port, "name"), strconv.Itoa(number)}, wanted) {
			fitting = append(fitting, number)
		}
	}
	name := service.GetNamespace() + "/" + service.GetName()
	switch len(fitting) {
	case 1:
		return fitting[0], nil
	case 0:
		return 0, report.Errorf(report.Refused, "the Service %s has no %s", name, strings.TrimSpace(protocol+" port "+wanted)).
			WithDetails(all...).WithHint("name one of its ports as %s:PORT, with the flag for its protocol", name)
	}
	return 0, report.Errorf(report.Usage, "the Service %s has several %s ports", name, protocol).WithDetails(all...).WithHint("choose one as %s:PORT", name)
}

var hostRule = regexp.MustCompile("Host\\(`([^`]+)`\\)")

// ReadRoute reads one of Traefik's routes of the private class. externalName
// gives the host that a Service stands for, or "".
func ReadRoute(object *unstructured.Unstructured, ports Ports, externalName func(namespace, name string) string) (manifests.Route, bool) {
	if object.GetAnnotations()["kubernetes.io/ingress.class"] != PrivateClass {
		return manifests.Route{}, false
	}
	service := nested.Map(object, "spec", "routes", "0", "services", "0")
	route := manifests.Route{To: manifests.Backend{Namespace: cmp.Or(nested.Text(service, "namespace"), object.GetNamespace()), Name: nested.Text(service, "name"), Port: int(nested.Int(service, "port"))}}
	if host, scheme := externalName(route.To.Namespace, route.To.Name), nested.Text(service, "scheme"); host != "" && scheme != "" {
		route.To = manifests.Backend{Scheme: scheme, Name: host, Port: route.To.Port}
	}
	if host := hostRule.FindStringSubmatch(nested.Text(object.Object, "spec", "routes", "0", "match")); host != nil {
		route.Protocol, route.Host = "https", host[1]
		return route, true
	}
	entry, found := ports[nested.Text(object.Object, "spec", "entryPoints", "0")]
	route.Protocol, route.Port = entry.Protocol, entry.Exposed
	return route, found && object.GetKind() != "IngressRoute"
}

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
	in.config, in.domain, in.ports = certificate.Owner, strings.TrimPrefix(wildcard, "*."), portsIn(values)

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
