// Package nodefile reads and edits the file in which git lists a cluster's
// machines, and the encrypted file of their secret settings. Start at Read.
package nodefile

import (
	"errors"
	"io/fs"
	"maps"
	"path"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Role says what k3s is on a node.
type Role string

// The roles are k3s's own.
const (
	Server Role = "server"
	Agent  Role = "agent"
)

// Installer stands beside the architectures in a version's checksums.
const Installer = "install.sh"

// File is what git says about the machines.
type File struct {
	// Version is that of k3s, such as v1.36.3+k3s1.
	Version string `yaml:"version"`
	// Checksums are SHA-256 sums by version, and then by architecture. So a tool
	// that raises only the Version cannot leave it with another version's sums.
	Checksums map[string]map[string]string `yaml:"checksums,omitempty"`
	Settings  `yaml:",inline"`
	Nodes     []Node `yaml:"nodes"`
}

// Node is one machine.
type Node struct {
	// Name is the Node's in Kubernetes, whatever the machine calls itself.
	Name string `yaml:"name"`
	// Address is [USER@]HOST[:PORT], for SSH.
	Address string            `yaml:"address"`
	Role    Role              `yaml:"role"`
	Labels  map[string]string `yaml:"labels,omitempty"`
	// Taints are written KEY[=VALUE]:EFFECT.
	Taints []string `yaml:"taints,omitempty"`
	// Disks are the mount points without which the node must not start.
	Disks    []string `yaml:"disks,omitempty"`
	Settings `yaml:",inline"`
}

// Host is the machine that Address names.
func (n Node) Host() ssh.Host {
	address, _ := ssh.ParseAddress(n.Address) // Parse has checked it.
	return address.Host
}

// Settings are what k3s runs with.
type Settings struct {
	// Config has k3s's own keys. Each value is a string, a bool or a []string.
	Config map[string]any `yaml:"config,omitempty"`
	// Env has variables for the service, such as HTTPS_PROXY.
	Env map[string]string `yaml:"env,omitempty"`
}

// Path is the name of a cluster's file.
func Path(clusterPath string) string { return path.Join(tree.NodesDir(clusterPath), tree.NodesFile) }

// Read gives nil if git lists no nodes for the cluster. It needs no key, and
// leaves the secret settings out.
func Read(fsys fs.FS, clusterPath string) (*File, error) {
	data, err := fs.ReadFile(fsys, Path(clusterPath))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, report.Errorf(report.Usage, "cannot read %s: %w", Path(clusterPath), err).WithHint("make it a plain file")
	}
	file, faults := Parse(Path(clusterPath), data)
	return file, asError(faults)
}

func asError(faults []report.Finding) error {
	return errors.Join(sets.Map(faults, func(fault report.Finding) error { return fault.AsError(report.Usage) })...)
}

// Servers lists the nodes that have that role.
func (f *File) Servers() []Node {
	return sets.Where(f.Nodes, func(node Node) bool { return node.Role == Server })
}

// SettingsOf gives a node's own settings on top of the shared ones. Of the
// shared config, an agent gets only the keys that an agent has.
func (f *File) SettingsOf(node Node) Settings {
	all := f.clone()
	maps.DeleteFunc(all.Config, func(key string, _ any) bool { return !node.Role.takes(key) })
	maps.Copy(all.Config, node.Config)
	maps.Copy(all.Env, node.Env)
	return all
}

// Clone gives a copy whose settings, nodes and checksums can be changed. None of their maps is nil.
func (f *File) Clone() *File {
	copied := &File{Version: f.Version, Checksums: map[string]map[string]string{}, Settings: f.clone()}
	for version, sums := range f.Checksums {
		copied.Checksums[version] = maps.Clone(sums)
	}
	for _, node := range f.Nodes {
		node.Settings = node.clone()
		copied.Nodes = append(copied.Nodes, node)
	}
	return copied
}

func (s Settings) clone() Settings {
	copied := Settings{Config: map[string]any{}, Env: map[string]string{}}
	maps.Copy(copied.Config, s.Config)
	maps.Copy(copied.Env, s.Env)
	return copied
}
