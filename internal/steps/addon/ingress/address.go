package ingress

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
)

func checkAddressPool(ctx context.Context, e *addon.Edit) error {
	if !e.Differs("address-pool") {
		return nil
	}
	if runs, err := runsServiceLB(ctx, e.Cluster); err != nil {
		return err
	} else if runs {
		return report.Errorf(report.Refused, "the ServiceLB of k3s would publish the private ingress on every node's ports 80 and 443").
			WithHint("leave out --address-pool, or start k3s with --disable=servicelb, as MetalLB requires")
	}

	pool, inGit := e.Values["address-pool"], e.Tree().OfKind("metallb.io", "IPAddressPool")
	present, err := e.Cluster.List(ctx, "metallb.io/v1beta1", "IPAddressPool", "")
	if err != nil {
		return err
	}
	var others []string
	for i, each := range slices.Concat(tree.Unwrap(inGit...), present) {
		if each.GetName() != pool {
			others = sets.Add(others, "there is "+each.GetName())
			continue
		}
		if i < len(inGit) {
			e.Needs["app"] = []*tree.Object{inGit[i]}
		}
		e.Warn("the private ingress answers wherever MetalLB announces the pool "+pool, "see that no L2Advertisement or BGPAdvertisement puts it on the LAN")
		return nil
	}
	return report.Errorf(report.Refused, "neither git nor the cluster has the MetalLB address pool %s", pool).
		WithDetails(others...).WithHint("commit the IPAddressPool first, or leave out --address-pool")
}

// runsServiceLB looks for its DaemonSets, and for a k3s server that was not told to leave it out.
func runsServiceLB(ctx context.Context, cluster *kube.Client) (runs bool, _ error) {
	daemonSets, daemonSetsErr := cluster.List(ctx, "apps/v1", "DaemonSet", "kube-system")
	nodes, nodesErr := cluster.List(ctx, "v1", "Node", "")
	for _, each := range daemonSets {
		runs = runs || strings.HasPrefix(each.GetName(), "svclb-")
	}
	for _, node := range nodes {
		args := node.GetAnnotations()["k3s.io/node-args"]
		runs = runs || strings.HasPrefix(args, `["server"`) && !strings.Contains(args, "servicelb")
	}
	return runs, errors.Join(daemonSetsErr, nodesErr)
}

// checkClusterIP refuses an address that the Service could not get.
func checkClusterIP(ctx context.Context, e *addon.Edit) error {
	if !e.Differs("cluster-ip") {
		return nil
	}
	address := e.Values["cluster-ip"]
	services, servicesErr := e.Cluster.List(ctx, "v1", "Service", "")
	for _, service := range services {
		ref, has := kube.RefOf(service), nested.Text(service, "spec", "clusterIP")
		switch own := ref == addon.ServiceRef(name, name); {
		case own && has != address:
			return report.Errorf(report.Refused, "%s has the address %s, and a Service cannot change its address", ref, has).
				WithHint("fix it at that one with --cluster-ip %s, or delete the Service first", has)
		case !own && has == address:
			return report.Errorf(report.Refused, "%s has the address %s already", ref, address).WithHint("give another with --cluster-ip")
		}
	}

	ranges, rangesErr := e.Cluster.List(ctx, "networking.k8s.io/v1", "ServiceCIDR", "")
	var all []string
	for _, each := range ranges {
		all = append(all, nested.Texts(each, "spec", "cidrs")...)
	}
	if len(all) > 0 && !slices.ContainsFunc(all, func(cidr string) bool {
		prefix, err := netip.ParsePrefix(cidr)
		return err == nil && prefix.Contains(netip.MustParseAddr(address))
	}) {
		return report.Errorf(report.Refused, "--cluster-ip %s is not an address for Services", address).WithHint("give one in %s", strings.Join(all, " or "))
	}
	return errors.Join(servicesErr, rangesErr)
}
