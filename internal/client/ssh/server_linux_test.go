package ssh

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sshserver "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// fakeSudo follows sudo(8) for -S -p: a prompt on stderr, one line of input, three tries.
const fakeSudo = `#!/bin/sh
prompt=$3; shift 3
[ "$WANTED" = nobody ] && { echo "Sorry, user pi is not allowed to execute '$*' as root." >&2; exit 1; }
[ -z "$WANTED" ] && exec "$@"
for try in 1 2 3; do
	printf %s "$prompt" >&2
	IFS= read -r given || exit 1
	[ "$given" = "$WANTED" ] && exec "$@"
done
echo 'sudo: 3 incorrect password attempts' >&2
exit 1
`

// testHost is an SSH server that runs commands here, as a user who needs sudo.
type testHost struct {
	password, sudoPassword string
	// challenges has it ask for the password by keyboard-interactive.
	challenges bool
	authorized ssh.PublicKey

	key     sshKey
	address Address
	server  *sshserver.Server
	// frozen drops all that it would send, as a host does that has lost its power.
	frozen atomic.Bool

	mu                           sync.Mutex
	passwords, commands, tunnels []string
}

func (h *testHost) note(list *[]string, item string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	*list = append(*list, item)
}

func (h *testHost) seen(list *[]string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(*list)
}

func (h *testHost) start(t *testing.T) *testHost {
	programs := t.TempDir()
	check(os.WriteFile(filepath.Join(programs, "sudo"), []byte(fakeSudo), 0o700))
	check(os.WriteFile(filepath.Join(programs, "id"), []byte("#!/bin/sh\necho 1000\n"), 0o700))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	h.key, h.address = newSSHKey(), must(ParseAddress("pi@"+listener.Addr().String()))
	h.server = &sshserver.Server{
		HostSigners:     []sshserver.Signer{must(ssh.NewSignerFromKey(h.key.raw))},
		ConnCallback:    func(_ sshserver.Context, conn net.Conn) net.Conn { return freezing{conn, &h.frozen} },
		ChannelHandlers: map[string]sshserver.ChannelHandler{"session": sshserver.DefaultSessionHandler, "direct-tcpip": sshserver.DirectTCPIPHandler},
		PublicKeyHandler: func(ctx sshserver.Context, key sshserver.PublicKey) bool {
			return ctx.User() == "pi" && sshserver.KeysEqual(key, h.authorized)
		},
		LocalPortForwardingCallback: func(_ sshserver.Context, host string, port uint32) bool {
			h.note(&h.tunnels, fmt.Sprint(host, ":", port))
			return host == "127.0.0.1"
		},
		Handler: func(s sshserver.Session) {
			h.note(&h.commands, s.RawCommand())
			_, _ = io.WriteString(s, "a greeting of .bashrc\n")
			cmd := exec.CommandContext(s.Context(), "sh", "-c", s.RawCommand())
			cmd.Dir, cmd.Env = programs, []string{"PATH=" + programs + ":/usr/bin:/bin", "WANTED=" + h.sudoPassword}
			cmd.Stdout, cmd.Stderr = s, s.Stderr()
			stdin := must(cmd.StdinPipe())
			go func() {
				_, _ = io.Copy(stdin, s)
				_ = stdin.Close()
			}()
			_ = cmd.Run()
			_ = s.Exit(cmd.ProcessState.ExitCode())
		},
	}
	judge := func(_ sshserver.Context, password string) bool {
		h.note(&h.passwords, password)
		return password == h.password
	}
	if h.challenges {
		h.server.KeyboardInteractiveHandler = func(ctx sshserver.Context, ask ssh.KeyboardInteractiveChallenge) bool {
			answers, err := ask("", "", []string{"Password: "}, []bool{false})
			return err == nil && judge(ctx, answers[0])
		}
	} else if h.password != "" {
		h.server.PasswordHandler = judge
	}
	go func() { _ = h.server.Serve(listener) }()
	t.Cleanup(func() { _ = h.server.Close() })
	return h
}

func (h *testHost) name() string { return knownhosts.Normalize(h.address.address()) }

type freezing struct {
	net.Conn
	frozen *atomic.Bool
}

func (f freezing) Write(p []byte) (int, error) {
	if f.frozen.Load() {
		return len(p), nil
	}
	return f.Conn.Write(p)
}

// newHome gives the test a ~/.ssh of its own, and no agent.
func newHome(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("SSH_AUTH_SOCK", "")
	t.Setenv("SSH_KNOWN_HOSTS", userFile("known_hosts"))
	check(os.Mkdir(userFile(""), 0o700))
}

func put(name, content string) { check(os.WriteFile(userFile(name), []byte(content), 0o600)) }

func (k sshKey) pem(passphrase string) string {
	if passphrase == "" {
		return string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(k.raw, ""))))
	}
	return string(pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(k.raw, "", []byte(passphrase)))))
}

// person gives the answers in order, and fails the test if two questions overlap.
type person struct {
	t       *testing.T
	answers []string
	asked   []string
	busy    sync.Mutex
}

func (p *person) answer(_ context.Context, question string) (string, error) {
	if !p.busy.TryLock() {
		p.t.Errorf("asked %q during another question", question)
		return "", nil
	}
	defer p.busy.Unlock()
	if p.asked = append(p.asked, question); len(p.asked) > len(p.answers) {
		return "", context.Canceled
	}
	return p.answers[len(p.asked)-1], nil
}

func (p *person) prompter() *Prompter {
	if p.answers == nil {
		return nil
	}
	return &Prompter{AskSecret: p.answer, Confirm: func(ctx context.Context, question string) (bool, error) {
		answer, err := p.answer(ctx, question)
		return answer == "y", err
	}}
}

func newTestDialer(t *testing.T, opts Options) *Dialer {
	d := NewDialer(opts, nil)
	d.local = localNames{} // A test that needs one has a responder of its own.
	t.Cleanup(d.Close)
	return d
}

// connected is a host that needs no question.
func connected(t *testing.T, h *testHost) *Conn {
	newHome(t)
	key := newSSHKey()
	h.authorized = key.public
	return must(newTestDialer(t, Options{Key: []byte(key.pem("")), AcceptNewHostKeys: true, SudoPassword: h.sudoPassword}).Dial(t.Context(), h.start(t).address))
}

func shown(err error) (text string) {
	for _, problem := range report.Split(err) {
		text += fmt.Sprintln(problem.Code, problem, strings.Join(problem.Details, "\n"), problem.Hint)
	}
	return text
}

// wantError takes no words for no error.
func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if (err == nil) != (words == "") || !strings.Contains(shown(err), words) {
		t.Errorf("got the error %q, want %q", shown(err), words)
	}
}
