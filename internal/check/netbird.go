package check

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/pilotlight-sh/pilotlight/manifests"
)

// checkNetBird finds a NetBird operator that would take a self-hosted server's
// key to another server.
func checkNetBird(c *cluster) {
	for _, r := range c.releases {
		if !r.facts.has("netbird.io") {
			continue
		}
		wanted := c.opts.NetBirdURL
		d := draft{rule: RuleNetBirdURL, severity: warning, at: r.Object, fix: "set managementURL in its values"}
		switch set, _ := r.values.get("managementURL").(string); {
		case set == "" && r.values.partial, vague(set), strings.HasPrefix(set, "ENC["):
			continue
		case set == "" && !sameHost(wanted, manifests.DefaultNetBirdManagementURL):
			d.message = fmt.Sprintf("%s sets no managementURL, so the operator sends its key to NetBird's cloud service, %s", r, manifests.DefaultNetBirdManagementURL)
			if wanted == "" {
				d.fix += ", to your own server or to that address"
			} else {
				d.message += ", not to " + hostOf(wanted)
			}
		case set != "" && wanted != "" && !sameHost(wanted, set):
			d.message = fmt.Sprintf("%s sets a managementURL other than %s, which the NetBird key is for", r, hostOf(wanted))
		default:
			continue
		}
		c.report(d)
	}
}

func sameHost(a, b string) bool { return strings.EqualFold(hostOf(a), hostOf(b)) }

func hostOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Hostname()
}
