package bootstrap

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/client/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// NetBirdOptions describe the NetBird add-on, which is added only when there is
// an APIKey.
type NetBirdOptions struct {
	APIKey        string
	ManagementURL string
	Chart         string
	Version       string
	// Zone is a DNS domain. With AllowGroups, it adds a routing peer through
	// which the peers of those NetBird groups reach the Kubernetes API.
	Zone        string
	AllowGroups []string
	// Prune insists that what the cluster left in the account before a rebuild is
	// deleted: an old peer that is connected, or a refusal, is then no mere warning.
	Prune bool
}

func (o NetBirdOptions) zone() string { return strings.ToLower(strings.TrimSuffix(o.Zone, ".")) }

// groupList gives names of groups in one spelling and order.
func groupList(names []string) []string {
	var list []string
	for _, name := range names {
		if name = strings.TrimSpace(name); name != "" {
			list = append(list, name)
		}
	}
	slices.Sort(list)
	return slices.Compact(list)
}

func isServerAddress(address string) bool {
	server, err := url.Parse(address)
	return err == nil && server.Host != "" && server.User == nil && (server.Scheme == "https" || server.Scheme == "http")
}

func checkNetBirdOptions(opts NetBirdOptions) error {
	var errs []error
	if opts.APIKey != "" {
		errs = append(errs, netbird.CheckForm(opts.APIKey))
	}
	if opts.ManagementURL != "" && !isServerAddress(opts.ManagementURL) {
		errs = append(errs, usage("--netbird-management-url is not a server's address", "give it as https://netbird.example.com"))
	}
	if opts.Zone != "" && len(validation.IsFullyQualifiedDomainName(nil, opts.zone())) > 0 {
		errs = append(errs, report.Errorf(report.Usage, "--netbird-zone %q is not a domain", opts.Zone).
			WithHint("give one that only this cluster uses, such as home.internal"))
	}
	for _, group := range opts.AllowGroups {
		if strings.TrimSpace(group) == "" || strings.Contains(group, ",") || strings.ContainsFunc(group, unicode.IsControl) {
			errs = append(errs, report.Errorf(report.Usage, "--netbird-allow-group cannot be %q", group).
				WithHint("give the name of a group in the NetBird account, with no comma in it"))
		}
	}
	return errors.Join(errs...)
}
