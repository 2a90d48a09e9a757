//go:build lab

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/mirror"
	"github.com/pilotlight-sh/pilotlight/internal/lab/saved"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
)

// startHostScene has a laptop with no kubeconfig.
func startHostScene(t *testing.T, specs ...hosts.Spec) (scene, *hosts.Fleet) {
	s, f := startScene(t, pipelinetest.World{}), hosts.Start(t, specs...)
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "config"))
	for _, entry := range f.Env() {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	for _, h := range f.All() {
		h.Try("true") // A host boots on its first connection.
	}
	return s, f
}

func TestDoctorOverSSH(t *testing.T) {
	s, f := startHostScene(t, hosts.Spec{MemoryCgroup: true, SudoPassword: true},
		hosts.Spec{Name: "pi1", Userland32: true, PageSize: 16384, FullDisk: true, ClockOffset: -48 * time.Hour, PortsInUse: []int{10250}})
	good, bad := f.Host(1), f.Host(2)
	line := "doctor --sudo-password-file " + s.file(saved.Notepad("# for the Pis\n"+good.Password+"\n")) + " --server " + good.Target()
	changes := f.ChangesDuring(func() {
		s.exits(0, "", line).Said("the server pi1 at "+good.Target(), "arm64, no k3s yet", "0 errors, 0 warnings").NeverSaid(good.Password)
		s.exits(3, "", line+" --agent "+bad.Target()).Said(bad.Target()+": the memory cgroup is off", "32-bit", "16 KiB", "0 MiB of", "behind", "port 10250", "it is called pi1")
		s.exits(3, "", "doctor --server "+good.Target()).Said("sudo wants a password")
		s.exits(3, "wrong", line+" --sudo-password-file -").Said("sudo rejected the password")
		s.exits(2, "a\nb\n", line+" --sudo-password-file -").Said("holds more than a password")
		s.exits(2, "", "doctor --server pi:hunter2@one --agent one;id").Said("--server", "--agent").NeverSaid("hunter2")
	})
	if len(changes) > 0 {
		t.Errorf("doctor has changed %q", changes)
	}
	bad.Flash()
	s.exits(3, "", "doctor --yes --server "+bad.Target()).Said("has changed")
}

func TestKubeconfigOnANewLaptop(t *testing.T) {
	s, f := startHostScene(t, hosts.Spec{MemoryCgroup: true}, hosts.Spec{MemoryCgroup: true})
	off, server, file := f.Host(1), f.Host(2), os.Getenv("KUBECONFIG")
	s.exits(2, "", "kubeconfig").Said("lists no nodes")
	s.exits(3, "", "kubeconfig --server "+server.Target()).Said("not a k3s server")

	server.InstallK3s(mirror.Stable, nil, "server")
	off.PowerOff()
	s.Repo.Commit(t, "List the nodes", map[string]string{"clusters/home/pilotlight-nodes/nodes.yaml": fmt.Sprintf(
		"version: %s\nnodes: [{name: pi1, address: %q, role: server}, {name: pi2, address: %q, role: server}]", mirror.Stable, off.Target(), server.Target())})
	known := filepath.Join(t.TempDir(), "known_hosts")
	t.Setenv("PILOTLIGHT_SSH_KNOWN_HOSTS_FILE", known)
	s.exits(3, "", "kubeconfig").Said("is not known")
	s.exits(0, "", "kubeconfig --yes --dry-run").Said("create HostKey", "create Context home")
	if isRegularFile(file) || isRegularFile(known) {
		t.Error("the dry run has written")
	}
	s.exits(0, "", "kubeconfig --yes").Said("cannot reach "+off.Target(), "The context home of "+file, "https://"+server.IP+":6443")
	if _, err := kube.Connect(t.Context(), kube.Config{}); err != nil {
		t.Error(err)
	}
	s.exits(0, "", "kubeconfig -o json --server "+server.Target()).Said(`"changes": []`, `"context": "home"`, `"current": true`)

	var out strings.Builder // The cheap cluster is not fit for Flux, so the exit status says nothing here.
	run(t.Context(), []string{"doctor"}, nil, &out, &out)
	for _, words := range []string{"the server pi2 at " + server.Target(), "k3s " + mirror.Stable, "warning: ssh", "the cluster of context home"} {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), words) {
			t.Errorf("%q is not in:\n%s", words, &out)
		}
	}
}
