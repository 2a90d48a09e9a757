//go:build lab

package nodes_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
	"github.com/pilotlight-sh/pilotlight/internal/lab/kubeapi"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	nodesFile = "clusters/home/pilotlight-nodes/nodes.yaml"
	dropIn    = "/etc/rancher/k3s/config.yaml.d/pilotlight.yaml"
)

// quick is a host that needs no reboot.
var quick = hosts.Spec{MemoryCgroup: true}

// scene has the whole of `up` work on real SSH hosts, whose clusters are fakes. The
// user's kubeconfig points at another cluster, which no run may write to.
type scene struct {
	*pipelinetest.Scene
	*hosts.Fleet
	t    testing.TB
	opts bootstrap.UpOptions
}

// start makes the first hosts servers, and the others agents.
func start(t testing.TB, servers int, specs ...hosts.Spec) *scene {
	t.Helper()
	s := &scene{t: t, Fleet: hosts.Start(t, specs...), Scene: pipelinetest.World{Files: map[string]string{"README.md": "The fleet.\n"}}.Start(t)}
	targets := sets.Map(s.All(), (*hosts.Host).Target)
	s.opts = bootstrap.UpOptions{
		RunOptions: bootstrap.RunOptions{Timeout: 3 * time.Minute},
		Cluster:    bootstrap.ClusterOptions{Kubeconfig: filepath.Join(t.TempDir(), "config")},
		Repository: bootstrap.RepositoryOptions(s.Repository),
		Hosts:      bootstrap.HostOptions{Servers: targets[:servers], Agents: targets[servers:]},
		K3s:        bootstrap.K3sOptions{Mirror: s.Mirror.URL},
		Flux:       bootstrap.FluxOptions{OperatorChart: s.OperatorChart},
		Wait:       bootstrap.WaitNone,
	}
	s.opts.Hosts.SSH = bootstrap.SSHOptions{Key: s.read(s.Fleet.KeyFile), KnownHostsFile: s.KnownHostsFile}
	s.must(os.WriteFile(s.opts.Cluster.Kubeconfig, s.read(s.Kubeconfig), 0o600))
	return s
}

// running is start, and a first `up`. Later runs have only the repository.
func running(t testing.TB, servers int, specs ...hosts.Spec) *scene {
	t.Helper()
	s := start(t, servers, specs...)
	s.firstUp()
	return s
}

func (s *scene) firstUp() {
	s.t.Helper()
	s.up().Succeeded()
	s.opts.Hosts.Servers, s.opts.Hosts.Agents, s.opts.K3s = nil, nil, bootstrap.K3sOptions{Mirror: s.Mirror.URL}
}

func (s *scene) up() *pipelinetest.Outcome {
	s.t.Helper()
	return s.upUntil(s.t.Context())
}

func (s *scene) upUntil(ctx context.Context) *pipelinetest.Outcome {
	s.t.Helper()
	outcome := s.Observe(func(events report.Sink) ([]report.Change, error) {
		opts := s.opts
		opts.Events = events
		result, err := bootstrap.Up(ctx, opts)
		return result.Changes, err
	})
	if len(outcome.ClusterWrites) > 0 {
		s.t.Errorf("the other cluster was written to: %v", outcome.ClusterWrites)
	}
	return outcome
}

// refused is a run that changes neither git nor any host.
func (s *scene) refused(code report.Code, words ...string) *pipelinetest.Outcome {
	s.t.Helper()
	return s.leavesHosts().Refused(code, words...)
}

func (s *scene) leavesHosts() (outcome *pipelinetest.Outcome) {
	s.t.Helper()
	for _, h := range s.All() {
		h.Try("true") // A host boots on its first connection.
	}
	if changes := s.ChangesDuring(func() { outcome = s.up() }); len(changes) > 0 {
		s.t.Errorf("the hosts have changed:\n%s", strings.Join(changes, "\n"))
	}
	return outcome
}

// isWhole checks for one cluster with Flux and all hosts, which a further run leaves alone without SSH.
func (s *scene) isWhole() {
	s.t.Helper()
	if s.cluster().Get("FluxInstance", "flux-system", "flux") == nil {
		s.t.Error("the cluster has no Flux")
	}
	for i, h := range s.All() {
		if node := s.node(i + 1); !kube.IsReady(node) || h.ReadFile("/etc/rancher/k3s/pilotlight-unfinished") != "" {
			s.t.Errorf("the node of host %d is %v", i+1, node)
		}
	}
	logins, writes := sets.Map(s.All(), (*hosts.Host).Logins), len(s.cluster().Writes())
	s.up().WroteNothing()
	for i, h := range s.All() {
		if h.Logins() > logins[i] {
			s.t.Errorf("a further run has logged in to host %d", i+1)
		}
	}
	if more := s.cluster().Writes()[writes:]; len(more) > 0 {
		s.t.Errorf("a further run wrote %v", more)
	}
}

func (s *scene) cluster() *kubeapi.Server {
	s.t.Helper()
	clusters := s.Clusters()
	if len(clusters) != 1 {
		s.t.Fatalf("there are %d clusters", len(clusters))
	}
	return clusters[0].Fake
}

func (s *scene) node(number int) *unstructured.Unstructured {
	s.t.Helper()
	return s.cluster().Get("Node", "", "pi"+strconv.Itoa(number))
}

func (s *scene) versions() (versions []string) {
	for i := range s.All() {
		versions = append(versions, nested.Text(s.node(i+1), "status", "nodeInfo", "kubeletVersion"))
	}
	return versions
}

// edit changes the nodes file by hand.
func (s *scene) edit(old, changed string) {
	s.t.Helper()
	text := s.Repo.Read(s.t, nodesFile)
	if !strings.Contains(text, old) {
		s.t.Fatalf("%q is not in\n%s", old, text)
	}
	s.Repo.Commit(s.t, "Edit the nodes", map[string]string{nodesFile: strings.Replace(text, old, changed, 1)})
}

func (s *scene) reflash(numbers ...int) {
	s.Flash(numbers...)
	s.Fleet.Trust()
}

func (s *scene) read(file string) []byte {
	s.t.Helper()
	data, err := os.ReadFile(file)
	s.must(err)
	return data
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) has(text string, words ...string) {
	s.t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			s.t.Errorf("%q is not in\n%s", word, text)
		}
	}
}
