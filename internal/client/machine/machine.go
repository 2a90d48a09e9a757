// Package machine learns what a host is like, over SSH. It judges nothing. Start at [Look].
package machine

import (
	"cmp"
	"context"
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Facts are a host at one moment.
type Facts struct {
	Address ssh.Address
	// Hostname is in lower case, as k3s makes it.
	Hostname string
	// Arch is that of the system's programs, as Go names it. The kernel may be a 64-bit one under "arm".
	Arch     string
	PageSize int
	// Skew is how far its clock is ahead of this machine's, at the least.
	Skew time.Duration
	// IP is the one that k3s would give the node, or else the one that was dialled.
	IP      netip.Addr
	Systemd bool
	// Ports are the TCP ports that something listens on.
	Ports []int
	// Mounts are the mount points now, and Fstab those that should be mounted at boot.
	Mounts, Fstab []string
	// Files are those that doctor's rules and K3s are read from.
	Files fs.FS
	K3s   k3s.Installation

	disks map[string]Disk
}

// Disk is a file system, with its sizes in bytes.
type Disk struct {
	Free, Total int64
	Mount       string
}

// Space gives the file system of the nearest folder that was measured.
func (f *Facts) Space(folder string) (Disk, bool) {
	for folder = path.Join("/", folder); ; folder = path.Dir(folder) {
		if disk, measured := f.disks[folder]; measured || folder == "/" {
			return disk, measured
		}
	}
}

// NodeName is the name that the host's k3s has, or would get.
func (f *Facts) NodeName() string {
	config, _ := f.K3s.Config() // What it could read is the best guess.
	return strings.ToLower(cmp.Or(config.Text("node-name"), f.Hostname))
}

// Shell is the part of an *ssh.Conn that Look uses.
type Shell interface {
	Read(ctx context.Context, script string) ([]byte, error)
	Address() ssh.Address
	IP() netip.Addr
	Events() report.Sink
}

// Look takes one round trip, or a few if k3s keeps its files in unusual places.
func Look(ctx context.Context, shell Shell) (*Facts, error) { return LookWithData(ctx, shell, "") }

// LookWithData is Look for a host whose k3s, if it has none, is to keep its data in dataDir.
func LookWithData(ctx context.Context, shell Shell, dataDir string) (*Facts, error) {
	seen := newSurvey()
	began := time.Now()
	if err := seen.run(ctx, shell, firstLook+seen.ask(k3s.Installation{PlannedDataDir: dataDir})); err != nil {
		return nil, err
	}
	f := seen.system()
	f.Address, f.IP = shell.Address(), cmp.Or(f.IP, shell.IP())
	f.Skew = skew(time.Unix(int64(seen.number("time")), 0), began, time.Now())

	for {
		f.K3s = seen.installation(dataDir)
		more := seen.ask(f.K3s)
		if more == "" {
			break
		}
		if err := seen.run(ctx, shell, more); err != nil {
			return nil, err
		}
	}
	config, _ := f.K3s.Config()
	shell.Events().Conceal(append(sets.Map(sets.Where(sets.Keys(config), k3s.IsSecret), config.Text), f.K3s.Token)...)
	return f, nil
}

// skew gives a slow answer the benefit of the doubt.
func skew(there, began, ended time.Time) time.Duration {
	if there.After(ended) {
		return there.Sub(ended)
	}
	return min(0, there.Add(time.Second).Sub(began))
}

// installation prefers the unit that runs, and then one that is enabled.
func (s *survey) installation(plannedDataDir string) k3s.Installation {
	var best k3s.Installation
	rank := func(i k3s.Installation) int {
		return slices.Index([]bool{i.Running() || i.State == "activating", i.Enabled, i.Unit != "", true}, true)
	}
	for _, unit := range k3s.Units {
		found := k3s.Installation{Unit: unit, State: s.word("active "+unit, 0), Enabled: s.word("enabled "+unit, 0) == "enabled"}
		if s.facts["unit "+unit] != "" && rank(found) < rank(best) {
			best = found
		}
	}
	best.PlannedDataDir = plannedDataDir
	best.Version, best.SHA256 = s.word("k3s", 2), s.word("sha256", 0)
	return best.Read(s.facts["unit "+best.Unit], s.files)
}
