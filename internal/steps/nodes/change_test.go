//go:build lab

package nodes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/mirror"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestUpgrades(t *testing.T) {
	const old, next, far = "v1.35.4+k3s1", "v1.36.3+k3s1", "v1.37.0+k3s1"
	s := start(t, 3, quick, quick, quick, quick)
	s.opts.K3s.Version = old
	s.firstUp()
	expect := func(versions ...string) {
		t.Helper()
		if got := s.versions(); !slices.Equal(got, versions) {
			t.Fatalf("the nodes run %v, not %v", got, versions)
		}
	}

	s.opts.K3s.Version = next
	s.refused(report.Refused, "disagree about the version of k3s", "--update")
	s.opts.K3s.Version = ""
	s.edit("version: "+old, "version: "+far+" # by Renovate")
	s.refused(report.Refused, "would skip a minor version", "v1.36")

	t.Log("The checksums of a raised version are committed. The upgrade stops at the first node that fails.")
	s.edit("version: "+far, "version: "+next)
	s.Host(2).Set(func(spec *hosts.Spec) { spec.K3sFails = "the database is malformed" })
	s.up().Failed(report.Failed, "does not come up on pi2", "the database is malformed")
	expect(next, old, old, old)
	if text := s.Repo.Read(t, nodesFile); strings.Contains(text, old) || !strings.Contains(text, " # by Renovate\nchecksums:\n  "+next+":\n") {
		t.Errorf("git has\n%s", text)
	}
	s.Host(2).Set(func(spec *hosts.Spec) { spec.K3sFails = "" })
	upgrades := sets.Where(s.up().Succeeded().Writes(), func(write string) bool { return strings.HasPrefix(write, "update Node") })
	if fmt.Sprint(upgrades) != "[update Node pi2 update Node pi3 update Node pi4]" {
		t.Errorf("the order was %v", upgrades)
	}
	expect(next, next, next, next)

	t.Log("Nothing is downgraded, also where the config changes.")
	s.edit("version: "+next, "version: "+old)
	s.leavesHosts().WroteNothing().Said("pi1 runs k3s " + next + ", which is newer than git's")
	s.edit("nodes:", "config: {kubelet-arg: [max-pods=50]}\nnodes:")
	s.up().Succeeded().Said("Restart k3s on pi4")
	expect(next, next, next, next)
	s.reflash(1)
	s.refused(report.Refused, "the server pi1 would get k3s "+old)
}

func TestEditsOfTheFile(t *testing.T) {
	s := running(t, 1, quick, quick)
	for setting, says := range map[string]string{
		"cluster-cidr: 10.52.0.0/16": "cannot change its cluster-cidr", "service-cidr: 10.53.0.0/16": "cannot change its service-cidr",
		"data-dir: /opt/k3s": "cannot change its data-dir", "secrets-encryption: false": "cannot change its secrets-encryption",
		"cluster-init: true": "cannot change its datastore", "datastore-endpoint: postgres://k3s:hunter2@db": "cannot change its datastore-endpoint",
	} {
		s.opts.K3s.Config, s.opts.Update = []byte(setting), true
		s.refused(report.Refused, says).NeverSaid("hunter2")
	}
	s.opts.K3s.Config, s.opts.Update = nil, false
	s.edit("role: agent", "role: server")
	s.refused(report.Refused, "its k3s has the role agent")
	s.edit("pi2\n    address: "+s.Host(2).Target()+"\n    role: server", "pi2\n    address: "+s.Host(2).Target()+"\n    role: agent")

	t.Log("Labels and taints come and go with no SSH.")
	logins, marks := s.Host(2).Logins(), "role: agent\n    labels: {node-role.kubernetes.io/worker: 'true'}\n    taints: [slow=sd:NoSchedule]"
	s.edit("role: agent", marks)
	s.up().Wrote("update Node pi2")
	s.has(fmt.Sprint(s.node(2).GetLabels(), nested.Map(s.node(2), "spec")), "node-role.kubernetes.io/worker:true", "key:slow")
	s.edit(marks, "role: agent")
	s.up().Wrote("update Node pi2")
	if left := fmt.Sprint(s.node(2).GetLabels(), nested.Map(s.node(2), "spec")); strings.Contains(left, "worker") || strings.Contains(left, "slow") || s.Host(2).Logins() > logins {
		t.Errorf("it has logged in, or left %s", left)
	}
	s.edit("role: agent", "role: agent\n    labels: {a: '$(reboot)'}")
	s.refused(report.Usage, "does not take the label")

	t.Log("A node's own settings restart that node alone, and so does their removal.")
	const variable = "env: {NO_PROXY: '$(touch /owned); touch /owned #'}"
	server := fmt.Sprint(s.Host(1).Fingerprint())
	s.edit("labels: {a: '$(reboot)'}", variable)
	s.up().Succeeded()
	s.has(s.Host(2).Run("test ! -e /owned; cat /etc/systemd/system/k3s-agent.service.env"), "touch /owned")
	s.edit(variable, "")
	s.up().Succeeded()
	s.Host(2).Run("! grep -q owned /etc/systemd/system/k3s-agent.service.env")

	t.Log("A node is added, and then leaves the file.")
	third := s.Add(quick)
	s.Fleet.Trust()
	s.opts.Hosts.Agents = []string{third.Target()}
	s.refused(report.Refused, "disagree about the nodes", "--update")
	s.opts.Update = true
	s.up().Succeeded()
	s.isWhole()
	if fmt.Sprint(s.Host(1).Fingerprint()) != server {
		t.Error("the server has changed")
	}
	s.opts.Hosts.Agents = nil
	s.edit("  - name: pi3\n    address: "+third.Target()+"\n    role: agent\n", "")
	s.leavesHosts().WroteNothing().Said("the cluster has the node pi3, which")
}

func TestHostsThatWereInstalledByHand(t *testing.T) {
	s := start(t, 1, quick, quick)
	s.Host(1).InstallK3s(mirror.Stable, nil, "server", "--disable", "traefik")
	s.Host(2).InstallK3s(mirror.Stable, []string{"K3S_URL=https://" + s.Host(1).IP + ":6443", "K3S_TOKEN=" + s.Host(1).Token()})
	s.Repo.Commit(t, "List the nodes", map[string]string{nodesFile: fmt.Sprintf(
		"version: %s\nconfig: {disable: traefik}\nnodes:\n- {name: pi1, address: '%s', role: server}\n- {name: pi2, address: '%s', role: agent}\n",
		mirror.Stable, s.Host(1).Target(), s.Host(2).Target())})
	s.leavesHosts().Succeeded()
	s.isWhole()

	t.Log("A change moves their arguments and variables into the drop-in, and switches no encryption on.")
	s.edit("disable: traefik", "disable: servicelb, debug: true")
	s.up().Succeeded()
	s.Host(1).Run("! grep -q -e traefik -e encryption /etc/systemd/system/k3s.service " + dropIn)
	s.isWhole()
}
