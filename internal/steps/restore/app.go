package restore

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/base/retry"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// wakeAnnotation is only there to be changed: a controller whose pods were
// refused waits up to 16 minutes before it tries again, unless its object changes.
const wakeAnnotation = "pilotlight.sh/restored-at"

var polls = retry.Policy{FirstPause: 50 * time.Millisecond, LongestPause: time.Second}

// until calls done until that returns true or an error.
func until(ctx context.Context, done func() (bool, error)) (err error) {
	stopped := polls.Do(ctx, func() (bool, time.Duration) {
		var finished bool
		finished, err = done()
		return !finished && err == nil, 0
	})
	return errors.Join(stopped, err)
}

// evict keeps backups and pods off a bound claim that is held. It returns the
// pods that have yet to end. Nothing is scaled down or suspended, so there is
// nothing for Flux to undo, and nothing to put back after a kill.
func evict(ctx plan.WriteContext, cluster *kube.Client, held hold.Claim) ([]*corev1.Pod, error) {
	claim, err := cluster.Get(ctx, "v1", held.Ref())
	if claim != nil && claim.GetAnnotations()[backup.RestoringAnnotation] == "" {
		err = patch(ctx, cluster, held.Ref(), annotations(fields{backup.RestoringAnnotation: "true"}))
	}
	if err != nil {
		return nil, err
	}
	pods, err := podsOf(ctx, cluster, held)
	for _, pod := range pods {
		if err == nil && pod.DeletionTimestamp == nil {
			err = cluster.Delete(ctx, "v1", report.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name})
		}
	}
	return pods, err
}

// stopApp returns once no pod uses a held claim.
func stopApp(ctx plan.WriteContext, cluster *kube.Client, held hold.Claim) error {
	var left []*corev1.Pod
	err := until(ctx, func() (bool, error) {
		pods, err := evict(ctx, cluster, held)
		if err == nil {
			left = pods
		}
		return len(pods) == 0, err
	})
	if errors.Is(err, context.DeadlineExceeded) && len(left) > 0 {
		return report.Errorf(report.Failed, "the time ran out, and the Pod %s/%s still uses the claim %s", held.Namespace, left[0].Name, held.Name).
			WithHint("see that its node is up, with `kubectl get nodes`, and run the command again")
	}
	return err
}

// workload is what the kinds that make pods have in common.
type workload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas             *int32                         `json:"replicas"`
		Template             corev1.PodTemplateSpec         `json:"template"`
		VolumeClaimTemplates []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
	} `json:"spec"`
	Status struct {
		ReadyReplicas          int32 `json:"readyReplicas"`
		NumberReady            int32 `json:"numberReady"`
		DesiredNumberScheduled int32 `json:"desiredNumberScheduled"`
	} `json:"status"`
}

func (w *workload) ref() report.Ref {
	return report.Ref{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}
}

func (w *workload) uses(claim string) bool {
	return mounts(w.Spec.Template.Spec, claim) || slices.ContainsFunc(w.Spec.VolumeClaimTemplates, func(template corev1.PersistentVolumeClaim) bool {
		return regexp.MustCompile(`^` + regexp.QuoteMeta(template.Name+"-"+w.Name) + `-\d+$`).MatchString(claim)
	})
}

func (w *workload) isUp() bool {
	return w.Status.NumberReady >= w.Status.DesiredNumberScheduled && (w.Spec.Replicas == nil || w.Status.ReadyReplicas >= *w.Spec.Replicas)
}

// workloadsOf lists those that want pods with a claim.
func workloadsOf(ctx context.Context, cluster *kube.Client, held hold.Claim) (users []*workload, _ error) {
	for _, kind := range [][2]string{{"apps/v1", "ReplicaSet"}, {"apps/v1", "StatefulSet"}, {"apps/v1", "DaemonSet"}, {"batch/v1", "Job"}} {
		all, err := list[workload](ctx, cluster, kind[0], kind[1], held.Namespace)
		if err != nil {
			return nil, err
		}
		users = append(users, sets.Where(all, func(w *workload) bool { return w.uses(held.Name) && (w.Spec.Replicas == nil || *w.Spec.Replicas > 0) })...)
	}
	return users, nil
}

// wake has the controllers make the pods of a claim that is no longer held.
func wake(ctx plan.WriteContext, cluster *kube.Client, held hold.Claim) error {
	users, err := workloadsOf(ctx, cluster, held)
	for _, user := range users {
		now := annotations(fields{wakeAnnotation: time.Now().UTC().Format(time.RFC3339Nano)})
		if fault := cluster.MergePatchAs(ctx, fieldManager, user.APIVersion, user.ref(), now); !apierrors.IsNotFound(fault) {
			err = errors.Join(err, fault)
		}
	}
	return err
}

// awaitApp returns once the workloads of a claim have all their pods ready.
func awaitApp(ctx context.Context, cluster *kube.Client, held hold.Claim) error {
	var down *workload
	err := until(ctx, func() (bool, error) {
		users, err := workloadsOf(ctx, cluster, held)
		if err == nil {
			down, _ = sets.Find(users, func(w *workload) bool { return !w.isUp() })
		}
		return down == nil, err
	})
	if errors.Is(err, context.DeadlineExceeded) && down != nil {
		return report.Errorf(report.NotReady, "the claim %s has its data, but %s was not ready in time", held, down.ref()).
			WithHint("`pilotlight status` says why")
	}
	return err
}
