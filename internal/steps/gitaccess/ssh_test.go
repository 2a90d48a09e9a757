package gitaccess

import (
	"context"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hostapi"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func trustAnyHost(context.Context, string, []string) (bool, error) { return true, nil }

// bySSH has both git and the options name the repository's SSH address.
func bySSH(t *testing.T, s *scene) {
	editInstance(t, s, s.Repo.URL, s.Repo.SSHURL)
	key, err := s.Git.NewKey(gitserver.ReadWrite)
	if err != nil {
		t.Fatal(err)
	}
	s.Repository.URL, s.Repository.Auth = s.Repo.SSHURL, git.Auth{PrivateKey: key}
}

// atGitLab has the options ask for a deploy key, and returns what the host knows.
func atGitLab(s *scene) *hostapi.Repository {
	fleet := &hostapi.Repository{Repo: s.Repo}
	hostapi.GitLab(s.Git).Repositories["home/fleet"] = fleet
	s.Repository.Provider, s.Repository.DeployKey, s.Repository.ConfirmHostKeys = "gitlab", true, trustAnyHost
	return fleet
}

func withDeployKey(_ *testing.T, s *scene) { atGitLab(s) }

func TestHostKeys(t *testing.T) {
	s := wiped.Start(t)
	bySSH(t, s)
	s.Run(Step()).Refused(report.Refused, append(fingerprints(s), "--yes", "--known-hosts-file")...)

	s.Repository.ConfirmHostKeys = trustAnyHost
	stored := gets(report.OwnKey, func(s *scene) texts {
		return texts{"identity": string(s.Repository.Auth.PrivateKey), "known_hosts": string(s.Git.KnownHosts())}
	})
	stored(t, s, s.Run(Step()).Wrote(created...))

	// From now on the cluster knows the host, and no yes accepts other keys.
	s.Sync()
	old := fingerprints(s)
	if err := s.Git.ReplaceHostKeys(); err != nil {
		t.Fatal(err)
	}
	s.Run(Step()).Refused(report.Refused, append(old, fingerprints(s)[0], "has changed", "--known-hosts-file")...)

	// One key that is named brings the host's other types with it.
	first, _, _ := strings.Cut(string(s.Git.KnownHosts()), "\n")
	s.Repository.Auth.KnownHosts = []byte(first)
	s.Run(Step()).Wrote(updated...)
	if got := held(s)["known_hosts"]; got != string(s.Git.KnownHosts()) {
		t.Errorf("Flux knows %s", got)
	}
	s.Repository.ConfirmHostKeys = nil
	s.Run(Step()).WroteNothing()
}

func TestALivingClusterMovesToADeployKeyOnlyAfterThePush(t *testing.T) {
	s := up.Start(t)
	fleet := atGitLab(s)
	s.Run(steps(s)...).Refused(report.Refused, s.Repo.SSHURL, "--update")

	s.Update = true
	s.Repo.SetHook(t, "pre-receive", "exit 1")
	s.Run(steps(s)...).Failed(report.Refused)
	if held(s)["password"] != s.Git.Token || len(fleet.Keys) > 0 {
		t.Errorf("after a refused push, Flux has %s and the host %v", describe(held(s)), fleet.Keys)
	}
}

func TestDeployKey(t *testing.T) {
	s := wiped.Start(t)
	editInstance(t, s, s.Repo.URL, s.Repo.SSHURL)
	fleet := atGitLab(s)
	s.Repository.URL = strings.Replace(s.Repo.URL, "home/fleet", "Home/Fleet", 1)
	onlyKey := func() hostapi.Key {
		t.Helper()
		own := git.Auth{PrivateKey: []byte(held(s)["identity"]), KnownHosts: []byte(held(s)["known_hosts"])}
		url, _ := git.ParseURL(s.Repo.SSHURL)
		if err := git.Readable(t.Context(), url, own); err != nil || len(fleet.Keys) != 1 || fleet.Keys[0].CanPush || describe(held(s)) != "[identity known_hosts]" {
			t.Fatalf("Flux has %s and the host %v: %v", describe(held(s)), fleet.Keys, err)
		}
		return fleet.Keys[0]
	}

	s.Run(Step()).Succeeded().NeverSaid("PRIVATE KEY")
	first := onlyKey()
	s.Run(Step()).WroteNothing()

	// A rebuild replaces the key that was lost with the cluster.
	s.Cluster.Delete("Secret", "flux-system", "flux-system")
	s.Run(Step()).Succeeded().Said("Remove the deploy key " + first.Title)
	if onlyKey().Key == first.Key {
		t.Error("the lost key is still there")
	}

	// The user's own key does not take the place of a deploy key that works.
	withToken := s.Repository
	withToken.DeployKey = false
	key, err := s.Git.NewKey(gitserver.ReadWrite)
	if err != nil {
		t.Fatal(err)
	}
	s.Repository = withToken
	s.Repository.Auth.PrivateKey = key
	s.Run(Step()).WroteNothing().Said("Flux keeps the git credential")

	s.Repository = withToken
	s.Git.SetKey(git.Auth{PrivateKey: []byte(held(s)["identity"])}.PublicKey(), gitserver.None)
	s.Run(Step()).Refused(report.Refused, "no longer works", "--deploy-key", "together with the token")
	pipelinetest.Lacks(t, s.Repo.Objects(t), "PRIVATE KEY")
}
