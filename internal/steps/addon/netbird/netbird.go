// Package netbird is the add-on that runs the NetBird operator, with a routing
// peer, a DNS zone and an access policy. It is the one that `up` commits too,
// when it is given an API key.
package netbird

import (
	"context"
	"embed"
	"errors"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	netbirdapi "github.com/pilotlight-sh/pilotlight/internal/client/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/repo/chart"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

//go:embed addon.yaml app
var files embed.FS

// Options describe the add-on, which is added only when there is an APIKey.
type Options struct {
	APIKey        string
	ManagementURL string
	Chart         string
	Version       string
	Zone          string
	AllowGroups   []string
	Prune         bool
}

// Wanted is Options, checked and in one spelling. The zero value asks for nothing.
type Wanted struct {
	Options
	chart       manifests.Chart
	clusterName string
}

// Parse reports every fault that the options have by themselves. clusterName may be empty.
func Parse(opts Options, clusterName string, events report.Sink) (Wanted, error) {
	events.Conceal(opts.APIKey)
	w := Wanted{Options: opts, clusterName: clusterName}
	w.Zone, w.AllowGroups = strings.ToLower(strings.TrimSuffix(opts.Zone, ".")), groupList(opts.AllowGroups)

	var err error
	w.chart, err = chart.Parse("--netbird", opts.Chart, opts.Version)
	errs := []error{err}
	if opts.APIKey != "" {
		errs = append(errs, netbirdapi.CheckForm(opts.APIKey))
	}
	if opts.ManagementURL != "" && !isServerAddress(opts.ManagementURL) {
		errs = append(errs, report.BadUsage("--netbird-management-url is not a server's address", "give it as https://netbird.example.com"))
	}
	if opts.Zone != "" && len(validation.IsFullyQualifiedDomainName(nil, w.Zone)) > 0 {
		errs = append(errs, report.Errorf(report.Usage, "--netbird-zone %q is not a domain", opts.Zone).
			WithHint("give one that only this cluster uses, such as home.internal"))
	}
	for _, group := range opts.AllowGroups {
		if strings.TrimSpace(group) == "" || strings.Contains(group, ",") || strings.ContainsFunc(group, unicode.IsControl) {
			errs = append(errs, report.Errorf(report.Usage, "--netbird-allow-group cannot be %q", group).
				WithHint("give the name of a group in the NetBird account, with no comma in it"))
		}
	}
	return w, errors.Join(errs...)
}

// groupList gives names of groups in one spelling and order.
func groupList(names []string) []string {
	list := sets.Without(sets.Map(names, strings.TrimSpace), []string{""})
	slices.Sort(list)
	return slices.Compact(list)
}

func isServerAddress(address string) bool {
	server, err := url.Parse(address)
	return err == nil && server.Host != "" && server.User == nil && (server.Scheme == "https" || server.Scheme == "http")
}

// Name is the add-on's.
const Name = "netbird"

type netBird struct {
	addon.Templates
	Wanted
}

// New gives the add-on.
func New(wanted Wanted) addon.Addon { return netBird{addon.Load(Name, files), wanted} }

// Define adds the operator when a key is given, or only what a release in git lacks.
func (n netBird) Define(_ context.Context, e *addon.Edit) error {
	if _, found := findOperator(e.Tree()); !found && n.APIKey == "" && e.Role == addon.Asked {
		return errNoKey()
	}
	if !e.Tree().DefinesFlux() {
		return nil
	}
	if err := n.defineOperator(e); err != nil {
		return err
	}
	if err := n.defineNetwork(e.Editor); err != nil || e.Role == addon.Unasked {
		return err
	}
	operator, _ := findOperator(e.Tree())
	e.Await(NetworkAddon)
	e.Goal.Awaited = append(e.Goal.Awaited, operator.Object.Owner.Ref, operator.Object.Ref())
	return nil
}

func errNoKey() error {
	return report.ForWantOf("netbird-api-key-file", report.Errorf(report.Usage, "no NetBird API key is given, and git has no NetBird operator yet").
		WithHint("give one with --netbird-api-key-file or NB_API_KEY"))
}
