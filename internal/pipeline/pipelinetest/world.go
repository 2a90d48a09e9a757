// Package pipelinetest runs steps through the real pipeline, against a git
// server, a chart registry and a fake cluster on loopback. Describe a World,
// Start it, Run the steps, and assert on the Outcome.
package pipelinetest

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"io"
	"log"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/kubeapi"
	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
	"github.com/pilotlight-sh/pilotlight/internal/lab/registry"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// FluxState says how far a World has come.
type FluxState int

const (
	// NoFlux is an empty cluster, and a repository with only the World's Files.
	NoFlux FluxState = iota
	// FluxInGit is the day of a rebuild: git defines Flux, and the cluster is empty.
	FluxInGit
	// FluxUp is a cluster whose Flux has applied the branch's head.
	FluxUp
)

// World is what a step is to see. In Files and Objects, $URL stands for the
// repository's address, and $CHARTS for the folder of the registry's charts.
type World struct {
	Flux FluxState
	// Files are the repository's, by path. Unless they define Flux themselves,
	// FluxInGit and FluxUp add the files that `up` would commit.
	Files map[string]string
	// Path is the cluster's folder. Start takes clusters/home if it is empty.
	Path string
	// Clusters lists the folders of all clusters, for Editor.
	Clusters []string
	// Keys are those that the user names. With FluxUp, the cluster has them too.
	Keys secrets.Keyring
	// Objects is YAML that is merged into the cluster, last of all.
	Objects string
}

// Scene is a World that runs. A test may change any option between runs.
type Scene struct {
	pipeline.Options
	// Repository has no URL for a command that needs none.
	Repository remote.Options
	Keys       keyring.Options
	Confirm    func(ctx context.Context, cluster string, changes []report.Change) error
	Rehearses  bool

	Git      *gitserver.Server
	Repo     *gitserver.Repo
	Cluster  *kubeapi.Server
	Registry *registry.Registry

	Kubeconfig string
	// KeyFile is where sops looks for the user's keys. There is no file at first.
	KeyFile string
	// OperatorChart is a small stand-in for the operator's chart.
	OperatorChart string

	t     testing.TB
	world World
}

// Start runs the World's servers until the test ends. It sets environment
// variables, so the test cannot be a parallel one.
func (w World) Start(t testing.TB) *Scene {
	t.Helper()
	s := &Scene{Options: pipeline.Options{Wait: pipeline.WaitNone}, Keys: keyring.Options{Key: w.Keys}, Git: gitserver.Start(t), Cluster: kubeapi.Start(t), t: t, world: w}
	s.Repo, s.Kubeconfig = s.Git.NewRepo(t, "home/fleet"), s.Cluster.Kubeconfig
	s.Repository = remote.Options{URL: s.Repo.URL, Path: w.Path, Auth: git.Auth{Token: s.Git.Token, CA: s.Git.CA}, TokenSource: "--token-file"}
	s.world.Path = cmp.Or(w.Path, remote.DefaultPath)
	s.isolate()
	s.startRegistry()

	files := map[string]string{}
	for name, text := range w.Files {
		files[name] = s.Expand(text)
	}
	if w.Flux != NoFlux {
		s.defineFlux(files)
	}
	if len(files) > 0 {
		s.Repo.Commit(t, "Start", files)
	}
	if w.Flux == FluxUp {
		s.startFlux(files)
	}
	s.Cluster.Put(s.Expand(w.Objects))
	return s
}

// Expand replaces $URL and $CHARTS.
func (s *Scene) Expand(text string) string {
	return strings.NewReplacer("$URL", s.Repo.URL, "$CHARTS/", s.Registry.ChartURL("")).Replace(text)
}

// Connect gives a client of the cluster.
func (s *Scene) Connect() *kube.Client {
	s.t.Helper()
	cluster, err := kube.Connect(s.t.Context(), kube.Config{Kubeconfig: s.Kubeconfig})
	s.must(err)
	return cluster
}

// isolate keeps the steps away from the user's own keys and accounts, and from the network.
func (s *Scene) isolate() {
	home := s.t.TempDir()
	s.KeyFile = filepath.Join(home, "age", "keys.txt")
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": home, "SOPS_AGE_KEY_FILE": s.KeyFile, "HTTPS_PROXY": s.Cluster.URL, "HTTP_PROXY": s.Cluster.URL} {
		s.t.Setenv(name, value)
	}
	for _, name := range []string{"SOPS_AGE_KEY", "SOPS_AGE_KEY_CMD", "SSH_AUTH_SOCK", "GITHUB_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN", "NO_PROXY", "no_proxy"} {
		s.t.Setenv(name, "")
	}
}

// trusted takes the place of the system's authorities, for the rest of the process.
var trusted = sync.OnceValue(func() *x509.CertPool {
	pool := x509.NewCertPool()
	x509.SetFallbackRoots(pool)
	return pool
})

// Trust makes an authority a public one, whose servers need no --ca-file.
func (s *Scene) Trust(authority []byte) {
	s.t.Setenv("GODEBUG", "x509usefallbackroots=1")
	trusted().AppendCertsFromPEM(authority)
}

// PublicAuthority makes an authority that is trusted, for a server of the test's own.
func (s *Scene) PublicAuthority() *loopback.Authority {
	s.t.Helper()
	authority, err := loopback.NewAuthority("public CA " + rand.Text())
	s.must(err)
	s.Trust(authority.PEM)
	return authority
}

func (s *Scene) startRegistry() {
	s.t.Helper()
	var err error
	s.Registry, err = registry.Serve(loopback.NewHost(), s.PublicAuthority(), log.New(io.Discard, "", 0))
	s.must(err)
	s.t.Cleanup(s.Registry.Stop)
	s.OperatorChart = s.Registry.ChartURL(flux.Operator)
	for _, version := range []string{"0.58.1", "0.59.0", "0.60.0"} {
		s.must(s.Registry.PushChart(flux.Operator, version, registry.Chart{"templates/operator.yaml": operatorYAML("{{ .Release.Namespace }}", version)}))
	}
}

func (s *Scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// NewKey generates an age key.
func NewKey(t testing.TB) secrets.Keyring {
	t.Helper()
	key, err := secrets.Generate()
	if err != nil {
		t.Fatal(err)
	}
	return key
}

// Encrypt gives a file of Secrets that each of the keys opens.
func Encrypt(t testing.TB, keys secrets.Keyring, plain string) string {
	t.Helper()
	encrypted, err := secrets.EncryptSecret([]byte(plain), secrets.Rule{Recipients: keys.Recipients()})
	if err != nil {
		t.Fatal(err)
	}
	return string(encrypted)
}
