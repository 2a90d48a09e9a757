// Package ingress is the add-on private-ingress: a second Traefik that only the
// private network reaches, and the routes that `expose` gives it.
package ingress

import (
	"context"
	"embed"
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/certmanager"
)

const (
	name            = "private-ingress"
	defaultReplicas = 3
)

//go:embed addon.yaml app config
var files embed.FS

var privateClass = report.Ref{Kind: "IngressClass", Name: PrivateClass}

type privateIngress struct{ addon.Templates }

// New gives the add-on.
func New() addon.Addon { return privateIngress{addon.Load(name, files)} }

func (privateIngress) Define(ctx context.Context, e *addon.Edit) error {
	return e.FromTemplates(ctx, fit)
}

func (privateIngress) Plan(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	return planShield(ctx, s)
}

// usesClass matches an Ingress or a route of the private class, and the values of a chart that makes one.
var usesClass = regexp.MustCompile(`(?i)(className|ingress\.?class): ` + PrivateClass + `\n`)

func (privateIngress) Remove(_ context.Context, r *addon.Removal) error {
	r.Mention = usesClass
	return nil
}

func fit(ctx context.Context, e *addon.Edit) error {
	if !e.Present && e.Values["replicas"] == "" {
		nodes, err := e.Cluster.List(ctx, "v1", "Node", "")
		if err != nil {
			return err
		}
		e.Values["replicas"] = strconv.Itoa(max(1, min(defaultReplicas, len(nodes))))
	}
	return errors.Join(
		checkClassIsFree(ctx, e), checkDomain(e), chooseIssuer(e),
		checkAddressPool(ctx, e), checkClusterIP(ctx, e),
		shieldK3sTraefik(ctx, e), checkOtherTraefiks(e),
	)
}

func checkClassIsFree(ctx context.Context, e *addon.Edit) error {
	if e.Present {
		return nil
	}
	class, err := e.Cluster.Get(ctx, "networking.k8s.io/v1", privateClass)
	if class != nil && class.GetAnnotations()["meta.helm.sh/release-name"] != name ||
		e.Tree().Find("networking.k8s.io", privateClass.Kind, "", PrivateClass) != nil {
		return report.Errorf(report.Refused, "there is an IngressClass %s already", PrivateClass).WithHint("keep using that ingress, or rename its class")
	}
	return err
}

// checkDomain refuses to leave hosts behind that the certificate no longer covers.
func checkDomain(e *addon.Edit) error {
	if !e.Present || !e.Differs("domain") {
		return nil
	}
	var stranded []string
	for _, route := range find(e.Tree()).routes {
		if strings.HasSuffix(route.Host, "."+e.InGit["domain"]) {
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
func chooseIssuer(e *addon.Edit) error {
	if e.Present && !e.Differs("issuer") {
		return nil
	}
	issuers := certmanager.Issuers(e.Tree())
	names := sets.Map(issuers, (*tree.Object).GetName)
	switch {
	case e.Values["issuer"] != "":
	case slices.Contains(names, "acme"):
		e.Values["issuer"] = "acme"
	case len(names) == 1:
		e.Values["issuer"] = names[0]
	default:
		return report.Errorf(report.Usage, "git defines %d ClusterIssuers", len(names)).WithDetails(names...).
			WithHint("name one that can sign a wildcard with --issuer")
	}
	i := slices.Index(names, e.Values["issuer"])
	if i < 0 {
		return report.Errorf(report.Refused, "git defines no ClusterIssuer %s", e.Values["issuer"]).
			WithHint("choose among %s, or add one with `pilotlight add cert-manager`", strings.Join(names, ", "))
	}
	e.Needs["config"] = append(e.Needs["config"], issuers[i])
	if certmanager.IsUsersOwn(e.Tree()) {
		e.Needs["config"] = append(e.Needs["config"], certmanager.Find(e.Tree()).Object)
	}
	return nil
}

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
