package coverage

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// grace is how late a backup may be. It leaves a run the time to finish.
const grace = 6 * time.Hour

// Backups says where each claim stands.
func (c *Cluster) Backups() report.Backups {
	backups := report.Backups{Claims: []report.ClaimBackup{}}
	if c.CronJob != nil {
		backups.Repository, backups.Schedule = c.last().Repository, c.CronJob.Spec.Schedule
	}
	due := c.dueAfter()
	for _, facts := range c.Claims {
		if facts.Claim.Namespace != backup.Namespace {
			backups.Claims = append(backups.Claims, c.judge(facts, due))
		}
	}
	slices.SortFunc(backups.Claims, func(a, b report.ClaimBackup) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Claim, b.Claim))
	})
	return backups
}

func (c *Cluster) last() backup.Report {
	if len(c.Reports) == 0 {
		return backup.Report{}
	}
	return c.Reports[0]
}

// dueAfter gives the time since which everything should have had a backup.
func (c *Cluster) dueAfter() time.Time {
	if c.CronJob == nil {
		return time.Time{}
	}
	gap, _ := backup.LongestGap(c.CronJob.Spec.Schedule) // The API server has accepted it.
	if due := c.now.Add(-gap - grace); due.After(c.CronJob.CreationTimestamp.Time) {
		return due
	}
	return time.Time{}
}

func entryOf(r backup.Report, claim *corev1.PersistentVolumeClaim) backup.ClaimReport {
	entry, _ := sets.Find(r.Claims, func(each backup.ClaimReport) bool { return each.UID == string(claim.UID) })
	return entry
}

func (c *Cluster) judge(facts backup.ClaimFacts, due time.Time) report.ClaimBackup {
	claim := facts.Claim
	verdict := report.ClaimBackup{Namespace: claim.Namespace, Claim: claim.Name}
	// owedSince is when the claim last had all that it was owed.
	owedSince := claim.CreationTimestamp.Time
	for _, r := range slices.Backward(c.Reports) {
		entry := entryOf(r, claim)
		if entry.LastGood.After(verdict.Last) {
			verdict.Last, verdict.Bytes = entry.LastGood, entry.Bytes
		}
		if entry.State == backup.Saved || entry.State == backup.Skipped {
			owedSince = r.Started
		}
	}

	last, reason := entryOf(c.last(), claim), backup.LeftAlone(facts)
	switch {
	case reason != "":
		verdict.State, verdict.Reason = report.BackupSkipped, reason.String()
	case c.CronJob == nil:
		verdict.State, verdict.Reason = report.BackupWaiting, "the cluster has no backup"
	case claim.Spec.VolumeName == "":
		verdict.State, verdict.Reason = report.BackupSkipped, backup.Unbound.String()
	case last.Reason == backup.Unmounted:
		verdict.State, verdict.Reason = report.BackupSkipped, last.Why()
	case last.State == backup.Failed:
		verdict.State, verdict.Reason = report.BackupFailed, last.Why()
	case owedSince.Before(due) && verdict.Last.Before(due):
		verdict.State, verdict.Reason = report.BackupOverdue, "its backup is overdue"
	case verdict.Last.IsZero() && claim.Annotations[backup.RestoredFromAnnotation] != "":
		verdict.State, verdict.Reason = report.BackupWaiting, "its data was restored, and the next backup saves it again"
	case verdict.Last.IsZero():
		verdict.State, verdict.Reason = report.BackupWaiting, "it waits for the next backup"
	default:
		verdict.State = report.BackupSaved
	}
	return verdict
}

// HasSaved reports whether the last run has put all that it should into a store.
func (c *Cluster) HasSaved(address string) bool {
	return c.last().Repository == address && c.Err() == nil
}

// Err says that the last backup has failed, or that one is overdue.
func (c *Cluster) Err() error {
	if c.CronJob == nil {
		return nil
	}
	if job, end, found := c.failedSilently(); found {
		return report.Errorf(report.NotReady, "the backup of %s ended without a report: %s", report.Stamp(job.CreationTimestamp.Time), end.Message).
			WithHint("run `pilotlight backup now`, which shows the cause if there still is one")
	}

	// A claim that has since been deleted, or opted out, is no longer a failure.
	claims, last := c.Backups().Claims, c.last()
	last.Claims = sets.Where(last.Claims, func(entry backup.ClaimReport) bool {
		return slices.ContainsFunc(claims, func(now report.ClaimBackup) bool {
			return now.Namespace == entry.Namespace && now.Claim == entry.Claim && now.State == report.BackupFailed
		})
	})
	var errs []error
	for _, problem := range report.Split(last.Err()) {
		problem.Code = report.NotReady
		errs = append(errs, fmt.Errorf("the backup of %s has failed: %w", report.Stamp(last.Started), problem))
	}
	late := sets.Where(claims, func(claim report.ClaimBackup) bool { return claim.State == report.BackupOverdue })
	if last.Started.Before(c.dueAfter()) || len(late) > 0 && len(errs) == 0 {
		errs = append(errs, c.overdue())
	}
	return errors.Join(errs...)
}

func (c *Cluster) overdue() error {
	problem := report.Errorf(report.NotReady, "a backup is overdue").WithHint("run `pilotlight backup now`, which shows what holds it up")
	if last := c.last(); !last.Started.IsZero() {
		problem.Details = []string{"the last one to finish started on " + report.Stamp(last.Started)}
	}
	if suspended := c.CronJob.Spec.Suspend; suspended != nil && *suspended {
		problem.Hint = "the CronJob " + backup.Namespace + "/" + backup.CronJob + " is suspended: resume it, and run `pilotlight backup now`"
	}
	return problem
}

// failedSilently finds a Job, later than the last report, whose pod was killed or never started.
func (c *Cluster) failedSilently() (newest batchv1.Job, end batchv1.JobCondition, found bool) {
	last := c.last()
	for _, job := range c.jobs {
		failure, failed := sets.Find(job.Status.Conditions, func(each batchv1.JobCondition) bool {
			return each.Type == batchv1.JobFailed && each.Status == corev1.ConditionTrue
		})
		isLater := job.CreationTimestamp.After(last.Started) && !strings.HasPrefix(last.Run, job.Name+"-")
		if failed && isLater && metav1.IsControlledBy(&job, c.CronJob) && job.CreationTimestamp.After(newest.CreationTimestamp.Time) {
			newest, end, found = job, failure, true
		}
	}
	return newest, end, found
}
