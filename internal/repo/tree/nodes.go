package tree

import (
	"io/fs"
	"path"

	"github.com/pilotlight-sh/pilotlight/secrets"
)

// The files in NodesDir. The second has the settings of k3s that are secret.
const (
	NodesFile       = "nodes.yaml"
	NodeSecretsFile = "secrets.sops.yaml"
)

// NodesDir is the folder in which git lists a cluster's machines. Its
// kustomization.yaml lists nothing, so Flux passes over it.
func NodesDir(clusterPath string) string { return path.Join(clusterPath, "pilotlight-nodes") }

// IsForPilotlight reports whether a file is among those that pilotlight reads, and Flux does not.
func (t *Tree) IsForPilotlight(file string) bool {
	return Within(AdoptedDir(t.Path), file) || Within(NodesDir(t.Path), file)
}

func readNodeSecrets(fsys fs.FS, clusterPath string, keys Decrypter) []EncryptedFile {
	file := path.Join(NodesDir(clusterPath), NodeSecretsFile)
	data, _ := fs.ReadFile(fsys, file) // The reader of the nodes reports one that is there and cannot be read.
	if !hasMarker(data, secrets.YAML) {
		return nil
	}
	v := &vault{keys: keys}
	v.open(file, data, secrets.YAML)
	return v.files
}
