package rotate

import (
	"fmt"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/wait"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// obstacles are the reasons why the old key stays in the cluster.
type obstacles struct {
	// stranded are the files that Flux can read only with an old key.
	stranded []string
	// needs say why it has to stay.
	needs []string
	// unread and doubts say why it might have to, and ForceRetire overrules them.
	// With unread, a part of this branch's own build is hidden, so the run fails.
	unread, doubts []string
}

func (o obstacles) keepsOld() bool { return len(o.needs)+len(o.unread)+len(o.doubts) > 0 }

// keepOldKey keeps the old key in the cluster, whatever the options say.
func (a *attempt) keepOldKey(reason string) {
	if !a.old.Empty() {
		a.needs = sets.Add(a.needs, reason)
	}
}

// keepOldKeyUnlessForced keeps it unless the user forces its retirement.
func (a *attempt) keepOldKeyUnlessForced(reason string) {
	if !a.ForceRetire {
		a.doubts = sets.Add(a.doubts, reason)
	}
}

func (a *attempt) noteUnmovedFile(file string) {
	a.stranded = sets.Add(a.stranded, file)
	a.keepOldKey("Flux needs it for " + file)
}

// onlyClusterHasOld reports whether the cluster has the only known copy of an old key.
func (a *attempt) onlyClusterHasOld() bool {
	return len(sets.Without(a.old.Recipients(), sets.Union(a.atHand.Recipients(), a.rekey.Backup))) > 0
}

// notRewritten lists this cluster's files that the rotation has failed to change.
func (a *attempt) notRewritten() (files []string) {
	for _, each := range a.left {
		if !each.Foreign {
			files = append(files, each.File)
		}
	}
	return files
}

// noteLeftovers keeps the old key for a file that could not be re-encrypted, and
// keeps its last copy for one that belongs to another cluster.
func (a *attempt) noteLeftovers() {
	for _, file := range sets.Without(a.notRewritten(), a.stranded) {
		a.keepOldKey(file + " could not be re-encrypted")
	}
	if a.onlyClusterHasOld() && len(a.left) > 0 && len(rekey.RecipientsOf(rekey.Find(a.Files()), a.rekey.Retired())) > 0 {
		a.keepOldKey("a file that is left behind opens with it, and this machine has no copy of it")
	}
}

// planRetirement takes the old keys out of every copy, or out of none. The root's
// goes last, since it tells a second run which keys are old.
func (a *attempt) planRetirement() plan.Plan {
	if a.keepsOld() {
		return nil
	}
	var retirements []plan.Plan
	for _, secret := range slices.Backward(a.copies) {
		if getsNew := secret.Present != nil && !a.holdsNew(secret.Keys); getsNew || isUnfinished(secret) || a.holdsOld(secret) {
			retirements = append(retirements, plan.Plan{{
				Title:  "Retire the old key from " + secret.String(),
				Writes: []report.Change{{Verb: report.Update, Ref: secret.Ref, Diff: "-" + a.old.String() + "\n"}},
				Apply:  func(ctx plan.WriteContext) error { return a.retire(ctx, secret) },
			}})
		}
	}
	if len(retirements) == 0 {
		return nil
	}
	return plan.Sequence(slices.Insert(retirements, 0, plan.Plan{{Title: "Wait until Flux needs only the new key", Apply: a.awaitCommit}})...)
}

// awaitCommit returns when Flux has applied the very commit that was judged.
func (a *attempt) awaitCommit(ctx plan.WriteContext) error {
	if a.Wait != pipeline.WaitNone {
		options := wait.Options(a.Snapshot, ready.Flux)
		options.Also = a.awaited
		for _, secret := range a.copies {
			options.Touched = append(options.Touched, secret.Ref)
		}
		if err := wait.Midway(ctx, a.Snapshot, options); err != nil {
			a.Warn("the cluster keeps both keys for now", "run the command again to retire the old one; --force-retire does not wait for a Kustomization that is failing")
			return err
		}
	}
	head, err := a.Git.RemoteHead(ctx)
	if err == nil && head != a.Git.Head() {
		return fmt.Errorf("a later commit may use the old key: %w", pipeline.ErrStale)
	}
	return err
}

// retire reads the Secret afresh, since Flux may have rewritten it. The new key
// ends up where the old one was, in one write.
func (a *attempt) retire(ctx plan.WriteContext, secret *live.KeySecret) error {
	if err := secret.Read(ctx, a.Cluster); err != nil {
		return err
	}
	var staying secrets.Keyring
	var stale []string
	values := map[string][]byte{rotationEntry: nil}
	for _, name := range sets.Keys(secret.Data()) {
		switch keys := keysOfEntry(secret, name); {
		case name == rotationEntry:
		case sets.Overlap(keys.Recipients(), a.old.Recipients()):
			stale, values[name] = append(stale, name), nil
		default:
			staying = staying.Merge(keys)
		}
	}
	if moving := keyring.Without(a.newKey().Merge(secret.Keys), sets.Union(a.old.Recipients(), staying.Recipients())); !moving.Empty() {
		values[append(stale, keyring.FreeEntry(secret.Data()))[0]] = moving.Marshal()
	}
	_, err := change.Secret(a.Cluster, secret.Ref, secret.Present, values).Run(ctx, nil)
	return err
}
