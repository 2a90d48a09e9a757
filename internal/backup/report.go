package backup

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Report is what a run has done.
type Report struct {
	// Run is the name of its pod.
	Run        string    `json:"run"`
	Repository string    `json:"repository"`
	Started    time.Time `json:"started"`
	// Finished is zero while it runs, and if it was killed.
	Finished time.Time `json:"finished,omitzero"`
	// Failure is one of the whole run, such as a store that cannot be reached.
	Failure *Failure `json:"failure,omitempty"`
	// Secrets counts those that were saved.
	Secrets int           `json:"secrets"`
	Claims  []ClaimReport `json:"claims"`
}

// State is what became of a claim in a run.
type State string

// A claim that is Skipped is left alone on purpose. One that has Failed fails the run.
const (
	Saved   State = "saved"
	Skipped State = "skipped"
	Failed  State = "failed"
)

// ClaimReport is one claim in a Report.
type ClaimReport struct {
	Namespace string `json:"namespace"`
	Claim     string `json:"claim"`
	UID       string `json:"uid"`
	State     State  `json:"state"`
	Reason    Reason `json:"reason,omitempty"`
	Detail    string `json:"detail,omitempty"`
	Snapshot  string `json:"snapshot,omitempty"`
	Bytes     int64  `json:"bytes,omitempty"`
	// PausedSeconds is the longest that its pods stood still.
	PausedSeconds float64 `json:"pausedSeconds,omitempty"`
	// LastGood is zero if it has no good snapshot, or if the store could not be read.
	LastGood time.Time `json:"lastGood,omitzero"`
}

// Why says why the claim was not saved.
func (c ClaimReport) Why() string {
	if c.Detail == "" {
		return c.Reason.String()
	}
	return c.Reason.String() + ": " + c.Detail
}

// Err has the run's failure, and that of each claim that failed for a reason of its own.
func (r Report) Err() error {
	var errs []error
	if r.Failure != nil {
		errs = append(errs, r.Failure.Err())
	}
	for _, c := range r.Claims {
		if c.State == Failed && (r.Failure == nil || c.Reason != Unfinished && Cause(c.Reason) != r.Failure.Cause) {
			errs = append(errs, report.Errorf(report.Failed, "the claim %s/%s got no good snapshot: %s", c.Namespace, c.Claim, c.Why()).WithHint("%s", c.Reason.Hint()))
		}
	}
	return errors.Join(errs...)
}

// ReadReport reads the log of a run. A run that has failed has a report too: see Report.Err.
func ReadReport(lines []string) (Report, error) {
	for _, e := range entriesIn(lines) {
		if e.Report != nil && !e.Report.Finished.IsZero() {
			return *e.Report, nil
		}
	}
	return Report{}, cmp.Or(ReadFailure(lines), endedEarly(lines))
}

// Reports reads the ConfigMaps with ReportLabel, and gives one report for each run, newest first.
func Reports(configMaps []corev1.ConfigMap) (reports []Report) {
	for _, configMap := range configMaps {
		var r Report
		if configMap.Labels[ReportLabel] != "" && json.Unmarshal([]byte(configMap.Data["report"]), &r) == nil {
			reports = append(reports, r)
		}
	}
	slices.SortFunc(reports, func(a, b Report) int {
		return cmp.Or(b.Started.Compare(a.Started), cmp.Compare(a.Run, b.Run), b.Finished.Compare(a.Finished))
	})
	return slices.CompactFunc(reports, func(a, b Report) bool { return a.Run == b.Run })
}
