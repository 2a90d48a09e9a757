package doctor

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Host is a machine as its files show it: this one, a mounted SD card, or one that was reached over SSH.
type Host struct {
	// dir is where files is, so that findings name paths which the user can open.
	dir   string
	files fs.FS
	// mounted is false for the machine that pilotlight runs on.
	mounted bool
	// space measures the file system that holds a folder of files.
	space func(name string) (disk, bool)
	// clusterAnswers leaves to the cluster's rules what they can judge better.
	clusterAnswers bool
	// pageSize is zero unless the machine runs.
	pageSize int
	// node is set for a host over SSH, and fleet has it among the others.
	node  *Node
	fleet []Node
}

// thisMachine is the Host that pilotlight runs on.
func thisMachine() *Host {
	return &Host{dir: "/", files: os.DirFS("/"), pageSize: os.Getpagesize(), space: func(name string) (disk, bool) { return spaceOf("/" + name) }}
}

// mounted is the Host whose root or boot partition is root. Its absolute links
// lead nowhere, since they would lead to this machine's files.
func mounted(root *os.Root) (*Host, error) {
	h := &Host{dir: root.Name(), files: root.FS(), mounted: true}
	h.space = func(string) (disk, bool) {
		if !isMountPoint(h.dir) {
			return disk{}, false // A mere folder lies on someone else's disk.
		}
		return spaceOf(h.dir)
	}
	if !h.has("etc", "boot", "proc", "sys") && h.bootFile() == "" {
		return nil, report.Errorf(report.Usage, "%s is neither the root partition nor the boot partition of a Linux system", h.dir).
			WithHint("mount the SD card, and give --root the folder that has etc, or the one that has cmdline.txt")
	}
	return h, nil
}

// checkHost runs the rules that need no cluster.
func checkHost(h *Host, clusterAnswers bool) []Outcome {
	h.clusterAnswers = clusterAnswers
	return run(h, hostRules)
}

// Model names a Raspberry Pi that is running, and is "" for anything else.
func (h *Host) Model() string {
	model := strings.TrimRight(h.text("sys/firmware/devicetree/base/model"), "\x00\n")
	if !strings.HasPrefix(model, "Raspberry Pi") {
		return ""
	}
	return model
}

// HasK3s says whether k3s is installed, running or not.
func (h *Host) HasK3s() bool { return kube.K3sInstalled(h.files) }

// IsAgent says that k3s is installed to join another machine's cluster.
func (h *Host) IsAgent() bool {
	return h.has("etc/systemd/system/k3s-agent.service") && !h.has("etc/systemd/system/k3s.service")
}

func (h *Host) isPi() bool { return h.Model() != "" || h.has("etc/rpi-issue") || h.bootFile() != "" }

// bootFiles may hold the kernel's command line. The firmware reads the first
// that exists. The last two are as seen on the boot partition itself.
var bootFiles = []string{
	"boot/firmware/current/cmdline.txt", "boot/firmware/cmdline.txt", "boot/cmdline.txt", "current/cmdline.txt", "cmdline.txt",
}

// bootFile is the one in use, or "" if there is none or its partition is not mounted.
func (h *Host) bootFile() string {
	for _, name := range bootFiles {
		if name == "boot/cmdline.txt" && h.has("boot/firmware") {
			continue // Where that folder exists, this file is only a signpost to it.
		}
		if h.has(name) {
			return name
		}
	}
	return ""
}

// has says whether any of the names exists, if only as a link.
func (h *Host) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := fs.Lstat(h.files, name)
		return err == nil
	})
}

// text is "" for a file that cannot be read, which the rules take as no evidence.
func (h *Host) text(name string) string {
	content, _ := fs.ReadFile(h.files, name)
	return string(content)
}

func (h *Host) glob(pattern string) []string {
	names, _ := fs.Glob(h.files, pattern) // The patterns are constants.
	return names
}

func (h *Host) path(name string) string {
	if h.node != nil {
		return "/" + name
	}
	return filepath.Join(h.dir, filepath.FromSlash(name))
}
