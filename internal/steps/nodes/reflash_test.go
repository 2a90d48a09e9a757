//go:build lab

package nodes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestThreeServers(t *testing.T) {
	s := running(t, 3, quick, quick, quick)
	cluster, uid := s.cluster(), s.node(1).GetUID()

	t.Log("The first is re-flashed, under another host name. It joins the others.")
	s.Host(1).Set(func(spec *hosts.Spec) { spec.Name = "raspberrypi" })
	s.Flash(1)
	s.refused(report.Refused, "has changed")
	s.Fleet.Trust()
	s.up().Succeeded().Said("Forget the old pi1", "Join the server pi1")
	if members := s.Clusters()[0].Members(); s.cluster() != cluster || s.node(1).GetUID() == uid || len(members) != 3 {
		t.Errorf("it is another cluster, or the old Node; etcd has %v", members)
	}
	s.isWhole()

	t.Log("While one is off, the cluster is still served, and no other server is restarted.")
	s.Host(3).PowerOff()
	s.up().Failed(report.NotReady, "not every node is as git says", "pi3: cannot reach")
	s.edit("nodes:", "config: {debug: true}\nnodes:")
	s.up().Refused(report.Refused, "while the server pi3 cannot be reached")
	s.Host(3).PowerOn()

	t.Log("All are stopped, and are started again.")
	for _, h := range s.All() {
		h.Run("systemctl stop k3s")
	}
	s.up().Succeeded()
	s.isWhole()

	t.Log("Two are re-flashed. The refusal names the way out, which works.")
	s.reflash(1, 2)
	s.opts.K3s.NewCluster = true
	s.refused(report.Refused, "lost its quorum", "run this on pi3", "k3s server --cluster-reset --server= ")
	s.Host(3).Run("systemctl stop k3s && k3s server --cluster-reset --server= && systemctl start k3s")
	s.up().Succeeded()
	if s.isWhole(); s.cluster() != cluster {
		t.Error("it is another cluster")
	}

	t.Log("Two are re-flashed, and the third cannot be asked.")
	s.reflash(1, 2)
	s.Host(3).PowerOff()
	s.opts.K3s.NewCluster = false
	s.up().Refused(report.Refused, "no new cluster is started", "pi3 cannot be reached", "--new-cluster")
	s.cluster()
	s.opts.K3s.NewCluster = true
	s.up().Failed(report.NotReady, "pi3: cannot reach")
	s.Host(3).PowerOn()
	s.opts.Cluster.Kubeconfig += ".new"
	s.up().Refused(report.Refused, "do not belong to one cluster")
	s.reflash(3)
	s.up().Succeeded()
	s.isWhole()
}

func TestTheOnlyServerIsReflashed(t *testing.T) {
	s := running(t, 1, quick, quick)
	const photo = "/var/lib/rancher/k3s/storage/pvc-1_media_photos/cat.jpg"
	s.Host(2).WriteFile(photo, "cat", 0o644)
	s.Host(2).WriteFile("/etc/routes", "advertised", 0o644)
	s.Host(2).WriteFile("/usr/local/bin/tailscale", "#!/bin/sh\necho withdrawn >/etc/routes\n", 0o755)
	old := s.cluster()
	s.reflash(1)
	s.up().Succeeded().Said("Start the cluster on pi1")
	if routes := s.Host(2).ReadFile("/etc/routes"); routes != "advertised" {
		t.Errorf("the routes of the agent's own Tailscale are %s", routes)
	}
	if s.cluster() == old || s.Host(2).ReadFile(photo) != "cat" || !slices.ContainsFunc(s.Host(2).Commands(), func(c string) bool { return strings.Contains(c, "k3s-killall.sh") }) {
		t.Errorf("it is the old cluster, or the agent has lost its volume or kept its pods")
	}
	s.isWhole()
}

func TestAnAgentWithADataDiskIsReflashed(t *testing.T) {
	s := running(t, 1, quick, hosts.Spec{MemoryCgroup: true, DataDisk: "/mnt/ssd"})
	s.has(s.Repo.Read(t, nodesFile), "disks:\n      - /mnt/ssd\n")
	s.Host(2).Set(func(spec *hosts.Spec) { spec.DataDiskUnmounted = true })
	s.reflash(2)
	s.refused(report.Refused, "pi2 has no disk mounted at /mnt/ssd")

	s.Host(2).Set(func(spec *hosts.Spec) { spec.DataDiskUnmounted = false })
	s.Host(2).Reboot()
	server := fmt.Sprint(s.Host(1).Fingerprint())
	s.up().Succeeded().Said("Join the agent pi2")
	if fmt.Sprint(s.Host(1).Fingerprint()) != server {
		t.Error("the server has changed")
	}
	s.isWhole()
}

func TestADataFolderOutlivesTheCard(t *testing.T) {
	s := start(t, 1, hosts.Spec{DataDisk: "/mnt/ssd"})
	s.opts.K3s.Config = []byte("data-dir: /mnt/ssd/k3s")
	s.firstUp()
	cluster := s.cluster()
	s.reflash()
	s.up().Succeeded()
	if s.isWhole(); s.cluster() != cluster {
		t.Error("it is another cluster")
	}
}

func TestNoSecondClusterBesideOneThatWasMadeByHand(t *testing.T) {
	s := start(t, 1, quick)
	s.Cluster.Put(s.Expand(pipelinetest.CRD("fluxcd.controlplane.io/v1", "FluxInstance")))
	s.Cluster.Put(s.Expand("{apiVersion: fluxcd.controlplane.io/v1, kind: FluxInstance, metadata: {name: flux, namespace: flux-system}, " +
		"spec: {sync: {kind: GitRepository, url: '$URL', ref: refs/heads/main, path: clusters/home}}}"))
	s.refused(report.Refused, "still answers", "pilotlight adopt --server")
}

func TestADatabaseOutlivesAllHosts(t *testing.T) {
	s := start(t, 1, quick, quick)
	s.opts.K3s.Config = []byte("datastore-endpoint: postgres://k3s:hunter2@db/k3s\ntoken: open-sesame")
	s.firstUp()
	cluster := s.cluster()
	s.reflash()
	s.opts.Keys.Key = pipelinetest.NewKey(t)
	s.refused(report.Refused, "the age key does not open clusters/home/pilotlight-nodes/secrets.sops.yaml")
	s.opts.Keys = bootstrap.KeyOptions{}
	s.up().Succeeded().Said("Forget the old pi2").NeverSaid("hunter2", "open-sesame")
	if s.isWhole(); s.cluster() != cluster {
		t.Error("it is another cluster")
	}
}
