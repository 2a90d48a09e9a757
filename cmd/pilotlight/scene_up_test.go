package main

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	gossh "golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/lab/githubapp"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/netbirdapi"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

type texts = map[string]string

const instanceFile = "clusters/home/flux-system/flux-instance.yaml"

// prepared is for what a test sets up, which does not fail.
func prepared[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// kustomizationYAML has Flux apply a folder. Each of more is a line of its spec.
func kustomizationYAML(namespace, name, path string, more ...string) string {
	return fmt.Sprintf("apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: %s, namespace: %s}\nspec:\n  interval: 1h\n  prune: true\n"+
		"  path: ./%s\n  sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}\n  %s\n", name, namespace, path, strings.Join(more, "\n  "))
}

func namespaceYAML(name string) string {
	return "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: " + name + "\n"
}

func appFlags(t *testing.T) []string {
	app := prepared(githubapp.New(githubapp.Options{Owner: "home"}))
	return []string{"--github-app-id=7", "--github-app-installation-owner=home", "--github-app-private-key-file", writeFile(t, "app.pem", string(app.PrivateKey))}
}

func TestUpRefusesBeforeItWrites(t *testing.T) {
	s := startUpScene(t, pipelinetest.World{Files: texts{"README.md": "The fleet.\n"}})
	locked := prepared(gossh.MarshalPrivateKeyWithPassphrase(prepared(gossh.ParseRawPrivateKey(prepared(ssh.NewKey()))), "", []byte("open sesame")))
	keyFile, asApp := writeFile(t, "identity", string(pem.EncodeToMemory(locked))), appFlags(t)
	found := texts{gitTokenVariable: "", "GITHUB_TOKEN": s.Git.Token}

	for name, test := range map[string]struct {
		args  []string
		env   texts
		code  report.Code
		words []string
	}{
		"no token":                    {nil, texts{gitTokenVariable: ""}, report.Refused, []string{"--token-file"}},
		"a token that was only found": {[]string{"--git-provider=github", "--yes"}, found, report.Refused, []string{"was only found", "--deploy-key"}},
		"an App by SSH":               {append([]string{"--url", s.Repo.SSHURL}, asApp...), nil, report.Usage, []string{"only over HTTPS"}},
		"an SSH key as an App's":      {append(slices.Clone(asApp), "--github-app-private-key-file", keyFile), nil, report.Usage, []string{"is an OpenSSH key"}},
		"a deploy key at any host":    {[]string{"--deploy-key"}, nil, report.Usage, []string{"--git-provider"}},
		"a repository with no commit": {[]string{"--git-provider=gitea", "--create-repository", "--no-commit"}, nil, report.Usage, []string{"needs a first commit"}},
		"a key with no passphrase":    {[]string{"--url", s.Repo.SSHURL, "--private-key-file", keyFile}, nil, report.Usage, []string{"PILOTLIGHT_PRIVATE_KEY_PASSPHRASE"}},
		"a NetBird key that is not known": {
			nil, texts{"NB_API_KEY": "nbp_" + strings.Repeat("0", 30) + "2C8GjS"}, report.Refused, []string{s.netBird.URL(), "rejects"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for name, value := range test.env {
				t.Setenv(name, value)
			}
			s.pilotlight(append([]string{"up"}, test.args...)...).Refused(test.code, test.words...).NeverSaid(s.Git.Token)
		})
	}

	s.pilotlight("check", "--url", s.Git.NewRepo(t, "home/empty").URL).Refused(report.Usage, "main is empty\n", "found no cluster")

	s.Cluster.SetVersion("v1.30.4+k3s1")
	if together := s.pilotlight("up", "--operator-version=0.99.0", "-o=json").Refused(report.Refused, "needs Kubernetes 1.33", "0.99.0"); len(together.Changes) > 0 {
		t.Errorf("a refusal reports the changes %q", together.Writes())
	}

	s.Cluster.Intercept(func(http.Handler) http.Handler {
		return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	})
	s.pilotlight("up").Refused(report.Failed, "cannot reach the cluster at "+s.Cluster.URL)
}

func TestUpWritesWhatItPlansAndGitThenWins(t *testing.T) {
	s := startUpScene(t, pipelinetest.World{})
	t.Setenv("NB_API_KEY", s.netBird.Token)
	shown := s.pilotlight("up", "--dry-run", "--verbose").Succeeded().Untouched().Said("create FluxInstance flux-system/flux", "+password: ***", "+kind: HelmRelease").Text
	planned := s.pilotlight("up", "--dry-run", "-o=json").Succeeded().Untouched()
	shown += s.pilotlight("up", "--verbose", "-o=json").Wrote(planned.Writes()...).Said("back up", s.KeyFile).Text
	s.pilotlight("up", "-o=json", "--cluster-name=home").WroteNothing()

	newKey := s.netBird.NewToken(netbirdapi.Admin)
	t.Setenv("NB_API_KEY", newKey)
	shown += s.pilotlight("up", "--cluster-size=medium", "--cluster-name=attic").
		Refused(report.Refused, "given:  medium", "given:  attic", "in git: home", "NetBird API key", "--update").Text
	shown += s.pilotlight("up", "--update").Succeeded().Text
	// A new key restarts the operator.
	if got := s.Repo.Git(t, "show", "--name-only", "--format=", "HEAD"); got != "clusters/home/addons/netbird/app/api-key.sops.yaml\nclusters/home/addons/netbird/app/release.yaml\n" {
		t.Errorf("the update has changed\n%s", got)
	}

	ageKey := regexp.MustCompile(`AGE-SECRET-KEY-\w+`).Find(prepared(os.ReadFile(s.KeyFile)))
	for _, secret := range []string{s.Git.Token, s.netBird.Token, newKey, string(ageKey)} {
		pipelinetest.Lacks(t, shown+s.Repo.Objects(t), secret, base64.StdEncoding.EncodeToString([]byte(secret)))
	}
}

func TestADryRunWithTheWrongKeyStillShowsThePlan(t *testing.T) {
	key := pipelinetest.NewKey(t)
	login := pipelinetest.Encrypt(t, key, pipelinetest.Secret("default", "login", texts{"password": "hunter2"}))
	s := startUpScene(t, pipelinetest.World{Flux: pipelinetest.FluxInGit, Files: texts{"clusters/home/login.yaml": login}})
	wrong := writeFile(t, "wrong.txt", string(pipelinetest.NewKey(t).Marshal()))
	s.pilotlight("up", "--dry-run", "--age-key-file", wrong).Refused(report.Refused, "does not open", key.Recipients()[0]).Said("create FluxInstance")
}

func TestUpKeepsTheClustersOfARepositoryApart(t *testing.T) {
	s := startUpScene(t, pipelinetest.World{Flux: pipelinetest.FluxInGit, Keys: pipelinetest.NewKey(t)})
	s.pilotlight("up", "--path=clusters/lab").Succeeded()
	s.Repo.Commit(t, "Share a folder", texts{"clusters/lab/shared.yaml": kustomizationYAML("flux-system", "shared", "shared"), "shared/shop.yaml": namespaceYAML("shop")})
	s.Cluster.Delete("FluxInstance", "flux-system", "flux")
	s.Cluster.Delete("Secret", "flux-system", "sops-age")

	s.pilotlight("up").Refused(report.Usage, "several clusters", "clusters/home", "clusters/lab")
	s.pilotlight("up", "--path=shared/third").Refused(report.Refused, "the cluster at clusters/lab would apply", "shared/third/flux-system/flux-instance.yaml")
	s.pilotlight("up", "--path=clusters/lab", "--dry-run").Succeeded().Said("create Secret flux-system/sops-age")
}

func TestUpListsItsFoldersInTheUsersKustomization(t *testing.T) {
	const list, listing = "clusters/home/kustomization.yaml", "# By hand\r\nresources:\r\n- shop.yaml # the shop\r\n"
	s := startUpScene(t, pipelinetest.World{Files: texts{list: listing, "clusters/home/shop.yaml": namespaceYAML("shop")}})
	t.Setenv("NB_API_KEY", s.netBird.Token)
	s.pilotlight("up").Succeeded()
	if got := s.Repo.Read(t, list); got != listing+"- flux-system\r\n- addons/netbird\r\n" {
		t.Errorf("the list is %q", got)
	}
}

func TestUpWithoutACommit(t *testing.T) {
	s := startUpScene(t, pipelinetest.World{Files: texts{"clusters/home/shop.yaml": namespaceYAML("shop")}})
	s.Repo.SetHook(t, "pre-receive", "echo 'main needs a review' >&2\nexit 1")
	s.pilotlight("up").Failed(report.Refused, "main needs a review", "--no-commit")
	if s.Cluster.Get("Namespace", "", "flux-system") != nil {
		t.Error("the cluster was written to before the push")
	}
	commits := s.pilotlight("up", "--no-commit").Succeeded().Commits
	if path := nested.Text(s.Cluster.Get("FluxInstance", "flux-system", "flux"), "spec", "sync", "path"); path != "./clusters/home" || commits > 0 {
		t.Errorf("Flux follows %q, after %d commits", path, commits)
	}
}

func TestTheFlagsThatChooseFluxsCredential(t *testing.T) {
	for name, test := range map[string]struct {
		args           func(upScene) []string
		says, provider string
		entries        []string
	}{
		"none":           {func(upScene) []string { return nil }, "Flux gets your token from " + gitTokenVariable, "", []string{"ca.crt", "password", "username"}},
		"a bearer token": {func(upScene) []string { return []string{"--with-bearer-token"} }, "Flux gets your token", "", []string{"bearerToken", "ca.crt"}},
		"a token for Flux": {
			func(s upScene) []string {
				return []string{"--flux-token-file", writeFile(s.t, "token", "# read-only\r\n"+s.Git.NewToken(gitserver.ReadOnly)+"\r\n")}
			},
			"Flux gets the token that you gave for it", "", []string{"ca.crt", "password", "username"},
		},
		"a GitHub App": {
			func(s upScene) []string { return appFlags(s.t) }, "GitHub App 7", "github",
			[]string{"ca.crt", "githubAppBaseURL", "githubAppID", "githubAppInstallationOwner", "githubAppPrivateKey"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := startUpScene(t, pipelinetest.World{})
			s.pilotlight(append([]string{"up"}, test.args(s)...)...).Succeeded().Said(test.says)
			entries := slices.Sorted(maps.Keys(s.Cluster.Secret("flux-system", "flux-system")))
			provider := nested.Text(s.Cluster.Get("FluxInstance", "flux-system", "flux"), "spec", "sync", "provider")
			if !slices.Equal(entries, test.entries) || provider != test.provider {
				t.Errorf("Flux has %q and the provider %q", entries, provider)
			}
			pipelinetest.Lacks(t, s.Repo.Objects(t), "PRIVATE KEY", s.Git.Token)
		})
	}
}

func TestCommandsThatOnlyReadAskAboutHostKeysAsUpDoes(t *testing.T) {
	s := startUpScene(t, pipelinetest.World{Flux: pipelinetest.FluxInGit})
	t.Setenv("PILOTLIGHT_URL", s.Repo.SSHURL)
	t.Setenv("PILOTLIGHT_PRIVATE_KEY_FILE", writeFile(t, "identity", string(prepared(s.Git.NewKey(gitserver.ReadOnly)))))
	for _, command := range [][]string{{"check"}, {"secrets", "list"}} {
		s.pilotlight(command...).Refused(report.Refused, append(ssh.Fingerprints(s.Git.KnownHosts()), "--yes")...)
		s.pilotlight(append(command, "--yes")...).WroteNothing().Said("trusting the host key")
	}
}

func TestARehearsalTakesNoFoundTokenInPlaceOfADeployKey(t *testing.T) {
	s := startUpScene(t, pipelinetest.World{Flux: pipelinetest.FluxInGit, Keys: pipelinetest.NewKey(t)})
	s.Repo.Commit(t, "Read by SSH", texts{instanceFile: strings.Replace(s.Repo.Read(t, instanceFile), s.Repo.URL, s.Repo.SSHURL, 1)})
	t.Setenv(gitTokenVariable, "")
	t.Setenv("PILOTLIGHT_WAIT", "")
	t.Setenv("GITHUB_TOKEN", s.Git.Token)
	s.pilotlight("up", "--rehearse", "--git-provider=github").Refused(report.Refused, "GITHUB_TOKEN was only found")
	s.pilotlight("up", "--rehearse", "--git-provider=github", "--dry-run", "--flux-token-file", writeFile(t, "token", s.Git.NewToken(gitserver.ReadOnly))).
		Succeeded().Untouched().Said("Flux gets the token that you gave for it")
}

func TestDownAsksFirst(t *testing.T) {
	startUpScene(t, pipelinetest.World{}).pilotlight("down").WroteNothing().Said("not installed")

	s := startUpScene(t, pipelinetest.World{Flux: pipelinetest.FluxUp})
	s.pilotlight("down").Refused(report.Usage, "add --yes")
	s.pilotlight("down", "--config", writeFile(t, "home.yaml", "yes: true\n")).Refused(report.Usage, "yes is ignored", "add --yes")
}
