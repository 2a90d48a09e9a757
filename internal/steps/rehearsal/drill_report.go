package rehearsal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/wait"
)

// lastLook is the time for reading what was held, after the time limit too.
const lastLook = 30 * time.Second

// tally is a report in the making.
type tally struct{ report.Rehearsal }

func newTally(commit string) tally {
	none := func() []report.Rehearsed { return []report.Rehearsed{} }
	return tally{report.Rehearsal{Commit: commit, Up: none(), Held: none(), Failed: none(), NotProven: none(), Placeholders: none(), Decrypted: []string{}}}
}

func (t *tally) notProven(ref report.Ref, reason string) {
	t.NotProven = append(t.NotProven, report.Rehearsed{Ref: ref, Reason: reason})
}

func (t *tally) fail(ref report.Ref, reason string) {
	t.Failed = append(t.Failed, report.Rehearsed{Ref: ref, Reason: reason})
}

func (t *tally) hold(ref report.Ref, reason string) {
	if !isListed(t.Held, ref) {
		t.Held = append(t.Held, report.Rehearsed{Ref: ref, Reason: reason})
	}
}

func (t *tally) untried() []report.Rehearsed { return slices.Concat(t.Held, t.NotProven) }

func isListed(list []report.Rehearsed, ref report.Ref) bool {
	return slices.ContainsFunc(list, func(each report.Rehearsed) bool { return each.Ref == ref })
}

func fileRef(name string) report.Ref { return report.Ref{Kind: "File", Name: name} }

// await returns nil only when Flux has applied the very commit, all that could
// run is healthy, and that is more than Flux itself.
func (d *Drill) await(ctx plan.WriteContext, s *pipeline.Snapshot) error {
	if d.tally.Isolated = d.network.Enforced(); !d.tally.Isolated {
		d.tally.notProven(report.Ref{Kind: "NetworkPolicy", Name: Name}, d.network.Doubt+", so no workload was started unless --include names it")
	}
	keeper, err := newGatekeeper(ctx, s.Cluster, d.rules, d.network)
	if err != nil {
		return err
	}
	options := wait.Options(s, ready.Tree)
	options.Revision, options.Head, options.Held, options.Withheld = d.tally.Commit, nil, d.rules.Holds(s.Tree()), keeper.Withheld
	var status report.Snapshot
	keeperErr := keeper.During(ctx, func() { status, err = ready.Wait(ctx, s.Cluster.RESTConfig(), options) })
	if errors.Is(ctx.Err(), context.Canceled) {
		return err
	}

	look, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastLook)
	defer cancel()
	state, stateErr := keeper.State(look)
	if stateErr != nil {
		return errors.Join(err, stateErr)
	}
	faults := d.record(s.Tree(), status, state)
	if len(status.Causes) > 0 {
		err = ready.Explain(faults)
	}
	if err = errors.Join(err, keeperErr, d.recordFindings(s.Findings())); err == nil {
		err = d.checkProof(look, s, state.RanWorkload(status.Objects))
	}
	err = errors.Join(err, d.backupErr)
	d.tally.Seconds = time.Since(d.started).Round(100 * time.Millisecond).Seconds()
	d.Report = &d.tally.Rehearsal
	return err
}

// record fills the tally in, and returns the failures that are the repository's own.
func (d *Drill) record(t *tree.Tree, status report.Snapshot, state State) (faults []report.Cause) {
	tally := &d.tally
	for _, ref := range state.Objects {
		if reason, held := state.Reasons[ref]; held {
			tally.hold(ref, reason)
		}
	}
	for _, object := range status.Objects {
		if reason := state.Withheld(object.Ref); object.Ready && reason != "" {
			tally.hold(object.Ref, reason)
		} else if object.Ready {
			tally.Up = append(tally.Up, report.Rehearsed{Ref: object.Ref})
		} else if object.Held {
			tally.hold(object.Ref, object.Message)
		}
	}
	// What still waits shares the lot of the causes.
	settle := tally.hold
	for _, cause := range status.Causes {
		if holder, found := withheld(t, cause, func(ref report.Ref) bool { return isListed(tally.Held, ref) }); found {
			tally.hold(cause.Ref, "waits for "+holder.String())
		} else if excuse := cmp.Or(d.rules.Excuse(t, cause), state.Excuse(cause)); excuse != "" {
			tally.notProven(cause.Ref, excuse+": "+cause.Message)
			settle = tally.notProven
		} else {
			faults = append(faults, withNetworkNote(cause))
			tally.fail(cause.Ref, cause.Message)
		}
	}
	for _, object := range status.Objects {
		if object.Health == report.Waiting && len(faults) == 0 && !isListed(tally.untried(), object.Ref) {
			settle(object.Ref, object.Message)
		}
	}
	for _, ref := range d.rules.Replaced() {
		tally.Placeholders = append(tally.Placeholders, report.Rehearsed{Ref: ref})
	}
	for _, ref := range d.rules.Included {
		if ref.Kind != flux.Secret && !slices.Contains(state.Objects, ref) {
			tally.notProven(ref, "--include names it, but nothing has applied it")
		}
	}
	return faults
}

// recordFindings fails the drill for the errors of `check` that Flux has not
// shown: a hold or a placeholder may hide one, and so does a missing `wait`.
func (d *Drill) recordFindings(findings []check.Finding) error {
	var errs []error
	shown := slices.Clone(d.tally.Failed)
	for _, finding := range findings {
		switch {
		case finding.Severity != report.SeverityError, isListed(shown, finding.Subject):
		case mentionsPlaceholder(finding.Message):
			d.tally.notProven(fileRef(finding.File), "it depends on a placeholder: "+finding.Message)
		default:
			d.tally.fail(fileRef(finding.File), finding.Message)
			errs = append(errs, finding.AsError(report.NotReady))
		}
	}
	return errors.Join(errs...)
}

// checkProof fails a drill that has not applied the very commit, or in which
// everything of the user's was held back.
func (d *Drill) checkProof(ctx context.Context, s *pipeline.Snapshot, ranWorkload bool) error {
	t := s.Tree()
	root, err := s.Cluster.Get(ctx, flux.KustomizeAPI, t.Root.Ref)
	if err != nil {
		return err
	}
	if !applied(root, d.tally.Commit) {
		refusal := report.Errorf(report.NotReady, "the rehearsal proved nothing: %s has not applied commit %.8s", t.Root.Ref, d.tally.Commit).
			WithHint("move what it cannot apply in a rehearsal to a Kustomization of its own")
		for _, each := range d.tally.untried() {
			if each.Ref == t.Root.Ref {
				refusal = refusal.WithDetails(each.Reason)
			}
		}
		return refusal
	}

	operator, _ := t.FindRelease(flux.Operator)
	theUsers := func(list []report.Rehearsed) (refs []report.Ref) {
		for _, each := range list {
			if (operator.Object == nil || each.Ref != operator.Object.Ref()) && (t.Instance == nil || each.Ref != t.Instance.Source.Ref()) {
				refs = append(refs, each.Ref)
			}
		}
		return refs
	}
	if !ranWorkload && len(d.tally.Restored) == 0 && provedNothing(t, theUsers(d.tally.Up), theUsers(d.tally.untried())) {
		return report.Errorf(report.NotReady, "the rehearsal proved nothing: all but Flux itself was held, or could not be tried").
			WithHint("release what is safe to run with --include KIND/NAMESPACE/NAME; other workloads start only where NetworkPolicies are enforced")
	}
	return nil
}

// applied reports whether a Kustomization has applied the commit. One that waits
// for a held object never records that, but has got as far as its health checks.
func applied(kustomization *unstructured.Unstructured, commit string) bool {
	ready, found := kube.Condition(kustomization, "Ready")
	if !found {
		return false
	}
	has := func(field string) bool {
		return strings.HasSuffix(nested.Text(kustomization, "status", field), ":"+commit)
	}
	_, checked := kube.Condition(kustomization, "Healthy")
	return has("lastAppliedRevision") ||
		has("lastAttemptedRevision") && checked && (ready.Status == metav1.ConditionUnknown || ready.Reason == "HealthCheckFailed")
}

// provedNothing reports whether a part of the tree was not tried, and all that
// came up only leads to such parts. Neither list has the objects that run Flux.
func provedNothing(t *tree.Tree, up, untried []report.Ref) bool {
	matters := func(ref report.Ref) bool {
		return ref != t.Root.Ref && (ref.Kind == kindKustomization || ref.Kind == kindRelease || ref.Kind == kindResourceSet) ||
			slices.Contains(workloadKinds, ref.Kind)
	}
	// What a chart or another repository has brought cannot be seen, and counts.
	unseen := slices.ContainsFunc(up, func(ref report.Ref) bool { return ref.Kind == kindRelease }) ||
		slices.ContainsFunc(t.Kustomizations, func(k *tree.Kustomization) bool { return k.External && slices.Contains(up, k.Ref) })
	ran := func(object *tree.Object) bool {
		switch kind := object.GroupVersionKind(); {
		case isOfFlux(kind.Group), kind.Kind == "Namespace", kind.Kind == kindSecret:
			return false
		case object.Generator != nil:
			return slices.Contains(up, object.Generator.Ref())
		case object.Owner == t.Root: // It may hold Flux's own manifests.
			return !slices.Contains(untried, t.Root.Ref) && object.GetNamespace() != "" && object.GetNamespace() != t.Root.Namespace
		}
		return slices.Contains(up, object.Owner.Ref)
	}
	return slices.ContainsFunc(untried, matters) && !unseen && !slices.ContainsFunc(t.Objects(), ran)
}
