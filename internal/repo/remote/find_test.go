package remote

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestFind(t *testing.T) {
	const https, ssh, other = "https://git.example.com/me/fleet", "ssh://git@git.example.com/me/fleet", "https://git.example.com/you/other"
	home := flux.Following{URL: https, Branch: "main", Path: "clusters/home"}
	lab := flux.Following{URL: https, Branch: "next", Path: "clusters/lab"}
	clone := func(remote, here string, clusters ...flux.Following) Local {
		local := Local{Root: "/src", Here: here, Clusters: clusters}
		if url, err := git.ParseURL(remote); err == nil {
			local.Remotes = []git.URL{url}
		}
		return local
	}
	blank := clone(other, ".")
	blank.Blank = true

	for name, c := range map[string]struct {
		followed flux.Following
		clone    Local
		given    Options
		// want is the address, branch and path, or the refusal.
		want, says string
	}{
		"nothing":                       {},
		"the cluster":                   {followed: home, want: https, says: "context pi follows"},
		"both, with the clone's way in": {followed: home, clone: clone(ssh, ".", home), want: ssh, says: "as this clone does"},
		"both, and a token":             {followed: home, clone: clone(ssh, ".", home), given: Options{Auth: git.Auth{Token: "t"}}, want: https},
		"both, through a mirror":        {followed: home, clone: clone(other, ".", home), want: https},
		"the cluster, in any project":   {followed: home, clone: clone(other, "."), want: https},
		"the cluster picks its folder":  {followed: home, clone: clone(https, ".", home, lab), want: https},

		"another cluster's clone":  {followed: home, clone: clone(other, ".", flux.Following{URL: other, Path: "a"}), want: "disagree about the repository"},
		"another cluster's folder": {followed: home, clone: clone(https, "clusters/lab/apps", home, lab), want: "disagree about the cluster's folder"},
		"the same, with --path":    {followed: home, clone: clone(https, "clusters/lab", home, lab), given: Options{Path: home.Path}, want: https + "  clusters/home"},
		"another cluster's branch": {followed: home, clone: clone(https, ".", flux.Following{URL: https, Branch: "next", Path: home.Path}), want: "disagree about the branch"},
		"the clone":                {clone: clone(ssh, ".", home), want: ssh + " main clusters/home", says: "from the clone in /src"},
		"a clone of a folder":      {clone: clone("/srv/fleet.git", ".", home), want: https + " main clusters/home"},
		"a token, and only the files' word": {
			clone: clone("https://elsewhere.example.org/me/fleet", ".", home), given: Options{Auth: git.Auth{Token: "t"}}, want: "which is not a remote of that clone",
		},
		"a token, and the clone's host": {clone: clone(ssh, ".", home), given: Options{Auth: git.Auth{Token: "t"}}, want: https + " main clusters/home"},
		"a folder among several":        {clone: clone(https, "clusters/lab", home, lab), want: https + " next clusters/lab"},
		"several, and none chosen":      {clone: clone(https, ".", home, lab), want: https},
		"a second cluster":              {clone: clone(https, ".", home), given: Options{Path: "clusters/new"}, want: https + "  clusters/new"},
		"a blank clone":                 {clone: blank, want: other},
		"some other project":            {clone: clone(other, "."), says: "defines no cluster"},
		"a fork names its original":     {clone: clone(other, ".", home), says: "no remote that its Flux would read"},
	} {
		var said string
		got, err := Clues{Context: "pi", Followed: c.followed, Clone: c.clone}.Find(c.given, func(e report.Event) { said += e.(report.Message).Text })
		if found := strings.TrimSpace(fmt.Sprint(got.URL, " ", got.Branch, " ", got.Path)); err == nil && found != c.want || !strings.Contains(said, c.says) ||
			err != nil && (!strings.HasSuffix(err.Error(), c.want) || c.want == "" || report.CodeOf(err) != report.Refused) {
			t.Errorf("%s: got %q and %v, after %q", name, found, err, said)
		}
	}
}
