// Package registry is the lab's OCI registry and the charts in it. Begin with
// Serve, then Stock.
package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

const manifestType = "application/vnd.oci.image.manifest.v1+json"

// Registry is an in-memory OCI registry that anyone may pull from and push to.
type Registry struct {
	*loopback.Server

	// CA signed its certificate.
	CA    []byte
	store http.Handler
}

// Serve starts an empty registry on host. The caller stops it.
func Serve(host *loopback.Host, ca *loopback.Authority, logger *log.Logger) (*Registry, error) {
	store := registry.New(registry.Logger(logger))
	server, err := loopback.Serve(host, ca, store, logger)
	return &Registry{Server: server, CA: ca.PEM, store: store}, err
}

// Run serves an empty registry, with an authority of its own, until the test ends.
func Run(t testing.TB) *Registry {
	t.Helper()
	ca, err := loopback.NewAuthority("registry")
	if err != nil {
		t.Fatal(err)
	}
	r, err := Serve(loopback.NewHost(), ca, log.New(io.Discard, "", 0))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Stop)
	return r
}

// ChartURL is the oci:// address of a chart, without a tag.
func (r *Registry) ChartURL(name string) string { return "oci://" + r.Addr + "/charts/" + name }

// RequireLogin makes the whole registry private, until Intercept(nil).
func (r *Registry) RequireLogin(username, password string) {
	r.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if u, p, _ := req.BasicAuth(); u == username && p == password {
				next.ServeHTTP(w, req)
				return
			}
			w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
			http.Error(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`, http.StatusUnauthorized)
		})
	})
}

// PushArtifact stores a gzipped tar as `flux push artifact` would, and returns its oci:// address.
func (r *Registry) PushArtifact(repository, tag string, archive []byte) (string, error) {
	_, err := r.push(repository, tag,
		blob{"application/vnd.cncf.flux.config.v1+json", []byte("{}")},
		blob{"application/vnd.cncf.flux.content.v1.tar+gzip", archive})
	return "oci://" + r.Addr + "/" + repository + ":" + tag, err
}

type blob struct {
	mediaType string
	data      []byte
}

type descriptor struct {
	MediaType string `json:"mediaType"`
	Digest    string `json:"digest"`
	Size      int    `json:"size"`
}

// push returns the manifest that it stores.
func (r *Registry) push(repository, tag string, config, layer blob) (blob, error) {
	var stored []descriptor
	for _, b := range []blob{config, layer} {
		d := b.describe()
		if err := r.create(http.MethodPost, "/v2/"+repository+"/blobs/uploads/?digest="+d.Digest, b); err != nil {
			return blob{}, err
		}
		stored = append(stored, d)
	}
	manifest, err := json.Marshal(struct {
		SchemaVersion int          `json:"schemaVersion"`
		MediaType     string       `json:"mediaType"`
		Config        descriptor   `json:"config"`
		Layers        []descriptor `json:"layers"`
	}{2, manifestType, stored[0], stored[1:]})
	if err != nil {
		return blob{}, err
	}
	pushed := blob{manifestType, manifest}
	return pushed, r.create(http.MethodPut, "/v2/"+repository+"/manifests/"+tag, pushed)
}

// create goes straight to the store, so it works while the server is stopped or private.
func (r *Registry) create(method, target string, body blob) error {
	request := httptest.NewRequest(method, target, bytes.NewReader(body.data))
	request.Header.Set("Content-Type", body.mediaType)
	response := httptest.NewRecorder()
	r.store.ServeHTTP(response, request)
	if response.Code != http.StatusCreated {
		return fmt.Errorf("%s %s: status %d: %s", method, target, response.Code, response.Body)
	}
	return nil
}
