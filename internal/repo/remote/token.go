package remote

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/githost"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
)

// Login is a credential that the user has for other tools, and has not given to pilotlight.
type Login struct{ FoundIn, User, Token string }

// FindLogin looks at the variable of the host's kind, and then where git would:
// in the remote's address of the clone around the current folder, and in the
// credential helper. The Token is empty if none of them has one.
func FindLogin(ctx context.Context, host githost.Host, user string) Login {
	variable := host.Kind.TokenVariable()
	if token := strings.TrimSpace(os.Getenv(variable)); token != "" {
		return Login{variable, user, token}
	}
	for _, remote := range remotesAround(".") {
		if name, token := remote.Credential(); remote.Same(host.Web) && remote.Host() == host.Web.Host() && !remote.IsSSH() {
			if user = cmp.Or(user, name); token != "" {
				return Login{credential.CloneAddress, user, token}
			}
		}
	}
	inURL, _ := host.Web.Credential()
	user, token := git.HelperLogin(ctx, host.Web, cmp.Or(user, inURL))
	return Login{credential.Helper, user, token}
}

// findToken gives pilotlight a token of its own. Beside an SSH address it is of
// use only at a host of a known kind, in place of a key or for the API.
func (t *Target) findToken() {
	own, opts := &t.ownAuth, t.Options
	callsAPI := opts.Create || opts.DeployKey || opts.PullRequest
	switch {
	case own.HasToken(t.URL), t.Host.Web.IsInsecure() && !own.AllowInsecureHTTP, t.URL.IsSSH() && t.Host.Kind == "":
		return
	case t.URL.IsSSH() && len(own.PrivateKey) > 0 && !callsAPI && os.Getenv(t.Host.Kind.TokenVariable()) == "":
		return
	}
	if login := FindLogin(context.Background(), t.Host, own.Username); login.Token != "" {
		t.events.Conceal(login.Token)
		own.Username, own.Token, t.FoundIn = login.User, login.Token, login.FoundIn
	}
}
