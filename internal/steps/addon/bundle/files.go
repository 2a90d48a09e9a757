package bundle

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Heading opens each file, and tells it from one that a person has added.
const Heading = "# From an install bundle. `pilotlight add --update` replaces this file.\n"

var notInAFileName = regexp.MustCompile(`[^a-z0-9.-]+`)

// Files writes one file an object. A Secret's is in the clear, and named
// *.sops.yaml: the caller encrypts it.
func Files(objects []*Object) ([]manifests.File, error) {
	uses := map[string]int{}
	for _, o := range objects {
		uses[stemOf(o)]++
	}
	var files []manifests.File
	for _, o := range objects {
		content, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, fmt.Errorf("cannot write %s as YAML", o)
		}
		name := stemOf(o)
		if uses[name] > 1 {
			sum := sha256.Sum256([]byte(o.GroupVersionKind().Group + " " + o.String()))
			name += fmt.Sprintf("-%x", sum[:4])
		}
		if o.GetAPIVersion() == "v1" && o.GetKind() == "Secret" && len(nested.Map(o.Object, "data"))+len(nested.Map(o.Object, "stringData")) > 0 {
			name += ".sops"
		}
		files = append(files, manifests.File{Path: name + ".yaml", Content: append([]byte(Heading), content...)})
	}
	return files, nil
}

func stemOf(o *Object) string {
	kind := strings.Replace(o.GetKind(), kindCRD, "crd", 1)
	stem := fmt.Sprintf("%.120s", notInAFileName.ReplaceAllString(strings.ToLower(kind+"-"+o.GetName()), "-"))
	return strings.ReplaceAll(stem, ".sops", "-sops")
}
