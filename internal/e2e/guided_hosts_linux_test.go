//go:build lab

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
)

func TestGuidedRunFromBlankHosts(t *testing.T) {
	t.Parallel()
	w := world{lab.StartWithHosts(t, hosts.Spec{NoKey: true, PasswordLogin: true, SudoPassword: true}, hosts.Spec{MemoryCgroup: true}), t}
	server, agent := w.Hosts.Host(1), w.Hosts.Host(2)
	w.succeeds(os.Remove(w.Hosts.KnownHostsFile))

	s := w.onTerminal("pilotlight up --wait=none", "PILOTLIGHT_URL", "PILOTLIGHT_GIT_TOKEN")
	s.answer("Repository:", w.Repo.URL+"\r")
	s.answer("Git token (hidden):", w.Git.Token+"\r")
	s.answer("Your choice [1]:", "\r")
	s.answer("Server:", server.Target()+"\r")
	s.answer("Agents:", agent.Target()+"\r")
	// Either host may have the first turn.
	s.answer("Trust it? [y/N]", "y\r")
	if !strings.Contains(s.Seen(), "The host key of "+server.Addr) {
		s.answer("Trust it? [y/N]", "y\r")
		s.answer("Password for "+server.Target(), server.Password+"\r")
	} else {
		s.answer("Password for "+server.Target(), server.Password+"\r")
		s.answer("Trust it? [y/N]", "y\r")
	}
	s.answer("Go ahead? [y/n]", "y\r")
	screen := s.ends(0, "create HostKey", "To rebuild this cluster")
	t.Log(screen)
	w.lacks(screen, server.Password)
	w.contains(w.Kubectl("get", "nodes"), "pi1", "pi2")
	w.Command("pilotlight", "up", "--wait=none").Expect(0)
}
