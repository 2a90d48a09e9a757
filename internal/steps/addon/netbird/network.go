package netbird

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	netbirdapi "github.com/pilotlight-sh/pilotlight/internal/client/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

const (
	// NetworkAddon is the folder of the routing peer.
	NetworkAddon = "netbird-network"

	group        = "netbird.io"
	apiVersion   = group + "/v1alpha1"
	kindRouter   = "NetworkRouter"
	kindResource = "NetworkResource"
)

var apiServer = addon.ServiceRef("default", "kubernetes")

// network is the NetworkRouter that git defines. One that was written by hand
// has no AllowGroups: its zone and its policy are the user's.
type network struct {
	manifests.NetBirdNetwork
	router *tree.Object
}

func findNetwork(t *tree.Tree) (found network, ok bool) {
	for _, router := range t.OfKind(group, kindRouter) {
		if ok && len(found.AllowGroups) > 0 {
			break
		}
		found, ok = networkOf(router), true
	}
	return found, ok
}

func networkOf(router *tree.Object) network {
	return network{router: router, NetBirdNetwork: manifests.NetBirdNetwork{
		Namespace: router.GetNamespace(), Name: router.GetName(),
		Zone:        nested.Text(router.Unstructured, "spec", "dnsZoneRef", "name"),
		AllowGroups: groupList(strings.Split(router.GetAnnotations()[manifests.NetBirdAllowGroups], ",")),
	}}
}

func (n network) inAccount() netbirdapi.Cluster {
	return netbirdapi.Cluster{Name: n.Name, Zone: n.Zone, AllowGroups: n.AllowGroups}
}

func (w Wanted) defineNetwork(e addon.Editor) error {
	present, hasOperator := findOperator(e.Tree())
	_, hasNetwork := findNetwork(e.Tree())
	switch {
	case w.Zone == "" && len(w.AllowGroups) == 0:
		if w.Prune && !hasNetwork {
			e.Warn("--netbird-prune has nothing to go by, since git defines no NetworkRouter", "leave it out")
		}
		return nil
	case !hasOperator:
		return errNoKey()
	case hasNetwork:
		return conflict.Settle(e.Draft, e.Update, func() ([]conflict.Conflict, error) { return w.networkConflicts(e.Tree()), nil })
	case w.Zone == "" || len(w.AllowGroups) == 0:
		return report.BadUsage("--netbird-zone and --netbird-allow-group go together, the first time",
			"give both, such as --netbird-zone home.internal --netbird-allow-group admins")
	case present.Chart == formerChart:
		return report.Errorf(report.Refused, "--netbird-zone needs the chart netbird-operator, and %s installs its predecessor", present.Object.File).
			WithHint("move that HelmRelease to %s first", manifests.DefaultNetBirdChart)
	}
	return w.addNetwork(e, present)
}

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

func (w Wanted) addNetwork(e addon.Editor, o operator) error {
	// The operator makes the name of a Service from it, so it has to be short.
	name := notInAName.ReplaceAllString(strings.ToLower(cmp.Or(o.clusterName, e.ClusterName())), "-")
	name = cmp.Or(strings.Trim(fmt.Sprintf("%.28s", name), "-"), "cluster") + netbirdapi.Mark(repositoryName(e.URL), e.Path)
	n := manifests.NetBirdNetwork{Namespace: o.TargetNamespace, Name: name, Zone: w.Zone, AllowGroups: w.AllowGroups}

	router, routerErr := n.Router()
	resource, resourceErr := n.Resource(apiServer.Namespace, apiServer.Name)
	if err := errors.Join(routerErr, resourceErr); err != nil {
		return err
	}
	e.Draft.Because("Reach the cluster from NetBird, under " + n.Zone)
	return writeObjects(e, NetworkAddon, []manifests.File{router, resource}, o.Object.Owner)
}

func repositoryName(url git.URL) string { return url.Hostname() + "/" + url.Path() }

// writeObjects commits objects of the operator, after the given Kustomizations.
// Only NetBird's server can make them ready, so Flux does not wait for them.
func writeObjects(e addon.Editor, name string, objects []manifests.File, after ...*tree.Kustomization) error {
	return e.Write(name, manifests.Part{Name: name, Folder: "app", Files: objects, DependsOn: e.DependenciesFor(name, after), NoWait: true})
}

func (w Wanted) networkConflicts(t *tree.Tree) (conflicts []conflict.Conflict) {
	n, found := findNetwork(t)
	if !found {
		return nil
	}
	if w.Zone != "" && w.Zone != n.Zone {
		conflicts = append(conflicts, conflict.InField("the NetBird zone", w.Zone, n.Zone, n.router, []string{"spec", "dnsZoneRef", "name"}, w.Zone))
	}
	if given, inGit := strings.Join(w.AllowGroups, ","), strings.Join(n.AllowGroups, ","); given != "" && given != inGit {
		conflicts = append(conflicts, conflict.InField("the NetBird groups that may connect", given, inGit,
			n.router, []string{"metadata", "annotations", manifests.NetBirdAllowGroups}, given))
	}
	return conflicts
}

// APIKeySecret names the Secret and the entry that git's operator reads its key
// from, and says whether the tree has that Secret. The Ref is zero without an operator.
func APIKeySecret(t *tree.Tree) (secret report.Ref, entry string, inGit bool) {
	o, _ := findOperator(t)
	return o.secret, o.entry, o.keyInGit != nil
}
