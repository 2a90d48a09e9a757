//go:build lab

package ssh

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

func TestOpenSSHAndSudo(t *testing.T) {
	newHome(t)
	f := hosts.Start(t, hosts.Spec{}, hosts.Spec{SudoPassword: true, PasswordLogin: true, NoKey: true})
	gate, h, ctx := f.Host(1), f.Host(2), plan.AllowWrites(t.Context())
	address := must(ParseAddress(h.Target()))
	put("config", fmt.Sprintf("Host %s\n ProxyJump %s\nHost *\n IdentityFile ~/.ssh/rsa\n", address.Name, gate.Target()))
	keygen(t, "", "-t", "rsa", "-b", "2048", "-a", "1", "-N", "sesame", "-f", userFile("rsa"))
	gate.Run("echo " + Quote(string(must(os.ReadFile(userFile("rsa.pub"))))) + " >>/home/pi/.ssh/authorized_keys")

	user := &person{t: t, answers: []string{"sesame", h.Password}}
	opts := Options{KnownHostsFile: f.KnownHostsFile, Prompter: user.prompter()}
	conn := must(newTestDialer(t, opts).Dial(ctx, address))
	const token = "K10-a-token"
	check(conn.Upload(ctx, "/etc/new/file", []byte("content"), 0o640))
	check(conn.Reboot(ctx))
	if got := string(must(conn.Run(ctx, "token="+token+"; id -u; stat -c '%U %a' /etc/new/file; cat - /etc/new/file", []byte("input ")))); got != "0\nroot 640\ninput content" || h.Boots() != 2 {
		t.Errorf("got %q after %d boots", got, h.Boots())
	}
	if seen := strings.Join(f.Commands(), "\n"); strings.Contains(seen, h.Password) || strings.Contains(seen, token) || !strings.Contains(seen, "systemctl reboot") {
		t.Errorf("the hosts have run:\n%s", seen)
	}

	h.BeforeCommand(func(string) { h.PowerOff() })
	if _, err := conn.Read(ctx, "true"); !errors.Is(err, ErrUnreachable) {
		t.Errorf("from a host that has lost its power, got %v", err)
	}

	h.BeforeCommand(func(string) {})
	h.Flash()
	opts.AcceptNewHostKeys, user.answers = true, append(user.answers, "n", "y")
	_, err := newTestDialer(t, opts).Dial(ctx, address)
	wantError(t, err, "has changed")
	confirming := newTestDialer(t, opts)
	must(confirming.Dial(ctx, address))
	must(confirming.PlanHostKeys().Run(ctx, nil))
	if saved := keygen(t, "", "-F", "["+address.Name+"]:"+address.Port, "-f", f.KnownHostsFile); strings.Count(saved, "\n[") != 1 || !strings.Contains(saved, sshKey{public: h.HostKey()}.line("")) {
		t.Errorf("the file has %s", saved)
	}
}
