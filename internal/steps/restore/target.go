package restore

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/job"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// claimLabel is on the Jobs that write into a claim's volume, and on their pods.
const claimLabel = "pilotlight.sh/restores"

// target is a claim's volume, as a Job in the add-on's namespace reaches it.
// The claim itself cannot be mounted: it is held, and in another namespace.
type target struct {
	cluster *kube.Client
	held    hold.Claim
	volume  *corev1.PersistentVolume
}

// digest is short enough for a label, and for a part of a Job's name.
func digest(parts ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, parts)))
}

func (t target) twinName() string { return "restore-" + digest(string(t.volume.UID)) }

// source is what the Job mounts: a node's folder, or else the claim of a twin.
func (t target) source() corev1.VolumeSource {
	if folder := folderOf(t.volume); folder != "" {
		return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder, Type: new(corev1.HostPathDirectoryOrCreate)}}
	}
	return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: t.twinName()}}
}

// name is the same in each run, so that one takes over the Job of a killed one.
func (t target) name(work string) string {
	return "restore-" + digest(string(t.volume.UID), t.held.Token, work)
}

// run has a Job write into the volume, with no other at work there. The Job
// goes on if the command is stopped.
func (t target) run(ctx plan.WriteContext, j job.Job) (lines []string, err error) {
	pod := &j.Manifest.Spec.Template
	for _, object := range []*metav1.ObjectMeta{&j.Manifest.ObjectMeta, &pod.ObjectMeta} {
		metav1.SetMetaDataLabel(object, claimLabel, digest(t.held.String()))
	}
	nodes, err := t.nodes(ctx)
	if err != nil {
		return nil, err
	}
	if nodes != nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: nodes}}
	}
	j.Outlives = true
	for {
		inherited, err := stopJobs(ctx, t.cluster, t.held, j.Manifest.Name)
		if err == nil && folderOf(t.volume) == "" {
			err = t.makeTwin(ctx)
		}
		if err != nil {
			return nil, err
		}
		lines, err = job.Run(ctx, t.cluster, j)
		// What made an earlier run's Job fail may have been mended since.
		if ctx.Err() != nil {
			return lines, err
		} else if err == nil || !inherited {
			return lines, errors.Join(err, t.removeTwin(ctx))
		}
	}
}

// nodes is where the Job has to run, or nil if any node reaches the volume.
func (t target) nodes(ctx plan.WriteContext) (*corev1.NodeSelector, error) {
	if affinity := t.volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		return affinity.Required, nil
	}
	if folderOf(t.volume) == "" {
		return nil, nil
	}
	places, err := placesOf(ctx, t.cluster, t.held, t.volume)
	if t.held.Node != "" {
		places = []string{t.held.Node}
	}
	if err != nil || len(places) == 1 {
		return onNode(cmp.Or(places...)), err
	}
	if nodes, err := t.cluster.List(ctx, "v1", "Node", ""); err != nil || len(nodes) == 1 {
		return nil, err
	}
	return nil, report.Errorf(report.Failed, "the PersistentVolume %s does not say which node has its folder %s", t.volume.Name, folderOf(t.volume)).
		WithHint("give it a nodeAffinity, or give its pods a nodeSelector for %s, and run the command again", corev1.LabelHostname)
}

// makeTwin gives the volume's storage a second PersistentVolume, with a claim in the add-on's namespace.
func (t target) makeTwin(ctx plan.WriteContext) error {
	twin := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: t.twinName()}, Spec: *t.volume.Spec.DeepCopy()}
	twin.Spec.PersistentVolumeReclaimPolicy, twin.Spec.StorageClassName = corev1.PersistentVolumeReclaimRetain, ""
	twin.Spec.ClaimRef = &corev1.ObjectReference{Namespace: backup.Namespace, Name: twin.Name}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: backup.Namespace, Name: twin.Name},
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: twin.Name, StorageClassName: new(""), AccessModes: twin.Spec.AccessModes,
			VolumeAttributesClassName: twin.Spec.VolumeAttributesClassName,
			Resources:                 corev1.VolumeResourceRequirements{Requests: twin.Spec.Capacity},
		},
	}
	if err := create(ctx, t.cluster, kindVolume, twin); err != nil {
		return err
	}
	return create(ctx, t.cluster, kindClaim, claim)
}

// removeTwin returns once the twin is gone, and so detached from the Job's node.
func (t target) removeTwin(ctx plan.WriteContext) error {
	if folderOf(t.volume) != "" {
		return nil
	}
	twin := volumeRef(t.twinName())
	err := errors.Join(
		t.cluster.Delete(ctx, "v1", report.Ref{Kind: kindClaim, Namespace: backup.Namespace, Name: twin.Name}),
		t.cluster.Delete(ctx, "v1", twin),
	)
	if err != nil {
		return err
	}
	return until(ctx, func() (bool, error) {
		left, err := t.cluster.Get(ctx, "v1", twin)
		return left == nil, err
	})
}

// stopJobs ends all Jobs on a claim's volume but the one with the name keep, and reports whether that exists.
func stopJobs(ctx plan.WriteContext, cluster *kube.Client, held hold.Claim, keep string) (kept bool, _ error) {
	mark := digest(held.String())
	jobs, err := list[batchv1.Job](ctx, cluster, "batch/v1", "Job", backup.Namespace)
	for _, each := range jobs {
		if each.Name == keep {
			kept = true
		} else if err == nil && each.Labels[claimLabel] == mark {
			err = cluster.Delete(ctx, "batch/v1", report.Ref{Kind: "Job", Namespace: each.Namespace, Name: each.Name})
		}
	}
	if err != nil || kept {
		return kept, err
	}
	return false, until(ctx, func() (bool, error) {
		pods, err := list[corev1.Pod](ctx, cluster, "v1", "Pod", backup.Namespace)
		return len(sets.Where(pods, func(pod *corev1.Pod) bool { return pod.Labels[claimLabel] == mark && !hasEnded(pod) })) == 0, err
	})
}

// explained prefers what a Job's script says of its failure to what Kubernetes does.
func explained(scriptErr, runErr error) error {
	if backup.CauseOf(scriptErr) != "" {
		return scriptErr
	}
	return cmp.Or(runErr, scriptErr)
}

// showProgress gives a Job's OnLine, which keeps a task's line up to date.
func showProgress(events report.Sink, title string, snapshot backup.Snapshot) func(string) bool {
	return func(line string) bool {
		progress, moved := backup.ReadProgress(line)
		if moved {
			detail := fmt.Sprintf("%s; %s", describe(snapshot), progress.Stage)
			if progress.Total > 0 {
				detail += fmt.Sprintf(" %d%%", 100*progress.Done/progress.Total)
			}
			events.Send(report.Task{Title: title, State: report.Running, Detail: detail})
		}
		return moved
	}
}

func describe(snapshot backup.Snapshot) string {
	return fmt.Sprintf("%s from %s", report.Size(snapshot.Bytes), report.Stamp(snapshot.Time))
}
