// Package credential decides which credential Flux reads git with. It works on
// plain values and calls nothing: Given.Offer says what the cluster may get,
// and Offer.Decide whether it does.
package credential

import (
	"cmp"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Given is what the user has handed to a command. A token that was only found,
// as in GITHUB_TOKEN, does not belong here.
type Given struct {
	URL git.URL
	// Auth is for pilotlight's own clone and push.
	Auth git.Auth
	// TokenSource names the flag or variable of Auth's token. It may be empty.
	TokenSource string
	// FluxToken is a token for Flux.
	FluxToken string
	// DeployKey says that Flux is to get a key of its own.
	DeployKey bool
	// Replace asks that Flux get Auth even if its own credential works.
	Replace bool
}

// Offer is what the cluster may get.
type Offer struct {
	// Auth holds no credential if the user gave none that Flux may have.
	Auth git.Auth
	// Asked says that the user wants Auth in the place of one that works.
	Asked bool

	// token names the credential in Auth that goes over HTTP.
	token report.Credential
}

// Offer prefers a credential that was given for Flux to the user's own.
func (g Given) Offer() (Offer, error) {
	hasToken := g.Auth.Token+g.Auth.BearerToken != ""
	offer := Offer{Auth: g.Auth, Asked: g.Replace}
	switch {
	case g.DeployKey && (g.FluxToken != "" || g.Replace), g.FluxToken != "" && g.Auth.App != nil:
		return offer, report.Errorf(report.Usage, "the options give Flux more than one credential for git").
			WithHint("keep one of --deploy-key, --flux-token-file (or PILOTLIGHT_FLUX_TOKEN), --github-app-id and --replace-flux-credential")
	case g.DeployKey:
		offer.Auth = git.Auth{KnownHosts: g.Auth.KnownHosts, CA: g.Auth.CA}
	case g.FluxToken != "":
		offer.Auth.PrivateKey, offer.Auth.Passphrase, offer.Auth.Token = nil, "", g.FluxToken
		if g.Auth.BearerToken != "" {
			offer.Auth.Token, offer.Auth.BearerToken = "", g.FluxToken
		}
		offer.Asked, offer.token = true, report.Credential{Kind: report.FluxToken, Description: "the token that you gave for it"}
	case g.Auth.App != nil:
		// Beside a token, the App can only be meant for Flux.
		offer.Auth.Token, offer.Auth.BearerToken, offer.Asked = "", "", g.Replace || hasToken
		offer.token = report.Credential{Kind: report.GitHubApp, Description: "the private key of GitHub App " + g.Auth.App.ID}
	case hasToken:
		offer.token = ownToken(g.TokenSource)
	case g.Auth.HasToken(g.URL):
		// Git may spell the address otherwise, and then it has no token inside.
		user, token := g.URL.Credential()
		offer.Auth.Username, offer.Auth.Token, offer.token = cmp.Or(g.Auth.Username, user), token, ownToken("--url")
	}
	return offer, nil
}

func ownToken(source string) report.Credential {
	if source != "" {
		source = " from " + source
	}
	return report.Credential{Kind: report.OwnToken, Description: "your token" + source + ", with every right that it has"}
}

// Credential names what Flux would get of the offer to read url with.
func (o Offer) Credential(url git.URL) report.Credential {
	if url.IsSSH() {
		return report.Credential{Kind: report.OwnKey, Description: "your SSH key from --private-key-file, with every right that it has"}
	}
	return o.token
}

// Source is how git tells Flux to read the repository.
type Source struct {
	URL git.URL
	// AsApp says that the source's provider is github.
	AsApp bool
}

// Takes reports whether auth holds a credential of the kind that the source uses.
func (s Source) Takes(auth git.Auth) bool {
	if s.URL.IsSSH() {
		return len(auth.PrivateKey) > 0
	}
	return auth.HasToken(git.URL{}) && s.AsApp == (auth.App != nil)
}

// State is that of the credential which Flux has.
type State int

const (
	// Missing says that Flux has none of the kind that its source uses.
	Missing State = iota
	// Working includes one that cannot be tried from this machine.
	Working
	// Dead says that the host rejects it, or that it is malformed.
	Dead
)

// Action is what becomes of Flux's credential.
type Action int

const (
	// Keep leaves Flux the one that it has.
	Keep Action = iota
	// Store gives Flux the offered one.
	Store
	// Lack says that a credential is wanted, and that the offer has none that suits.
	Lack
)

// Decide keeps a credential that works, unless the user has asked otherwise.
func (o Offer) Decide(source Source, held State) Action {
	switch {
	case held == Working && !o.Asked:
		return Keep
	case source.Takes(o.Auth):
		return Store
	}
	return Lack
}
