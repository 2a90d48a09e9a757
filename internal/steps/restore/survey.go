package restore

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// readBackups decides which snapshot each claim gets, and from which cluster.
func (r *rebuild) readBackups(ctx plan.WriteContext) (claims []hold.Claim, from string, _ error) {
	all, err := r.stores.read(ctx, r.Cluster, r.Sink)
	if err != nil {
		return nil, "", err
	}
	own, err := clusterID(ctx, r.Cluster)
	if err != nil {
		return nil, "", err
	}
	whose := source{flag: "--restore-from", wanted: r.From, usual: cmp.Or(r.record.From, own), name: r.stores.ClusterName, choose: r.Choose}
	c, from, err := all.narrow(ctx, whose)
	if err != nil {
		return nil, "", err
	}
	for _, held := range sets.Where(r.record.Claims, lacksSnapshot) {
		claim, _ := r.present.find(held)
		if snapshot, found := all.lastOf(claim, c); found && !r.passesOver(c, held, snapshot) {
			claims = append(claims, all.assign(held, snapshot))
		}
	}
	if r.isNew {
		claims = append(claims, r.newClaims(c)...)
		r.secrets, err = savedSecrets(ctx, r.Cluster, r.stores, c, claims, r.Tree())
	}
	return claims, from, err
}

// newClaims are those that have a snapshot or a folder, and no volume in use.
func (r *rebuild) newClaims(c catalog) []hold.Claim {
	// A run that was killed, or that found all claims held, has saved only the Secrets.
	last, _ := backup.Catalog(sets.Where(c.Catalog, func(s backup.Snapshot) bool { return s.Kind == backup.Volume })).Latest()
	census, _ := c.LatestSecrets()
	claims := hold.Record{Claims: slices.Clone(r.survivors)}
	for _, name := range c.Claims() {
		snapshot, found := c.Of(name.Namespace, name.Name).Latest()
		held, _ := claims.Find(name.Namespace, name.Name)
		held.Namespace, held.Name, held.Reason = name.Namespace, name.Name, hold.Rebuild
		earlier, _ := r.record.Find(name.Namespace, name.Name)
		claim, volume := r.present.find(held)
		switch {
		case !found, earlier.Reason == hold.Reflash, earlier.Reason == hold.Replace, isReserved(volume, held):
		case isBound(claim):
			if !c.knows(claim) {
				r.Send(boundTooEarly(held))
			}
		case held.Folder == "" && r.passesOver(c, held, snapshot):
		default:
			held.Obsolete = held.Folder == "" && snapshot.Run != last.Run && !slices.Contains(census.Has, held.String())
			claims.Put(c.assign(held, snapshot))
			if passed, found := c.Passed(snapshot); found && held.Folder == "" {
				r.Warn(fmt.Sprintf("the claim %s gets %s, but it once started over, and the store still has what it held before: %s", held, describe(snapshot), describe(passed)),
					fmt.Sprintf("if you want that, run `pilotlight backup restore %s --at %.8s` afterwards", held, passed.ID))
			}
		}
	}
	return claims.Claims
}

// passesOver reports whether a claim has left the backup since its snapshot, and says
// so. The data may be months old, and would be in the way of the claim's own backup.
func (r *rebuild) passesOver(c catalog, held hold.Claim, snapshot backup.Snapshot) bool {
	census, _ := c.LatestSecrets()
	left := slices.Contains(census.LeftAlone, held.String()) && census.Time.After(snapshot.Time)
	if left {
		r.Warn(fmt.Sprintf("the claim %s is not restored, since it had opted out or had a backup of its own", held),
			fmt.Sprintf("`pilotlight backup restore %s` gives it %s", held, describe(snapshot)))
	}
	return left
}

func (c catalog) assign(held hold.Claim, snapshot backup.Snapshot) hold.Claim {
	held.Snapshot, held.Store = &snapshot, c.storeOf[snapshot.ID]
	return held
}

// knows reports whether a claim has been backed up, or restored. Its release says
// neither, since a restore that is given up releases it too.
func (c catalog) knows(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Annotations[backup.RestoredFromAnnotation] != "" ||
		slices.ContainsFunc(c.Catalog, func(s backup.Snapshot) bool { return s.ClaimUID == string(claim.UID) })
}

// lastOf gives the last state of a living claim that the stores know: its own
// latest snapshot, unless it has been restored since, or else the latest of its name in usual.
func (c catalog) lastOf(claim *corev1.PersistentVolumeClaim, usual catalog) (backup.Snapshot, bool) {
	if claim == nil {
		return backup.Snapshot{}, false
	}
	named, origin := c.Of(claim.Namespace, claim.Name), claim.Annotations[backup.RestoredFromAnnotation]
	own, backedUp := backup.Catalog(sets.Where(named, func(s backup.Snapshot) bool { return s.ClaimUID == string(claim.UID) })).Latest()
	restored, kept := sets.Find(named, func(s backup.Snapshot) bool { return s.ID == origin })
	switch {
	case kept && (!backedUp || own.RestoredFrom != origin):
		return restored, true
	case backedUp:
		return own, true
	}
	return usual.Of(claim.Namespace, claim.Name).Latest()
}

func summary(claims []hold.Claim, secrets int) string {
	var volumes int
	var bytes int64
	for _, held := range claims {
		if held.Snapshot != nil && !held.Obsolete {
			volumes, bytes = volumes+1, bytes+held.Snapshot.Bytes
		}
	}
	return fmt.Sprintf("%s in %s, and %s", report.Size(bytes), report.Quantity(volumes, "volume"), report.Quantity(secrets, "Secret"))
}
