package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// question asks for the value of a flag.
type question struct {
	flag, text string
	// hidden answers are not echoed.
	hidden bool
	// offer is what an empty answer stands for.
	offer string
	// take checks an answer and puts it into the options.
	take func(g *guide, answer string) error
}

var (
	urlQuestion = question{flag: "url", take: (*guide).takeURL,
		text: "The cluster runs from a git repository, which may be empty:\nan address such as https://github.com/OWNER/fleet.\nRepository:"}
	otherURLQuestion = question{flag: "url", take: (*guide).takeURL,
		text: "Check the address, that the repository exists, and that you gave access to it.\nRepository:"}
	tokenQuestion   = question{flag: "token-file", text: "Git token (hidden):", hidden: true, take: (*guide).takeToken}
	sshKeyQuestion  = question{flag: "private-key-file", text: "File with an SSH key for the repository:", take: (*guide).takeSSHKey}
	pathQuestion    = question{flag: "path", text: "This cluster's folder:", take: (*guide).takePath}
	ageKeyQuestion  = question{flag: "age-key-file", text: "Age key, or the name of its file (hidden):", hidden: true, take: (*guide).takeAgeKey}
	netBirdQuestion = question{flag: "netbird-api-key-file", text: "NetBird API key (hidden):", hidden: true, take: (*guide).takeNetBirdKey}
)

// pressing leaves out a missing cluster until all else is solved, since git may list its nodes.
func (g *guide) pressing(err error) error {
	others := sets.Where(report.Split(err), func(p *report.Error) bool { return !errors.Is(p, kube.ErrNoCluster) })
	if len(others) == 0 || g.opts.Rehearsal.Enabled {
		return err
	}
	return errors.Join(sets.Map(others, func(p *report.Error) error { return p })...)
}

// questionFor gives the first question, if answers could solve all of err.
func (g *guide) questionFor(err error) (first question, found bool) {
	for _, problem := range slices.Backward(report.Split(g.pressing(err))) {
		if first, found = g.questionAbout(problem); !found {
			break
		}
	}
	return first, found
}

// questionAbout never asks for what the user gave: that has to be corrected at its source.
func (g *guide) questionAbout(problem *report.Error) (question, bool) {
	repository, wanted := g.opts.Repository, report.Wanted(problem)
	url, _ := git.ParseURL(repository.URL) // Up reports a bad one.
	lacksToken := !repository.Auth.HasToken(url)
	denied := errors.Is(problem, git.ErrAuth) && g.agreed == nil
	// These two call the host's API, even where git itself needs no token.
	callsAPI := (repository.Create || repository.DeployKey) && strings.Contains(problem.Hint, "--token-file")
	switch {
	case wanted == urlQuestion.flag:
		return urlQuestion, true
	case errors.Is(problem, git.ErrNotFound):
		return otherURLQuestion, g.answered[urlQuestion.flag] && g.agreed == nil
	case wanted == pathQuestion.flag:
		return pathQuestion, true
	case wanted == credential.FluxTokenFlag:
		return g.askAboutCredential(), repository.FluxToken == "" || g.answered[wanted]
	case wanted == netBirdQuestion.flag:
		return netBirdQuestion, true
	case wanted == ageKeyQuestion.flag:
		return ageKeyQuestion, g.opts.Keys.Key.Empty() || g.answered[wanted]
	case callsAPI && lacksToken, denied && (!url.IsSSH() || repository.DeployKey):
		return tokenQuestion, lacksToken || g.answered[tokenQuestion.flag]
	case denied:
		return sshKeyQuestion, len(repository.Auth.PrivateKey) == 0 || g.answered[sshKeyQuestion.flag]
	}
	return g.questionAboutCluster(problem)
}

// ask repeats a question until the answer is usable. With no answer, the
// problem that raised it stands.
func (g *guide) ask(q question, problem error) error {
	if q.text != urlQuestion.text {
		g.ui.Reason(g.pressing(problem))
	} else if g.opts.Rehearsal.Enabled {
		q.text = "The rehearsal reads the repository of your real cluster, and changes nothing in it.\nRepository:"
	} else if err := g.offerFollowed(&q); err != nil {
		return err
	}
	read := g.ui.Ask
	if q.hidden {
		read = g.ui.AskHidden
	}
	for text := q.text; ; {
		answer, err := read(g.ctx, text)
		switch answer = cmp.Or(strings.TrimSpace(answer), q.offer); {
		case err != nil:
			return err
		case answer == "":
			return problem
		case q.hidden && strings.HasPrefix(answer, "#"): // A key file that is pasted whole starts with comments.
			continue
		}
		if err = q.take(g, answer); err == nil || interrupted(err) {
			g.answered[q.flag], g.lastAnswer = true, g.now()
			return err
		}
		if ended, ok := errors.AsType[unanswered](err); ok {
			return ended.error
		}
		g.ui.Reason(err)
		text = q.text[strings.LastIndex(q.text, "\n")+1:]
	}
}

// offerFollowed spares the user the address of a cluster that is up. It is only
// an offer, because the user's token is sent there.
func (g *guide) offerFollowed(q *question) (err error) {
	if len(g.opts.Hosts.Servers) > 0 {
		return nil // The kubeconfig's cluster is another.
	}
	ctx, cancel := context.WithTimeout(g.ctx, cmp.Or(g.opts.Timeout, bootstrap.DefaultTimeout))
	defer cancel()
	if q.offer, err = g.followedURL(ctx, g.opts.Cluster, g.event); q.offer != "" {
		q.text = "Repository [" + q.offer + "]:"
	}
	if errors.Is(err, kube.ErrNoCluster) && !interrupted(err) {
		return nil
	}
	return err
}

// askForRepository is the one question of the commands that come after up.
// With no answer, the command says what it lacks.
func (a *app) askForRepository(flags *pflag.FlagSet, opts *bootstrap.AmendOptions) error {
	asked, question := bootstrap.UpOptions{}, urlQuestion
	question.text = "Neither a cluster nor a clone names the repository.\nRepository:"
	err := a.newGuide(flags, &asked).ask(question, nil)
	opts.Repository.URL = asked.Repository.URL
	return err
}

func (g *guide) takeSSHKey(answer string) error {
	file := typedFile(answer)
	key, err := g.readKeyText("private-key-file", file)
	if err != nil {
		return err
	}
	if err := (git.Auth{PrivateKey: key}).Validate(git.URL{}); err != nil && !errors.Is(err, ssh.ErrPassphrase) {
		return err
	}
	g.opts.Repository.Auth.PrivateKey = key
	return g.flags.Set("private-key-file", file)
}

func (g *guide) takeURL(answer string) error {
	_, err := git.ParseURL(answer)
	g.opts.Repository.URL = answer
	if g.answered[tokenQuestion.flag] {
		g.opts.Repository.Auth.Token = "" // It was typed for another address, or does not open this one.
	}
	return err
}

func (g *guide) takePath(answer string) error {
	g.opts.Repository.Path = answer
	return nil
}

func (g *guide) takeToken(answer string) error {
	g.ui.Event(report.Secret{Value: answer})
	g.opts.Repository.Auth.Token, g.opts.Repository.TokenSource = answer, "the prompt"
	return nil
}

func (g *guide) takeNetBirdKey(answer string) error {
	g.ui.Event(report.Secret{Value: answer})
	g.opts.NetBird.APIKey = answer
	return netbird.CheckForm(answer)
}

func (g *guide) takeAgeKey(answer string) (err error) {
	file := typedFile(answer)
	if !isRegularFile(file) {
		if !strings.Contains(strings.ToUpper(answer), "AGE-") {
			return errors.New("that is neither an age key, which starts with AGE-SECRET-KEY-, nor a file")
		}
		g.ui.Event(report.Secret{Value: answer})
		g.opts.Keys.Key, err = secrets.ParseKeyring("the prompt", []byte(answer))
		return err
	}
	if g.opts.Keys.Key, err = g.readAgeKey(g.ctx, "age-key-file", file); err != nil {
		return err
	}
	return g.flags.Set("age-key-file", file)
}

// typedFile drops the quotes that a terminal puts around a file that is dragged into it.
func typedFile(answer string) string { return resolvePath(strings.Trim(answer, `'"`), "") }
