package nodefile

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// DataDir is the folder of k3s's state.
func (s Settings) DataDir() string {
	return path.Join("/", cmp.Or(k3s.Config(s.Config).Text("data-dir"), k3s.DefaultDataDir))
}

// StorageDir is where local-path makes its volumes. The servers decide that for all nodes.
func (f *File) StorageDir() string {
	server, _ := sets.Find(f.Nodes, func(node Node) bool { return node.Role == Server })
	settings := f.SettingsOf(server)
	return path.Clean(cmp.Or(k3s.Config(settings.Config).Text("default-local-storage-path"), settings.DataDir()+"/storage"))
}

// IsPlaceForDisks reports whether a folder lies where people mount a disk for their data.
func IsPlaceForDisks(folder string) bool {
	return slices.ContainsFunc([]string{"/mnt", "/srv", "/data", "/var/lib/longhorn"}, func(place string) bool { return tree.Within(place, folder) })
}

// DataDisks picks those of a node's mount points that may hold volumes. The mounts of its pods are not among them.
func (f *File) DataDisks(node Node, mounts []string) []string {
	data := f.SettingsOf(node).DataDir()
	return sets.Where(mounts, func(mount string) bool {
		return tree.Within(mount, data) || tree.Within(mount, f.StorageDir()) ||
			IsPlaceForDisks(mount) && !strings.Contains(mount, "/pods/") && !tree.Within(data, mount)
	})
}
