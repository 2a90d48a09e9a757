//go:build lab

package nodes_test

import (
	"cmp"
	"context"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/mirror"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestBlankHostsBecomeACluster(t *testing.T) {
	s := start(t, 1, hosts.Spec{SudoPassword: true}, hosts.Spec{Machine: "x86_64", MemoryCgroup: true}, quick)
	const hostile, vpnKey = "a=$(touch /owned) `touch /owned` '; touch /owned; '", "name=tailscale,joinKey=tskey-hunter2"
	s.opts.Hosts.SSH.SudoPassword = s.Host(1).Password
	s.opts.K3s.Config = []byte("\ufeff# Mine.\r\ndisable: [traefik]\r\nvpn-auth: " + vpnKey + "\r\nkubelet-arg:\r\n  - \"" + hostile + "\"\r\n")

	s.opts.DryRun = true
	dry := s.leavesHosts().Untouched().Said("+disable:", "+vpn-auth: '***'", "cgroup_enable=memory", "systemctl start --no-block k3s-agent", "INSTALL_K3S_SKIP_START=true")
	s.has(strings.Join(dry.Writes(), "\n"), "create HostFile pi2:/usr/local/bin/k3s", "run HostCommand pi1: reboot", "create File "+nodesFile, "create Secret flux-system/sops-age")

	asked := 0
	s.opts.DryRun, s.opts.Confirm = false, func(context.Context, string, []bootstrap.Change) error { asked++; return nil }
	first := s.up().Succeeded().Said("kubectl config use-context home")
	if asked != 1 || first.Commits != 1 || s.Host(1).Boots() != 2 || s.Host(2).Boots() != 1 {
		t.Errorf("it asked %d times, made %d commits, and the hosts booted %d and %d times", asked, first.Commits, s.Host(1).Boots(), s.Host(2).Boots())
	}
	s.has(s.Repo.Read(t, nodesFile), "version: "+mirror.Stable, "arm64: ", "amd64: ", "install.sh: ", "name: pi3\n    address: "+s.Host(3).Target()+"\n    role: agent")
	s.has(s.Host(1).ReadFile(dropIn), "secrets-encryption: true", "- traefik", vpnKey)
	s.has(s.Host(3).ReadFile(dropIn), "touch /owned", "server: https://"+s.Host(1).IP+":6443")
	if downloads := strings.Count(strings.Join(s.Mirror.Requests(), "\n")+"\n", "/k3s-arm64\n"); downloads != 1 {
		t.Errorf("k3s was downloaded %d times for two hosts", downloads)
	}
	for _, h := range s.All() {
		h.Run("test ! -e /owned")
	}

	token := s.Host(1).Token()
	for place, text := range map[string]string{
		"a command line": strings.Join(s.Commands(), "\n"), "the output": dry.Text + first.Text, "git": s.Repo.Objects(t),
		"a journal": s.Host(1).Run("journalctl -u k3s") + s.Host(2).Run("journalctl -u k3s-agent"),
	} {
		for _, secret := range []string{s.Host(1).Password, token[strings.LastIndex(token, ":")+1:], "hunter2"} {
			if strings.Contains(text, secret) {
				t.Errorf("%s has the secret %q", place, secret)
			}
		}
	}
	s.isWhole()

	t.Log("With no kubeconfig the hosts are asked, and still not changed.")
	s.opts.Cluster.Kubeconfig += ".new"
	s.leavesHosts().Wrote("create Context home")
}

func TestFaultsAreFoundBeforeAnyHostIsChanged(t *testing.T) {
	set := func(change func(*hosts.Spec)) func(*scene) { return func(s *scene) { s.Host(2).Set(change) } }
	otherKey := func(s *scene) {
		secret := pipelinetest.Encrypt(s.t, pipelinetest.NewKey(s.t), "apiVersion: v1\nkind: Secret\nmetadata: {name: a, namespace: default}\nstringData: {a: b}\n")
		s.Repo.Commit(s.t, "Add a Secret", map[string]string{"clusters/home/a.sops.yaml": secret})
		s.opts.Keys.Key = pipelinetest.NewKey(s.t)
	}
	for name, row := range map[string]struct {
		second hosts.Spec
		given  func(*scene)
		code   report.Code
		says   string
	}{
		"a wrong sudo password":          {second: hosts.Spec{SudoPassword: true}, given: func(s *scene) { s.opts.Hosts.SSH.SudoPassword = "wrong" }, says: "password"},
		"a changed host key, with --yes": {given: func(s *scene) { s.Flash(2); s.opts.Hosts.SSH.AcceptNewHostKeys = true }, says: "has changed"},
		"a 32-bit system":                {second: hosts.Spec{Userland32: true}, says: "32-bit"},
		"a full disk":                    {given: set(func(spec *hosts.Spec) { spec.FullDisk = true }), says: "disk-space"},
		"a bad checksum":                 {given: func(s *scene) { s.Mirror.Corrupt(true) }, says: "checksum"},
		"a host that is off":             {given: func(s *scene) { s.opts.Hosts.Agents = []string{s.Host(2).IP + ":1"} }, code: report.Failed, says: "cannot reach"},
		"two hosts of one name":          {second: hosts.Spec{Name: "pi1"}, says: "would both be the node pi1"},
		"a hostile host name":            {second: hosts.Spec{Name: "$(reboot);'x"}, says: "Kubernetes does not take"},
		"a hostile address":              {given: func(s *scene) { s.opts.Hosts.Agents = []string{"-oProxyCommand=reboot"} }, code: report.Usage, says: "neither a host's name"},
		"a k3s of someone else":          {second: quick, given: func(s *scene) { s.Host(2).InstallK3s(mirror.Stable, nil, "server") }, says: "pilotlight adopt"},
		"a wrong age key":                {given: otherKey, says: "the age key does not open"},
		"a wrong git token":              {given: func(s *scene) { s.opts.Repository.Auth.Token = "wrong" }, says: "token"},
		"a token that cannot push":       {given: func(s *scene) { s.opts.Repository.Auth.Token = s.Git.NewToken(gitserver.ReadOnly) }, says: "--no-commit"},
		"a context of another cluster":   {given: func(s *scene) { s.opts.Cluster.Context = s.Connect().Context() }, says: "is not that of the nodes"},
		"a database with no token":       {given: func(s *scene) { s.opts.K3s.Config = []byte("datastore-endpoint: postgres://db") }, says: "git has no token"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, 1, hosts.Spec{}, row.second)
			if row.given != nil {
				row.given(s)
			}
			s.refused(cmp.Or(row.code, report.Refused), row.says)
		})
	}
}

func TestAK3sThatDoesNotStartIsExplained(t *testing.T) {
	s := start(t, 1, hosts.Spec{MemoryCgroup: true, K3sFails: "flag provided but not defined: -tarefik"}, quick)
	s.up().Failed(report.Failed, "k3s does not come up on pi1", "-tarefik", "correct that setting")
	s.Host(1).Set(func(spec *hosts.Spec) { spec.K3sFails = "" })
	s.up().Succeeded()
	s.isWhole()
}

func TestARehearsalLeavesTheHostsAlone(t *testing.T) {
	s := running(t, 1, quick)
	s.reflash()
	logins := s.Host(1).Logins()
	s.opts.Rehearsal.Enabled, s.opts.DryRun, s.opts.Hosts.Servers = true, true, []string{s.Host(1).Target()}
	s.opts.Wait = bootstrap.WaitTree
	s.up().Succeeded().Said("Read the cluster: test")
	if s.Host(1).Logins() > logins {
		t.Error("it has logged in to the host")
	}
}
