package ingress

import (
	"context"
	"errors"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Expose commits a route, or with remove takes back those that agree with it.
// Its Host and its ports may be incomplete. servicePort is a number, a name or empty.
func Expose(ctx context.Context, e addon.Editor, wanted manifests.Route, servicePort string, remove bool) error {
	if err := e.CheckBuilds(name); err != nil {
		return err
	}
	in := find(e.Tree())
	if in.release == nil {
		return report.Errorf(report.Refused, "this cluster has no private ingress").
			WithHint("run `pilotlight add private-ingress --domain DOMAIN` first")
	}
	e.Await(name)

	var hostErr, backendErr error
	if wanted.Host != "" {
		wanted.Host, hostErr = Host(wanted.Host, in.domain)
	}
	// What is removed may lead to a Service that is gone, unless its port has to be looked up.
	if wanted.To.Scheme == "" && (!remove || servicePort != "" && wanted.To.Port == 0) {
		wanted.To.Port, backendErr = backendPort(ctx, e, wanted, servicePort)
	}
	switch err := errors.Join(hostErr, backendErr); {
	case err != nil:
		return err
	case remove:
		return in.removeRoutes(e, wanted)
	}
	return in.addRoute(e, wanted)
}

func backendPort(ctx context.Context, e addon.Editor, wanted manifests.Route, servicePort string) (int, error) {
	service, err := e.FindService(ctx, addon.ServiceRef(wanted.To.Namespace, wanted.To.Name))
	if err != nil {
		return 0, err
	}
	if wanted.Protocol == "udp" {
		return ServicePort(service, servicePort, "UDP")
	}
	return ServicePort(service, servicePort, "TCP")
}

func (in inGit) addRoute(e addon.Editor, wanted manifests.Route) error {
	if wanted.Host == "" && wanted.Port == 0 {
		wanted.Port = in.ports.NextFree()
		if i := slices.IndexFunc(in.routes, func(r route) bool { return r.Protocol == wanted.Protocol && r.To == wanted.To }); i >= 0 {
			wanted.Port = in.routes[i].Port
		}
	}
	address := in.address(wanted)
	e.Draft.Because("Expose " + wanted.To.String() + " at " + address)
	err := conflict.SettleByOneEdit(e.Draft, e.Update, func() error { return in.writeRoute(e, wanted) }, func() []conflict.Conflict {
		if held := find(e.Tree()).holder(wanted); held != nil && held.To != wanted.To {
			return []conflict.Conflict{{What: "the target of " + address, Given: wanted.To.String(), InGit: held.To.String(), Object: held.object}}
		}
		return nil
	})
	if err == nil {
		e.Say(report.Info, "%s leads to %s", address, wanted.To)
	}
	return err
}

func (in inGit) writeRoute(e addon.Editor, wanted manifests.Route) error {
	after, err := wanted.Render()
	if err != nil {
		return err
	}
	if held := in.holder(wanted); held != nil {
		before, err := held.Render()
		return errors.Join(err, e.Revise(in.config, before, after))
	}
	if wanted.Host != "" {
		err = checkHostIsFree(e.Tree(), wanted.Host)
	} else if holder := in.ports.Holder(wanted.Protocol, wanted.Port); holder == "" {
		err = e.Draft.Set(in.release, entryPointField(wanted), in.ports.Open(wanted.Protocol, wanted.Port))
	} else if holder != wanted.Name() {
		err = report.Errorf(report.Refused, "the port %d/%s is taken by the entry point %s, in %s", wanted.Port, wanted.Protocol, holder, in.release.File).
			WithHint("choose another, or give --%s alone for the next free one", wanted.Protocol)
	}
	if err != nil {
		return err
	}
	return e.Revise(in.config, nil, after)
}

func entryPointField(r manifests.Route) []string {
	return []string{"spec", "values", "ports", r.Name()}
}

// checkHostIsFree refuses a name that an Ingress has: on the private class the
// two would compete, and on any other the name answers on the LAN.
func checkHostIsFree(t *tree.Tree, host string) error {
	for _, other := range t.OfKind("networking.k8s.io", "Ingress") {
		for _, rule := range nested.Maps(other.Unstructured, "spec", "rules") {
			if nested.Text(rule, "host") == host {
				return report.Errorf(report.Refused, "the host %s is taken by %s, in %s", host, other.Ref(), other.File).WithHint("choose another name with --host")
			}
		}
	}
	return nil
}

// removeRoutes takes back those that agree with all that wanted says.
func (in inGit) removeRoutes(e addon.Editor, wanted manifests.Route) error {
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
			errs = append(errs, in.removeRoute(e, each))
		case wanted.Host != "" || wanted.Port != 0:
			return report.Errorf(report.Refused, "%s leads to %s, not to the given target", in.address(each.Route), each.To).
				WithHint("leave the target out to remove it all the same")
		}
	}
	if len(errs) == 0 {
		e.Warn("git exposes nothing of the kind, so there is nothing to remove", "`pilotlight expose --list` shows what it does")
	}
	return errors.Join(errs...)
}

func (in inGit) removeRoute(e addon.Editor, r route) error {
	rendered, err := r.Render()
	if err != nil {
		return err
	}
	if e.Tree().Counterpart(addon.ObjectsIn(rendered[0])[0]) == nil {
		return report.Errorf(report.Refused, "%s was written by hand, in %s", in.address(r.Route), r.object.File).WithHint("remove it there")
	}
	e.Draft.Because("Stop exposing " + r.To.String() + " at " + in.address(r.Route))
	if r.Host == "" {
		err = e.Draft.Unset(in.release, entryPointField(r.Route))
	}
	return errors.Join(err, e.Revise(in.config, rendered, nil))
}
