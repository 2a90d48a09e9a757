package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/job"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Chooser asks the user to pick one of some answers, and gives its index.
type Chooser func(ctx context.Context, question string, answers []string) (int, error)

// among refuses, with the hint, if there is nobody to ask.
func (choose Chooser) among(ctx context.Context, problem string, answers []string, hint string) (int, error) {
	if choose == nil {
		return 0, report.Errorf(report.Refused, "%s", problem).WithDetails(answers...).WithHint("%s", hint)
	}
	return choose(ctx, problem+". Which one is to be restored?", answers)
}

// stores are where the backups are. Config is nil if there is none.
type stores struct {
	*store.Config
	// namespace, if set, is where the Jobs run in place of the add-on's.
	namespace string
}

func (s stores) job(task backup.Task) job.Job {
	task.Job.Namespace = cmp.Or(s.namespace, task.Job.Namespace)
	return job.Job{Manifest: task.Job, SecretName: task.SecretName, Secret: task.Secret}
}

// runner runs the Jobs that need no volume.
func (s stores) runner(ctx plan.WriteContext, cluster *kube.Client) func(backup.Task) ([]string, error) {
	return func(task backup.Task) ([]string, error) { return job.Run(ctx, cluster, s.job(task)) }
}

func (s stores) named(name string) (backup.Store, error) {
	if s.Config != nil {
		if found, ok := sets.Find(s.All(), func(each store.Store) bool { return each.Name == name }); ok {
			return s.Open(found), nil
		}
	}
	return backup.Store{}, report.Errorf(report.Refused, "the snapshot is in the store of the Secret %s, which the backup add-on no longer has", name).
		WithHint("bring that Secret back from git's history, or give the restore up with `pilotlight up --no-restore`")
}

// catalog is the snapshots of all the stores.
type catalog struct {
	backup.Catalog
	// storeOf names the store of each snapshot, by its ID.
	storeOf map[string]string
}

// read goes on without a retired store, which may have been deleted, as long as the current one has backups.
func (s stores) read(ctx plan.WriteContext, cluster *kube.Client, events report.Sink) (catalog, error) {
	all := s.All()
	found, errs, jobs := make([]backup.Catalog, len(all)), make([]error, len(all)), make([]func() error, len(all))
	for i, each := range all {
		jobs[i] = func() error {
			lines, runErr := s.runner(ctx, cluster)(s.Open(each).List())
			found[i], errs[i] = backup.ReadCatalog(lines)
			errs[i] = explained(errs[i], runErr)
			return nil
		}
	}
	_ = parallel.All(jobs...) // Each has noted its error.

	c := catalog{storeOf: map[string]string{}}
	for i, each := range all {
		if errs[i] != nil && (i == 0 || len(found[0]) == 0 || ctx.Err() != nil) {
			return c, fmt.Errorf("cannot read the backups in %s: %w", each, errs[i])
		} else if errs[i] != nil {
			events.Warn(fmt.Sprintf("cannot read the retired store %s, so nothing is restored from it: %v", each, errs[i]),
				fmt.Sprintf("if it is gone for good, remove the Secret %s from git", each.Name))
		}
		for _, snapshot := range found[i] {
			c.Catalog, c.storeOf[snapshot.ID] = append(c.Catalog, snapshot), each.Name
		}
	}
	slices.SortStableFunc(c.Catalog, func(a, b backup.Snapshot) int { return a.Time.Compare(b.Time) })
	return c, nil
}

// source is the user's word on whose snapshots to restore.
type source struct {
	// flag gave wanted, which is a cluster's name or the start of its UID.
	flag, wanted string
	// usual is the UID of the cluster to take without asking, if that has snapshots.
	usual string
	// name is this cluster's. The snapshots of one with another name are not taken without asking.
	name   string
	choose Chooser
}

// narrow keeps the snapshots of one cluster and of those that it has succeeded, and gives its UID.
func (c catalog) narrow(ctx context.Context, from source) (catalog, string, error) {
	clusters, doubt := c.Clusters(), ""
	candidates := sets.Where(clusters, func(each backup.Cluster) bool { return each.UID == from.usual })
	switch {
	case from.wanted != "":
		candidates = sets.Where(clusters, func(each backup.Cluster) bool {
			return each.Name == from.wanted || strings.HasPrefix(each.UID, from.wanted)
		})
		if len(candidates) == 0 {
			return c, "", report.Errorf(report.Usage, "%s %q is no cluster that has written to the store", from.flag, from.wanted).
				WithDetails(sets.Map(clusters, describeCluster)...).WithHint("give the first word of one of these lines, or leave the flag out")
		}
		// Clusters of one name that have followed each other are no choice.
		if named := (catalog{Catalog: c.of(candidates)}); len(named.Rivals()) == 0 {
			candidates = candidates[:1]
		}
	case len(clusters) == 0:
		return c, "", nil
	case len(candidates) == 0:
		candidates = sets.Union(clusters[:1], c.Rivals())
		if namesake, found := sets.Find(clusters, func(each backup.Cluster) bool { return each.Name == from.name }); found {
			candidates = sets.Add(candidates, namesake)
		} else if from.name != "" && len(candidates) == 1 {
			doubt = fmt.Sprintf("this cluster is called %s, and only others have written to its store", from.name)
		}
	}
	if len(candidates) > 1 {
		doubt = fmt.Sprintf("%d clusters have written to this store", len(candidates))
	}

	chosen := candidates[0]
	if doubt != "" {
		i, err := from.choose.among(ctx, doubt, sets.Map(candidates, describeCluster),
			fmt.Sprintf("name the one whose data you want, as in %s %.8s", from.flag, chosen.UID))
		if err != nil {
			return c, "", err
		}
		chosen = candidates[i]
	}
	c.Catalog = c.of(sets.Where(clusters, func(each backup.Cluster) bool {
		return each.UID == chosen.UID || each.Name == chosen.Name && !each.Last.After(chosen.Born)
	}))
	return c, chosen.UID, nil
}

func (c catalog) of(clusters []backup.Cluster) backup.Catalog {
	return sets.Where(c.Catalog, func(s backup.Snapshot) bool {
		return slices.ContainsFunc(clusters, func(each backup.Cluster) bool { return each.UID == s.Cluster })
	})
}

func describeCluster(c backup.Cluster) string {
	return fmt.Sprintf("%.8s  %s, made %s, last backed up %s", c.UID, c.Name, report.Stamp(c.Born), report.Stamp(c.Last))
}
