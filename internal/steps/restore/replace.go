package restore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// ReplaceOptions are those of `backup restore`.
type ReplaceOptions struct {
	// Target is NAMESPACE or NAMESPACE/CLAIM.
	Target string
	// At is a time or the start of a snapshot's ID. Empty is the latest snapshot.
	At string
	// From and Choose are as in Options.
	From   string
	Choose Chooser
	// Confirm, if set, gets a sentence for each claim, before any app is stopped. An error from it ends the command.
	Confirm func(ctx context.Context, claims []string) error
}

// Replacement is the step that gives living claims the files of a snapshot. It needs no repository.
type Replacement struct {
	options         ReplaceOptions
	namespace, name string
	at              moment
}

// Replace reports every fault of the options.
func Replace(opts ReplaceOptions) (Replacement, error) {
	namespace, name, named := strings.Cut(opts.Target, "/")
	at, err := parseMoment(opts.At)
	if len(validation.IsDNS1123Label(namespace)) > 0 || named && len(validation.IsDNS1123Subdomain(name)) > 0 {
		err = errors.Join(report.Errorf(report.Usage, "%q is neither a namespace nor NAMESPACE/CLAIM", opts.Target).WithHint(seeList), err)
	}
	return Replacement{opts, namespace, name, at}, err
}

const seeList = "`pilotlight backup list` shows the claims and their snapshots"

// Edit leaves git as it is.
func (Replacement) Edit(context.Context, pipeline.View, *draft.Draft) error { return nil }

// Plan cannot name the snapshots, since it takes a Job to read the store.
func (r Replacement) Plan(ctx context.Context, view pipeline.View) (plan.Plan, error) {
	cluster, err := view.OpenCluster()
	if err != nil {
		return nil, err
	}
	config, err := store.InCluster(ctx, cluster)
	if err != nil {
		return nil, err
	}
	if config == nil {
		return nil, store.NotSetUp()
	}
	config.Conceal(view.Run().Sink)
	work := replacing{Replacement: r, cluster: cluster, events: view.Run().Sink, stores: stores{Config: config}}
	if work.record, err = hold.Read(ctx, cluster); err != nil {
		return nil, err
	}
	if err := work.findClaims(ctx); err != nil {
		return nil, err
	}

	choosing, restoring := &plan.Change{Writes: []report.Change{readingJob(work.stores, "")}}, &plan.Change{}
	for _, claim := range work.claims {
		restoring.Writes = append(restoring.Writes, report.Change{
			Verb: report.Update, Ref: heldAs(claim).Ref(), Diff: " if it has a snapshot, its pods are stopped, and its files are saved and then replaced\n",
		})
	}
	var claims []hold.Claim
	choosing.Apply = func(ctx plan.WriteContext) (err error) {
		claims, err = work.choose(ctx)
		return err
	}
	restoring.Apply = func(ctx plan.WriteContext) (err error) {
		restoring.Writes, err = work.restore(ctx, claims)
		return err
	}
	starting := &plan.Change{Title: "Start the pods again", Apply: func(ctx plan.WriteContext) (err error) {
		for _, held := range claims {
			err = errors.Join(err, awaitApp(ctx, cluster, held))
		}
		return err
	}}
	return append(plan.Sequence(plan.Plan{choosing}, plan.Plan{restoring}).In(plan.Data), plan.Plan{starting}.In(plan.Readiness)...), nil
}

// replacing is one run of a Replacement.
type replacing struct {
	Replacement
	cluster *kube.Client
	events  report.Sink
	stores  stores
	record  hold.Record
	claims  []*corev1.PersistentVolumeClaim
}

func heldAs(claim *corev1.PersistentVolumeClaim) hold.Claim {
	return hold.Claim{Namespace: claim.Namespace, Name: claim.Name, Reason: hold.Replace}
}

func (r *replacing) findClaims(ctx context.Context) error {
	present, err := readStorage(ctx, r.cluster)
	if err != nil {
		return err
	}
	named := sets.Where(present.claims, func(c *corev1.PersistentVolumeClaim) bool {
		return c.Namespace == r.namespace && cmp.Or(r.name, c.Name) == c.Name && c.DeletionTimestamp == nil
	})
	r.claims = sets.Where(named, func(c *corev1.PersistentVolumeClaim) bool {
		_, isHeld := r.record.Find(c.Namespace, c.Name)
		return (isBound(c) || isHeld) && (c.Spec.VolumeMode == nil || *c.Spec.VolumeMode == corev1.PersistentVolumeFilesystem)
	})
	switch {
	case len(named) == 0:
		return report.Errorf(report.Refused, "the cluster has no claim that matches %s", r.options.Target).
			WithHint("correct the name, or bring the app back through git first; %s", seeList)
	case len(r.claims) == 0:
		return report.Errorf(report.Refused, "the claim %s has no volume of files to restore into", heldAs(named[0])).
			WithHint("start its app, so that it gets one; `kubectl -n %s describe pvc %s` says what it waits for", r.namespace, named[0].Name)
	}
	return nil
}

// choose gives the claims that have a snapshot, once the user has agreed.
func (r *replacing) choose(ctx plan.WriteContext) (claims []hold.Claim, _ error) {
	var all catalog
	err := r.events.Track("Read the backups", func() (_ string, err error) {
		all, err = r.stores.read(ctx, r.cluster, r.events)
		return "", err
	})
	if err != nil {
		return nil, err
	}
	own, err := clusterID(ctx, r.cluster)
	if err != nil {
		return nil, err
	}
	c := all
	if r.at.id == "" {
		if c, _, err = all.narrow(ctx, source{flag: "--from", wanted: r.options.From, usual: own, name: r.stores.ClusterName, choose: r.options.Choose}); err != nil {
			return nil, err
		}
	}
	var refusals []error
	for _, claim := range r.claims {
		held, found := r.holdFor(claim, c)
		if found {
			claims, refusals = append(claims, held), append(refusals, r.checkPods(ctx, held))
		} else if len(r.claims) > 1 && r.at.id == "" {
			r.events.Say(report.Info, "the claim %s has no snapshot%s, and is left as it is", held, r.at)
		}
	}
	if len(claims) == 0 {
		return nil, report.Errorf(report.Refused, "%s has no snapshot%s", r.options.Target, r.at).WithHint(seeList)
	}
	if err := errors.Join(refusals...); err != nil || r.options.Confirm == nil {
		return claims, err
	}
	return claims, r.options.Confirm(ctx, sets.Map(claims, func(held hold.Claim) string { return held.String() + " gets " + awaited(held) }))
}

// holdFor carries on with a hold that the claim has. The same wish keeps its
// snapshot, though a killed run has added one to the store since.
func (r *replacing) holdFor(claim *corev1.PersistentVolumeClaim, c catalog) (hold.Claim, bool) {
	held, wish := heldAs(claim), r.options.From+"@"+r.options.At
	earlier, _ := r.record.Find(claim.Namespace, claim.Name)
	switch {
	case earlier.Reason == hold.Replace && (earlier.At == wish || r.at.id != "" && strings.HasPrefix(earlier.Snapshot.ID, r.at.id)):
		return earlier, true
	case !isBound(claim), earlier.Reason == hold.Reflash, earlier.Reason == hold.Replace:
		held = earlier
	}
	held.At, held.Token = wish, rand.Text()
	snapshot, found := r.at.pick(c.Of(claim.Namespace, claim.Name))
	return c.assign(held, snapshot), found
}

// checkPods refuses to stop a pod that nothing would start again.
func (r *replacing) checkPods(ctx context.Context, held hold.Claim) error {
	pods, err := podsOf(ctx, r.cluster, held)
	if bare, found := sets.Find(pods, func(pod *corev1.Pod) bool { return metav1.GetControllerOf(pod) == nil }); found && held.Reason == hold.Replace {
		return report.Errorf(report.Refused, "the Pod %s/%s uses the claim %s, and no controller would start it again", bare.Namespace, bare.Name, held.Name).
			WithHint("delete that pod yourself, and run the command again")
	}
	return err
}

func (r *replacing) restore(ctx plan.WriteContext, claims []hold.Claim) ([]report.Change, error) {
	_, err := hold.Update(ctx, r.cluster, func(record *hold.Record) {
		record.Image = r.stores.Image
		record.Put(claims...)
	})
	if err == nil {
		err = hold.AwaitInForce(ctx, r.cluster)
	}
	if err != nil {
		return nil, err
	}
	work := newRestorer(r.cluster, r.events, r.stores, claims)
	err = work.attend(ctx, nil)
	if err == nil && len(work.kept()) > 0 {
		err = report.Errorf(report.Failed, "the volume of %s had files already, which a rebuild keeps", strings.Join(work.kept(), ", ")).
			WithHint("run the command again to replace them")
	}
	return work.writes, err
}

func clusterID(ctx context.Context, cluster *kube.Client) (string, error) {
	system, err := cluster.Get(ctx, "v1", report.Ref{Kind: "Namespace", Name: metav1.NamespaceSystem})
	if system == nil {
		return "", cmp.Or(err, fmt.Errorf("the cluster has no namespace %s", metav1.NamespaceSystem))
	}
	return string(system.GetUID()), nil
}

// kept lists the claims that this run has not given a snapshot's files.
func (r *restorer) kept() []string {
	return sets.Where(r.only, func(name string) bool { return r.fills[name] == nil || !r.fills[name].restored })
}
