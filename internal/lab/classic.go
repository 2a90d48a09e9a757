package lab

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
)

// ClassicFlux returns the gotk-components.yaml that `flux bootstrap` commits for a
// version such as "v2.9.5", made by Flux's own generator.
func (l *Lab) ClassicFlux(version string, extraComponents ...string) string {
	l.t.Helper()
	// The generator wants to download a release's manifests, which the operator's module also holds.
	archive, err := exec.Command("tar", "-czf", "-", "-C", filepath.Join(l.FluxManifests(), "flux", version), ".").Output()
	if err != nil {
		l.t.Fatalf("packing the manifests of Flux %s: %v", version, err)
	}
	releases := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) }))
	defer releases.Close()

	options := install.MakeDefaultOptions()
	options.BaseURL, options.Version = releases.URL, version
	options.Components = append(options.Components, extraComponents...)
	manifest, err := install.Generate(options, "")
	l.must(err)
	return manifest.Content
}
