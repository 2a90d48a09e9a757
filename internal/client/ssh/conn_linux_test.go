package ssh

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

func TestTextStaysText(t *testing.T) {
	conn := connected(t, &testHost{sudoPassword: "pw"})
	words := []string{"", "a b", "it's", `"$HOME"`, "`echo x`", "$(echo x)", `\n\c\0101\`, "two\nlines\n", "*", "~", "a=b", "-n", "#", "%s", "é\xff\x81", started, sudoPrompt}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		word := make([]byte, random.IntN(12))
		for i := range word {
			word[i] = byte(1 + random.IntN(255))
		}
		words = append(words, string(word))
	}
	got := must(conn.Read(t.Context(), `printf '%s\0' `+Quote(words...)))
	if want := strings.Join(words, "\x00") + "\x00"; string(got) != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	_, err := conn.Read(t.Context(), "echo "+Quote("a\x00b"))
	wantError(t, err, "NUL")
}

func TestScriptCannotDrawThePassword(t *testing.T) {
	conn := connected(t, &testHost{sudoPassword: "pw"})
	if got := must(conn.Read(t.Context(), "printf "+sudoPrompt+" >&2; cat")); len(got) > 0 {
		t.Errorf("it has read %q", got)
	}
}

func TestFailureOfAScript(t *testing.T) {
	conn := connected(t, &testHost{})
	output, err := conn.Read(t.Context(), "echo out; echo because >&2; (exit 7); echo more")
	if exit, _ := errors.AsType[*ExitError](err); exit == nil || exit.Status != 7 || string(output) != "out\n" {
		t.Errorf("got %q, %v", output, err)
	}
	wantError(t, err, "with status 7 because")

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := conn.Read(ctx, "exec sleep 20"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	must(conn.Read(t.Context(), "true"))
}

func TestUpload(t *testing.T) {
	conn, ctx := connected(t, &testHost{sudoPassword: "pw"}), plan.AllowWrites(t.Context())
	dir := filepath.Join(t.TempDir(), "it's $new")
	file, content := filepath.Join(dir, "-a b*"), bytes.Repeat([]byte("\x00\n\xff\\"), 1<<20)
	check(conn.Upload(ctx, file, nil, 0o600))
	check(os.WriteFile(filepath.Join(dir, ".-a b*.pilotlight-killed"), nil, 0o600))
	check(conn.Upload(ctx, file, content, 0o755))
	if !bytes.Equal(must(os.ReadFile(file)), content) || must(os.Stat(file)).Mode() != 0o755 || len(must(os.ReadDir(dir))) != 1 {
		t.Errorf("the folder has %v", must(os.ReadDir(dir)))
	}

	// The host's programs are in its current folder.
	for cat, fails := range map[string]string{"head -c 5": "did not arrive whole", "echo No space left on device >&2; exit 1": "its disk is full"} {
		must(conn.Run(ctx, "/bin/cat >cat; chmod +x cat", []byte("#!/bin/sh\n"+cat)))
		wantError(t, conn.Upload(ctx, file, append(content, 1), 0o600), fails)
		if !bytes.Equal(must(os.ReadFile(file)), content) || len(must(os.ReadDir(dir))) != 1 {
			t.Errorf("after a failure, the folder has %v", must(os.ReadDir(dir)))
		}
	}
}

func TestLostHost(t *testing.T) {
	h := &testHost{}
	conn := connected(t, h)
	conn.hangUp()
	conn.dialer.silence = 4 * time.Second
	// It connects again, and a command may be quiet for longer than the host.
	must(conn.Read(t.Context(), "sleep 4.2"))

	h.frozen.Store(true)
	for _, words := range []string{"it has stopped answering", "it does not answer"} {
		_, err := conn.Read(t.Context(), "true")
		if wantError(t, err, words); !errors.Is(err, ErrUnreachable) {
			t.Errorf("got %v", err)
		}
	}
	check(h.server.Close())
	_, err := conn.Read(t.Context(), "true")
	wantError(t, err, "1 cannot reach "+conn.String()+" by SSH: connect: connection refused")
}

func TestLocalName(t *testing.T) {
	h := &testHost{}
	d := connected(t, h).dialer
	responder := must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer func() { _ = responder.Close() }()
	go func() {
		packet := make([]byte, 512)
		_, _ = responder.Read(packet) // The first question is lost.
		n, from, _ := responder.ReadFromUDP(packet)
		var question dnsmessage.Message
		if question.Unpack(packet[:n]) != nil {
			return
		}
		record := func(name string, last byte) dnsmessage.Resource {
			// The top bit of the class tells caches to flush.
			return dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: dnsmessage.MustNewName(name), Class: 0x8001}, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, last}}}
		}
		answer := dnsmessage.Message{Header: dnsmessage.Header{Response: true}, Answers: []dnsmessage.Resource{record("two.local.", 2), record(strings.ToUpper(question.Questions[0].Name.String()), 1)}}
		_, _ = responder.WriteToUDP([]byte("noise"), from)
		_, _ = responder.WriteToUDP(must(answer.Pack()), from)
	}()
	loopback := netip.MustParseAddr("127.0.0.1")
	d.local = localNames{
		system:  func(context.Context, string, string) ([]netip.Addr, error) { return nil, errors.New("no such host") },
		group:   netip.AddrPortFrom(loopback, uint16(responder.LocalAddr().(*net.UDPAddr).Port)),
		sources: func() []netip.Addr { return []netip.Addr{loopback} },
	}
	// Resolving it first keeps a failure from going on to the system's DNS.
	if got := d.local.resolve(t.Context(), "one.local"); got != "127.0.0.1" {
		t.Fatalf("got %s", got)
	}
	d.local.system = func(context.Context, string, string) ([]netip.Addr, error) { return []netip.Addr{loopback}, nil }
	conn := must(d.Dial(t.Context(), Address{"pi", Host{"one.local", h.address.Port}}))
	if key := d.PlanHostKeys().Writes()[1]; conn.IP() != loopback || key.Name != "one.local:"+h.address.Port {
		t.Errorf("it is at %v, with the key %v", conn.IP(), key)
	}
}
