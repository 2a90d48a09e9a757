package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

const traefikGroup = "traefik.io"

// ingress is the private ingress as git defines it.
type ingress struct {
	release *tree.Object
	// config applies the routes.
	config *tree.Kustomization
	domain string
	ports  addon.Ports
	routes []route
}

// route is one that git defines.
type route struct {
	manifests.Route
	object *tree.Object
}

func findIngress(t *tree.Tree) ingress {
	in := ingress{release: addonObject(t, privateIngress, kindHelmRelease, privateIngress)}
	certificate := addonObject(t, privateIngress, "Certificate", "private-wildcard")
	if in.release == nil || certificate == nil {
		return ingress{}
	}
	wildcard, _, _ := addon.Locate(certificate.Object, []string{"spec", "dnsNames", "0"})
	values, _ := t.Values(in.release) // The rules of `check` report values that are missing.
	in.config, in.domain, in.ports = certificate.Owner, strings.TrimPrefix(fmt.Sprint(wildcard), "*."), addon.PortsIn(values)

	externalName := func(namespace, name string) string {
		if service := t.Find("", "Service", namespace, name); service != nil {
			return text(service.Unstructured, "spec", "externalName")
		}
		return ""
	}
	for _, kind := range []string{"IngressRoute", "IngressRouteTCP", "IngressRouteUDP"} {
		for _, object := range t.OfKind(traefikGroup, kind) {
			if read, private := addon.ReadRoute(object.Unstructured, in.ports, externalName); private {
				in.routes = append(in.routes, route{read, object})
			}
		}
	}
	return in
}

// holder finds the route that has the same name or port, or gives nil.
func (in ingress) holder(wanted manifests.Route) *route {
	for _, each := range in.routes {
		if each.Protocol == wanted.Protocol && each.Host == wanted.Host && each.Port == wanted.Port {
			return &each
		}
	}
	return nil
}

// address is where a client finds a route. Every name in the domain leads to the ingress.
func (in ingress) address(r manifests.Route) string {
	if r.Host != "" {
		return "https://" + r.Host
	}
	return fmt.Sprintf("*.%s:%d/%s", in.domain, r.Port, r.Protocol)
}

func (in ingress) exposures() (all []Exposure) {
	for _, each := range in.routes {
		all = append(all, Exposure{Via: each.Protocol, Address: in.address(each.Route), Target: each.To.String(), File: each.object.File})
	}
	return all
}

func (u *up) exposeOnIngress(ctx context.Context, asked exposeRequest) (amendment, error) {
	if err := u.guardAddonBuilds(privateIngress); err != nil {
		return amendment{}, err
	}
	in := findIngress(u.draft.Tree())
	if in.release == nil {
		return amendment{}, report.Errorf(report.Refused, "this cluster has no private ingress").
			WithHint("run `pilotlight add private-ingress --domain DOMAIN` first")
	}
	wanted := asked.route
	var hostErr, backendErr error
	if wanted.Host != "" {
		wanted.Host, hostErr = addon.Host(wanted.Host, in.domain)
	}
	// What is removed may lead to a Service that is gone, unless its port has to be looked up.
	if wanted.To.Scheme == "" && (!asked.remove || asked.servicePort != "" && wanted.To.Port == 0) {
		wanted.To.Port, backendErr = u.backendPort(ctx, asked)
	}
	err := errors.Join(hostErr, backendErr)
	switch {
	case err != nil:
	case asked.remove:
		err = u.removeRoutes(in, wanted)
	default:
		err = u.addRoute(in, wanted)
	}
	return u.awaitAddon(privateIngress), err
}

func (u *up) backendPort(ctx context.Context, asked exposeRequest) (int, error) {
	service, err := u.findService(ctx, asked.service)
	if err != nil {
		return 0, err
	}
	if asked.route.Protocol == "udp" {
		return addon.ServicePort(service, asked.servicePort, "UDP")
	}
	return addon.ServicePort(service, asked.servicePort, "TCP")
}

func (u *up) addRoute(in ingress, wanted manifests.Route) error {
	if wanted.Host == "" && wanted.Port == 0 {
		wanted.Port = in.ports.NextFree()
		if i := slices.IndexFunc(in.routes, func(r route) bool { return r.Protocol == wanted.Protocol && r.To == wanted.To }); i >= 0 {
			wanted.Port = in.routes[i].Port
		}
	}
	address := in.address(wanted)
	u.draft.Because("Expose " + wanted.To.String() + " at " + address)
	err := u.settleBy(func() error { return u.writeRoute(in, wanted) }, func() []conflict {
		if held := findIngress(u.draft.Tree()).holder(wanted); held != nil && held.To != wanted.To {
			return []conflict{{what: "the target of " + address, given: wanted.To.String(), inGit: held.To.String(), object: held.object}}
		}
		return nil
	})
	if err == nil {
		u.say(report.Info, "%s leads to %s", address, wanted.To)
	}
	return err
}

func (u *up) writeRoute(in ingress, wanted manifests.Route) error {
	after, err := wanted.Render()
	if err != nil {
		return err
	}
	if held := in.holder(wanted); held != nil {
		before, err := held.Render()
		return errors.Join(err, u.revise(in.config, before, after))
	}
	if wanted.Host != "" {
		err = guardHost(u.draft.Tree(), wanted.Host)
	} else if holder := in.ports.Holder(wanted.Protocol, wanted.Port); holder == "" {
		err = u.draft.Set(in.release, entryPointField(wanted), in.ports.Open(wanted.Protocol, wanted.Port))
	} else if holder != wanted.Name() {
		err = report.Errorf(report.Refused, "the port %d/%s is taken by the entry point %s, in %s", wanted.Port, wanted.Protocol, holder, in.release.File).
			WithHint("choose another, or give --%s alone for the next free one", wanted.Protocol)
	}
	if err != nil {
		return err
	}
	return u.revise(in.config, nil, after)
}

func entryPointField(r manifests.Route) []string {
	return []string{"spec", "values", "ports", r.Name()}
}

// guardHost refuses a name that an Ingress has: on the private class the two
// would compete, and on any other the name answers on the LAN.
func guardHost(t *tree.Tree, host string) error {
	for _, other := range t.OfKind("networking.k8s.io", "Ingress") {
		for _, rule := range entries(other.Unstructured, "spec", "rules") {
			if text(rule, "host") == host {
				return report.Errorf(report.Refused, "the host %s is taken by %s, in %s", host, other.Ref(), other.File).WithHint("choose another name with --host")
			}
		}
	}
	return nil
}

// removeRoutes takes back those that agree with all that wanted says.
func (u *up) removeRoutes(in ingress, wanted manifests.Route) error {
	var errs []error
	for _, each := range in.routes {
		if each.Protocol != wanted.Protocol || each.Host != wanted.Host || wanted.Port != 0 && each.Port != wanted.Port {
			continue
		}
		to := each.To
		if wanted.To.Port == 0 {
			to.Port = 0
		}
		switch {
		case wanted.To.Name == "" || to == wanted.To:
			errs = append(errs, u.removeRoute(in, each))
		case wanted.Host != "" || wanted.Port != 0:
			return report.Errorf(report.Refused, "%s leads to %s, not to the given target", in.address(each.Route), each.To).
				WithHint("leave the target out to remove it all the same")
		}
	}
	if len(errs) == 0 {
		u.warn("git exposes nothing of the kind, so there is nothing to remove", "`pilotlight expose --list` shows what it does")
	}
	return errors.Join(errs...)
}

func (u *up) removeRoute(in ingress, r route) error {
	files, err := r.Render()
	if err != nil {
		return err
	}
	if u.inTree(objectsIn(files[0])[0]) == nil {
		return report.Errorf(report.Refused, "%s was written by hand, in %s", in.address(r.Route), r.object.File).WithHint("remove it there")
	}
	u.draft.Because("Stop exposing " + r.To.String() + " at " + in.address(r.Route))
	if r.Host == "" {
		err = u.draft.Unset(in.release, entryPointField(r.Route))
	}
	return errors.Join(err, u.revise(in.config, files, nil))
}
