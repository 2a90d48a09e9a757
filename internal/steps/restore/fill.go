package restore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// fillsPerNode keeps a 2 GB Pi within its memory.
const fillsPerNode = 4

// fill is the work on one volume, which goes on beside the sweeps.
type fill struct {
	volume string
	done   chan struct{}
	// over says that a sweep has seen done closed. Only then may it read the rest.
	over bool

	err error
	// restored says that the volume has the snapshot's files, and harmless that a failure has changed none.
	restored, harmless bool
}

func (f *fill) look() {
	select {
	case <-f.done:
		f.over = true
	default:
	}
}

// or gives the standing of a fill that is under way or has failed, and else otherwise.
func (f *fill) or(otherwise standing) standing {
	switch {
	case f == nil:
		return otherwise
	case !f.over:
		return moving
	case f.err != nil && !f.harmless:
		return failed
	}
	return otherwise
}

// fill starts to restore a volume, unless this run has. The claim may be nil.
func (r *restorer) fill(ctx plan.WriteContext, held hold.Claim, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) *fill {
	if earlier := r.fills[held.String()]; earlier != nil && (!earlier.over || earlier.volume == volume.Name) {
		return earlier
	}
	f := &fill{volume: volume.Name, done: make(chan struct{})}
	node := strings.Join(nodesOf(volume), ",")
	slots := cmp.Or(r.slots[node], make(chan struct{}, fillsPerNode))
	r.fills[held.String()], r.slots[node] = f, slots

	r.running.Go(func() {
		work := filling{fill: f, restorer: r, target: target{r.cluster, held, volume}, claim: claim, slots: slots, title: "Restore " + held.String()}
		f.err = r.events.Track(work.title, func() (string, error) { return work.run(ctx) })
		close(f.done)
		select {
		case r.ended <- struct{}{}:
		default:
		}
	})
	return f
}

// filling is what the goroutine of a fill works with.
type filling struct {
	*fill
	restorer *restorer
	target   target
	claim    *corev1.PersistentVolumeClaim
	slots    chan struct{}
	title    string
}

func (f filling) say(detail string) {
	f.restorer.events.Send(report.Task{Title: f.title, State: report.Running, Detail: detail})
}

func (f filling) run(ctx plan.WriteContext) (detail string, err error) {
	held, cluster := f.target.held, f.target.cluster
	if held.Reason != hold.Rebuild {
		f.say("stopping its pods")
		if err := stopApp(ctx, cluster, held); err != nil {
			return "", err
		}
	}
	var result backup.Restored
	if held.Snapshot != nil {
		if result, err = f.restore(ctx); err != nil {
			return "", f.explain(err)
		}
		f.restored = !result.Occupied
	}

	whole := ownFiles
	switch {
	case f.restored && result.Before != "":
		whole, detail = held.Snapshot.ID, fmt.Sprintf("%s; what it had is now the snapshot %.8s", describe(*held.Snapshot), result.Before)
	case f.restored:
		whole, detail = held.Snapshot.ID, describe(*held.Snapshot)
	case held.Folder != "":
		detail = "it keeps the folder that has survived on " + held.Node
	case held.Snapshot != nil:
		detail = "its volume has files already, which are kept"
	default:
		detail = "no snapshot"
		f.restorer.events.Warn(fmt.Sprintf("no backup has the claim %s, so what it had on the node's old disk is lost", held),
			"`pilotlight status` says which claims are backed up, and `pilotlight add backup` starts backups")
	}
	if isReserved(f.target.volume, held) || held.Reason == hold.Rebuild {
		err = patch(ctx, cluster, volumeRef(f.volume), annotations(fields{wholeAnnotation: whole}))
	}
	return detail, err
}

func (f filling) restore(ctx plan.WriteContext) (backup.Restored, error) {
	held, snapshot := f.target.held, *f.target.held.Snapshot
	from, err := f.restorer.stores.named(held.Store)
	if err != nil {
		return backup.Restored{}, err
	}
	f.say(describe(snapshot))
	select {
	case f.slots <- struct{}{}:
		defer func() { <-f.slots }()
	case <-ctx.Done():
		return backup.Restored{}, ctx.Err()
	}

	options := backup.RestoreOptions{Snapshot: snapshot, Target: f.target.source()}
	if held.Reason == hold.Replace {
		if options.Replace, err = f.beginReplacement(ctx); err != nil {
			return backup.Restored{}, err
		}
	}
	work := f.restorer.stores.job(from.Restore(options).Named(f.target.name(snapshot.ID)))
	work.OnLine = showProgress(f.restorer.events, f.title, snapshot)
	lines, runErr := f.target.run(ctx, work)
	result, err := backup.ReadRestore(lines)
	f.harmless = held.Reason == hold.Replace && !held.Begun && !result.Touched && backup.CauseOf(err) != ""
	return result, explained(err, runErr)
}

// beginReplacement notes that the volume may be half restored from now on.
func (f filling) beginReplacement(ctx plan.WriteContext) (*backup.Replacement, error) {
	own, err := clusterID(ctx, f.target.cluster)
	if err != nil {
		return nil, err
	}
	begun := f.target.held
	begun.Begun = true
	return &backup.Replacement{
		Cluster: own, ClusterName: cmp.Or(f.restorer.stores.ClusterName, begun.Snapshot.ClusterName),
		ClaimUID: string(f.claim.UID), VolumeUID: string(f.target.volume.UID),
	}, f.restorer.update(ctx, func(record *hold.Record) { record.Put(begun) })
}

// explain says what has become of the app.
func (f filling) explain(err error) error {
	held, problem := f.target.held, report.Split(err)[0]
	fate := "its app stays stopped until the restore has succeeded"
	if f.harmless {
		fate = "the volume is as it was, and its app is started again"
	}
	hint := cmp.Or(problem.Hint, "run the command again")
	if backup.CauseOf(err) == backup.Damaged {
		hint = fmt.Sprintf("choose an earlier snapshot with `pilotlight backup restore %s --at TIME`; `pilotlight backup list` shows them", held)
	}
	return report.Errorf(report.Failed, "cannot restore the claim %s: %w", held, problem).
		WithDetails(append(slices.Clone(problem.Details), fate)...).WithHint("%s", hint)
}
