package doctor

import (
	"path"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var pageSize = rule[*Host]{"page-size", checkPageSize}

// checkPageSize finds the Pi 5's default kernel. Only a running kernel tells.
func checkPageSize(h *Host) ([]report.Finding, error) {
	switch {
	case h.pageSize == 0:
		return nil, errNoEvidence
	case h.pageSize <= 4096:
		return found()
	}
	finding := warnf("the kernel uses pages of %d KiB, with which some images crash at their start, above all those that use jemalloc", h.pageSize>>10)
	if boot := h.bootFile(); boot != "" {
		file := h.path(path.Join(path.Dir(boot), "config.txt"))
		return found(finding.in(file).fix("if one of yours does, add the line `kernel=kernel8.img` to %s, and reboot", file))
	}
	return found(finding.fix("if one of yours does, install a kernel with pages of 4 KiB"))
}
