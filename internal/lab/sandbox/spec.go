// Package sandbox is the lab's container runtime, which needs root. A Node is a
// PID namespace and a cgroup, and a Container runs within both, with files of
// its own. Begin with Open. The program in ../cmd/sandbox is the other half.
//
// It keeps a pod's mistakes off this machine. It is no defence against a hostile one.
package sandbox

// Spec describes a container. All paths but Dir and a Mount's Target are this machine's.
type Spec struct {
	// Layers are the folders of its image, the topmost first.
	Layers []string
	// Scratch is an empty folder for what it writes outside its mounts.
	Scratch      string
	ReadOnlyRoot bool
	Mounts       []Mount

	Args, Env     []string
	Dir, Hostname string

	UID, GID int
	Groups   []int
	// Capabilities are named as in Kubernetes. The sandbox grants none that reaches beyond the Node.
	Capabilities []string
	// Privileged gives it every capability that the sandbox grants, and the Node's cgroups.
	Privileged bool
	// HostPID has it share the PID namespace of its Node.
	HostPID bool
}

// Mount shows a file or a folder in a container.
type Mount struct {
	Source, Target string
	ReadOnly       bool
}

// StartFailed is the exit status of a container whose command could not be started, as under containerd.
const StartFailed = 128
