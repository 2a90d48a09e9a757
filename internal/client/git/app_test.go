package git

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab/githubapp"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// appHost is a GitHub Enterprise host, where "home" has installed an App.
func appHost(t *testing.T, access gitserver.Access, options githubapp.Options) (host, *githubapp.API) {
	t.Parallel()
	h := httpsHost(t)
	options.Owner, options.Token = "home", h.server.NewToken(access)
	api := must(githubapp.New(options))
	h.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/api/v3/") {
			next = api
		} else if user, _, _ := r.BasicAuth(); user != "x-access-token" {
			t.Errorf("git was called as %q", user)
		}
		next.ServeHTTP(w, r)
	})
	h.auth = Auth{CA: h.auth.CA, App: &App{ID: githubapp.AppID, InstallationOwner: "home", PrivateKey: api.PrivateKey}}
	return h, api
}

func TestAppPushesWithOneToken(t *testing.T) {
	h, api := appHost(t, gitserver.ReadWrite, githubapp.Options{})
	if sha := mustPush(t, h.clone(t), change(write("a", "a"))); sha != h.Head(t) || api.Issued() != 1 {
		t.Errorf("the remote is at %q after %d tokens", h.Head(t), api.Issued())
	}

	h.auth.App = &App{ID: githubapp.AppID, InstallationID: strconv.Itoa(githubapp.InstallationID), PrivateKey: api.PrivateKey}
	check(Readable(t.Context(), h.url, h.auth))
	h.auth.App = &App{ID: githubapp.AppID, InstallationOwner: "other", PrivateKey: api.PrivateKey}
	wantError(t, Readable(t.Context(), h.url, h.auth), report.Refused, ErrAuth, "no installation of GitHub App 1234 for other")
	h.auth.App = &App{ID: githubapp.AppID, InstallationOwner: "home", PrivateKey: someAppKey()}
	wantError(t, Readable(t.Context(), h.url, h.auth), report.Refused, ErrAuth, "rejected GitHub App 1234", "signature")
}

func TestAppOfAUserRenewsItsToken(t *testing.T) {
	h, api := appHost(t, gitserver.ReadOnly, githubapp.Options{OwnerIsUser: true, Lifetime: time.Minute})
	wantError(t, h.clone(t).CheckWrite(t.Context()), report.Refused, ErrAuth, "Contents permission")
	if api.Issued() != 2 {
		t.Errorf("%d tokens were issued for two requests, though each was about to expire", api.Issued())
	}
}

func TestAppOnAMachineWhoseClockIsBehind(t *testing.T) {
	h, _ := appHost(t, gitserver.ReadWrite, githubapp.Options{ClockSkew: time.Hour})
	wantError(t, Readable(t.Context(), h.url, h.auth), report.Refused, nil, "time here:", "time there:", "time sync")
}
