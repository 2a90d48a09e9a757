//go:build lab

package nodes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/mirror"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// adopt must change no host, whatever else it does. The Text of its outcome has the gaps too.
func (s *scene) adopt(servers, agents []int) (outcome *pipelinetest.Outcome) {
	s.t.Helper()
	opts := bootstrap.AdoptOptions{Cluster: s.opts.Cluster, Repository: s.opts.Repository, Keys: s.opts.Keys, Hosts: bootstrap.HostOptions{SSH: s.opts.Hosts.SSH}}
	for _, number := range servers {
		opts.Hosts.Servers = append(opts.Hosts.Servers, s.Host(number).Target())
	}
	for _, number := range agents {
		opts.Hosts.Agents = append(opts.Hosts.Agents, s.Host(number).Target())
	}
	var result bootstrap.AdoptResult
	changes := s.ChangesDuring(func() {
		outcome = s.Observe(func(events report.Sink) (_ []report.Change, err error) {
			opts.Events = events
			result, err = bootstrap.Adopt(s.t.Context(), opts)
			return result.Changes, err
		})
	})
	if len(changes)+len(outcome.ClusterWrites) > 0 {
		s.t.Errorf("it has changed %q, and in the other cluster %q", changes, outcome.ClusterWrites)
	}
	for _, gap := range result.Gaps {
		outcome.Text += fmt.Sprintf(" %s %s: %s", gap.State, gap.Ref, gap.Reason)
	}
	return outcome
}

func (s *scene) joinByHand(number int, version string, args ...string) {
	s.Host(number).InstallK3s(version, []string{"K3S_URL=https://" + s.Host(1).IP + ":6443", "K3S_TOKEN=" + s.Host(1).Token()}, args...)
}

func TestAdoptedHostsStayAsTheyAreAndComeBack(t *testing.T) {
	s := start(t, 0, quick, quick, hosts.Spec{MemoryCgroup: true, DataDisk: "/mnt/data"}, quick)
	s.opts.Hosts.Agents = nil
	const older = "v1.36.1+k3s1"
	for _, number := range []int{1, 2} {
		s.Host(number).Run("mkdir -p /etc/rancher/k3s; echo 'disable: traefik' >/etc/rancher/k3s/config.yaml")
	}
	s.Host(1).WriteFile("/etc/rancher/k3s/registries.yaml", "mirrors: {}\n", 0o600)
	s.Host(1).InstallK3s(mirror.Stable, []string{"K3S_KUBECONFIG_MODE=600", "HTTPS_PROXY=http://me:hunter2@proxy"}, "server", "--cluster-init", "--disable", "servicelb")
	s.joinByHand(2, mirror.Stable, "server", "--disable=servicelb", "--node-taint", "only=servers:NoSchedule")
	s.joinByHand(3, older, "agent", "--node-label", "disk=ssd", "--kubelet-arg", "max-pods=60")
	s.Host(4).Try("true")

	s.adopt([]int{1}, nil).Refused(report.Refused, "also has the server pi2")
	s.adopt([]int{1, 2, 3}, []int{4}).Refused(report.Refused, "name it with --agent", "has no service of k3s")
	s.adopt([]int{1, 2}, []int{3}).Succeeded().Said("chosen Node pi3", "manual HostFile pi1/etc/rancher/k3s/registries.yaml", "only the nodes are adopted").NeverSaid("hunter2")
	s.adopt([]int{1, 2}, []int{3}).WroteNothing()
	s.has(s.Repo.Read(t, nodesFile), "version: "+older, "\nconfig:\n  cluster-init: true\n  disable:\n    - traefik\n    - servicelb\n",
		`write-kubeconfig-mode: "600"`, "- only=servers:NoSchedule", "labels:\n      disk: ssd\n    disks:\n      - /mnt/data", "- max-pods=60")
	if token, all := s.Host(1).Token(), s.Repo.Objects(t); strings.Contains(all, "hunter2") || strings.Contains(all, token[strings.LastIndex(token, ":")+1:]) {
		t.Errorf("git has a secret:\n%s", all)
	}
	s.leavesHosts().Succeeded()

	t.Log("A node that was added by hand joins the file, and the others keep their lines.")
	before := s.Repo.Read(t, nodesFile)
	s.joinByHand(4, older, "agent")
	s.adopt([]int{1}, nil).WroteNothing().Said("manual Node pi4")
	s.adopt([]int{1}, []int{4}).Succeeded()
	s.has(s.Repo.Read(t, nodesFile), before, "name: pi4")
	s.leavesHosts().Succeeded()
	s.isWhole()

	s.reflash()
	s.up().Succeeded()
	s.has(s.Host(1).ReadFile(dropIn)+s.Host(1).ReadFile("/etc/systemd/system/k3s.service.env"), "- traefik", "- servicelb", "me:hunter2@proxy")
	s.has(fmt.Sprint(s.node(2), s.node(3).GetLabels()), "key:only", "disk:ssd")
}

func TestAdoptingAnExternalDatastore(t *testing.T) {
	s := start(t, 0, quick)
	s.opts.Hosts.Agents = nil
	const database = "K3S_DATASTORE_ENDPOINT=postgres://k3s:hunter2@db/k3s"
	s.Host(1).InstallK3s(mirror.Stable, []string{database}, "server", "--kube-apiserver-arg", "oidc-client-secret=hunter2")
	s.adopt([]int{1}, nil).Refused(report.Refused, "kube-apiserver-arg", "in the clear").NeverSaid("hunter2")

	s.Host(1).InstallK3s(mirror.Stable, []string{database}, "server")
	key := pipelinetest.NewKey(t)
	s.opts.Keys.Key = key
	s.adopt([]int{1}, nil).Succeeded().NeverSaid("hunter2")
	token := s.Host(1).Token()
	if all := s.Repo.Objects(t); strings.Contains(all, "hunter2") || strings.Contains(all, token) {
		t.Errorf("git has a secret:\n%s", all)
	}
	s.leavesHosts().Succeeded()
	hidden, err := key.Decrypt([]byte(s.Repo.Read(t, nodefile.SecretsPath("clusters/home"))), secrets.YAML)
	s.must(err)
	s.has(string(hidden), "k3s:hunter2@db", token)
}
