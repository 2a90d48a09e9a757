package doctor

import (
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var (
	clock     = rule[*cluster]{"clock", checkClock}
	hostClock = rule[*Host]{"clock", checkHostClock}
)

const (
	// slightSkew is well above the time that a slow answer is under way.
	slightSkew = time.Minute
	// graveSkew is as far as certificate authorities backdate a new certificate.
	graveSkew = time.Hour
)

func checkClock(c *cluster) ([]report.Finding, error) {
	server, here := c.client.Clocks()
	if server.IsZero() {
		return nil, errNoEvidence
	}
	skew := server.Sub(here).Abs()
	if skew < slightSkew {
		return found()
	}
	return found(findingf(errorIf(skew > graveSkew), "the clocks disagree: it is %s at the API server and %s here; the machine that is behind rejects new certificates as not yet valid", stamp(server), stamp(here)).
		fix("turn on time sync on both machines with `sudo timedatectl set-ntp true`; a Pi has no battery for its clock"))
}

func checkHostClock(h *Host) ([]report.Finding, error) {
	skew, side := h.node.Skew.Abs(), "ahead of"
	if skew < slightSkew {
		return found()
	}
	if h.node.Skew < 0 {
		side = "behind"
	}
	return found(findingf(errorIf(skew > graveSkew), "its clock is %s %s this machine's; the one that is behind takes new certificates for not yet valid", skew.Round(time.Second), side).
		fix("a Pi that has just started may need a minute; otherwise turn on time sync on both machines with `sudo timedatectl set-ntp true`"))
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
