package bootstrap

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// need keeps the old key in the cluster, whatever the options say.
func (r *rotation) need(reason string) {
	if !r.old.Empty() {
		r.needs = union(r.needs, []string{reason})
	}
}

// doubt keeps it unless the user forces its retirement.
func (r *rotation) doubt(reason string) {
	if !r.force {
		r.doubts = union(r.doubts, []string{reason})
	}
}

func (r *rotation) keepsOld() bool { return len(r.needs)+len(r.unread)+len(r.doubts) > 0 }

// lacksOld reports whether the cluster has the only known copy of an old key.
func (r *rotation) lacksOld() bool {
	return len(rekey.Without(r.old.Recipients(), union(r.atHand.Recipients(), r.edit.Backup))) > 0
}

// noteLeftovers keeps the old key for a file that could not be re-encrypted, and
// keeps its last copy for one that belongs to another cluster.
func (r *rotation) noteLeftovers() {
	for _, file := range r.notRewritten() {
		if !slices.Contains(r.stranded, file) {
			r.need(file + " could not be re-encrypted")
		}
	}
	if r.lacksOld() && len(r.left) > 0 && len(rekey.RecipientsOf(rekey.Find(r.draft.FS()), r.edit.Retired())) > 0 {
		r.need("a file that is left behind opens with it, and this machine has no copy of it")
	}
}

// hasMovedTo also holds for a Kustomization that has failed on the commit, as
// with a broken workload: Flux never goes back to the one before.
func hasMovedTo(kustomization *unstructured.Unstructured, commit string) bool {
	at := func(field string) bool { return strings.HasSuffix(text(kustomization, "status", field), ":"+commit) }
	return at("lastAppliedRevision") || at("lastAttemptedRevision") && isFailing(kustomization)
}

func isFailing(kustomization *unstructured.Unstructured) bool {
	condition, _ := kube.Condition(kustomization, "Ready")
	return condition.Status == "False"
}

func isSuspended(kustomization *unstructured.Unstructured) bool {
	suspended, _, _ := unstructured.NestedBool(kustomization.Object, "spec", "suspend")
	return suspended
}

// planRetirement takes the old keys out of every copy, or out of none. The root's
// goes last, since it tells a second run which keys are old.
func (r *rotation) planRetirement(awaited []report.Ref) plan.Plan {
	if r.keepsOld() {
		return nil
	}
	var steps []plan.Plan
	for _, secret := range slices.Backward(r.copies) {
		_, unfinished := secret.data()[rotationEntry]
		if gets := secret.live != nil && secret.keys.Only(r.key.Recipients()...).Empty(); !gets && !unfinished && !r.holdsOld(secret) {
			continue
		}
		steps = append(steps, plan.Plan{{
			Title:  "Retire the old key from " + secret.String(),
			Writes: []Change{{Verb: report.Update, Ref: secret.Ref, Diff: "-" + r.old.String() + "\n"}},
			Apply:  func(ctx context.Context) error { return r.retire(ctx, secret) },
		}})
	}
	if len(steps) == 0 {
		return nil
	}
	return plan.Sequence(slices.Insert(steps, 0, r.planCatchUp(awaited))...)
}

// planCatchUp waits until Flux has applied the very commit that was judged.
func (r *rotation) planCatchUp(awaited []report.Ref) plan.Plan {
	return plan.Plan{{Title: "Wait until Flux needs only the new key", Apply: func(ctx context.Context) error {
		if r.opts.Wait != WaitNone {
			options := r.readyOptions(ready.Flux)
			options.Also = awaited
			for _, secret := range r.copies {
				options.Touched = append(options.Touched, secret.Ref)
			}
			if err := r.waitMidway(ctx, options); err != nil {
				r.warn("the cluster keeps both keys for now", "run the command again to retire the old one; --force-retire does not wait for a Kustomization that is failing")
				return err
			}
		}
		head, err := r.repo.RemoteHead(ctx)
		if err == nil && head != r.repo.Head() {
			return fmt.Errorf("a later commit may use the old key: %w", errStale)
		}
		return err
	}}}
}

// retire reads the Secret afresh, since Flux may have rewritten it. The new key
// ends up where the old one was, in one write.
func (r *rotation) retire(ctx context.Context, secret *keySecret) error {
	if err := secret.read(ctx, r.cluster); err != nil {
		return err
	}
	var staying secrets.Keyring
	var stale []string
	for _, name := range sortedKeys(secret.data()) {
		switch keys := secret.keysOfEntry(name); {
		case name == rotationEntry:
		case rekey.Overlap(keys.Recipients(), r.old.Recipients()):
			stale = append(stale, name)
		default:
			staying = staying.Merge(keys)
		}
	}
	values := map[string][]byte{rotationEntry: nil}
	for _, name := range stale {
		values[name] = nil
	}
	if moving := keysWithout(r.key.Merge(secret.keys), union(r.old.Recipients(), staying.Recipients())); !moving.Empty() {
		values[append(stale, freeKeyEntry(secret.data()))[0]] = moving.Marshal()
	}
	_, err := planSecret(r.cluster, secret.Ref, secret.live, values).Run(ctx, nil)
	return err
}
