//go:build lab

package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	cryptossh "golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitea"
	"github.com/pilotlight-sh/pilotlight/internal/lab/githubapp"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hostapi"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const gitTokenVariable = "PILOTLIGHT_GIT_TOKEN"

func (w world) gitSecret() map[string]string { return w.secret("flux-system", "flux-system") }

// lockedSSHKey puts the lab's key under a passphrase, and also returns its public half.
func (w world) lockedSSHKey(passphrase string) (locked, public string) {
	plain := []byte(w.read(w.Getenv("LAB_GIT_SSH_KEY_FILE")))
	key, err := cryptossh.ParseRawPrivateKey(plain)
	w.succeeds(err)
	block, err := cryptossh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	w.succeeds(err)
	return string(pem.EncodeToMemory(block)), string(cryptossh.MarshalAuthorizedKey(git.Auth{PrivateKey: plain}.PublicKey()))
}

// TestGitHosts has the real source-controller read git with each kind of credential.
func TestGitHosts(t *testing.T) {
	inTurn(t, scenario{"credentials", gitCredentials}, scenario{"Gitea", atGitea})
}

func gitCredentials(w world) {
	t := w.t
	w.Repo.Git(t, "symbolic-ref", "HEAD", "refs/heads/master")
	w.Repo.Commit(t, "Start", files{"README.md": "The fleet.\n"})
	locked, public := w.lockedSSHKey("open sesame")
	keyFile := w.file("identity", locked)
	bySSH := func(w world, args ...string) *lab.Command {
		return w.up(append([]string{"--url", w.Repo.SSHURL, "--private-key-file", keyFile, "--wait=flux"}, args...)...).
			Unset(gitTokenVariable).Env("PILOTLIGHT_PRIVATE_KEY_PASSPHRASE=open sesame", "PILOTLIGHT_SIGNING_KEY_PASSPHRASE=open sesame")
	}
	app, err := githubapp.New(githubapp.Options{Owner: "home", Token: w.Git.Token})
	w.succeeds(err)
	asApp := []string{"--github-app-id", githubapp.AppID, "--github-app-installation-owner=home", "--github-app-private-key-file", w.file("app.pem", string(app.PrivateKey))}

	w.step("a locked key opens the repository, and signs the commit", func(w world) {
		done := w.outcome(bySSH(w, "--yes", "--ssh-signing-key-file", keyFile, "--author-name=Cluster Owner", "--author-email=owner@example.com", "-o=json").Expect(0))
		w.Repo.Git(w.t, "-c", "gpg.ssh.allowedSignersFile="+w.file("signers", "owner@example.com "+public), "verify-commit", done.Commit)
		w.equal("author", w.Repo.Log(w.t)[0].Author, "Cluster Owner <owner@example.com>")
		w.equal("source", w.get("flux-system", "gitrepository/flux-system", ".spec['url','ref.name']"), w.Repo.SSHURL+" refs/heads/master")
		w.equal("known_hosts", w.gitSecret()["known_hosts"], string(w.Git.KnownHosts()))
	})

	w.step("Flux reads on with the host's new keys", func(w world) {
		w.succeeds(w.Git.ReplaceHostKeys())
		w.Repo.Commit(w.t, "Say more", files{"README.md": "Our fleet.\n"})
		bySSH(w, "--known-hosts-file", w.file("known_hosts", string(w.Git.KnownHosts()))).Expect(0)
		w.equal("known_hosts", w.gitSecret()["known_hosts"], string(w.Git.KnownHosts()))
	})

	readByHTTPS := func(w world) {
		w.Repo.Commit(w.t, "Read by HTTPS", files{instanceFile: strings.Replace(w.Repo.Read(w.t, instanceFile), w.Repo.SSHURL, w.Repo.URL, 1)})
	}
	reader := w.Git.NewToken(gitserver.ReadOnly)
	w.step("Flux reads with a read-only bearer token", func(w world) {
		readByHTTPS(w)
		w.recoverCommand("--wait=flux", "--with-bearer-token").Env(gitTokenVariable + "=" + reader).Expect(0)
		w.equal("Secret", w.gitSecret(), map[string]string{"bearerToken": reader, "ca.crt": string(w.Git.CA)})
	})

	w.step("a credential that works stays unless the user asks", func(w world) {
		w.untouched(w.up("--wait=flux"), 0, "Flux keeps the git credential")
		w.up("--wait=flux", "--replace-flux-credential").Expect(0)
		w.equal("Secret", w.gitSecret(), map[string]string{"username": "git", "password": w.Git.Token, "ca.crt": string(w.Git.CA)})
	})

	w.step("a living cluster moves to a deploy key at GitLab", func(w world) {
		fleet := &hostapi.Repository{Repo: w.Repo}
		hostapi.GitLab(w.Git).Repositories["home/fleet"] = fleet
		withKey := []string{"--git-provider=gitlab", "--deploy-key", "--yes", "--wait=flux", "--url", strings.Replace(w.Repo.URL, "home/fleet", "Home/Fleet", 1)}
		w.contains(w.up(append(withKey, "--update")...).Expect(0).Stdout, "Flux gets a new deploy key")
		w.equal("keys", len(fleet.Keys), 1)
		w.equal("source", w.get("flux-system", "gitrepository/flux-system", ".spec.url"), w.Repo.SSHURL)
		w.lacks(fmt.Sprint(w.gitSecret()), w.Git.Token)
		w.untouched(w.up(withKey...), 0)
	})

	w.step("beside a token, the cluster gets the App and no API is called", func(w world) {
		readByHTTPS(w)
		w.Kubectl("delete", "secret", "-n", "flux-system", "flux-system")
		// This host knows no App, so a call would end in a refusal.
		w.up(append(asApp, "--update", "--wait=none")...).Expect(0)
		w.equal("provider", w.get("flux-system", "gitrepository/flux-system", ".spec.provider"), "github")
		secret := w.gitSecret()
		w.equal("App", secret["githubAppID"]+" "+secret["githubAppBaseURL"], githubapp.AppID+" "+strings.Replace(w.Repo.URL, "home/fleet.git", "api/v3", 1))
		w.lacks(fmt.Sprint(secret), w.Git.Token)
	})

	w.step("a credential that git holds is replaced only by a commit that was asked for", func(w world) {
		first, second := w.Git.NewToken(gitserver.ReadOnly), w.Git.NewToken(gitserver.ReadOnly)
		login := secretYAML("flux-system", "flux-system", "username", "git") + fmt.Sprintf("  password: %s\n  ca.crt: %q\n", first, w.Git.CA)
		key, err := secrets.ParseKeyring("the lab's key", []byte(w.read(w.Getenv("SOPS_AGE_KEY_FILE"))))
		w.succeeds(err)
		w.Repo.Commit(w.t, "Keep the login in git", files{
			instanceFile:                    strings.Replace(w.Repo.Read(w.t, instanceFile), "provider: github", "provider: generic", 1),
			"clusters/home/login.sops.yaml": w.encrypt(key.Recipients()[0], login),
		})
		w.Kubectl("delete", "secret", "-n", "flux-system", "flux-system")
		w.contains(w.up("--wait=flux", "--update").Expect(0).Stdout, "Flux gets the credential that is committed in clusters/home/login.sops.yaml")
		w.equal("token", w.gitSecret()["password"], first)

		forFlux := []string{"--wait=flux", "--flux-token-file", w.file("token", second)}
		w.contains(w.up(append(forFlux, "--update")...).Expect(0).Stdout, "Flux gets the token that you gave for it", "Pushed")
		w.equal("token", w.gitSecret()["password"], second)
		w.untouched(w.up(forFlux...), 0)
	})
}

type giteaKey struct {
	ID       int
	Key      string
	ReadOnly bool `json:"read_only"`
}

func atGitea(w world) {
	t := w.t
	host := gitea.Start(t)
	const name = gitea.User + "/fleet"
	const repository = "/repos/" + name
	// The least scopes that docs/reference/git.md gives.
	creator, token := host.NewToken(t, "write:repository", "write:user"), host.NewToken(t, "write:repository")
	up := func(w world, args ...string) *lab.Command {
		return w.up(append([]string{"--url", host.URL + "/" + name, "--ca-file", host.CAFile, "--git-provider=gitea", "--deploy-key", "--yes", "-o=json"}, args...)...).
			Unset(gitTokenVariable).Env("GITEA_TOKEN=" + token)
	}
	// onlyKey checks that the host has one key: the cluster's, and read-only.
	onlyKey := func(w world) giteaKey {
		w.t.Helper()
		var keys []giteaKey
		w.succeeds(host.Call(http.MethodGet, repository+"/keys", "", &keys))
		held := cryptossh.MarshalAuthorizedKey(git.Auth{PrivateKey: []byte(w.gitSecret()["identity"])}.PublicKey())
		if len(keys) != 1 || !keys[0].ReadOnly || !strings.HasPrefix(keys[0].Key, strings.TrimSpace(string(held))) {
			w.t.Fatalf("the cluster has %s and the host has %v", held, keys)
		}
		return keys[0]
	}

	w.step("a dry run creates nothing", func(w world) {
		w.untouched(up(w), 3, "not found")
		w.untouched(up(w, "--create-repository"), 3, "write:user")
		planned := w.outcome(w.untouched(up(w, "--create-repository", "--dry-run").Env("GITEA_TOKEN="+creator), 0))
		w.contains(strings.Join(planned.summary(), "\n"), "create Repository "+name, "create DeployKey pilotlight main:clusters/home", "create Commit main")
		w.contains(fmt.Sprint(host.Call(http.MethodGet, repository, "", nil)), "404")
	})

	w.step("up creates the repository and a deploy key", func(w world) {
		up(w, "--create-repository", "--personal").Env("GITEA_TOKEN=" + creator).Expect(0)
		var created struct{ Private bool }
		w.succeeds(host.Call(http.MethodGet, repository, "", &created))
		w.equal("private", created.Private, true)
		key := onlyKey(w)
		w.equal("source", w.get("flux-system", "gitrepository/flux-system", ".spec.url"), "ssh://git@"+host.SSHAddr+"/"+name+".git")
		w.lacks(fmt.Sprint(w.gitSecret()), creator)

		w.equal("a re-run", w.outcome(w.untouched(up(w, "--create-repository"), 0)).summary(), []string{})
		w.equal("key", onlyKey(w), key)
	})

	w.step("a revoked key is replaced", func(w world) {
		revoked := onlyKey(w)
		w.succeeds(host.Call(http.MethodDelete, fmt.Sprint(repository, "/keys/", revoked.ID), "", nil))
		up(w, "--wait=flux").Expect(0)
		w.lacks(onlyKey(w).Key, revoked.Key)
	})

	w.step("a protected branch takes one pull request", func(w world) {
		w.succeeds(host.Call(http.MethodPost, repository+"/branch_protections", `{"rule_name": "main"}`, nil))
		change := func(args ...string) *lab.Command { return up(w, args...).Env(w.netBirdKey()) }
		w.contains(change().Expect(1).Stderr, "protected branch", "--pull-request")

		page := host.URL + "/" + name + "/pulls/1"
		w.contains(w.outcome(change("--pull-request").Expect(4)).Error, page)
		w.untouched(change("--pull-request"), 4, page)
		var pulls []struct{}
		w.succeeds(host.Call(http.MethodGet, repository+"/pulls?state=all", "", &pulls))
		w.equal("pull requests", len(pulls), 1)

		w.Eventually("the merge", func() error { return host.Call(http.MethodPost, repository+"/pulls/1/merge", `{"Do": "squash"}`, nil) })
		finished := w.outcome(change("--pull-request").Expect(0))
		w.equal("commit and readiness", fmt.Sprint(finished.Commit, finished.Ready), "true")
		w.equal("the merged add-on", w.get("flux-system", "kustomization/netbird", readyStatus), "True")
	})

	w.step("a rebuild leaves one key", func(w world) {
		lost := onlyKey(w)
		w.Wipe()
		bySSH := []string{"--url", "ssh://git@" + host.SSHAddr + "/" + name, "--git-api-url", host.URL + "/api/v1", "--wait=none"}
		changes := w.outcome(up(w, bySSH...).Expect(0)).summary()
		w.lacks(onlyKey(w).Key, lost.Key)
		w.equal("a commit", slices.Contains(changes, "create Commit main"), false)
	})
}
