package bootstrap

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

const (
	netBirdGroup        = "netbird.io"
	netBirdAPI          = netBirdGroup + "/v1alpha1"
	kindNetworkRouter   = "NetworkRouter"
	kindNetworkResource = "NetworkResource"
	netBirdNetworkAddon = "netbird-network"
)

// netBirdNetwork is the NetworkRouter that git defines. One that was written by
// hand has no AllowGroups: its zone and its policy are the user's.
type netBirdNetwork struct {
	manifests.NetBirdNetwork
	router *tree.Object
}

func findNetBirdNetwork(t *tree.Tree) (found netBirdNetwork, ok bool) {
	for _, router := range t.OfKind(netBirdGroup, kindNetworkRouter) {
		if ok && len(found.AllowGroups) > 0 {
			break
		}
		found, ok = netBirdNetwork{router: router, NetBirdNetwork: manifests.NetBirdNetwork{
			Namespace: router.GetNamespace(), Name: router.GetName(),
			Zone:        text(router.Unstructured, "spec", "dnsZoneRef", "name"),
			AllowGroups: groupList(strings.Split(router.GetAnnotations()[manifests.NetBirdAllowGroups], ",")),
		}}, true
	}
	return found, ok
}

func (n netBirdNetwork) inAccount() netbird.Cluster {
	return netbird.Cluster{Name: n.Name, Zone: n.Zone, AllowGroups: n.AllowGroups}
}

func (u *up) defineNetBirdNetwork() error {
	given := u.opts.NetBird
	release, hasOperator := findNetBird(u.draft.Tree())
	_, hasNetwork := findNetBirdNetwork(u.draft.Tree())
	switch {
	case given.Zone == "" && len(given.AllowGroups) == 0:
		if given.Prune && !hasNetwork {
			u.warn("--netbird-prune has nothing to go by, since git defines no NetworkRouter", "leave it out")
		}
		return nil
	case !hasOperator:
		return needNetBirdKey()
	case hasNetwork:
		return u.settle(u.netBirdNetworkConflicts)
	case given.Zone == "" || len(given.AllowGroups) == 0:
		return usage("--netbird-zone and --netbird-allow-group go together, the first time",
			"give both, such as --netbird-zone home.internal --netbird-allow-group admins")
	case release.Chart == "kubernetes-operator":
		return report.Errorf(report.Refused, "--netbird-zone needs the chart netbird-operator, and %s installs its predecessor", release.Object.File).
			WithHint("move that HelmRelease to %s first", manifests.DefaultNetBirdChart)
	}
	return u.addNetBirdNetwork(release)
}

func needNetBirdKey() error {
	return report.ForWantOf("netbird-api-key-file", report.Errorf(report.Usage, "no NetBird API key is given, and git has no NetBird operator yet").
		WithHint("give one with --netbird-api-key-file or NB_API_KEY"))
}

var notInAName = regexp.MustCompile(`[^a-z0-9]+`)

func (u *up) addNetBirdNetwork(release netBirdRelease) error {
	// The operator makes the name of a Service from it, so it has to be short.
	name := notInAName.ReplaceAllString(strings.ToLower(cmp.Or(release.clusterName, u.shortName())), "-")
	mark := netbird.Mark(repositoryName(u.url), u.path)
	network := manifests.NetBirdNetwork{
		Namespace: release.TargetNamespace, Name: cmp.Or(strings.Trim(fmt.Sprintf("%.28s", name), "-"), "cluster") + mark,
		Zone: u.opts.NetBird.zone(), AllowGroups: groupList(u.opts.NetBird.AllowGroups),
	}
	router, routerErr := network.Router()
	api, apiErr := network.Resource("default", "kubernetes")
	if err := errors.Join(routerErr, apiErr); err != nil {
		return err
	}
	u.draft.Because("Reach the cluster from NetBird, under " + network.Zone)
	return u.writeNetBirdObjects(netBirdNetworkAddon, []manifests.File{router, api}, release.Object.Owner)
}

func repositoryName(url git.URL) string { return url.Hostname() + "/" + url.Path() }

// writeNetBirdObjects commits objects of the operator, after the given
// Kustomizations. Only NetBird's server can make them ready.
func (u *up) writeNetBirdObjects(addon string, files []manifests.File, after ...*tree.Kustomization) error {
	return u.writeAddon(addon, manifests.Part{Name: addon, Folder: "app", Files: files, DependsOn: u.dependenciesFor(addon, after), NoWait: true})
}

func (u *up) netBirdNetworkConflicts() ([]conflict, error) {
	network, _ := findNetBirdNetwork(u.draft.Tree())
	var conflicts []conflict
	if zone := u.opts.NetBird.zone(); zone != "" && zone != network.Zone {
		conflicts = append(conflicts, u.setField("the NetBird zone", zone, network.Zone, network.router, []string{"spec", "dnsZoneRef", "name"}, zone))
	}
	given, inGit := strings.Join(groupList(u.opts.NetBird.AllowGroups), ","), strings.Join(network.AllowGroups, ",")
	if given != "" && given != inGit {
		conflicts = append(conflicts, u.setField("the NetBird groups that may connect", given, inGit,
			network.router, []string{"metadata", "annotations", manifests.NetBirdAllowGroups}, given))
	}
	return conflicts, nil
}

// sayNetBirdAddress gives something to try from a laptop, if git publishes the API.
func (u *up) sayNetBirdAddress() {
	t := u.draft.Tree()
	if network, found := findNetBirdNetwork(t); found && u.netBirdOpen && findNetBirdResource(t, serviceRef("default", "kubernetes")) != nil {
		// The API server's certificate has the name kubernetes, but not the zone.
		u.say(report.Info, "once the routing peer is connected, try from a NetBird peer: kubectl --server https://%s --tls-server-name kubernetes get nodes",
			netbird.APIHost(network.Zone))
	}
}
