//go:build lab

package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	cryptossh "golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitea"
	"github.com/pilotlight-sh/pilotlight/internal/lab/githubapp"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hostapi"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const gitTokenVariable = "PILOTLIGHT_GIT_TOKEN"

func (w world) gitSecret() map[string]string { return w.secret("flux-system", "flux-system") }

func (w world) succeeds(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// lockedSSHKey puts the lab's key under a passphrase, and also returns its public half.
func (w world) lockedSSHKey(passphrase string) (locked, public string) {
	plain := []byte(w.read(w.Getenv("LAB_GIT_SSH_KEY_FILE")))
	key, err := cryptossh.ParseRawPrivateKey(plain)
	w.succeeds(err)
	block, err := cryptossh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	w.succeeds(err)
	return string(pem.EncodeToMemory(block)), string(cryptossh.MarshalAuthorizedKey(git.Auth{PrivateKey: plain}.PublicKey()))
}

func (w world) hostFingerprints() []string { return ssh.Fingerprints(w.Git.KnownHosts()) }

func TestGitCredentials(t *testing.T) {
	w := start(t)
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

	w.step("bad input writes nothing", func(w world) {
		w.untouched(w.up("--branch=mian"), 3, `no branch "mian"`, "branches: master")
		w.untouched(w.up(append(asApp, "--url", w.Repo.SSHURL)...), 2, "only over HTTPS")
		w.untouched(w.up(append(asApp, "--github-app-private-key-file", keyFile)...), 2, "is an OpenSSH key")
		w.untouched(w.up("--deploy-key"), 2, "--git-provider")
		w.untouched(w.up("--git-provider=gitea", "--create-repository", "--no-commit"), 2, "needs a first commit")
		w.untouched(bySSH(w).Unset("PILOTLIGHT_PRIVATE_KEY_PASSPHRASE"), 2, "PILOTLIGHT_PRIVATE_KEY_PASSPHRASE")
		w.untouched(bySSH(w), 3, append(w.hostFingerprints(), "--yes", "--known-hosts-file")...)
		w.untouched(w.up("--git-provider=gitlab").Unset(gitTokenVariable).Env("GITHUB_TOKEN="+w.Git.Token), 3, "none was given")
		w.untouched(w.up().Unset(gitTokenVariable).Env("GITHUB_TOKEN="+w.Git.Token), 3, "none was given")
		w.untouched(w.up("--git-provider=github", "--yes").Unset(gitTokenVariable).Env("GITHUB_TOKEN="+w.Git.Token), 3, "was only found", "--deploy-key")
	})

	gitHub, api := hostapi.GitHub(w.Git), strings.Replace(w.Repo.URL, "home/fleet.git", "api/v3", 1)
	gitHub.Repositories["home/fleet"] = &hostapi.Repository{Repo: w.Repo}
	w.step("a protected branch takes a signed commit by review", func(w world) {
		w.Repo.SetHook(w.t, "pre-receive", `if grep -q refs/heads/master; then echo "master needs a review"; exit 1; fi`)
		w.contains(bySSH(w, "--yes").Expect(3).Stderr, "master needs a review", "--pull-request", "--no-commit")

		review := []string{"--yes", "--pull-request", "--ssh-signing-key-file", keyFile, "--author-name=Test Author", "--author-email=author@example.com", "-o=json"}
		proposed := w.outcome(bySSH(w, review...).Expect(4))
		w.contains(proposed.Error, "open a pull request at https://")
		w.equal("ready", proposed.Ready, false)
		w.equal("namespace before the merge", w.get("", "namespace/flux-system", ".metadata.name"), "")
		w.Repo.Git(w.t, "-c", "gpg.ssh.allowedSignersFile="+w.file("signers", "author@example.com "+public), "verify-commit", proposed.Commit)
		w.equal("a re-run", w.outcome(w.untouched(bySSH(w, review...), 4)).summary(), []string{})
		w.untouched(bySSH(w, append(review, "--cluster-size=large")...), 3, "another version", "flux-instance.yaml")

		for range 2 {
			w.contains(bySSH(w, "--yes", "--pull-request", "--git-provider=github", "--git-api-url", api).Env("GITHUB_TOKEN="+w.Git.Token).Expect(4).Stderr, "/home/fleet/pull/1")
		}
		w.equal("pull requests", len(gitHub.Repositories["home/fleet"].Pulls), 1)

		w.Repo.Git(w.t, "update-ref", "refs/heads/master", proposed.Commit)
		w.equal("author", w.Repo.Log(w.t)[0].Author, "Test Author <author@example.com>")
		w.Repo.SetHook(w.t, "pre-receive", "exit 1")
		finished := w.outcome(bySSH(w, review...).Expect(0))
		w.equal("commit and readiness", fmt.Sprint(finished.Commit, finished.Ready), "true")
		w.equal("source", w.get("flux-system", "gitrepository/flux-system", ".spec['url','ref.name']"), w.Repo.SSHURL+" refs/heads/master")
		w.equal("known_hosts", w.gitSecret()["known_hosts"], string(w.Git.KnownHosts()))
		w.Repo.SetHook(w.t, "pre-receive", "exit 0")
	})

	w.step("commands that only read ask about host keys as up does", func(w world) {
		for _, command := range [][]string{{"check"}, {"secrets", "list"}} {
			read := func(args ...string) *lab.Command {
				return w.Command("pilotlight", slices.Concat(command, args)...).
					Env("PILOTLIGHT_URL="+w.Repo.SSHURL, "PILOTLIGHT_PRIVATE_KEY_FILE="+w.Getenv("LAB_GIT_SSH_KEY_FILE"))
			}
			w.contains(read().Expect(3).Stderr, append(w.hostFingerprints(), "--yes")...)
			read("--yes").Expect(0)
		}
	})

	w.step("changed host keys are refused until they are named", func(w world) {
		old := w.hostFingerprints()
		w.succeeds(w.Git.ReplaceHostKeys())
		w.untouched(bySSH(w, "--yes"), 3, append(old, w.hostFingerprints()[0], "has changed", "--known-hosts-file")...)

		first, _, _ := strings.Cut(string(w.Git.KnownHosts()), "\n")
		oneType := w.file("known_hosts", first)
		bySSH(w, "--yes", "--known-hosts-file", oneType).Expect(0)
		w.equal("known_hosts", w.gitSecret()["known_hosts"], string(w.Git.KnownHosts()))
		w.untouched(bySSH(w, "--known-hosts-file", oneType), 0)
	})

	readByHTTPS := func(w world) {
		const file = "clusters/home/flux-system/flux-instance.yaml"
		w.Repo.Commit(w.t, "Read by HTTPS", files{file: strings.Replace(w.Repo.Read(w.t, file), w.Repo.SSHURL, w.Repo.URL, 1)})
	}
	reader := w.Git.NewToken(gitserver.ReadOnly)
	w.step("a read-only bearer token recovers the cluster", func(w world) {
		readByHTTPS(w)
		w.Wipe()
		w.recoverCommand("--wait=flux", "--with-bearer-token").Env(gitTokenVariable + "=" + reader).Expect(0)
		w.equal("Secret", w.gitSecret(), map[string]string{"bearerToken": reader, "ca.crt": string(w.Git.CA)})
	})

	password := func(w world) string { return w.gitSecret()["password"] + w.gitSecret()["bearerToken"] }
	w.step("a credential that works stays unless the user asks", func(w world) {
		updated := w.up("--wait=flux", "--update", "--cluster-size=medium").Expect(0)
		w.contains(updated.String(), "Pushed", "Flux keeps the git credential")
		w.equal("token after an update", password(w), reader)

		replaced := w.outcome(w.up("--wait=flux", "--replace-flux-credential", "-o=json").Expect(0))
		w.equal("credential in the plan", credential.Named(replaced.Changes).Kind, report.OwnToken)
		w.equal("Secret", w.gitSecret(), map[string]string{"username": "git", "password": w.Git.Token, "ca.crt": string(w.Git.CA)})

		w.untouched(w.up("--flux-token-file", w.file("token", "a-bad-one")), 3, "rejects the credential that Flux would get")
		w.contains(w.up("--wait=flux", "--flux-token-file", w.file("token", reader)).Expect(0).Stdout, "Flux gets the token that you gave for it")
		w.equal("token for Flux", password(w), reader)
	})

	w.step("the repository's name counts in any case", func(w world) {
		respelled := strings.Replace(w.Repo.URL, "home/fleet", "Home/Fleet", 1)
		w.untouched(w.up("--wait=flux", "--url", respelled), 0)

		twin := w.Git.NewRepo(w.t, "HOME/FLEET")
		twin.Git(w.t, "symbolic-ref", "HEAD", "refs/heads/master")
		twin.Commit(w.t, "Start", files{"README.md": "Another fleet.\n"})
		w.untouched(w.up("--url", twin.URL), 3, "keeps apart")
	})

	w.step("a found token never enters the cluster, and a given one replaces a dead one", func(w world) {
		found := func(token string) *lab.Command {
			return w.up("--wait=flux", "--git-provider=github", "--yes").Unset(gitTokenVariable).Env("GITHUB_TOKEN=" + token)
		}
		w.untouched(found(w.Git.Token), 0, "using the token in GITHUB_TOKEN")
		w.untouched(found("expired-token"), 0, "left aside")

		w.Git.SetToken(reader, gitserver.None)
		w.untouched(w.up().Env(gitTokenVariable+"=another-bad-one"), 3, "rejected")
		w.untouched(found(w.Git.Token), 3, "no longer works", "GITHUB_TOKEN was only found")
		w.contains(w.up("--wait=flux").Expect(0).Stdout, "Flux gets your token from "+gitTokenVariable)
		w.equal("token", password(w), w.Git.Token)

		gitHub.Expiry = time.Now().AddDate(0, 0, 31)
		w.lacks(found(w.Git.Token).Expect(0).Stderr, "expires")
		gitHub.Expiry = time.Now().UTC().AddDate(0, 0, 29)
		inURL := strings.Replace(w.Repo.URL, "://", "://git:"+w.Git.Token+"@", 1)
		result := w.untouched(w.up("--wait=flux", "--git-provider=github", "--url", inURL).Unset(gitTokenVariable), 0, "expires on "+gitHub.Expiry.Format(time.DateOnly))
		w.lacks(result.String()+w.Repo.Objects(w.t), w.Git.Token)
	})

	w.step("a living cluster moves to a deploy key at GitLab", func(w world) {
		fleet := &hostapi.Repository{Repo: w.Repo}
		hostapi.GitLab(w.Git).Repositories["home/fleet"] = fleet
		withKey := []string{"--git-provider=gitlab", "--deploy-key", "--yes", "--wait=flux", "--url", strings.Replace(w.Repo.URL, "home/fleet", "Home/Fleet", 1)}
		w.untouched(w.up(withKey...), 3, w.Repo.SSHURL, "--update")

		w.Repo.SetHook(w.t, "pre-receive", "exit 1")
		w.up(append(withKey, "--update")...).Expect(3)
		w.equal("token after a refused push", w.gitSecret()["password"], w.Git.Token)
		w.Repo.SetHook(w.t, "pre-receive", "exit 0")

		w.contains(w.up(append(withKey, "--update")...).Expect(0).Stdout, "Flux gets a new deploy key")
		w.equal("keys", len(fleet.Keys), 1)
		w.equal("source", w.get("flux-system", "gitrepository/flux-system", ".spec.url"), w.Repo.SSHURL)
		w.lacks(fmt.Sprint(w.gitSecret()), w.Git.Token)
		w.untouched(w.up(withKey...), 0)

		deployed := w.gitSecret()["identity"]
		w.untouched(bySSH(w), 0, "Flux keeps the git credential")
		w.Git.SetKey(git.Auth{PrivateKey: []byte(deployed)}.PublicKey(), gitserver.None)
		w.untouched(w.up(), 3, "no longer works", "--deploy-key", "together with the token")
	})

	w.step("beside a token, the cluster gets the App and no API is called", func(w world) {
		readByHTTPS(w)
		w.Kubectl("delete", "secret", "-n", "flux-system", "flux-system")
		// This host knows no App, so a call would end in a refusal.
		w.up(append(asApp, "--update", "--wait=none")...).Expect(0)
		w.equal("provider", w.get("flux-system", "gitrepository/flux-system", ".spec.provider"), "github")
		secret := w.gitSecret()
		w.equal("App", secret["githubAppID"]+" "+secret["githubAppBaseURL"], githubapp.AppID+" "+api)
		w.lacks(fmt.Sprint(secret), w.Git.Token)
	})

	w.step("a credential that git holds is replaced only by a commit that was asked for", func(w world) {
		const instance = "clusters/home/flux-system/flux-instance.yaml"
		first, second := w.Git.NewToken(gitserver.ReadOnly), w.Git.NewToken(gitserver.ReadOnly)
		login := secretYAML("flux-system", "flux-system", "username", "git") + fmt.Sprintf("  password: %s\n  ca.crt: %q\n", first, w.Git.CA)
		key, err := secrets.ParseKeyring("the lab's key", []byte(w.read(w.Getenv("SOPS_AGE_KEY_FILE"))))
		w.succeeds(err)
		w.Repo.Commit(w.t, "Keep the login in git", files{
			instance:                        strings.Replace(w.Repo.Read(w.t, instance), "provider: github", "provider: generic", 1),
			"clusters/home/login.sops.yaml": w.encrypt(key.Recipients()[0], login),
		})
		w.Wipe()
		w.contains(w.up("--wait=flux", "--update").Expect(0).Stdout, "Flux gets the credential that is committed in clusters/home/login.sops.yaml")
		w.equal("token", password(w), first)

		forFlux := []string{"--wait=flux", "--flux-token-file", w.file("token", second)}
		w.untouched(w.up(forFlux...), 3, "Flux's git credential", "--update")
		w.contains(w.up(append(forFlux, "--update")...).Expect(0).Stdout, "Flux gets the token that you gave for it", "Pushed")
		w.equal("token", password(w), second)
		w.untouched(w.up(forFlux...), 0)
	})
}

type giteaKey struct {
	ID       int
	Key      string
	ReadOnly bool `json:"read_only"`
}

func TestGitea(t *testing.T) {
	w := start(t)
	host := gitea.Start(t)
	const name = gitea.User + "/fleet"
	const repository = "/repos/" + name
	// The least scopes that docs/git.md gives.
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
		w.contains(change().Run().Stderr, "protected branch", "--pull-request")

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
