package doctor

import "github.com/pilotlight-sh/pilotlight/internal/report"

var diskSpace = rule[*Host]{"disk-space", checkDiskSpace}

// disk is a file system's size in bytes.
type disk struct{ free, total int64 }

const (
	// evictionPercent is the free share below which k3s evicts pods.
	evictionPercent = 5
	// roomForK3s holds its program, packed and unpacked, and its first images.
	roomForK3s = 512 * mebibyte
	// roomForImages is a margin for the images of k3s, Flux and a few add-ons.
	roomForImages = 2 * gibibyte
)

func checkDiskSpace(h *Host) ([]report.Finding, error) {
	folder := "var/lib/rancher/k3s"
	if h.node != nil {
		folder = h.node.K3s.DataDir()[1:]
	} else if !h.has(folder) {
		if h.mounted {
			return nil, errNoEvidence // A fresh card's partition grows at its first boot.
		}
		folder = "var/lib"
	}
	d, measured := h.space(folder)
	if !measured {
		return nil, errNoEvidence
	}
	fix := "free some space with `sudo k3s crictl rmi --prune` and `sudo journalctl --vacuum-size=100M`, or move to a larger disk"
	if !h.HasK3s() {
		fix = "free some space, or move to a larger disk; `sudo du -xh --max-depth=2 /` shows what fills it"
	}
	switch reserve := d.total * evictionPercent / 100; {
	case d.free < reserve:
		return found(errorf("%s of %s is free for %s, and below %d%% k3s evicts pods", size(d.free), size(d.total), h.path(folder), evictionPercent).fix("%s", fix))
	case !h.HasK3s() && d.free < roomForK3s:
		return found(errorf("%s of %s is free for %s, which is too little for k3s", size(d.free), size(d.total), h.path(folder)).fix("%s", fix))
	case d.free < reserve+roomForImages:
		return found(warnf("%s of %s is free for %s, which leaves little room for images", size(d.free), size(d.total), h.path(folder)).fix("%s", fix))
	}
	return found()
}
