// Package job runs a Kubernetes Job and follows its log. It is how pilotlight
// reaches what only the cluster can: a volume's files, and a backup's store.
package job

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	api = "batch/v1"
	// keptFor is how long the cluster keeps a finished Job that a killed run has left.
	keptFor = time.Hour
	// tidyingTime bounds the clean-up, which an interrupted user waits for.
	tidyingTime = 10 * time.Second
)

// Job is work for one pod, which is not tried again.
type Job struct {
	// Manifest without a name gets one from its GenerateName. If a Job of its name
	// exists already, that one is followed, from the start of its log.
	Manifest *batchv1.Job
	// Secret, if set, holds the values of a Secret that lasts as long as the Job.
	// SecretName defaults to the Job's name.
	Secret     map[string][]byte
	SecretName string
	// OnLine, if set, gets each line of the log once. It reports whether the line
	// shows that bytes have moved, which stops the command's time limit for a while.
	OnLine func(line string) (moved bool)
	// Outlives leaves the Job running if the command is interrupted or out of time.
	Outlives bool
	// Stays is for a Job whose owner tidies up. Once its pod has started, it is never deleted.
	Stays bool
}

// Failure is a Job whose pod has ended badly.
type Failure struct {
	Job report.Ref
	// ExitCode is 0 if the container never ran.
	ExitCode int
	// Reason is the kubelet's, such as OOMKilled. Message is the termination message.
	Reason, Message string
	// Tail is the end of the log.
	Tail []string
}

func (f *Failure) Error() string {
	text := fmt.Sprintf("%s has failed", f.Job)
	if f.ExitCode != 0 {
		text += fmt.Sprintf(" with exit status %d", f.ExitCode)
	}
	if f.Reason != "" && f.Reason != "Error" {
		text += " (" + f.Reason + ")"
	}
	return text
}

// Name gives a new name for a Job, for a manifest that has to know its own.
func Name(prefix string) string { return prefix + rand.String(5) }

// Run creates the Job, waits for its end and deletes it. It returns the log of
// the pod's first container, less the lines that only showed progress. If the
// pod ends badly, the error wraps a *Failure.
func Run(ctx plan.WriteContext, cluster *kube.Client, j Job) (lines []string, err error) {
	client, err := kubernetes.NewForConfig(cluster.RESTConfig())
	if err != nil {
		return nil, err
	}
	j.Manifest = j.Manifest.DeepCopy()
	j.Manifest.Name = cmp.Or(j.Manifest.Name, Name(j.Manifest.GenerateName))
	j.SecretName = cmp.Or(j.SecretName, j.Manifest.Name)
	if spec := &j.Manifest.Spec; spec.TTLSecondsAfterFinished == nil && !j.Stays {
		spec.TTLSecondsAfterFinished = new(int32(keptFor.Seconds()))
	}

	f := follower{client: client, job: j.ref(), onLine: j.OnLine}
	defer func() {
		if kept := j.Stays && f.started || j.Outlives && ctx.Err() != nil; !kept {
			err = errors.Join(err, j.remove(ctx, cluster))
		}
	}()
	if err := j.create(ctx, cluster); err != nil {
		return nil, err
	}
	err = f.follow(ctx)
	return f.lines, err
}

func (j Job) ref() report.Ref {
	return report.Ref{Kind: "Job", Namespace: j.Manifest.Namespace, Name: j.Manifest.Name}
}

func (j Job) secretRef() report.Ref { return report.SecretRef(j.Manifest.Namespace, j.SecretName) }

// create makes the Secret first, since a pod that misses it sits out a back-off.
func (j Job) create(ctx plan.WriteContext, cluster *kube.Client) error {
	if j.Secret != nil {
		secret, err := object("v1", j.secretRef(), &corev1.Secret{Data: j.Secret})
		if err == nil {
			err = cluster.Apply(ctx, secret)
		}
		if err != nil {
			return err
		}
	}
	manifest, err := object(api, j.ref(), j.Manifest)
	if err == nil {
		err = cluster.Create(ctx, manifest)
	}
	if err != nil || j.Secret == nil {
		return err
	}
	created, err := cluster.Get(ctx, api, j.ref())
	if err != nil || created == nil {
		return err
	}
	owners := []metav1.OwnerReference{{APIVersion: api, Kind: "Job", Name: created.GetName(), UID: created.GetUID()}}
	return cluster.MergePatch(ctx, "v1", j.secretRef(), map[string]any{"metadata": map[string]any{"ownerReferences": owners}})
}

// remove does not leave the Secret to the garbage collector, which might take
// that of the next Job of the same name.
func (j Job) remove(ctx plan.WriteContext, cluster *kube.Client) error {
	ctx, cancel := plan.WithTimeout(plan.WithoutCancel(ctx), tidyingTime)
	defer cancel()
	err := cluster.Delete(ctx, api, j.ref())
	if err == nil && j.Secret != nil {
		err = cluster.Delete(ctx, "v1", j.secretRef())
	}
	return err
}

func object(apiVersion string, ref report.Ref, typed any) (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return nil, err
	}
	made := &unstructured.Unstructured{Object: fields}
	made.SetAPIVersion(apiVersion)
	made.SetKind(ref.Kind)
	made.SetNamespace(ref.Namespace)
	made.SetName(ref.Name)
	return made, nil
}
