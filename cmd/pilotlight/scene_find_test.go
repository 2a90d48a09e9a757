package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
)

func runGit(t *testing.T, args ...string) {
	t.Helper()
	if output, err := exec.Command("git", append([]string{"-c", "http.proxy="}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("git %s: %v\n%s", args, err, output)
	}
}

// asItsOwner leaves no variable of pilotlight's, and sets git up as a person
// has it. It gives the token in the credential helper.
func (s scene) asItsOwner() (token string) {
	t := s.t
	token = s.Git.NewToken(gitserver.ReadWrite)
	for _, name := range []string{"PILOTLIGHT_URL", gitTokenVariable, "PILOTLIGHT_CA_FILE", "GIT_SSL_CAINFO"} {
		t.Setenv(name, "")
		_ = os.Unsetenv(name) // git takes an empty one for a value.
	}
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_CONFIG_GLOBAL", s.file(fmt.Sprintf("[http]\nsslCAInfo = %s\n[credential]\nhelper = store --file %s\n",
		s.file(string(s.Git.CA)), s.file(strings.Replace(s.Repo.URL[:strings.Index(s.Repo.URL, "/home/")], "://", "://owner:"+token+"@", 1)+"\n"))))
	return token
}

func (s scene) enterClone() {
	runGit(s.t, "clone", "--quiet", s.Repo.URL, "fleet")
	s.t.Chdir("fleet")
}

func (s scene) giveKey(world pipelinetest.World) {
	s.t.Setenv("SOPS_AGE_KEY_FILE", s.keyFile(world.Keys))
}

func TestTheRepositoryIsFound(t *testing.T) {
	world := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t)}
	s := startScene(t, world)
	s.giveKey(world)
	token := s.asItsOwner()
	const set = "secrets set default/pin pin --wait=none"

	s.exits(0, "1", set).Said("using the repository "+s.Repo.URL+", which the cluster", "credential helper", "Pushed").NeverSaid("git pull", token)
	s.exits(0, "", "secrets list").Said("pin.sops.yaml")
	s.exits(0, "", "check").Said("Cluster clusters/home")

	s.enterClone()
	s.exits(0, "2", set).Said("as this clone does", "git pull")
	s.exits(0, "2", set).NeverSaid("git pull").Untouched()
	t.Setenv("KUBECONFIG", "missing")
	s.exits(0, "3", set).Said("from the clone in", "without a cluster", "Pushed", "git pull")
	s.exits(2, "4", set+" --kubeconfig=typo").Untouched().Said("typo does not exist")
	pipelinetest.Lacks(t, s.Repo.Objects(t)+fmt.Sprint(s.Cluster.Secret("flux-system", "flux-system")), token)

	t.Setenv("KUBECONFIG", s.Kubeconfig)
	runGit(t, "remote", "set-url", "origin", "https://git.example.com/you/other")
	instance := filepath.Join("clusters", "home", "flux-system", "flux-instance.yaml")
	text, _ := os.ReadFile(instance)
	writeFile(t, instance, strings.ReplaceAll(string(text), s.Repo.URL, "https://git.example.com/you/other"))
	s.exits(3, "5", set).Untouched().Said("disagree about the repository", "--context")

	runGit(t, "rm", "-rqf", "clusters")
	writeFile(t, "main.go", "package main")
	s.exits(0, "6", set).Said("which the cluster", "Pushed").NeverSaid("git pull")
}

func TestALoginThatGitHasStaysOutOfTheCluster(t *testing.T) {
	world := pipelinetest.World{Flux: pipelinetest.FluxInGit, Keys: pipelinetest.NewKey(t)}
	s := startScene(t, world)
	s.giveKey(world)
	token := s.asItsOwner()
	s.enterClone()
	s.exits(3, "", "up --yes --wait=none").Untouched().Said("from the clone in", "credential helper is your own", "--flux-token-file").NeverSaid(token)

	runGit(t, "config", "credential.helper", "")
	runGit(t, "remote", "set-url", "origin", strings.Replace(s.Repo.URL, "://", "://owner:"+token+"@", 1))
	s.exits(3, "", "up --yes --wait=none").Untouched().Said("your clone's remote is your own").NeverSaid(token)
}

func TestFluxsCredentialIsTheLastResort(t *testing.T) {
	world := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t)}
	s := startScene(t, world)
	s.giveKey(world)
	s.Git.SetToken(s.asItsOwner(), gitserver.None)
	s.Git.SetToken(s.Git.Token, gitserver.ReadOnly)
	s.exits(3, "1", "secrets set default/pin pin").Untouched().Said("so it is not used", "the one that Flux reads with", "--token-file").NeverSaid("--no-commit")
}
