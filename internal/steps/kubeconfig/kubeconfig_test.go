package kubeconfig

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/lab/saved"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const (
	address = "https://10.0.0.1:6443"
	theirs  = `# My clusters.
apiVersion: v1
kind: Config
clusters:
- name: work # the office
  cluster: {server: "https://work", certificate-authority-data: d29yaw==, a-later-field: 1}
contexts:
- name: work
  context: {cluster: work, user: work, namespace: mine}
users:
- name: work
  user: {token: theirs}
current-context: work
`
	// kubectl writes this once its last context is deleted.
	emptied = "apiVersion: v1\nclusters: null\ncontexts: null\ncurrent-context: \"\"\nkind: Config\npreferences: {}\nusers: null\n"
)

func cluster(ca string) *Access {
	return &Access{Server: address, ca: []byte(ca), certificate: []byte("certificate of " + ca), key: []byte("key of " + ca)}
}

func save(t *testing.T, target Target, a *Access) Merge {
	t.Helper()
	planned := must(target.Plan(a))
	must(planned.Plan.Run(plan.AllowWrites(t.Context()), nil))
	config := must(target.load())
	context := config.Contexts[planned.Context]
	if got := config.Clusters[context.Cluster]; got.Server != a.Server || got.TLSServerName != a.serverName || string(got.CertificateAuthorityData) != string(a.ca) ||
		string(config.AuthInfos[context.AuthInfo].ClientKeyData) != string(a.key) || planned.Current != (config.CurrentContext == planned.Context) {
		t.Errorf("%+v gave:\n%s", planned.Plan.Writes(), must(os.ReadFile(planned.File)))
	}
	if again := must(target.Plan(a)); again.Plan != nil || again.Context != planned.Context {
		t.Errorf("a second merge plans %v", again.Plan.Writes())
	}
	return planned
}

func TestMergeLosesNothing(t *testing.T) {
	home := strings.ReplaceAll(theirs, "work", "home")
	for name, c := range map[string]struct {
		before, wish, context string
		current               bool
	}{
		"no file":               {context: "home", current: true},
		"a comment alone":       {before: "# nothing yet\n", context: "home", current: true},
		"another cluster":       {before: theirs, context: "home"},
		"saved on Windows":      {before: saved.Notepad(theirs), context: "home"},
		"the name is taken":     {before: home, context: "home-2"},
		"a user has the name":   {before: strings.Replace(theirs, "users:\n", "users:\n- {name: home, user: {}}\n", 1), context: "home-2"},
		"--context":             {before: theirs, wish: "yes: #1", context: "yes: #1"},
		"--context is taken":    {before: theirs, wish: "work", context: "work-2"},
		"a copy of the old one": {before: strings.Replace(theirs, "https://work", address, 1), context: "home", current: true},
		"emptied by kubectl":    {before: emptied, context: "home", current: true},
		"JSON":                  {before: `{"apiVersion": "v1", "kind": "Config", "users": [{"name": "work", "user": {"token": "theirs"}}]}`, context: "home", current: true},
	} {
		t.Run(name, func(t *testing.T) {
			target := Target{File: filepath.Join(t.TempDir(), "config"), Context: c.wish, Name: "home", Owner: "fleet"}
			if c.before == "" {
				target.File = filepath.Join(target.File, "in", "a folder")
			} else if err := os.WriteFile(target.File, []byte(c.before), 0o644); err != nil {
				t.Fatal(err)
			}
			if got := save(t, target, cluster("new")); got.Context != c.context || got.Current != c.current || Find(target) != c.context {
				t.Errorf("got the context %q, current: %t", got.Context, got.Current)
			}
			after := string(must(os.ReadFile(target.File)))
			for line := range strings.Lines(c.before) {
				if rewritten := c.before == emptied || line[0] == '{' || c.current && strings.HasPrefix(line, "current"); !rewritten && !strings.Contains(after, line) {
					t.Errorf("%q is lost from:\n%s", line, after)
				}
			}
			if strings.Contains(c.before, "theirs") != strings.Contains(after, "theirs") || must(os.Stat(target.File)).Mode() != 0o600 && runtime.GOOS != "windows" {
				t.Errorf("got the mode %v, and:\n%s", must(os.Stat(target.File)).Mode(), after)
			}
		})
	}
}

func TestRebuildReplacesOnlyItsOwnEntry(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config")
	target := func(url string) Target { return For(must(git.ParseURL(url)), "clusters/home", file, "") }
	mine, other, unknown := target("https://example.com/Me/fleet.git"), target("https://example.com/you/fleet"), Target{File: file, Name: "home"}
	moved := cluster("third")
	moved.Server, moved.serverName = "https://10.0.0.2:6443", "kubernetes"
	for i, step := range []struct {
		target  Target
		access  *Access
		context string
	}{
		{unknown, cluster("first"), "home"},
		{mine, cluster("first"), "home"},
		{Target{File: file, Context: "home"}, cluster("second"), "home"},
		{other, cluster("theirs"), "home-2"},
		{target("git@example.com:me/fleet"), moved, "home"},
		{mine, cluster("fourth"), "home"},
		{unknown, cluster("theirs"), "home-2"},
		{unknown, cluster("a stranger at the same address"), "home-3"},
	} {
		if got := save(t, step.target, step.access).Context; got != step.context {
			t.Errorf("step %d: got %s", i, got)
		}
	}

	// kubectl writes the whole file anew.
	config := must(clientcmd.LoadFromFile(file))
	config.Contexts["pi"], config.CurrentContext = config.Contexts["home"], "pi"
	config.Contexts["pi"].Namespace = "media"
	delete(config.Contexts, "home")
	if err := clientcmd.WriteToFile(*config, file); err != nil {
		t.Fatal(err)
	}
	if got := must(mine.Plan(cluster("fourth"))); got.Plan != nil || Find(mine) != "pi" {
		t.Errorf("after a rename, it plans %v", got.Plan.Writes())
	}
	if save(t, mine, cluster("fifth")).Context != "pi" || must(mine.load()).Contexts["pi"].Namespace != "media" {
		t.Errorf("got:\n%s", must(os.ReadFile(file)))
	}
}

func TestListOfFiles(t *testing.T) {
	dir := t.TempDir()
	missing, link, target := filepath.Join(dir, "missing"), filepath.Join(dir, "link"), filepath.Join(dir, "target")
	if err := errors.Join(os.WriteFile(target, []byte(theirs), 0o600), os.Symlink(target, link)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", missing+string(os.PathListSeparator)+link)
	if got := save(t, Target{Name: "home"}, cluster("new")); got.File != link || must(os.Readlink(link)) != target {
		t.Errorf("it wrote %s", got.File)
	}
	if err := os.WriteFile(missing, []byte("token: [hunter2"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := (Target{Name: "home"}).Plan(cluster("new")); report.CodeOf(err) != report.Usage || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

type fakeServer struct {
	file, name string
	ip         netip.Addr
}

func (s fakeServer) Read(context.Context, string) ([]byte, error) { return []byte(s.file), nil }
func (s fakeServer) String() string                               { return "pi@" + s.name }
func (s fakeServer) Name() string                                 { return s.name }
func (s fakeServer) IP() netip.Addr                               { return s.ip }

func TestFetchFindsAnAddress(t *testing.T) {
	// Its certificate does not have the address that it listens on.
	chain, key, err := certutil.GenerateSelfSignedCertKey("kubernetes", nil, nil)
	stranger, _, strangerErr := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err := errors.Join(err, strangerErr); err != nil {
		t.Fatal(err)
	}
	api := httptest.NewUnstartedServer(http.NotFoundHandler())
	api.TLS, api.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(chain, key))}}, log.New(io.Discard, "", 0)
	api.StartTLS()
	defer api.Close()
	file := func(ca []byte) string {
		return fmt.Sprintf(`{current-context: d, contexts: [{name: d, context: {cluster: d, user: d}}], clusters: [{name: d, cluster: {server: %q, certificate-authority-data: %s}}],
users: [{name: d, user: {client-key-data: a2V5, exec: {command: plug-in}}}]}`, api.URL, base64.StdEncoding.EncodeToString(ca))
	}
	loopback := netip.MustParseAddr("127.0.0.1")
	for name, c := range map[string]struct {
		server fakeServer
		fails  error
	}{
		"a .local name":   {server: fakeServer{file(chain), "one.local", loopback}},
		"a tunnel":        {server: fakeServer{file: file(chain), name: "one.local"}},
		"another cluster": {fakeServer{file(stranger), "127.0.0.1", loopback}, ErrNoAddress},
		"an agent":        {fakeServer{"", "127.0.0.1", loopback}, ErrNoFile},
	} {
		access, err := Fetch(t.Context(), c.server, nil)
		if !errors.Is(err, c.fails) || err == nil && (access.Server != api.URL || access.serverName != "kubernetes" || strings.Contains(string(access.Content), "plug-in")) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
