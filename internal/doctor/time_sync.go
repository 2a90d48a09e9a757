package doctor

import (
	"path"
	"regexp"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var timeSync = rule[*Host]{"time-sync", checkTimeSync}

var timeService = regexp.MustCompile(`^(systemd-timesyncd|chrony|ntp|openntpd|htpdate)`)

func checkTimeSync(h *Host) ([]report.Finding, error) {
	// systemd-timesyncd makes the folder when it starts, and the file at its first sync.
	switch {
	case h.has("run/systemd/timesync/synchronized"):
		return found()
	case h.has("run/systemd/timesync"):
		return found(warnf("the clock has not been set from the network since the machine started; while it is behind, certificates are not yet valid").
			fix("see `timedatectl timesync-status`: time sync needs DNS and UDP port 123"))
	case !h.has("etc/systemd/system") || !h.isPi():
		return nil, errNoEvidence // Another machine has a battery, or a hypervisor's clock.
	}
	if slices.ContainsFunc(h.glob("etc/systemd/system/*.wants/*"), func(unit string) bool { return timeService.MatchString(path.Base(unit)) }) {
		return found()
	}
	return found(warnf("no time sync service is enabled, and a Pi has no battery for its clock: after a power cut, certificates are not yet valid").
		fix("on the Pi, run `sudo timedatectl set-ntp true`"))
}
