package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh/agent"

	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/lab/saved"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

func startAgent(t *testing.T, keys ...sshKey) {
	ring, dir := agent.NewKeyring(), must(os.MkdirTemp("", "agent")) // A socket's path has to be short.
	for _, key := range keys {
		check(ring.Add(agent.AddedKey{PrivateKey: key.raw}))
	}
	listener := must(net.Listen("unix", filepath.Join(dir, "socket")))
	t.Cleanup(func() { _, _ = listener.Close(), os.RemoveAll(dir) })
	t.Setenv("SSH_AUTH_SOCK", listener.Addr().String())
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = agent.ServeAgent(ring, conn) }()
		}
	}()
}

func TestLogin(t *testing.T) {
	key, other := newSSHKey(), newSSHKey()
	locked, otherLocked := key.pem("sesame"), other.pem("sesame")
	many := sets.Map(make([]int, 8), func(int) sshKey { return newSSHKey() })
	type files = map[string]string
	for name, c := range map[string]struct {
		host    *testHost
		opts    Options
		files   files
		agent   []sshKey
		answers []string
		fails   string
	}{
		"a key file":                 {opts: Options{Key: []byte(saved.Notepad(key.pem("")))}},
		"the usual file":             {files: files{"id_ed25519": key.pem("")}},
		"the agent":                  {agent: []sshKey{other, key}},
		"the agent has a locked key": {files: files{"id_ed25519": locked}, agent: []sshKey{key}},
		"IdentityFile":               {files: files{"config": "Host 127.*\n\tIdentityFile \"~/.ssh/%r key\"\n", "pi key": key.pem("")}},
		"IdentitiesOnly":             {files: files{"config": "IdentitiesOnly yes\n"}, agent: []sshKey{key}, fails: "3 there is no SSH key"},
		"a public half picks":        {files: files{"config": "IdentitiesOnly yes\nIdentityFile ~/.ssh/k.pub", "k.pub": key.line("")[1:]}, agent: append(many, key)},
		"a passphrase, mistyped":     {files: files{"id_ed25519": locked}, answers: []string{"sesam", "sesame"}},
		"a passphrase, given":        {opts: Options{Key: []byte(locked), KeyPassphrase: "sesame"}},
		"a passphrase, nobody there": {opts: Options{Key: []byte(locked)}, fails: "2 --ssh-key-file is protected by a passphrase"},
		"a locked key of no use":     {host: &testHost{password: "pw"}, files: files{"id_ed25519": otherLocked}, answers: []string{"pw"}},
		"a public key":               {opts: Options{Key: []byte(key.line("")[1:])}, fails: "2 --ssh-key-file is a public key"},
		"a wrong key":                {opts: Options{Key: []byte(other.pem(""))}, fails: "rejected every SSH key for pi tried: " + fingerprint(other.public)},
		"a password, mistyped":       {host: &testHost{password: "pw"}, answers: []string{"wp", "pw"}},
		"a password after many keys": {host: &testHost{password: "pw"}, agent: many, answers: []string{"pw"}},
		"a wrong password":           {host: &testHost{password: "pw"}, answers: []string{"a", "b", "c"}, fails: "rejected the password of pi"},
		"a password, nobody there":   {host: &testHost{password: "pw"}, fails: "on a terminal you can type its password"},
		"a challenge":                {host: &testHost{password: "pw", challenges: true}, answers: []string{"wp", "pw"}},
		"a challenge, nobody there":  {host: &testHost{password: "pw", challenges: true}, fails: "3 there is no SSH key"},
		"sudo takes the login's":     {host: &testHost{password: "pw", sudoPassword: "pw"}, answers: []string{"pw"}},
		"sudo has another":           {host: &testHost{password: "pw", sudoPassword: " #s\\ "}, answers: []string{"pw", "a", "b", " #s\\ "}},
		"sudo, from a file":          {host: &testHost{sudoPassword: "pw"}, agent: []sshKey{key}, opts: Options{SudoPassword: "pw"}},
		"sudo, a wrong file":         {host: &testHost{sudoPassword: "pw"}, agent: []sshKey{key}, opts: Options{SudoPassword: "wp"}, answers: []string{}, fails: "check --sudo-password-file"},
		"sudo, always wrong":         {host: &testHost{sudoPassword: "pw"}, agent: []sshKey{key}, answers: []string{"a", "b", "c"}, fails: "3 sudo rejected the password"},
		"sudo, nobody there":         {host: &testHost{sudoPassword: "pw"}, agent: []sshKey{key}, fails: "3 sudo wants a password"},
		"no right to sudo":           {host: &testHost{sudoPassword: "nobody"}, agent: []sshKey{key}, fails: "is not allowed to execute"},
	} {
		t.Run(name, func(t *testing.T) {
			newHome(t)
			for name, content := range c.files {
				put(name, content)
			}
			if c.agent != nil {
				startAgent(t, c.agent...)
			}
			if c.host == nil {
				c.host = &testHost{}
			}
			user := &person{t: t, answers: c.answers}
			c.host.authorized, c.opts.AcceptNewHostKeys, c.opts.Prompter = key.public, true, user.prompter()
			conn, err := newTestDialer(t, c.opts).Dial(t.Context(), c.host.start(t).address)
			if wantError(t, err, c.fails); err == nil {
				if got := must(conn.Run(plan.AllowWrites(t.Context()), "cat", []byte("input"))); string(got) != "input" {
					t.Errorf("the command has read %q", got)
				}
			}
			if len(user.asked) != len(c.answers) || errors.Is(err, ErrUnreachable) {
				t.Errorf("asked %q, and got %v", user.asked, err)
			}
			if commands := sets.Without(c.host.seen(&c.host.commands), []string{launcher}); len(commands) > 0 {
				t.Errorf("the host has seen the command lines %q", commands)
			}
		})
	}
}

func dialAll(t *testing.T, d *Dialer, hosts []*testHost) error {
	return parallel.All(sets.Map(hosts, func(h *testHost) func() error {
		return func() error {
			_, err := d.Dial(t.Context(), h.address)
			return err
		}
	})...)
}

func TestTenHostsShareTheirPasswords(t *testing.T) {
	newHome(t)
	hosts := sets.Map(make([]int, 10), func(int) *testHost { return (&testHost{password: "pw", sudoPassword: "root"}).start(t) })
	user := &person{t: t, answers: []string{"typo", "pw", "root"}}
	opts := Options{AcceptNewHostKeys: true, Prompter: user.prompter()}
	for range 2 { // The guide calls up again after each of its own questions.
		wantError(t, dialAll(t, newTestDialer(t, opts), hosts), "")
	}
	if typos := sets.Where(hosts, func(h *testHost) bool { return slices.Contains(h.seen(&h.passwords), "typo") }); len(user.asked) != 3 || len(typos) != 1 {
		t.Errorf("asked %q, and sent the typo to %d hosts", user.asked, len(typos))
	}

	user = &person{t: t, answers: []string{}}
	if err := dialAll(t, newTestDialer(t, Options{Prompter: user.prompter()}), hosts); !errors.Is(err, context.Canceled) || len(user.asked) != 1 {
		t.Errorf("after Ctrl-C, got %v, and asked %q", err, user.asked)
	}
}

func TestHostKeyComesBeforeAnyPassword(t *testing.T) {
	old := newSSHKey()
	for name, c := range map[string]struct {
		known   string // NAME is the host's.
		yes     bool
		answers []string
		asks    string
		fails   string
	}{
		"new, confirmed":        {answers: []string{"y", "pw"}, asks: "is not known yet"},
		"new, declined":         {answers: []string{"n"}, asks: "is not known yet", fails: "is not known"},
		"new, --yes":            {yes: true, answers: []string{"pw"}, asks: "Password"},
		"new, nobody there":     {fails: "accept it on a terminal or with --yes"},
		"changed, confirmed":    {known: old.line("NAME"), yes: true, answers: []string{"y", "pw"}, asks: "has changed"},
		"changed, declined":     {known: old.line("NAME"), yes: true, answers: []string{"n"}, asks: "known: " + fingerprint(old.public), fails: "has changed"},
		"changed, --yes alone":  {known: old.line("NAME"), yes: true, fails: "-R '[127.0.0.1]:"},
		"changed, by a pattern": {known: old.line("*"), yes: true, fails: "has changed"},
	} {
		t.Run(name, func(t *testing.T) {
			newHome(t)
			h, user := (&testHost{password: "pw"}).start(t), &person{t: t, answers: c.answers}
			before := "# mine\n" + strings.ReplaceAll(c.known, "NAME", h.name())
			put("known_hosts", before)
			d := newTestDialer(t, Options{AcceptNewHostKeys: c.yes, Prompter: user.prompter()})
			wantError(t, dialAll(t, d, []*testHost{h, h}[:1+min(1, len(c.fails))]), c.fails)
			if len(user.asked) != len(c.answers) || c.asks != "" && !strings.Contains(user.asked[0], c.asks) {
				t.Errorf("asked %q", user.asked)
			}
			if string(must(os.ReadFile(userFile("known_hosts")))) != before {
				t.Error("dialling has written")
			}
			if c.fails != "" {
				if sent := h.seen(&h.passwords); len(sent) > 0 || d.PlanHostKeys() != nil {
					t.Errorf("sent %q, and plans %v", sent, d.PlanHostKeys().Writes())
				}
				return
			}
			must(d.PlanHostKeys().Run(plan.AllowWrites(t.Context()), nil))
			if got := string(must(os.ReadFile(userFile("known_hosts")))); got != "# mine\n"+h.key.line(h.name()) || d.PlanHostKeys() != nil {
				t.Errorf("saved %q", got)
			}
		})
	}
}

func TestRevokedKeyIsNotOffered(t *testing.T) {
	newHome(t)
	h, user := (&testHost{password: "pw"}).start(t), &person{t: t, answers: []string{"y"}}
	put("hosts", h.key.line("@revoked *"))
	wantError(t, dialAll(t, newTestDialer(t, Options{KnownHostsFile: userFile("hosts"), AcceptNewHostKeys: true, Prompter: user.prompter()}), []*testHost{h}), "revoked")
}

func TestReplacingAKeyKeepsTheRest(t *testing.T) {
	old, now, host := newSSHKey(), newSSHKey(), Host{Name: "one"}
	rest := "# mine\r\n" + old.line("two") + old.line("@revoked one") + old.line("[one]:2222") + "not a key"
	if got, want := string(host.withKey([]byte(old.line("ONE")+old.line("one,10.0.0.1")+rest), now.public)), old.line("10.0.0.1")+rest+"\n"+now.line("one"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	file := filepath.Join(t.TempDir(), "known_hosts")
	check(os.WriteFile(file, []byte(old.line("one")+old.line("two")), 0o600))
	keygen(t, "", "-H", "-f", file)
	check(os.WriteFile(file, host.withKey(must(os.ReadFile(file)), now.public), 0o600))
	for name, key := range map[string]sshKey{"one": now, "two": old} {
		if found := keygen(t, "", "-F", name, "-f", file); strings.Count(found, "|1|") != 1 || !strings.Contains(found, key.line("")) {
			t.Errorf("ssh-keygen finds for %s: %s", name, found)
		}
	}
}

func TestProxyJump(t *testing.T) {
	newHome(t)
	key := newSSHKey()
	outer, inner := (&testHost{authorized: key.public}).start(t), (&testHost{password: "theirs"}).start(t)
	one, two := (&testHost{password: "pw"}).start(t), (&testHost{password: "pw"}).start(t)
	put("id_ed25519", key.pem(""))
	put("config", fmt.Sprintf("Host one\n Port %s\nHost two\n Port %s\nHost one two\n ProxyJump gate,%s\nHost gate\n Port %s\nHost *\n HostName 127.0.0.1\n User pi\n",
		one.address.Port, two.address.Port, inner.address, outer.address.Port))
	user := &person{t: t, answers: []string{"theirs", "pw"}}
	d := newTestDialer(t, Options{AcceptNewHostKeys: true, Prompter: user.prompter()})
	for _, name := range []string{"one", "two"} {
		conn := must(d.Dial(t.Context(), Address{Host: Host{Name: name}}))
		if conn.IP().IsValid() || conn.Name() != "127.0.0.1" {
			t.Errorf("%s is at %v, %s", name, conn.IP(), conn.Name())
		}
	}
	got := fmt.Sprint(outer.seen(&outer.tunnels), inner.seen(&inner.tunnels), one.seen(&one.passwords), inner.seen(&inner.commands), len(d.PlanHostKeys().Writes()))
	if want := fmt.Sprintf("[%s] [%s %s] [pw] [] 4", inner.address.Host, one.address.Host, two.address.Host); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestGitFollowsTheConfig(t *testing.T) {
	newHome(t)
	key := newSSHKey()
	gate, nas := (&testHost{authorized: key.public}).start(t), (&testHost{authorized: key.public}).start(t)
	put("mine", key.pem(""))
	put("config", fmt.Sprintf("IdentityFile ~/.ssh/mine\nHost nas\n HostName 127.0.0.1\n Port %s\n User pi\n ProxyJump %s\n", nas.address.Port, gate.address))
	host := Host{Name: "nas"}
	_, err := host.Scan(t.Context(), Host{})
	wantError(t, err, "3 the host key of "+gate.address.Host.String()+" is not known")

	put("known_hosts", gate.key.line(gate.name())+nas.key.line(nas.name()))
	scanned := must(host.Scan(t.Context(), Host{}))
	if string(scanned) != nas.key.line("nas") || string(host.UserKnownLines()) != nas.key.line("nas") {
		t.Errorf("scanned %q, and knows %q", scanned, host.UserKnownLines())
	}
	must(Login{Host: host, KnownHosts: scanned}.Start(t.Context(), "true"))
}
