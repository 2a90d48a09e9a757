package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/githost"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// credentialQuestion is what the guide knows about the choice of Flux's credential.
type credentialQuestion struct {
	// keyOnTrial says that the user chose a deploy key, and no plan has shown yet that it can be had.
	keyOnTrial bool
	// updatesForKey says that the guide has added --update, to commit the address by SSH.
	updatesForKey bool
	// keyFailed takes the deploy key off the list.
	keyFailed bool
}

// choice is one answer to a question with a list.
type choice struct {
	text string
	take func() error
}

// offerLesserCredential comes before a plan that would put the user's own token
// into the cluster.
func (g *guide) offerLesserCredential(changes []bootstrap.Change) error {
	g.credential.keyOnTrial = false
	if credential.Named(changes).Kind != report.OwnToken || g.opts.Repository.ReplaceFluxCredential || g.answered[credential.FluxTokenFlag] {
		return nil
	}
	if !g.canOfferDeployKey() {
		if g.opts.Rehearsal.Enabled || g.opts.NoCommit {
			return nil
		}
		g.event(report.Message{Level: report.Info,
			Text: "Flux only needs to read: --deploy-key with --git-provider gives it a read-only key, and --flux-token-file a token other than yours"})
		return nil
	}
	return cmp.Or(g.ask(g.askAboutCredential(), nil), errAnswered)
}

func (g *guide) host() githost.Host {
	repository := g.opts.Repository
	url, _ := git.ParseURL(repository.URL) // Up has accepted all three.
	host, _ := githost.Locate(url, repository.Provider, repository.APIURL)
	return host
}

// canOfferDeployKey needs an API to add the key, and perhaps a commit to name its address.
func (g *guide) canOfferDeployKey() bool {
	return g.host().Kind != "" && !g.credential.keyFailed && !g.opts.Rehearsal.Enabled && !g.opts.NoCommit
}

// askAboutCredential lists the credentials that Flux could get, the least powerful first.
func (g *guide) askAboutCredential() question {
	choices := []choice{
		{"another token, which you type: make it one that can only read", g.chooseFluxToken},
		{"your own token, with every right that it has", g.chooseOwnToken},
	}
	if g.canOfferDeployKey() {
		choices = append([]choice{{"a new deploy key, which can only read this repository", g.chooseDeployKey}}, choices...)
	}
	text := "Flux needs a credential to read the repository. It can get:\n"
	for i, each := range choices {
		text += fmt.Sprintf("  %d. %s\n", i+1, each.text)
	}
	return question{flag: credential.FluxTokenFlag, text: text + "Flux's credential [1]:", offer: "1", take: func(_ *guide, answer string) error {
		number, err := strconv.Atoi(answer)
		if err != nil || number < 1 || number > len(choices) {
			return fmt.Errorf("answer with a number from 1 to %d", len(choices))
		}
		g.opts.Repository.FluxToken = "" // One that was typed before has been rejected.
		return choices[number-1].take()
	}}
}

func (g *guide) chooseDeployKey() error {
	g.opts.Repository.DeployKey, g.credential.keyOnTrial = true, true
	return g.flags.Set("deploy-key", "true")
}

func (g *guide) chooseFluxToken() error {
	token, err := g.ui.AskSecret(g.ctx, "Token for Flux (hidden):")
	if g.opts.Repository.FluxToken = strings.TrimSpace(token); err == nil && g.opts.Repository.FluxToken == "" {
		return errors.New("no token was typed")
	}
	return err
}

// chooseOwnToken turns a token that was only found into one that is given.
func (g *guide) chooseOwnToken() error {
	repository := &g.opts.Repository
	if url, _ := git.ParseURL(repository.URL); !repository.Auth.HasToken(url) {
		login := remote.FindLogin(g.ctx, g.host(), repository.Auth.Username)
		repository.TokenSource, repository.Auth.Username, repository.Auth.Token = login.FoundIn, login.User, login.Token
	}
	return nil
}

// reconsiderDeployKey follows an attempt that failed with the chosen key. Git
// may name an address by HTTPS, which the next plan then shows it changing. If
// that was not the cause, the token may not add keys, and the user chooses again.
func (g *guide) reconsiderDeployKey(problem error) error {
	if !g.opts.Update {
		g.opts.Update, g.credential.updatesForKey = true, true
		return errAnswered
	}
	g.opts.Update, g.opts.Repository.DeployKey = !g.credential.updatesForKey, false
	g.credential = credentialQuestion{keyFailed: true}
	return cmp.Or(g.flags.Set("deploy-key", "false"), g.ask(g.askAboutCredential(), problem), errAnswered)
}
