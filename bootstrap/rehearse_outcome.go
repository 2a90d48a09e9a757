package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/rehearsal"
)

// lastLook is the time for reading what was held, after the time limit too.
const lastLook = 30 * time.Second

// Rehearsal is what a drill proved.
type Rehearsal struct {
	// Commit is the one that was rehearsed.
	Commit string `json:"commit"`
	// Isolated says that the cluster was seen to enforce NetworkPolicies. Where
	// it was not, only the workloads that were included have started.
	Isolated bool `json:"isolated"`
	// Up are the objects of Flux that turned ready.
	Up []Rehearsed `json:"up"`
	// Held were kept from running, or wait for what was.
	Held []Rehearsed `json:"held"`
	// Failed are the root causes of a drill that did not come up.
	Failed []Rehearsed `json:"failed"`
	// NotProven is what a recovery needs and the drill could not try.
	NotProven []Rehearsed `json:"notProven"`
	// Placeholders are the Secrets of git that had no real value.
	Placeholders []Rehearsed `json:"placeholders"`
	// Decrypted are the files that the age key opened, outside the cluster.
	Decrypted []string `json:"decrypted"`
	// Seconds is how long the drill took.
	Seconds float64 `json:"seconds"`
}

// Rehearsed is an object or a file, and why it is on its list.
type Rehearsed struct {
	report.Ref
	Reason string `json:"reason,omitempty"`
}

func newRehearsal(commit string) Rehearsal {
	return Rehearsal{Commit: commit, Up: []Rehearsed{}, Held: []Rehearsed{}, Failed: []Rehearsed{},
		NotProven: []Rehearsed{}, Placeholders: []Rehearsed{}, Decrypted: []string{}}
}

func (r *Rehearsal) doubt(ref report.Ref, reason string) {
	r.NotProven = append(r.NotProven, Rehearsed{ref, reason})
}

func (r *Rehearsal) hold(ref report.Ref, reason string) {
	if !lists(r.Held, ref) {
		r.Held = append(r.Held, Rehearsed{ref, reason})
	}
}

func lists(list []Rehearsed, ref report.Ref) bool {
	return slices.ContainsFunc(list, func(each Rehearsed) bool { return each.Ref == ref })
}

// wait returns nil only when Flux has applied the very commit, all that could
// run is healthy, and that is more than Flux itself.
func (d *drill) wait(ctx context.Context) error {
	u := d.blind
	if d.outcome.Isolated = d.network.Enforced(); !d.outcome.Isolated {
		d.outcome.doubt(report.Ref{Kind: "NetworkPolicy", Name: rehearsal.Name}, d.network.Doubt+", so no workload was started unless --include names it")
	}
	keeper, err := rehearsal.NewGatekeeper(ctx, u.cluster, d.rules, d.network)
	if err != nil {
		return err
	}
	options := u.readyOptions(ready.Tree)
	options.Revision, options.Head, options.Held = d.outcome.Commit, nil, d.rules.Holds(u.draft.Tree())
	options.Withheld = keeper.Withheld
	var status report.Snapshot
	keeperErr := keeper.During(ctx, func() { status, err = ready.Wait(ctx, u.cluster.RESTConfig(), options) })
	if errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastLook)
	defer cancel()
	state, stateErr := keeper.State(ctx)
	if stateErr != nil {
		return errors.Join(err, stateErr)
	}
	faults := d.record(status, state)
	if len(status.Causes) > 0 {
		err = ready.Explain(faults)
	}
	if err = errors.Join(err, keeperErr, d.recordFindings()); err == nil {
		err = d.guardProof(ctx, state.RanWorkload(status.Objects))
	}
	d.outcome.Seconds = time.Since(d.started).Round(100 * time.Millisecond).Seconds()
	u.run.result.Ready, u.run.result.Rehearsal = err == nil, &d.outcome
	return err
}

// record fills the outcome in, and returns the failures that are the repository's own.
func (d *drill) record(status report.Snapshot, state rehearsal.State) (faults []report.Cause) {
	t, outcome := d.blind.draft.Tree(), &d.outcome
	for _, ref := range state.Objects {
		if reason, held := state.Reasons[ref]; held {
			outcome.hold(ref, reason)
		}
	}
	for _, object := range status.Objects {
		if reason := state.Withheld(object.Ref); object.Ready && reason != "" {
			outcome.hold(object.Ref, reason)
		} else if object.Ready {
			outcome.Up = append(outcome.Up, Rehearsed{Ref: object.Ref})
		} else if object.Held {
			outcome.hold(object.Ref, object.Message)
		}
	}
	// What still waits shares the lot of the causes.
	settle := outcome.hold
	for _, cause := range status.Causes {
		if holder, found := rehearsal.Withheld(t, cause, func(ref report.Ref) bool { return lists(outcome.Held, ref) }); found {
			outcome.hold(cause.Ref, "waits for "+holder.String())
		} else if excuse := cmp.Or(d.rules.Excuse(t, cause), state.Excuse(cause)); excuse != "" {
			outcome.doubt(cause.Ref, excuse+": "+cause.Message)
			settle = outcome.doubt
		} else {
			faults, outcome.Failed = append(faults, rehearsal.WithNetworkNote(cause)), append(outcome.Failed, Rehearsed{cause.Ref, cause.Message})
		}
	}
	for _, object := range status.Objects {
		if object.Health == report.Waiting && len(faults) == 0 && !lists(slices.Concat(outcome.Held, outcome.NotProven), object.Ref) {
			settle(object.Ref, object.Message)
		}
	}
	for _, ref := range d.rules.Replaced() {
		outcome.Placeholders = append(outcome.Placeholders, Rehearsed{Ref: ref})
	}
	for _, ref := range d.rules.Included {
		if ref.Kind != kindSecret && !slices.Contains(state.Objects, ref) {
			outcome.doubt(ref, "--include names it, but nothing has applied it")
		}
	}
	return faults
}

// recordFindings fails the drill for the errors of `check` that Flux has not
// shown: a hold or a placeholder may hide one, and so does a missing `wait`.
func (d *drill) recordFindings() error {
	var errs []error
	shown := slices.Clone(d.outcome.Failed)
	for _, finding := range d.blind.findings {
		file := report.Ref{Kind: kindFile, Name: finding.File}
		switch {
		case finding.Severity != report.SeverityError, lists(shown, finding.Subject):
		case rehearsal.MentionsPlaceholder(finding.Message):
			d.outcome.doubt(file, "it depends on a placeholder: "+finding.Message)
		default:
			d.outcome.Failed = append(d.outcome.Failed, Rehearsed{file, finding.Message})
			errs = append(errs, problemFor(report.NotReady, finding.Finding))
		}
	}
	return errors.Join(errs...)
}

// guardProof fails a drill that has not applied the very commit, or in which
// everything of the user's was held back.
func (d *drill) guardProof(ctx context.Context, ranWorkload bool) error {
	t, outcome := d.blind.draft.Tree(), d.outcome
	root, err := d.blind.cluster.Get(ctx, kustomizeAPI, t.Root.Ref)
	if err != nil {
		return err
	}
	if !rehearsal.Applied(root, outcome.Commit) {
		refusal := report.Errorf(report.NotReady, "the rehearsal proved nothing: %s has not applied commit %.8s", t.Root.Ref, outcome.Commit).
			WithHint("move what it cannot apply in a rehearsal to a Kustomization of its own")
		for _, each := range slices.Concat(outcome.Held, outcome.NotProven) {
			if each.Ref == t.Root.Ref {
				refusal = refusal.WithDetails(each.Reason)
			}
		}
		return refusal
	}

	operator, _ := operatorRelease(t)
	theUsers := func(list []Rehearsed) (refs []report.Ref) {
		for _, each := range list {
			if (operator.Object == nil || each.Ref != operator.Object.Ref()) && (t.Instance == nil || each.Ref != t.Instance.Source.Ref()) {
				refs = append(refs, each.Ref)
			}
		}
		return refs
	}
	if !ranWorkload && rehearsal.ProvedNothing(t, theUsers(outcome.Up), theUsers(slices.Concat(outcome.Held, outcome.NotProven))) {
		return report.Errorf(report.NotReady, "the rehearsal proved nothing: all but Flux itself was held, or could not be tried").
			WithHint("release what is safe to run with --include KIND/NAMESPACE/NAME; other workloads start only where NetworkPolicies are enforced")
	}
	return nil
}
