package coverage

import (
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var now = time.Date(2026, time.May, 17, 12, 0, 0, 0, time.UTC)

func ago(hours time.Duration) time.Time { return now.Add(-hours * time.Hour) }

// run is a report on the claim default/photos.
func run(hoursAgo time.Duration, state backup.State, reason backup.Reason) backup.Report {
	entry := backup.ClaimReport{Namespace: "default", Claim: "photos", UID: "1", State: state, Reason: reason}
	if state == backup.Saved {
		entry.LastGood, entry.Bytes = ago(hoursAgo), 5
	}
	return backup.Report{Run: fmt.Sprintf("backup-%d-abcde", hoursAgo), Started: ago(hoursAgo), Finished: ago(hoursAgo), Claims: []backup.ClaimReport{entry}}
}

func failedJob(c *Cluster, hoursAgo time.Duration) {
	job := backup.Now(c.CronJob, backup.NowOptions{})
	job.Name, job.CreationTimestamp.Time = fmt.Sprintf("backup-%d", hoursAgo), ago(hoursAgo).Add(time.Second)
	job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue, Message: "past its deadline"}}
	c.jobs = append(c.jobs, *job)
}

func TestWhereAClaimStands(t *testing.T) {
	type reports = []backup.Report
	saved, broken, vanished := run(9, backup.Saved, ""), run(2, backup.Failed, backup.NodeDown), run(2, backup.Failed, backup.Unfinished)
	vanished.Failure = &backup.Failure{Cause: backup.NoRepository}
	optOut := func(c *Cluster) { c.Claims[0].Claim.Annotations = map[string]string{backup.Annotation: "false"} }

	for name, row := range map[string]struct {
		reports reports
		given   func(*Cluster)
		state   report.BackupState
		last    time.Time
		reason  string
		fault   string
	}{
		"saved last night":      {reports: reports{saved}, state: report.BackupSaved, last: ago(9)},
		"a run is a bit late":   {reports: reports{run(29, backup.Saved, "")}, state: report.BackupSaved, last: ago(29)},
		"a night was missed":    {reports: reports{run(31, backup.Saved, "")}, state: report.BackupOverdue, last: ago(31), fault: "overdue"},
		"no run ever":           {state: report.BackupOverdue, fault: "overdue"},
		"suspended":             {given: func(c *Cluster) { c.CronJob.Spec.Suspend = new(true) }, state: report.BackupOverdue, fault: "is suspended"},
		"over a weekend":        {reports: reports{run(70, backup.Saved, "")}, given: func(c *Cluster) { c.CronJob.Spec.Schedule = "0 3 * * 1-5" }, state: report.BackupSaved, last: ago(70)},
		"just rebuilt":          {given: func(c *Cluster) { c.CronJob.CreationTimestamp.Time = ago(1) }, state: report.BackupWaiting},
		"bound since last run":  {reports: reports{run(9, backup.Skipped, backup.Unbound)}, state: report.BackupWaiting},
		"mounted nowhere":       {reports: reports{run(9, backup.Skipped, backup.Unmounted)}, state: report.BackupSkipped},
		"it has failed":         {reports: reports{broken, saved}, state: report.BackupFailed, last: ago(9), fault: "default/photos got no good snapshot: its node is down"},
		"the store is gone":     {reports: reports{vanished, saved}, state: report.BackupFailed, last: ago(9), fault: "holds no restic repository"},
		"a failure was mended":  {reports: reports{run(1, backup.Saved, ""), broken}, given: func(c *Cluster) { failedJob(c, 2) }, state: report.BackupSaved, last: ago(1)},
		"opted out since":       {reports: reports{broken}, given: optOut, state: report.BackupSkipped},
		"only Secrets are late": {given: optOut, state: report.BackupSkipped, fault: "overdue"},
		"a Job that reported":   {reports: reports{broken}, given: func(c *Cluster) { failedJob(c, 2) }, state: report.BackupFailed, fault: "its node is down"},
		"a killed pod":          {reports: reports{saved}, given: func(c *Cluster) { failedJob(c, 3) }, state: report.BackupSaved, last: ago(9), fault: "without a report: past its deadline"},
		"no backup at all":      {given: func(c *Cluster) { c.CronJob = nil }, state: report.BackupWaiting},
		"just restored": {
			state: report.BackupWaiting, reason: "its data was restored",
			given: func(c *Cluster) {
				c.CronJob.CreationTimestamp.Time, c.Claims[0].Claim.Annotations = ago(1), map[string]string{backup.RestoredFromAnnotation: "5be1c09a"}
			},
		},
		"a new claim of the same name": {
			reports: reports{saved}, state: report.BackupWaiting,
			given: func(c *Cluster) { c.Claims[0].Claim.UID, c.Claims[0].Claim.CreationTimestamp.Time = "2", ago(1) },
		},
	} {
		old := metav1.ObjectMeta{Namespace: "default", Name: "photos", UID: "1", CreationTimestamp: metav1.NewTime(ago(1000))}
		c := &Cluster{
			now: now, Reports: row.reports, CronJob: &batchv1.CronJob{ObjectMeta: old, Spec: batchv1.CronJobSpec{Schedule: backup.DefaultSchedule}},
			Claims: []backup.ClaimFacts{{Claim: &corev1.PersistentVolumeClaim{ObjectMeta: old, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "disk"}}}},
		}
		if row.given != nil {
			row.given(c)
		}
		if got := c.Backups().Claims[0]; got.State != row.state || !got.Last.Equal(row.last) ||
			!strings.Contains(got.Reason, row.reason) || (got.Reason == "") != (got.State == report.BackupSaved) {
			t.Errorf("%s: it is %s (%s), last saved on %s", name, got.State, got.Reason, got.Last)
		}
		problems := report.Split(c.Err())
		if row.fault == "" && len(problems) > 0 ||
			row.fault != "" && (len(problems) != 1 || problems[0].Code != report.NotReady || !strings.Contains(problems[0].Error()+problems[0].Hint, row.fault)) {
			t.Errorf("%s: got %v, want %q", name, problems, row.fault)
		}
	}
}
