package backups

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/coverage"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Listing is what the stores hold, and what they do not.
type Listing struct {
	// Volumes have a snapshot. The cluster may no longer have their claims.
	Volumes []Volume `json:"volumes"`
	// NotBackedUp are the cluster's claims that are left alone, have failed, or have no snapshot yet.
	NotBackedUp []report.ClaimBackup `json:"notBackedUp"`
}

// Volume is all the claims that have had one name.
type Volume struct {
	Namespace string `json:"namespace"`
	Claim     string `json:"claim"`
	// Snapshots are the good ones, oldest first.
	Snapshots []Snapshot `json:"snapshots"`
}

// Snapshot is one of restic's.
type Snapshot struct {
	ID    string    `json:"id"`
	Time  time.Time `json:"time"`
	Bytes int64     `json:"bytes"`
	// BeforeRestore says that it holds what a restore then replaced.
	BeforeRestore bool `json:"beforeRestore,omitempty"`
	// RetiredStore is the address of its store, unless that is the current one.
	RetiredStore string `json:"retiredStore,omitempty"`
}

// List reads every store. only is NAMESPACE, NAMESPACE/CLAIM, or empty for all.
func List(only string, listing *Listing) pipeline.Step {
	wanted := func(namespace, claim string) bool {
		return slices.Contains([]string{"", namespace, namespace + "/" + claim}, strings.TrimSuffix(only, "/"))
	}
	return step(func(ctx plan.WriteContext, r Runner, config *store.Config) error {
		catalog, retiredIn, err := r.readStores(ctx, config)
		if err != nil {
			return err
		}
		for _, claim := range catalog.Claims() {
			if wanted(claim.Namespace, claim.Name) {
				snapshots := sets.Map(catalog.Of(claim.Namespace, claim.Name), func(s backup.Snapshot) Snapshot {
					return Snapshot{ID: s.ID, Time: s.Time, Bytes: s.Bytes, BeforeRestore: s.BeforeRestore, RetiredStore: retiredIn[s.ID]}
				})
				listing.Volumes = append(listing.Volumes, Volume{claim.Namespace, claim.Name, snapshots})
			}
		}

		present, err := coverage.Read(ctx, r.Cluster)
		if err != nil {
			return err
		}
		for _, claim := range present.Backups().Claims {
			// After a rebuild, a claim has snapshots before any run has reported on it.
			isFine := (claim.State == report.BackupSaved || claim.State == report.BackupWaiting) && len(catalog.Of(claim.Namespace, claim.Claim)) > 0
			if claim.State == report.BackupSaved && !isFine {
				claim.State, claim.Reason, claim.Last, claim.Bytes = report.BackupWaiting, "the store has no snapshot of it", time.Time{}, 0
			}
			if wanted(claim.Namespace, claim.Claim) && !isFine {
				listing.NotBackedUp = append(listing.NotBackedUp, claim)
			}
		}
		if only != "" && len(listing.Volumes)+len(listing.NotBackedUp) == 0 {
			return report.Errorf(report.Usage, "neither the store nor the cluster has a claim that matches %q", only).
				WithHint("give NAMESPACE or NAMESPACE/CLAIM; `pilotlight backup list` shows them all")
		}
		return nil
	})
}

// readStores also gives, by its ID, the address of each snapshot that is in a retired store.
func (r Runner) readStores(ctx plan.WriteContext, config *store.Config) (all backup.Catalog, retiredIn map[string]string, _ error) {
	retiredIn = map[string]string{}
	for i, each := range config.All() {
		var catalog backup.Catalog
		err := r.Run(ctx, "Read "+each.String(), config.Open(each).List(), func(lines []string) (_ string, err error) {
			catalog, err = backup.ReadCatalog(lines)
			return "", err
		})
		switch {
		case err != nil && (i == 0 || ctx.Err() != nil):
			return nil, nil, err
		case err != nil:
			r.Events.Warn(fmt.Sprintf("the snapshots in the retired store %s are not listed: %v", each, err),
				"if that store is gone for good, remove the Secret "+each.Name+" from the add-on's folder in git")
		}
		for _, snapshot := range catalog {
			if all = append(all, snapshot); i > 0 {
				retiredIn[snapshot.ID] = each.String()
			}
		}
	}
	slices.SortStableFunc(all, func(a, b backup.Snapshot) int { return a.Time.Compare(b.Time) })
	return all, retiredIn, nil
}
