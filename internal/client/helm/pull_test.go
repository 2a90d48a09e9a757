package helm

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var quiet = log.New(io.Discard, "", 0)

// push returns the manifest's digest.
func push(t *testing.T, server *httptest.Server, tag, mediaType string, archive []byte) string {
	t.Helper()
	ref, err := name.NewTag(server.Listener.Addr().String() + "/charts/demo:" + tag)
	if err != nil {
		t.Fatal(err)
	}
	artifact, err := mutate.AppendLayers(empty.Image, static.NewLayer(archive, types.MediaType(mediaType)))
	if err != nil {
		t.Fatal(err)
	}
	digest, err := artifact.Digest()
	if err := errors.Join(err, remote.Write(ref, artifact)); err != nil {
		t.Fatal(err)
	}
	return digest.String()
}

// private serves next over TLS to the user "reader", and returns its CA.
func private(t *testing.T, next http.Handler) (*httptest.Server, []byte) {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "reader" || password != "hunter2" {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = quiet
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

type pulls []struct {
	src  Source
	code report.Code
	want string // the version, or words of the error
}

func (cases pulls) run(t *testing.T) {
	t.Helper()
	for i, c := range cases {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			chart, err := Pull(t.Context(), c.src)
			if c.code != report.OK {
				wantProblem(t, err, c.code, c.want)
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			if chart.Name() != "demo" || chart.AppVersion() != "v7" || chart.Version() != c.want {
				t.Errorf("got %s %s of %s, want demo %s of v7", chart.Name(), chart.Version(), chart.AppVersion(), c.want)
			}
		})
	}
}

func TestPullFromRegistry(t *testing.T) {
	handler := registry.New(registry.Logger(quiet))
	server := httptest.NewServer(handler)
	defer server.Close()
	digests := map[string]string{}
	for _, version := range []string{"0.9.0", "0.10.0", "1.0.0+build", "2.0.0-rc.1"} {
		digests[version] = push(t, server, strings.ReplaceAll(version, "+", "_"), chartLayers[0], archiveOf(t, version, nil))
	}
	push(t, server, "stable", chartLayers[0], archiveOf(t, "0.9.0", nil))
	push(t, server, "image", string(types.OCILayer), []byte("layer"))
	base := "oci://" + server.Listener.Addr().String() + "/charts"
	url := base + "/demo"

	guarded, ca := private(t, handler)
	host := guarded.Listener.Addr().String()
	privateURL := "oci://" + host + "/charts/demo"
	login := fmt.Appendf(nil, `{"auths":{%q:{"username":"reader","password":"hunter2"}}}`, host)
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	if err := os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), login, 0o600); err != nil {
		t.Fatal(err)
	}
	gone := httptest.NewServer(handler)
	gone.Close()

	pulls{
		{Source{URL: url, Insecure: true, Version: "0.9.0"}, report.OK, "0.9.0"},
		{Source{URL: url, Insecure: true, Version: "0.x"}, report.OK, "0.10.0"},
		{Source{URL: url, Insecure: true, Version: "stable"}, report.OK, "0.9.0"},
		{Source{URL: base + "/", Chart: "demo", Insecure: true}, report.OK, "1.0.0+build"},
		{Source{URL: url, Insecure: true, Version: "1.0.0+build", StampDigest: true}, report.OK, "1.0.0+" + digests["1.0.0+build"][7:19]},
		{Source{URL: url, Insecure: true, Version: "0.10.0", Digest: digests["0.9.0"]}, report.OK, "0.9.0"},
		{Source{URL: privateURL, CA: ca, Version: "0.9.0", Username: "reader", Password: "hunter2"}, report.OK, "0.9.0"},
		{Source{URL: privateURL, CA: ca, Version: "0.9.0", DockerConfig: login}, report.OK, "0.9.0"},

		{Source{URL: privateURL, CA: ca}, report.Refused, "needs other credentials"}, // despite the Docker login
		{Source{URL: privateURL, CA: ca, DockerConfig: []byte("hunter2")}, report.Refused, ".dockerconfigjson"},
		{Source{URL: privateURL}, report.Failed, "certSecretRef"},
		{Source{URL: url}, report.Failed, "plain HTTP"},
		{Source{URL: url, Username: "reader", Password: "hunter2"}, report.Failed, "plain HTTP"},
		{Source{URL: url, Insecure: true, Version: "0.11.0"}, report.Refused, "2.0.0-rc.1, 1.0.0_build, 0.10.0, 0.9.0"},
		{Source{URL: url, Insecure: true, Digest: "sha256:" + strings.Repeat("0", 64)}, report.Refused, "no digest"},
		{Source{URL: url, Insecure: true, Version: "image"}, report.Refused, "not a Helm chart"},
		{Source{URL: base + "/typo", Insecure: true, Version: "0.9.0"}, report.Refused, "there is no chart"},
		{Source{URL: url + ":0.9.0"}, report.Usage, "give the version separately"},
		{Source{URL: "oci://reader:hunter2@" + host + "/charts/demo"}, report.Usage, "without credentials"},
		{Source{URL: "./demo"}, report.Usage, "oci://"},
		{Source{URL: "oci://" + gone.Listener.Addr().String() + "/demo", Insecure: true}, report.Failed, "connection refused"},
	}.run(t)
}

func TestPullFromRepository(t *testing.T) {
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the repository's password went to another host")
		}
		_, _ = w.Write(archiveOf(t, "1.1.0", nil))
	}))
	defer mirror.Close()
	files := map[string][]byte{
		"/stable/index.yaml": fmt.Appendf(nil, `entries: {demo: [{version: 1.0.0, urls: [demo.tgz]}, {version: 1.1.0, urls: [%q]}]}`, mirror.URL),
		"/stable/demo.tgz":   archiveOf(t, "1.0.0", nil),
		"/page/index.yaml":   []byte("<html>"),
	}
	server, ca := private(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if files[r.URL.Path] == nil {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(files[r.URL.Path])
	}))
	source := func(path, chart, version string) Source {
		return Source{URL: server.URL + path, Chart: chart, Version: version, CA: ca, Username: "reader", Password: "hunter2"}
	}
	pulls{
		{source("/stable", "demo", "1.0.0"), report.OK, "1.0.0"},
		{source("/stable/", "demo", "1.x"), report.OK, "1.1.0"},
		{source("/stable", "demo", "2.x"), report.Refused, "1.1.0, 1.0.0"},
		{source("/stable", "typo", ""), report.Refused, "there is no chart"},
		{source("/typo", "demo", ""), report.Refused, "there is no chart"},
		{source("/page", "demo", ""), report.Refused, "not the index"},
	}.run(t)
}
