package doctor

import (
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var mounts = rule[*Host]{"mounts", checkMounts}

func checkMounts(h *Host) ([]report.Finding, error) {
	if len(h.node.Fstab) == 0 {
		return nil, errNoEvidence
	}
	if missing := sets.Without(h.node.Fstab, h.node.Mounts); len(missing) > 0 {
		return found(warnf("/etc/fstab lists %s, where nothing is mounted; what is written there goes to the card", strings.Join(missing, " and ")).
			fix("connect the disk, and run `sudo mount -a`"))
	}
	return found()
}
