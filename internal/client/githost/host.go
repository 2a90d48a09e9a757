// Package githost does what git's own protocol cannot: it creates repositories,
// registers deploy keys and opens pull requests, at GitHub, GitLab and Gitea or
// Forgejo, through the providers of `flux bootstrap`. Start with Locate, which
// needs no network, and Host.Client.
package githost

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Kind is a family of hosts with one API. The empty Kind is any other host.
type Kind string

// Gitea includes Forgejo.
const (
	GitHub Kind = "github"
	GitLab Kind = "gitlab"
	Gitea  Kind = "gitea"
)

var (
	kindNames = map[string]Kind{"github": GitHub, "gitlab": GitLab, "gitea": Gitea, "forgejo": Gitea}
	// No kind is guessed from a part of a name: the kind decides who gets a token.
	publicHosts = map[string]Kind{"github.com": GitHub, "gitlab.com": GitLab, "gitea.com": Gitea, "codeberg.org": Gitea}
	apiPaths    = map[Kind]string{GitHub: "/api/v3", GitLab: "/api/v4", Gitea: "/api/v1"}
	apiPath     = regexp.MustCompile(`/api/v\d$`)
)

// TokenVariable names the variable that other tools keep this kind's token in.
func (k Kind) TokenVariable() string {
	if k == "" {
		return ""
	}
	return strings.ToUpper(string(k)) + "_TOKEN"
}

// Host is a repository's place at its host.
type Host struct {
	Kind Kind
	// Web is the repository's address over HTTP.
	Web git.URL
	// Name is what the API calls the repository, such as "owner/fleet".
	Name string

	api string
}

// Locate finds the host of u. kind and apiURL may be empty where u tells them.
func Locate(u git.URL, kind, apiURL string) (Host, error) {
	h := Host{Kind: cmp.Or(kindNames[kind], publicHosts[u.Hostname()]), Web: u, Name: u.Path()}
	if kind != "" && kindNames[kind] == "" {
		return h, report.Errorf(report.Usage, "--git-provider cannot be %q", kind).WithHint("choose among github, gitlab, gitea, forgejo")
	}
	site := "https://" + u.Host()
	switch {
	case u.IsSSH():
		site = "https://" + portSuffix.ReplaceAllString(u.Host(), "")
	case u.IsInsecure():
		site = "http://" + u.Host()
	}
	h.api = site + apiPaths[h.Kind]
	if u.Hostname() == "github.com" || strings.HasSuffix(u.Hostname(), ".ghe.com") {
		h.Kind, h.api = GitHub, "https://api."+u.Hostname()
	}

	if apiURL != "" {
		api, err := url.Parse(strings.TrimRight(apiURL, "/"))
		if err != nil || api.Host == "" || api.User != nil || api.RawQuery+api.Fragment != "" || api.Scheme != "https" && api.Scheme != "http" {
			return h, report.Errorf(report.Usage, "--git-api-url is not the address of an API").
				WithHint("give it with no credential, such as https://github.example.com/api/v3")
		}
		if h.api = api.String(); apiPath.MatchString(api.Path) {
			// The host may lie in a folder of its site, which only HTTP addresses show.
			site = apiPath.ReplaceAllString(h.api, "")
			if !u.IsSSH() {
				h.Name = strings.TrimPrefix("/"+h.Name, apiPath.ReplaceAllString(api.Path, "")+"/")
				h.Name = strings.TrimPrefix(h.Name, "/")
			}
		}
	}
	var err error
	if u.IsSSH() {
		h.Web, err = git.ParseURL(site + "/" + h.Name + ".git")
	}
	return h, err
}

var portSuffix = regexp.MustCompile(`:\d+$`)

func (h Host) owner() string      { return path.Dir(h.Name) }
func (h Host) repository() string { return path.Base(h.Name) }

// UsualSSH returns the address by SSH that the repository has on most hosts, and
// whether this host is known to be one of them.
func (h Host) UsualSSH() (address git.URL, certain bool) {
	// Both parts come from an address that has parsed.
	address, _ = git.ParseURL("ssh://git@" + portSuffix.ReplaceAllString(h.Web.Host(), "") + "/" + h.Name + ".git")
	return address, publicHosts[h.Web.Hostname()] != ""
}

// ReviewPage is where a person asks for branch to be merged into base.
func (h Host) ReviewPage(base, branch string) string {
	page := strings.TrimSuffix(h.Web.String(), ".git")
	switch h.Kind {
	case GitHub, Gitea:
		return page + (&url.URL{Path: "/compare/" + base + "..." + branch}).EscapedPath()
	case GitLab:
		return page + "/-/merge_requests/new?" +
			url.Values{"merge_request[source_branch]": {branch}, "merge_request[target_branch]": {base}}.Encode()
	}
	return page
}
