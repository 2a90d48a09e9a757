package machine

import "time"

// Folder is one on a node that a volume of local-path has, or had.
type Folder struct {
	Node, Path string
	Modified   time.Time
}

// String is the Folder as --restore-folder takes it.
func (f Folder) String() string { return f.Node + ":" + f.Path }
