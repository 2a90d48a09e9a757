package bootstrap

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/client/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// exposeOnNetBird publishes the Service that opts.Target names, or takes it back.
// Each has a Kustomization of its own, so that one whose namespace is late holds
// up neither the others nor the router.
func (u *up) exposeOnNetBird(ctx context.Context, opts ExposeOptions) (amendment, error) {
	service, port, err := parseService(opts.Target)
	switch {
	case err != nil:
		return amendment{}, err
	case port != "":
		return amendment{}, usage("NetBird publishes all of a Service's ports, and cannot pick one",
			"leave the port out, or publish that one on the private ingress with --host, --tcp or --udp")
	case opts.Remove:
		return amendment{}, u.withdrawFromNetBird(service)
	}
	network, found := findNetBirdNetwork(u.draft.Tree())
	if !found || len(network.AllowGroups) == 0 {
		return amendment{}, report.Errorf(report.Refused, "git has no NetBird network, with groups that may connect, to publish the Service on").
			WithHint("run `pilotlight add netbird --netbird-zone DOMAIN --netbird-allow-group GROUP` first, or use the private ingress with --host")
	}
	if findNetBirdResource(u.draft.Tree(), service) == nil {
		if err := u.publishOnNetBird(ctx, network, service); err != nil {
			return amendment{}, err
		}
	}
	u.say(report.Info, "the NetBird peers of %s reach it as %s", strings.Join(network.AllowGroups, ", "), netbird.Host(service.Namespace, service.Name, network.Zone))
	return u.awaitAddon(netBirdAddonFor(service)), nil
}

func (u *up) publishOnNetBird(ctx context.Context, network netBirdNetwork, ref report.Ref) error {
	service, err := u.findService(ctx, ref)
	if err != nil {
		return err
	}
	if err := guardClusterIP(ref, service); err != nil {
		return err
	}
	file, err := network.Resource(ref.Namespace, ref.Name)
	if err != nil {
		return err
	}
	after := []*tree.Kustomization{network.router.Owner}
	if maker := namespaceMaker(u.draft.Tree(), ref.Namespace); maker != nil {
		after = append(after, maker)
	}
	u.draft.Because("Publish " + ref.String() + " on NetBird")
	return u.writeNetBirdObjects(netBirdAddonFor(ref), []manifests.File{file}, after...)
}

func guardClusterIP(ref report.Ref, service *unstructured.Unstructured) error {
	fault := "is of the type " + text(service, "spec", "type")
	switch {
	case text(service, "spec", "clusterIP") == "None":
		fault = "is headless"
	case cmp.Or(text(service, "spec", "type"), "ClusterIP") == "ClusterIP":
		return nil
	}
	return report.Errorf(report.Refused, "the %s %s, and the NetBird operator publishes only a plain ClusterIP Service", ref, fault).
		WithHint("commit a ClusterIP Service with the same selector, and expose that")
}

// namespaceMaker finds the Kustomization that brings a namespace, itself or by a release.
func namespaceMaker(t *tree.Tree, name string) *tree.Kustomization {
	if namespace := t.Find("", kindNamespace, "", name); namespace != nil {
		return namespace.Owner
	}
	for _, release := range t.OfKind(tree.HelmGroup, kindHelmRelease) {
		creates, _, _ := unstructured.NestedBool(release.Object, "spec", "install", "createNamespace")
		if creates && t.Release(release).TargetNamespace == name {
			return release.Owner
		}
	}
	return nil
}

// netBirdAddonFor names a Service's folder and Kustomization. Flux puts that name in a label.
func netBirdAddonFor(service report.Ref) string {
	name := "netbird." + service.Namespace + "." + service.Name
	if len(name) > validation.LabelValueMaxLength {
		sum := sha256.Sum256([]byte(name))
		return fmt.Sprintf("%.55s%x", name, sum[:4])
	}
	return name
}

func (u *up) withdrawFromNetBird(service report.Ref) error {
	resource := findNetBirdResource(u.draft.Tree(), service)
	if resource == nil {
		u.say(report.Info, "git does not publish the %s on NetBird", service)
		return nil
	}
	owner := resource.Owner
	dir := path.Dir(owner.Definition.File)
	if path.Base(dir) != netBirdAddonFor(service) || len(owner.Objects) > 1 || len(u.draft.Files(dir)) > netBirdAddonFiles {
		return report.Errorf(report.Refused, "the %s is published by %s, which does not stand alone in a folder of `pilotlight expose`", service, resource.File).
			WithHint("remove the NetworkResource from git by hand")
	}
	u.draft.Because("Take " + service.String() + " off NetBird")
	return u.draft.WithdrawFolder(dir)
}

// netBirdAddonFiles counts a Service's files: its Kustomization, its resource,
// and a kustomization.yaml beside each.
const netBirdAddonFiles = 4

func publishedBy(resource *tree.Object) report.Ref {
	return serviceRef(resource.GetNamespace(), text(resource.Unstructured, "spec", "serviceRef", "name"))
}

func findNetBirdResource(t *tree.Tree, service report.Ref) *tree.Object {
	resources := t.OfKind(netBirdGroup, kindNetworkResource)
	if i := slices.IndexFunc(resources, func(r *tree.Object) bool { return publishedBy(r) == service }); i >= 0 {
		return resources[i]
	}
	return nil
}

// netBirdExposures lists what git publishes on NetBird, also by hand.
func netBirdExposures(t *tree.Tree) []Exposure {
	var all []Exposure
	for _, resource := range t.OfKind(netBirdGroup, kindNetworkResource) {
		service, ref := publishedBy(resource), []string{"spec", "networkRouterRef"}
		exposure := Exposure{Via: "netbird", Target: service.Namespace + "/" + service.Name, File: resource.File}
		namespace, name := text(resource.Unstructured, append(ref, "namespace")...), text(resource.Unstructured, append(ref, "name")...)
		if router := t.Find(netBirdGroup, kindNetworkRouter, namespace, name); router != nil {
			exposure.Address = netbird.Host(service.Namespace, service.Name, text(router.Unstructured, "spec", "dnsZoneRef", "name"))
		}
		all = append(all, exposure)
	}
	return all
}
