package restore

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// standing is how far a held claim has come.
type standing int

const (
	// absent is a claim that the cluster has not made.
	absent standing = iota
	// waiting is a claim that Kubernetes has yet to give a volume, or to bind.
	waiting
	// moving is a claim that is being worked on.
	moving
	// settling is a claim that has its data, and whose chart may yet be uninstalled.
	settling
	// finished is a claim whose hold can go.
	finished
	// failed is a claim that stays held.
	failed
)

type standings map[standing][]hold.Claim

// restorer takes held claims to their data. It decides each step from what the
// cluster has at that moment, so a second run does what a killed one has left.
type restorer struct {
	cluster *kube.Client
	events  report.Sink
	stores  stores
	// only names the claims to work on.
	only []string

	// writes and the fields in its group belong to the goroutine that sweeps.
	writes []report.Change
	// released counts the claims that have been given to their apps.
	released  int
	firstSeen map[string]time.Time
	slots     map[string]chan struct{}
	fills     map[string]*fill
	// guarded has the namespaces whose Secrets still needed a spare at guardedAt. It is nil if none can.
	guarded   map[string]standing
	guardedAt time.Time

	running sync.WaitGroup
	// ended hears of each fill's end.
	ended chan struct{}
	// record keeps the goroutines from conflicting over the hold's Record.
	record sync.Mutex
}

func newRestorer(cluster *kube.Client, events report.Sink, from stores, claims []hold.Claim) *restorer {
	r := &restorer{cluster: cluster, events: events, stores: from, only: sets.Map(claims, hold.Claim.String), ended: make(chan struct{}, 1),
		firstSeen: map[string]time.Time{}, slots: map[string]chan struct{}{}, fills: map[string]*fill{}}
	if slices.ContainsFunc(claims, needsSpares) {
		r.guarded = map[string]standing{}
	}
	return r
}

// sweep takes each held claim a step further, and lifts the holds that have served.
// With noMorePods, the cluster has all the pods that it is going to have.
func (r *restorer) sweep(ctx plan.WriteContext, noMorePods bool) (standings, error) {
	for _, each := range r.fills {
		each.look() // before the cluster is read, which then shows all that the fill has done
	}
	record, err := hold.Read(ctx, r.cluster)
	if err != nil {
		return nil, err
	}
	present, err := readStorage(ctx, r.cluster)
	if err != nil {
		return nil, err
	}
	if noMorePods || time.Since(r.guardedAt) >= patience.guard {
		r.guardedAt = time.Now()
		if err := r.guard(ctx, ""); hasChanged(err) {
			r.guardedAt = time.Time{}
			return r.sweep(ctx, noMorePods)
		} else if err != nil {
			return nil, err
		}
	}
	all := standings{}
	for _, held := range record.Claims {
		if !slices.Contains(r.only, held.String()) {
			continue
		}
		var stands standing
		if held.Reason == hold.Rebuild {
			stands, err = r.advanceNew(ctx, held, present, noMorePods)
		} else {
			stands = r.advanceBound(ctx, held, present)
		}
		if hasChanged(err) {
			stands, err = moving, nil
		} else if err != nil {
			return nil, err
		}
		all[stands] = append(all[stands], held)
	}
	return all, r.lift(ctx, all[finished])
}

// hasChanged reports whether a write has failed only because its object is no longer as it was read.
func hasChanged(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// advanceNew is for a claim that is held back from its volume.
func (r *restorer) advanceNew(ctx plan.WriteContext, held hold.Claim, present storage, noMorePods bool) (standing, error) {
	claim, volume := present.find(held)
	reserved := isReserved(volume, held)
	switch {
	case claim != nil && claim.DeletionTimestamp != nil:
		return r.fills[held.String()].or(waiting), nil
	case isBound(claim) && !reserved:
		if !isReleased(claim) {
			r.events.Send(boundTooEarly(held))
		}
		return finished, nil
	case claim == nil && volume == nil:
		return absent, nil
	case !reserved && held.Folder != "" && claim.Spec.VolumeName == "" && !present.hasFolder(held.Folder):
		return moving, adoptFolder(ctx, r.cluster, held, claim)
	case volume == nil:
		return r.awaitVolume(ctx, held, claim, noMorePods)
	case !reserved:
		if err := reserve(ctx, r.cluster, held, volume); err != nil {
			return moving, err
		}
		return r.fill(ctx, held, claim, volume).or(moving), nil
	case !isOffered(volume, claim):
		return moving, offer(ctx, r.cluster, held, claim, volume)
	case !isWhole(volume):
		return r.fill(ctx, held, claim, volume).or(moving), nil
	case claim == nil:
		return absent, nil
	case !isReleased(claim):
		if err := r.guard(ctx, held.Namespace); err != nil {
			return moving, err
		}
		r.released++
		r.wrote(report.Update, held.Ref())
		return moving, release(ctx, r.cluster, held, claim, volume)
	case !isBound(claim):
		return waiting, nil
	}
	_, isGuarded := r.guarded[held.Namespace]
	if atRisk, err := mayBeUninstalled(ctx, r.cluster, claim); atRisk || isGuarded {
		return settling, err
	}
	return finished, nil
}

func (r *restorer) awaitVolume(ctx plan.WriteContext, held hold.Claim, claim *corev1.PersistentVolumeClaim, noMorePods bool) (standing, error) {
	key := string(claim.UID)
	r.firstSeen[key] = cmp.Or(r.firstSeen[key], time.Now())
	if !noMorePods && time.Since(r.firstSeen[key]) < patience.pod {
		return waiting, nil
	}
	placed, err := placeUnused(ctx, r.cluster, held, claim, noMorePods)
	if placed {
		return moving, err
	}
	return waiting, err
}

// advanceBound is for a claim whose pods are refused.
func (r *restorer) advanceBound(ctx plan.WriteContext, held hold.Claim, present storage) standing {
	claim, volume := present.find(held)
	if claim == nil || volume == nil {
		if r.fills[held.String()].or(finished) == moving {
			return moving
		}
		r.events.Warn(fmt.Sprintf("the claim %s was deleted while it awaited its data", held), restoreLater(held))
		return finished
	}
	return r.fill(ctx, held, claim, volume).or(finished)
}

// lift ends the holds of claims, and has their apps start.
func (r *restorer) lift(ctx plan.WriteContext, claims []hold.Claim) error {
	if len(claims) == 0 {
		return nil
	}
	present, err := readStorage(ctx, r.cluster)
	for _, held := range claims {
		if err == nil {
			err = r.tidy(ctx, held, present)
		}
	}
	if err == nil {
		err = r.update(ctx, func(record *hold.Record) { record.Drop(claims...) })
	}
	stopped := sets.Where(claims, func(held hold.Claim) bool { return held.Reason != hold.Rebuild })
	if err == nil && len(stopped) > 0 {
		r.released++
		err = hold.AwaitInForce(ctx, r.cluster)
	}
	for _, held := range stopped {
		if err == nil {
			err = wake(ctx, r.cluster, held)
		}
	}
	return err
}

// tidy takes the marks of a restore off a claim and its volume, and leaves the two to be bound.
func (r *restorer) tidy(ctx plan.WriteContext, held hold.Claim, present storage) (err error) {
	claim, volume := present.find(held)
	reserved := isReserved(volume, held)
	switch {
	case reserved && !isOffered(volume, claim):
		err = offer(ctx, r.cluster, held, claim, volume)
	case claim == nil && !reserved:
		return nil
	}
	if err == nil && claim != nil && claim.DeletionTimestamp == nil && volume != nil && !isBound(claim) && !isReleased(claim) {
		err = release(ctx, r.cluster, held, claim, volume)
	}
	if err == nil && reserved {
		err = unreserve(ctx, r.cluster, volume)
	}
	if err == nil && claim != nil && held.Reason != hold.Rebuild {
		marks := fields{backup.RestoringAnnotation: nil}
		if done := r.fills[held.String()]; done != nil && done.restored {
			marks[backup.RestoredFromAnnotation] = held.Snapshot.ID
		} else if held.Reason == hold.Reflash {
			marks[backup.EmptiedAnnotation] = strconv.FormatInt(time.Now().Unix(), 10)
		}
		r.wrote(report.Update, held.Ref())
		err = patch(ctx, r.cluster, held.Ref(), annotations(marks))
	}
	return err
}

func (r *restorer) update(ctx plan.WriteContext, edit func(*hold.Record)) error {
	r.record.Lock()
	defer r.record.Unlock()
	_, err := hold.Update(ctx, r.cluster, edit)
	return err
}

func (r *restorer) wrote(verb report.Verb, ref report.Ref) {
	r.writes = sets.Add(r.writes, report.Change{Verb: verb, Ref: ref})
}

// failures are those of the fills that have been seen to end.
func (r *restorer) failures() (err error) {
	for _, name := range sets.Keys(r.fills) {
		if each := r.fills[name]; each.over {
			err = errors.Join(err, each.err)
		}
	}
	return err
}

func boundTooEarly(held hold.Claim) report.Message {
	return report.Message{Level: report.Warning, Text: fmt.Sprintf("the claim %s has a volume already, which is left as it is", held), Hint: restoreLater(held)}
}

func restoreLater(held hold.Claim) string {
	return fmt.Sprintf("`pilotlight backup restore %s` gives it the data of its last backup", held)
}
