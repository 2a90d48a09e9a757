package publish

import (
	"context"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gossh "golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hostapi"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	noteFile   = "clusters/home/note.yaml"
	needReview = `if grep -q refs/heads/main; then echo "main needs a review"; exit 1; fi`
)

var wiped = pipelinetest.World{Flux: pipelinetest.FluxInGit}

// addingNote commits a ConfigMap, and creates a Namespace in the cluster.
func addingNote(text string) []pipeline.Step {
	feature := pipeline.Funcs{
		Edits: func(_ context.Context, e pipeline.Editor) error {
			if e.Draft.Exists(noteFile) {
				return nil
			}
			e.Draft.Because("Add a note")
			return e.Draft.Create(noteFile, []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: note, namespace: default}\ndata: {text: "+text+"}\n"))
		},
		Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
			return change.Namespaces(ctx, s, []string{"shop"})
		},
	}
	return []pipeline.Step{feature, CreateRepository(), (&Publisher{MayDoWithout: true}).Step()}
}

func TestPush(t *testing.T) {
	pushed := []string{"create File " + noteFile, "create Commit main", "create Namespace shop"}
	readOnly := func(_ *testing.T, s *pipelinetest.Scene) {
		s.Repository.Auth.Token = s.Git.NewToken(gitserver.ReadOnly)
	}
	atGitHub := func(create bool) func(*testing.T, *pipelinetest.Scene) {
		return func(_ *testing.T, s *pipelinetest.Scene) {
			hostapi.GitHub(s.Git)
			s.Repository.URL, s.Repository.Provider, s.Repository.Create = strings.Replace(s.Repo.URL, "fleet", "new", 1), "github", create
		}
	}
	pipelinetest.Cases{
		"by the given author": {
			World: wiped, Given: func(_ *testing.T, s *pipelinetest.Scene) {
				s.Repository.AuthorName, s.Repository.AuthorEmail = "Cluster Owner", "owner@example.com"
			},
			Writes: pushed, Then: func(t *testing.T, s *pipelinetest.Scene, _ *pipelinetest.Outcome) {
				if last := s.Repo.Log(t)[0]; last.Author != "Cluster Owner <owner@example.com>" || last.Subject != "Add a note" {
					t.Errorf("the commit is %+v", last)
				}
			},
		},
		"a token that may only read": {World: wiped, Given: readOnly, Refusal: []string{"--no-commit"}},
		"the same with --no-commit": {
			World: wiped, Given: func(t *testing.T, s *pipelinetest.Scene) { readOnly(t, s); s.NoCommit = true },
			Writes: []string{"create Namespace shop"}, Says: []string{"git lacks a part"},
		},
		"--no-commit without the cluster's folder": {Given: func(_ *testing.T, s *pipelinetest.Scene) { s.NoCommit = true }, Refusal: []string{"Flux finds nothing at clusters/home"}},
		"a token that is not known": {
			World: wiped, Given: func(_ *testing.T, s *pipelinetest.Scene) { s.Repository.Auth.Token = s.Git.NewToken(gitserver.None) }, Refusal: []string{"rejected"},
		},
		"a mistyped branch": {
			World: wiped, Given: func(_ *testing.T, s *pipelinetest.Scene) { s.Repository.Branch = "mian" }, Refusal: []string{`no branch "mian"`, "branches: main"},
		},
		"a repository that is missing":    {Given: atGitHub(false), Refusal: []string{"not found"}},
		"one that is to be created first": {Given: atGitHub(true), Writes: slices.Concat([]string{"create Repository home/new"}, pushed)},
	}.Check(t, func(*pipelinetest.Scene) []pipeline.Step { return addingNote("hello") })
}

// signWith has the commits signed by a key that is under a passphrase, and returns a file for verify-commit.
func signWith(t *testing.T, s *pipelinetest.Scene) (allowedSigners string) {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	plain, err := ssh.NewKey()
	must(err)
	key, err := gossh.ParseRawPrivateKey(plain)
	must(err)
	locked, err := gossh.MarshalPrivateKeyWithPassphrase(key, "", []byte("open sesame"))
	must(err)
	s.Repository.SigningKey, s.Repository.SigningPassphrase, s.Repository.AuthorEmail = pem.EncodeToMemory(locked), "open sesame", "owner@example.com"
	allowedSigners = filepath.Join(t.TempDir(), "signers")
	must(os.WriteFile(allowedSigners, append([]byte("owner@example.com "), gossh.MarshalAuthorizedKey(git.Auth{PrivateKey: plain}.PublicKey())...), 0o600))
	return allowedSigners
}

func TestAProtectedBranchTakesASignedCommitByReview(t *testing.T) {
	s := wiped.Start(t)
	s.Repo.SetHook(t, "pre-receive", needReview)
	s.Run(addingNote("hello")...).Failed(report.Refused, "main needs a review", "--pull-request", "--no-commit")

	s.Repository.PullRequest = true
	signers := signWith(t, s)
	proposed := s.Run(addingNote("hello")...).Failed(report.NotReady, "open a pull request at https://")
	branch := proposed.Changes[len(proposed.Changes)-1].Name
	s.Repo.Git(t, "-c", "gpg.ssh.allowedSignersFile="+signers, "verify-commit", branch)

	s.Repository.SigningKey = nil
	s.Run(addingNote("hello")...).Refused(report.NotReady, branch+" waits to be merged into main")
	s.Run(addingNote("goodbye")...).Refused(report.Refused, "another version", noteFile)

	fleet := &hostapi.Repository{Repo: s.Repo}
	hostapi.GitHub(s.Git).Repositories["home/fleet"] = fleet
	s.Repository.Provider = "github"
	for range 2 {
		s.Run(addingNote("hello")...).Failed(report.NotReady, "/home/fleet/pull/1")
	}
	if len(fleet.Pulls) != 1 {
		t.Errorf("the pull requests are %+v", fleet.Pulls)
	}

	// So far the cluster has been left alone.
	s.Repo.Git(t, "update-ref", "refs/heads/main", branch)
	s.Run(addingNote("hello")...).Wrote("create Namespace shop")
}
