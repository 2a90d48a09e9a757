package nodes

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// noteDisks has git remember them, since a re-flashed host does not.
func (w *wanted) noteDisks(h *host) {
	node := &w.Nodes[slices.IndexFunc(w.Nodes, func(node nodefile.Node) bool { return node.Name == h.Name })]
	if all := sets.Union(node.Disks, w.DataDisks(h.Node, h.facts.Mounts)); len(all) > len(node.Disks) {
		node.Disks, w.reasons = all, append(w.reasons, "Note the data disks of "+h.Name)
	}
	h.Disks = node.Disks
}

// remount gives lines of script that mount the disks which are missing, or fail.
func remount(disks []string) []string {
	return sets.Map(disks, func(disk string) string {
		return fmt.Sprintf("mountpoint -q %[1]s || { mkdir -p %[1]s && mount %[1]s; } || { echo %[2]s >&2; exit 1; }",
			ssh.Quote(disk), ssh.Quote("its data disk is no longer mounted: list it in /etc/fstab, and mount it"))
	})
}

// refuseMissingDisks keeps apps from starting on empty folders of the SD card.
func (f *Fleet) refuseMissingDisks(t *task) error {
	missing := sets.Without(sets.Union(t.Disks, f.wanted.DataDisks(t.Node, t.facts.Fstab)), t.facts.Mounts)
	if len(missing) == 0 {
		return nil
	}
	return refusal("mount it, and list it in /etc/fstab; if the disk is gone for good, take it out of there and out of "+f.file(),
		"%s has no disk mounted at %s", t.Name, strings.Join(missing, ", "))
}

// findFolders notes where the cluster has volumes on a host that has lost its
// disk. They also tell of a data disk that git has not heard of.
func (f *Fleet) findFolders(ctx context.Context, t *task) (err error) {
	if f.survey.living == nil || !t.hasLostItsDisk() && !t.unfinished {
		return nil
	}
	if t.folders, err = f.opts.Volumes.Folders(ctx, f.survey.living.Client, t.Name); err != nil {
		return err
	}
	if !t.hasLostItsDisk() && len(t.folders) > 0 { // A server may have had to start before the cluster could be asked.
		missing, err := t.conn.Read(ctx, "for folder in "+ssh.Quote(t.folders...)+`; do [ -e "$folder" ] || echo missing; done`)
		if err != nil || len(missing) == 0 {
			t.folders = nil
			return err
		}
	}
	for _, folder := range t.folders {
		if !nodefile.IsPlaceForDisks(folder) || slices.ContainsFunc(t.facts.Mounts, func(mount string) bool { return tree.Within(mount, folder) }) {
			continue
		}
		parent := path.Dir(folder)
		missing, err := t.conn.Read(ctx, "[ -d "+ssh.Quote(parent)+" ] || echo missing")
		if err != nil {
			return err
		}
		if len(missing) > 0 {
			return refusal("mount its disk, and list it in /etc/fstab; if it had none, make the folder "+parent, "%s had a volume in %s, and no disk is mounted there", t.Name, folder)
		}
	}
	return nil
}

// Folders lists those on all the hosts, which may have outlived their cluster.
func (f *Fleet) Folders(ctx context.Context) ([]machine.Folder, error) {
	if f.wanted == nil {
		return nil, nil
	}
	found := make([][]machine.Folder, len(f.wanted.Nodes))
	var jobs []func() error
	for i, node := range f.wanted.Nodes {
		jobs = append(jobs, func() (err error) {
			if found[i], err = f.foldersOn(ctx, node); errors.Is(err, ssh.ErrUnreachable) && ctx.Err() == nil {
				f.events.Warn("the volumes that may have survived on "+node.Name+" are not used: it cannot be reached", "")
				return nil
			}
			return err
		})
	}
	err := parallel.All(jobs...)
	return slices.Concat(found...), err
}

func (f *Fleet) foldersOn(ctx context.Context, node nodefile.Node) (folders []machine.Folder, err error) {
	conn, err := dial(ctx, f.dialer, node)
	if err != nil {
		return nil, err
	}
	listing, err := conn.Read(ctx, fmt.Sprintf(`[ ! -d %[1]s ] || find -H %[1]s -mindepth 1 -maxdepth 1 -type d -printf '%%Ts %%p\0'`, ssh.Quote(f.wanted.StorageDir())))
	for entry := range strings.SplitSeq(string(listing), "\x00") {
		if stamp, name, found := strings.Cut(entry, " "); found {
			seconds, _ := strconv.ParseInt(stamp, 10, 64) // find writes digits.
			folders = append(folders, machine.Folder{Node: node.Name, Path: name, Modified: time.Unix(seconds, 0)})
		}
	}
	return folders, err
}

func dial(ctx context.Context, dialer *ssh.Dialer, node nodefile.Node) (*ssh.Conn, error) {
	address, err := ssh.ParseAddress(node.Address)
	if err != nil {
		return nil, err
	}
	return dialer.Dial(ctx, address)
}
