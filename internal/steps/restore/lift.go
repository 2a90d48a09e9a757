package restore

import (
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/job"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Lift is the step that gives up the restores which are not finished. Their
// claims start empty. It needs no repository, and no store.
type Lift struct{}

// Edit leaves git as it is.
func (Lift) Edit(context.Context, pipeline.View, *draft.Draft) error { return nil }

// Plan keeps the hold of a volume that is half replaced: its old files are gone
// too, so there is no state in which its app could start.
func (Lift) Plan(ctx context.Context, view pipeline.View) (plan.Plan, error) {
	cluster, err := view.OpenCluster()
	if err != nil {
		return nil, err
	}
	record, err := hold.Read(ctx, cluster)
	halfReplaced := sets.Where(record.Claims, func(held hold.Claim) bool { return held.Begun })
	for _, held := range halfReplaced {
		view.Run().Warn(fmt.Sprintf("the claim %s stays held, since its files may be half replaced", held),
			fmt.Sprintf("finish that with `pilotlight backup restore %s`; `%s` starts its app on them as they are", held, hold.ByHand))
	}
	claims := sets.Without(record.Claims, halfReplaced)
	if len(claims) == 0 {
		return nil, err
	}
	view.Run().Warn("the apps of these claims will start without their data: "+strings.Join(sets.Map(claims, hold.Claim.String), ", "),
		"the snapshots stay in the store, and `pilotlight backup restore NAMESPACE/CLAIM` brings one back")
	write := report.Change{Verb: report.Delete, Ref: hold.Policy}
	if len(halfReplaced) > 0 {
		write.Verb = report.Update
	}
	for _, held := range claims {
		write.Diff += "-" + held.String() + "\n"
	}
	return plan.Plan{{Title: "Stop holding claims for their data", Writes: []report.Change{write}, Apply: func(ctx plan.WriteContext) error {
		present, err := readStorage(ctx, cluster)
		if err == nil {
			err = parallel.All(sets.Map(claims, func(held hold.Claim) func() error {
				return func() error { return undoHalfRestore(ctx, cluster, record.Image, held, present) }
			})...)
		}
		if err == nil {
			err = newRestorer(cluster, view.Run().Sink, stores{}, claims).lift(ctx, claims)
		}
		if err != nil {
			return err
		}
		return dropSpares(ctx, cluster)
	}}}, nil
}

// emptyScript removes what a restore has written, if that was cut short. Such a
// volume had no files before, or the restore would not have begun.
const emptyScript = `cd /volume
[ -e "$1" ] || exit 0
find . -mindepth 1 -maxdepth 1 ! -name "$1" ! -name lost+found -exec rm -rf {} +
sync
rm -rf "$1"`

func undoHalfRestore(ctx plan.WriteContext, cluster *kube.Client, image string, held hold.Claim, present storage) error {
	_, volume := present.find(held)
	mayBeHalf := volume != nil && held.Snapshot != nil &&
		(held.Reason == hold.Reflash || held.Reason == hold.Rebuild && isReserved(volume, held) && !isWhole(volume))
	if !mayBeHalf {
		_, err := stopJobs(ctx, cluster, held, "")
		return err
	}
	t := target{cluster, held, volume}
	_, err := t.run(ctx, job.Job{Manifest: &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: backup.Namespace, Name: t.name("empty")},
		Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false),
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Volumes:     []corev1.Volume{{Name: "volume", VolumeSource: t.source()}},
			Containers: []corev1.Container{{
				Name: "empty", Image: image, Command: []string{"/bin/sh", "-ec", emptyScript, "empty", backup.Marker},
				VolumeMounts: []corev1.VolumeMount{{Name: "volume", MountPath: "/volume"}},
			}},
		}}},
	}})
	if err != nil {
		problem := report.Split(err)[0]
		return report.Errorf(report.Failed, "cannot empty the half-restored volume of the claim %s: %w", held, problem).
			WithDetails(slices.Clone(problem.Details)...).WithHint("mend that, and run the command again; `%s` starts all apps on their volumes as they are", hold.ByHand)
	}
	return nil
}
