package gitaccess

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/lab/githubapp"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hostapi"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
)

type (
	scene   = pipelinetest.Scene
	outcome = pipelinetest.Outcome
	texts   = map[string]string
	given   = func(*testing.T, *scene)
)

const instanceFile = "clusters/home/flux-system/flux-instance.yaml"

var (
	fluxSecret = report.SecretRef("flux-system", "flux-system")
	created    = []string{"create " + fluxSecret.String()}
	updated    = []string{"update " + fluxSecret.String()}

	wiped = pipelinetest.World{Flux: pipelinetest.FluxInGit, Objects: "{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}"}
	up    = pipelinetest.World{Flux: pipelinetest.FluxUp}
)

func steps(*scene) []pipeline.Step { return []pipeline.Step{Step(), (&publish.Publisher{}).Step()} }

func all(parts ...given) given {
	return func(t *testing.T, s *scene) {
		for _, part := range parts {
			part(t, s)
		}
	}
}

func held(s *scene) texts { return s.Cluster.Secret(fluxSecret.Namespace, fluxSecret.Name) }

// gets asserts which credential the plan names, and the whole of Flux's Secret.
func gets(kind report.CredentialKind, want func(*scene) texts) func(*testing.T, *scene, *outcome) {
	return func(t *testing.T, s *scene, o *outcome) {
		if named := credential.Named(o.Changes).Kind; named != kind {
			t.Errorf("the plan names the credential %q, want %q", named, kind)
		}
		if got := held(s); !maps.Equal(got, want(s)) {
			t.Errorf("the Secret holds %q, want %q", got, want(s))
		}
		o.NeverSaid("labgit_", "PRIVATE KEY")
	}
}

func login(s *scene, token string) texts {
	return texts{"username": "git", "password": token, "ca.crt": string(s.Git.CA)}
}

func usersLogin(s *scene) texts { return login(s, s.Git.Token) }

// fluxHas gives Flux a token that is not the user's.
func fluxHas(access gitserver.Access) given {
	return func(_ *testing.T, s *scene) { s.PutSecret(fluxSecret, login(s, s.Git.NewToken(access))) }
}

func forFlux(access gitserver.Access) given {
	return func(_ *testing.T, s *scene) { s.Repository.FluxToken = s.Git.NewToken(access) }
}

// found leaves pilotlight with only what GITHUB_TOKEN has.
func found(provider string) given {
	return func(t *testing.T, s *scene) {
		t.Setenv("GITHUB_TOKEN", s.Git.Token)
		s.Repository.Auth.Token, s.Repository.Provider = "", provider
	}
}

func editInstance(t *testing.T, s *scene, old, replacement string) {
	s.Repo.Commit(t, "Edit by hand", texts{instanceFile: strings.Replace(s.Repo.Read(t, instanceFile), old, replacement, 1)})
}

func TestAnEmptyClusterGetsWhatWasGivenForIt(t *testing.T) {
	app, err := githubapp.New(githubapp.Options{Owner: "home"})
	if err != nil {
		t.Fatal(err)
	}
	pipelinetest.Cases{
		"the user's token": {World: wiped, Writes: created, Then: gets(report.OwnToken, usersLogin)},
		"a token inside the address": {
			World: wiped, Given: func(_ *testing.T, s *scene) {
				s.Repository.URL, s.Repository.Auth.Token = strings.Replace(s.Repo.URL, "://", "://git:"+s.Git.Token+"@", 1), ""
			},
			Writes: created, Then: gets(report.OwnToken, usersLogin),
		},
		"a bearer token": {
			World: wiped, Given: func(_ *testing.T, s *scene) { s.Repository.Auth.Token, s.Repository.Auth.BearerToken = "", s.Git.Token },
			Writes: created, Then: gets(report.OwnToken, func(s *scene) texts { return texts{"bearerToken": s.Git.Token, "ca.crt": string(s.Git.CA)} }),
		},
		"a token for Flux": {
			World: wiped, Given: forFlux(gitserver.ReadOnly),
			Writes: created, Then: gets(report.FluxToken, func(s *scene) texts { return login(s, s.Repository.FluxToken) }),
		},
		"a public repository needs only the CA": {
			World: wiped, Given: func(_ *testing.T, s *scene) { s.Repo.SetPublic(true) },
			Writes: created, Then: gets("", func(s *scene) texts { return texts{"ca.crt": string(s.Git.CA)} }),
		},
		// This host knows no App, so a call to its API would end in a refusal.
		"a GitHub App beside the token": {
			World: wiped, Given: func(t *testing.T, s *scene) {
				editInstance(t, s, "    pullSecret:", "    provider: github\n    pullSecret:")
				s.Repository.Auth.App = &git.App{ID: "7", InstallationOwner: "home", PrivateKey: app.PrivateKey}
			},
			Writes: created, Then: gets(report.GitHubApp, func(s *scene) texts {
				return texts{
					"ca.crt": string(s.Git.CA), "githubAppID": "7", "githubAppInstallationOwner": "home", "githubAppPrivateKey": string(app.PrivateKey),
					"githubAppBaseURL": strings.Replace(s.Repo.URL, "home/fleet.git", "api/v3", 1),
				}
			}),
		},

		"a token that was only found":      {World: wiped, Given: found("github"), Refusal: []string{"GITHUB_TOKEN was only found", "--deploy-key", "--flux-token-file"}},
		"a token for another kind of host": {World: wiped, Given: found("gitlab"), Refusal: []string{"none was given"}},
		"a token for a host of no kind":    {World: wiped, Given: found(""), Refusal: []string{"none was given"}},
		"a token, where Flux reads by SSH": {
			World: wiped, Given: func(t *testing.T, s *scene) { editInstance(t, s, s.Repo.URL, s.Repo.SSHURL) }, Refusal: []string{"--private-key-file"},
		},
	}.Check(t, steps)
}

func TestACredentialThatWorksStaysUnlessTheUserAsks(t *testing.T) {
	works, dead := fluxHas(gitserver.ReadOnly), fluxHas(gitserver.None)
	pipelinetest.Cases{
		"the same token":  {World: up},
		"another token":   {World: up, Given: works, Says: []string{"Flux keeps the git credential"}},
		"no token":        {World: up, Given: func(_ *testing.T, s *scene) { s.Repository.Auth = git.Auth{} }},
		"a found token":   {World: up, Given: all(works, found("github")), Says: []string{"using the token in GITHUB_TOKEN"}},
		"an expired find": {World: up, Given: all(found("github"), func(t *testing.T, _ *scene) { t.Setenv("GITHUB_TOKEN", "expired") }), Says: []string{"so it is not used"}},
		"asked to replace it": {
			World: up, Given: all(works, func(_ *testing.T, s *scene) { s.Repository.ReplaceFluxCredential = true }),
			Writes: updated, Then: gets(report.OwnToken, usersLogin),
		},
		"a bearer token gives way to a password": {
			World: wiped, Given: func(_ *testing.T, s *scene) {
				s.PutSecret(fluxSecret, texts{"bearerToken": s.Git.NewToken(gitserver.ReadOnly), "ca.crt": string(s.Git.CA)})
				s.Repository.ReplaceFluxCredential = true
			},
			Writes: updated, Then: gets(report.OwnToken, usersLogin),
		},
		"a token for Flux": {
			World: up, Given: forFlux(gitserver.ReadOnly),
			Writes: updated, Then: gets(report.FluxToken, func(s *scene) texts { return login(s, s.Repository.FluxToken) }),
		},
		"a bad token for Flux":          {World: up, Given: forFlux(gitserver.None), Refusal: []string{"rejects the credential that Flux would get"}},
		"a dead one, and a given token": {World: up, Given: dead, Writes: updated, Then: gets(report.OwnToken, usersLogin)},
		"a dead one, and a found token": {World: up, Given: all(dead, found("github")), Refusal: []string{"no longer works", "GITHUB_TOKEN was only found"}},
		"a dead one, and a bad token": {
			World: up, Given: all(dead, func(_ *testing.T, s *scene) { s.Repository.Auth.Token = "another-bad-one" }), Refusal: []string{"rejected"},
		},
	}.Check(t, steps)
}

func TestAWarningComesAMonthBeforeTheTokenExpires(t *testing.T) {
	s := up.Start(t)
	s.Repository.Provider = "github"
	api := hostapi.GitHub(s.Git)
	api.Repositories["home/fleet"] = &hostapi.Repository{Repo: s.Repo}

	api.Expiry = time.Now().UTC().AddDate(0, 0, 31)
	s.Run(Step()).WroteNothing().NeverSaid("expires")
	api.Expiry = time.Now().UTC().AddDate(0, 0, 29)
	s.Run(Step()).WroteNothing().Said("expires on " + api.Expiry.Format(time.DateOnly))
}

func TestACredentialThatGitHoldsIsReplacedOnlyByACommit(t *testing.T) {
	const file = "clusters/home/login.sops.yaml"
	world := wiped
	world.Keys = pipelinetest.NewKey(t)
	var inGit string
	committed := func(access gitserver.Access) given {
		return func(t *testing.T, s *scene) {
			inGit = s.Git.NewToken(access)
			s.Repo.Commit(t, "Keep the login", texts{file: pipelinetest.Encrypt(t, world.Keys, pipelinetest.Secret("flux-system", "flux-system", login(s, inGit)))})
		}
	}
	update := func(_ *testing.T, s *scene) { s.Update = true }
	pipelinetest.Cases{
		"it wins over the user's token": {
			World: world, Given: all(committed(gitserver.ReadOnly), update),
			Writes: created, Then: gets(report.Committed, func(s *scene) texts { return login(s, inGit) }),
		},
		"another for Flux": {World: world, Given: all(committed(gitserver.ReadOnly), forFlux(gitserver.ReadOnly)), Refusal: []string{"Flux's git credential", file, "--update"}},
		"a dead one":       {World: world, Given: committed(gitserver.None), Refusal: []string{"which the host rejects", "--update"}},
		"another, with --update": {
			World: world, Given: all(committed(gitserver.ReadOnly), forFlux(gitserver.ReadOnly), update),
			Writes: slices.Concat([]string{"update File " + file, "create Commit main"}, created),
			Then: func(t *testing.T, s *scene, o *outcome) {
				gets(report.FluxToken, func(s *scene) texts { return login(s, s.Repository.FluxToken) })(t, s, o)
				pipelinetest.Lacks(t, s.Repo.Objects(t), "labgit_")
			},
		},
		"a deploy key": {World: world, Given: all(committed(gitserver.ReadOnly), withDeployKey), Refusal: []string{file, "would put it back"}},
	}.Check(t, steps)
}

func fingerprints(s *scene) []string { return ssh.Fingerprints(s.Git.KnownHosts()) }

func describe(values texts) string { return fmt.Sprint(slices.Sorted(maps.Keys(values))) }
