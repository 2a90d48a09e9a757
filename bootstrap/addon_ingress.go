package bootstrap

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
)

const defaultIngressReplicas = 3

func (u *up) fitPrivateIngress(ctx context.Context, e *addonEdit) error {
	if !e.present && e.values["replicas"] == "" {
		nodes, err := u.cluster.List(ctx, "v1", "Node", "")
		if err != nil {
			return err
		}
		e.values["replicas"] = strconv.Itoa(max(1, min(defaultIngressReplicas, len(nodes))))
	}
	return errors.Join(
		u.guardPrivateClass(ctx, e), u.guardDomain(e), u.chooseIssuer(e),
		u.guardAddressPool(ctx, e), u.guardClusterIP(ctx, e),
		u.shieldK3sTraefik(ctx, e), u.guardOtherTraefiks(e),
	)
}

func (u *up) guardPrivateClass(ctx context.Context, e *addonEdit) error {
	if e.present {
		return nil
	}
	class, err := u.cluster.Get(ctx, "networking.k8s.io/v1", report.Ref{Kind: "IngressClass", Name: addon.PrivateClass})
	if class != nil && class.GetAnnotations()["meta.helm.sh/release-name"] != privateIngress ||
		u.draft.Tree().Find("networking.k8s.io", "IngressClass", "", addon.PrivateClass) != nil {
		return report.Errorf(report.Refused, "there is an IngressClass %s already", addon.PrivateClass).WithHint("keep using that ingress, or rename its class")
	}
	return err
}

// guardDomain refuses to leave hosts behind that the certificate no longer covers.
func (u *up) guardDomain(e *addonEdit) error {
	if !e.present || !e.changes("domain") {
		return nil
	}
	var stranded []string
	for _, route := range findIngress(u.draft.Tree()).routes {
		if strings.HasSuffix(route.Host, "."+e.inGit["domain"]) {
			stranded = append(stranded, route.Host+" in "+route.object.File)
		}
	}
	if len(stranded) == 0 {
		return nil
	}
	return report.Errorf(report.Refused, "the certificate for the new domain would not cover the hosts that are exposed").
		WithDetails(stranded...).WithHint("rename them in those files, or take them back with `pilotlight expose --remove --host NAME`")
}

// chooseIssuer takes only one that git defines, since a rebuild has no other.
func (u *up) chooseIssuer(e *addonEdit) error {
	if e.present && !e.changes("issuer") {
		return nil
	}
	issuers := clusterIssuers(u.draft.Tree())
	var names []string
	for _, issuer := range issuers {
		names = append(names, issuer.GetName())
	}
	switch {
	case e.values["issuer"] != "":
	case slices.Contains(names, "acme"):
		e.values["issuer"] = "acme"
	case len(names) == 1:
		e.values["issuer"] = names[0]
	default:
		return report.Errorf(report.Usage, "git defines %d ClusterIssuers", len(names)).WithDetails(names...).
			WithHint("name one that can sign a wildcard with --issuer")
	}
	i := slices.Index(names, e.values["issuer"])
	if i < 0 {
		return report.Errorf(report.Refused, "git defines no ClusterIssuer %s", e.values["issuer"]).
			WithHint("choose among %s, or add one with `pilotlight add cert-manager`", strings.Join(names, ", "))
	}
	e.needs["config"] = append(e.needs["config"], issuers[i])
	if install := findCertManager(u.draft.Tree()); install != nil && u.hasOwn(certManager) {
		e.needs["config"] = append(e.needs["config"], install.Object)
	}
	return nil
}

func (u *up) guardAddressPool(ctx context.Context, e *addonEdit) error {
	if !e.changes("address-pool") {
		return nil
	}
	if runs, err := u.runsServiceLB(ctx); err != nil {
		return err
	} else if runs {
		return report.Errorf(report.Refused, "the ServiceLB of k3s would publish the private ingress on every node's ports 80 and 443").
			WithHint("leave out --address-pool, or start k3s with --disable=servicelb, as MetalLB requires")
	}
	pool, inGit := e.values["address-pool"], u.draft.Tree().OfKind("metallb.io", "IPAddressPool")
	live, err := u.cluster.List(ctx, "metallb.io/v1beta1", "IPAddressPool", "")
	if err != nil {
		return err
	}
	var others []string
	for i, each := range slices.Concat(plain(inGit), pointersTo(live)) {
		if each.GetName() != pool {
			others = union(others, []string{"there is " + each.GetName()})
			continue
		}
		if i < len(inGit) {
			e.needs["app"] = []*tree.Object{inGit[i]}
		}
		u.warn("the private ingress answers wherever MetalLB announces the pool "+pool, "see that no L2Advertisement or BGPAdvertisement puts it on the LAN")
		return nil
	}
	return report.Errorf(report.Refused, "neither git nor the cluster has the MetalLB address pool %s", pool).
		WithDetails(others...).WithHint("commit the IPAddressPool first, or leave out --address-pool")
}

// runsServiceLB looks for its DaemonSets, and for a k3s server that was not told to leave it out.
func (u *up) runsServiceLB(ctx context.Context) (bool, error) {
	sets, setsErr := u.cluster.List(ctx, "apps/v1", "DaemonSet", "kube-system")
	nodes, nodesErr := u.cluster.List(ctx, "v1", "Node", "")
	runs := false
	for _, set := range sets {
		runs = runs || strings.HasPrefix(set.GetName(), "svclb-")
	}
	for _, node := range nodes {
		args := node.GetAnnotations()["k3s.io/node-args"]
		runs = runs || strings.HasPrefix(args, `["server"`) && !strings.Contains(args, "servicelb")
	}
	return runs, errors.Join(setsErr, nodesErr)
}

// guardClusterIP refuses an address that the Service could not get.
func (u *up) guardClusterIP(ctx context.Context, e *addonEdit) error {
	if !e.changes("cluster-ip") {
		return nil
	}
	address := e.values["cluster-ip"]
	services, servicesErr := u.cluster.List(ctx, "v1", "Service", "")
	for _, service := range pointersTo(services) {
		ref, has := kube.RefOf(service), text(service, "spec", "clusterIP")
		switch own := ref == serviceRef(privateIngress, privateIngress); {
		case own && has != address:
			return report.Errorf(report.Refused, "%s has the address %s, and a Service cannot change its address", ref, has).
				WithHint("fix it at that one with --cluster-ip %s, or delete the Service first", has)
		case !own && has == address:
			return report.Errorf(report.Refused, "%s has the address %s already", ref, address).WithHint("give another with --cluster-ip")
		}
	}
	ranges, rangesErr := u.cluster.List(ctx, "networking.k8s.io/v1", "ServiceCIDR", "")
	var all []string
	for _, each := range ranges {
		cidrs, _, _ := unstructured.NestedStringSlice(each.Object, "spec", "cidrs")
		all = append(all, cidrs...)
	}
	if len(all) > 0 && !slices.ContainsFunc(all, func(cidr string) bool {
		prefix, err := netip.ParsePrefix(cidr)
		return err == nil && prefix.Contains(netip.MustParseAddr(address))
	}) {
		return report.Errorf(report.Refused, "--cluster-ip %s is not an address for Services", address).WithHint("give one in %s", strings.Join(all, " or "))
	}
	return errors.Join(servicesErr, rangesErr)
}
