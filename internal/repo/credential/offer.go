// Package credential decides which credential Flux reads git with. It works on
// plain values and calls nothing: Given.Offer says what the cluster may get,
// and Offer.Decide whether it does.
package credential

import (
	"cmp"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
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

// The places in which git keeps a person's own login, as messages name them.
const (
	Helper       = "git's credential helper"
	CloneAddress = "the address of your clone's remote"
)

// FluxTokenFlag is the flag that a run is for want of when only a found token
// could let Flux read.
const FluxTokenFlag = "flux-token-file"

// Name marks the writes of a plan as giving Flux the credential, and returns the plan.
func Name(changes plan.Plan, credential report.Credential) plan.Plan {
	for _, change := range changes {
		for i := range change.Writes {
			change.Writes[i].Credential = credential
		}
	}
	return changes
}

// Named returns the credential that the writes give Flux, or the zero one.
func Named(writes []report.Change) report.Credential {
	write, _ := sets.Find(writes, func(write report.Change) bool { return write.Credential.Kind != "" })
	return write.Credential
}

// Committed names the credential that a file of the repository holds.
func Committed(file string) report.Credential {
	return report.Credential{Kind: report.Committed, Description: "the credential that is committed in " + file}
}

// NewDeployKey names a key that pilotlight makes.
func NewDeployKey(goesWithToken bool) report.Credential {
	description := "a new deploy key, which can only read this repository"
	if goesWithToken {
		description += "; keep the token that adds it, since GitHub deletes the two together"
	}
	return report.Credential{Kind: report.DeployKey, Description: description}
}

// Refusal says why the offer has nothing for the source. foundIn names the
// place in which pilotlight found a token for itself, if it did.
func (o Offer) Refusal(source Source, held State, foundIn string) error {
	problem := report.Errorf(report.Refused, "Flux needs a credential to read %s, and none is given for it", source.URL)
	switch held {
	case Working:
		problem = report.Errorf(report.Refused, "the options ask to replace the credential that Flux reads %s with, and give none that suits", source.URL)
	case Dead:
		problem = report.Errorf(report.Refused, "the credential that Flux reads %s with no longer works, and no other is given for it", source.URL)
	}
	switch {
	case source.AsApp:
		return problem.WithDetails("git tells Flux to read as a GitHub App").
			WithHint("pass --github-app-id, --github-app-installation-owner and --github-app-private-key-file")
	case source.URL.IsSSH() && held == Dead:
		return problem.WithHint("have a new key made with --deploy-key, or pass one with --private-key-file; GitHub deletes a deploy key together with the token that added it")
	case source.URL.IsSSH() && held == Working:
		return problem.WithHint("SSH takes no token: pass a key with --private-key-file, or leave out --flux-token-file and --replace-flux-credential")
	case o.Auth.App != nil && !source.URL.IsSSH():
		return problem.WithHint("Flux reads as a GitHub App only if its source in git has `provider: github`")
	case (foundIn == Helper || foundIn == CloneAddress) && !source.URL.IsSSH():
		return report.ForWantOf(FluxTokenFlag, problem.WithDetails("the login in "+foundIn+" is your own, so it stays out of the cluster").
			WithHint("give Flux a read-only token with --flux-token-file or, on a real cluster, a read-only key with --deploy-key"))
	case foundIn != "" && !source.URL.IsSSH():
		return report.ForWantOf(FluxTokenFlag, problem.WithDetails("the token in "+foundIn+" was only found, so it stays out of the cluster").
			WithHint(`give Flux a read-only token with --flux-token-file or, on a real cluster, a read-only key with --deploy-key; to give it this token, set PILOTLIGHT_GIT_TOKEN="$%s"`, foundIn))
	case held == Missing:
		if _, err := (git.Auth{}).SecretData(source.URL); err != nil {
			return err // It names the flags for this kind of address.
		}
	}
	return problem.WithHint("pass a token with --flux-token-file or --token-file")
}
