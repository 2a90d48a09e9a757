package ready

import (
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// orphanedClaims lists the PersistentVolumeClaims that Flux applied and then,
// when they left git, did not prune.
func (c cluster) orphanedClaims() []report.Ref {
	inGit := map[report.Ref]bool{}
	for _, k := range verdictKinds {
		for _, o := range c[k.name] {
			for _, claim := range o.claims {
				inGit[claim] = true
			}
		}
	}
	orphans := []report.Ref{}
	for _, claim := range c.sorted(kindClaim) {
		// An inventory lags behind the labels until an apply has succeeded.
		applier := c.get(claim.owner)
		complete := applier == nil || applier.hasInventory && (applier.state == succeeded || applier.checking || applier.suspended)
		if claim.owner != none && !claim.derived && !inGit[claim.ref] && complete {
			orphans = append(orphans, claim.ref)
		}
	}
	return orphans
}
