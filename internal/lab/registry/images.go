package registry

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

const indexType = "application/vnd.oci.image.index.v1+json"

// PushFiles is PushArtifact for files that are yet to be packed.
func (r *Registry) PushFiles(repository, tag string, files map[string]string) (string, error) {
	archive, err := Chart(files).Pack("")
	if err != nil {
		return "", err
	}
	return r.PushArtifact(repository, tag, archive)
}

// PushImage stores an image that is built for platforms such as "linux/arm64",
// and returns its name. One for several platforms gets an index.
func (r *Registry) PushImage(repository, tag string, platforms ...string) (string, error) {
	type build struct {
		descriptor
		Platform json.RawMessage `json:"platform"`
	}
	image := r.Addr + "/" + repository + ":" + tag
	var builds []build
	for _, platform := range platforms {
		system, architecture, _ := strings.Cut(platform, "/")
		config := fmt.Appendf(nil, `{"os": %q, "architecture": %q}`, system, architecture)
		manifest, err := r.push(repository, tag, blob{"application/vnd.oci.image.config.v1+json", config}, blob{"application/vnd.oci.image.layer.v1.tar", make([]byte, 1024)})
		if err != nil || len(platforms) == 1 {
			return image, err
		}
		builds = append(builds, build{manifest.describe(), config})
	}
	index, err := json.Marshal(map[string]any{"schemaVersion": 2, "mediaType": indexType, "manifests": builds})
	if err != nil {
		return "", err
	}
	return image, r.create(http.MethodPut, "/v2/"+repository+"/manifests/"+tag, blob{indexType, index})
}

func (b blob) describe() descriptor {
	return descriptor{b.mediaType, fmt.Sprintf("sha256:%x", sha256.Sum256(b.data)), len(b.data)}
}
