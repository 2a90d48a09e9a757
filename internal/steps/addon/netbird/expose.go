package netbird

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	netbirdapi "github.com/pilotlight-sh/pilotlight/internal/client/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// filesOfAService counts its Kustomization, its resource, and a kustomization.yaml beside each.
const filesOfAService = 4

// Expose publishes a Service. Each has a Kustomization of its own, so that one
// whose namespace is late holds up neither the others nor the router.
func Expose(ctx context.Context, e addon.Editor, service report.Ref) error {
	n, found := findNetwork(e.Tree())
	if !found || len(n.AllowGroups) == 0 {
		return report.Errorf(report.Refused, "git has no NetBird network, with groups that may connect, to publish the Service on").
			WithHint("run `pilotlight add netbird --netbird-zone DOMAIN --netbird-allow-group GROUP` first, or use the private ingress with --host")
	}
	if findResource(e.Tree(), service) == nil {
		if err := addResource(ctx, e, n, service); err != nil {
			return err
		}
	}
	e.Say(report.Info, "the NetBird peers of %s reach it as %s", strings.Join(n.AllowGroups, ", "), netbirdapi.Host(service.Namespace, service.Name, n.Zone))
	e.Await(addonFor(service))
	return nil
}

func addResource(ctx context.Context, e addon.Editor, n network, ref report.Ref) error {
	service, err := e.FindService(ctx, ref)
	if err != nil {
		return err
	}
	if err := checkIsClusterIP(ref, service); err != nil {
		return err
	}
	file, err := n.Resource(ref.Namespace, ref.Name)
	if err != nil {
		return err
	}
	after := []*tree.Kustomization{n.router.Owner}
	if maker := e.Tree().NamespaceMaker(ref.Namespace); maker != nil {
		after = append(after, maker)
	}
	e.Draft.Because("Publish " + ref.String() + " on NetBird")
	return writeObjects(e, addonFor(ref), []manifests.File{file}, after...)
}

func checkIsClusterIP(ref report.Ref, service *unstructured.Unstructured) error {
	kind := cmp.Or(nested.Text(service, "spec", "type"), "ClusterIP")
	fault := "is of the type " + kind
	if nested.Text(service, "spec", "clusterIP") == "None" {
		fault = "is headless"
	} else if kind == "ClusterIP" {
		return nil
	}
	return report.Errorf(report.Refused, "the %s %s, and the NetBird operator publishes only a plain ClusterIP Service", ref, fault).
		WithHint("commit a ClusterIP Service with the same selector, and expose that")
}

// addonFor names a Service's folder and Kustomization. Flux puts that name in a label.
func addonFor(service report.Ref) string {
	name := "netbird." + service.Namespace + "." + service.Name
	if len(name) > validation.LabelValueMaxLength {
		sum := sha256.Sum256([]byte(name))
		return fmt.Sprintf("%.55s%x", name, sum[:4])
	}
	return name
}

// Withdraw takes back what Expose has published.
func Withdraw(e addon.Editor, service report.Ref) error {
	resource := findResource(e.Tree(), service)
	if resource == nil {
		e.Say(report.Info, "git does not publish the %s on NetBird", service)
		return nil
	}
	dir := path.Dir(resource.Owner.Definition.File)
	if path.Base(dir) != addonFor(service) || len(resource.Owner.Objects) > 1 || len(e.Draft.Files(dir)) > filesOfAService {
		return report.Errorf(report.Refused, "the %s is published by %s, which does not stand alone in a folder of `pilotlight expose`", service, resource.File).
			WithHint("remove the NetworkResource from git by hand")
	}
	e.Draft.Because("Take " + service.String() + " off NetBird")
	return e.Draft.WithdrawFolder(dir)
}

func publishedBy(resource *tree.Object) report.Ref {
	return addon.ServiceRef(resource.GetNamespace(), nested.Text(resource.Unstructured, "spec", "serviceRef", "name"))
}

func findResource(t *tree.Tree, service report.Ref) *tree.Object {
	resource, _ := sets.Find(t.OfKind(group, kindResource), func(o *tree.Object) bool { return publishedBy(o) == service })
	return resource
}

// Exposures lists what git publishes on NetBird, also by hand.
func Exposures(t *tree.Tree) (all []report.Exposure) {
	for _, resource := range t.OfKind(group, kindResource) {
		service, routerRef := publishedBy(resource), nested.Map(resource.Unstructured, "spec", "networkRouterRef")
		exposure := report.Exposure{Via: Name, Target: service.Namespace + "/" + service.Name, File: resource.File}
		if router := t.Find(group, kindRouter, nested.Text(routerRef, "namespace"), nested.Text(routerRef, "name")); router != nil {
			exposure.Address = netbirdapi.Host(service.Namespace, service.Name, nested.Text(router.Unstructured, "spec", "dnsZoneRef", "name"))
		}
		all = append(all, exposure)
	}
	return all
}
