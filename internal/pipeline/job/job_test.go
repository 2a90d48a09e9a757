package job

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/pilotlight-sh/pilotlight/internal/lab/kubeapi"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func manifest() *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "work"}}
	job.Spec.Template.Spec.Containers = []corev1.Container{{Name: "main"}}
	return job
}

func wordsOf(err error) string {
	problem := report.Split(err)[0]
	return fmt.Sprint(problem, problem.Details, problem.Hint)
}

func TestAJobIsRunAndRemoved(t *testing.T) {
	for name, row := range map[string]struct {
		pod          pipelinetest.Pod
		lines, error []string
	}{
		"it succeeds": {pod: pipelinetest.Pod{Log: "one\r\nprogress\nlast"}, lines: []string{"one", "last"}},
		"it fails": {
			pod:   pipelinetest.Pod{Log: "Fatal: no\n", ExitCode: 12, Message: "wrong password"},
			lines: []string{"Fatal: no"}, error: []string{"Job default/work has failed with exit status 12", "Fatal: no", "wrong password"},
		},
		"the node turns it away": {
			pod:   pipelinetest.Pod{Status: &corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", Message: "low on ephemeral-storage"}},
			error: []string{"(Evicted)", "low on ephemeral-storage"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := pipelinetest.World{}.Start(t)
			var password string
			s.PlayJobs(func(*batchv1.Job) pipelinetest.Pod {
				password = s.Cluster.Secret("default", "work")["password"]
				return row.pod
			})
			lines, err := Run(plan.AllowWrites(t.Context()), s.Connect(), Job{
				Manifest: manifest(), Secret: map[string][]byte{"password": []byte("hunter2")},
				OnLine: func(line string) bool { return line == "progress" },
			})
			if _, failed := errors.AsType[*Failure](err); !slices.Equal(lines, row.lines) || failed != (row.error != nil) || !failed && err != nil {
				t.Fatalf("got %q, %v", lines, err)
			} else if failed {
				pipelinetest.Contains(t, wordsOf(err), row.error...)
			}
			if password != "hunter2" || s.Cluster.Get("Job", "default", "work") != nil || s.Cluster.Get("Secret", "default", "work") != nil {
				t.Errorf("the pod saw the password %q, after the writes %q", password, s.Cluster.Writes())
			}
		})
	}
}

func TestAnInterruptRemovesAJobUnlessItOutlivesTheCommand(t *testing.T) {
	for _, outlives := range []bool{false, true} {
		s := pipelinetest.World{}.Start(t)
		running := corev1.ContainerStatus{Name: "main", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
		s.PlayJobs(func(*batchv1.Job) pipelinetest.Pod {
			return pipelinetest.Pod{Log: "started\n", Status: &corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{running}}}
		})
		ctx, interrupt := plan.WithCancel(plan.AllowWrites(t.Context()))
		_, err := Run(ctx, s.Connect(), Job{
			Manifest: manifest(), Secret: map[string][]byte{"password": {'x'}}, Outlives: outlives,
			OnLine: func(string) bool { interrupt(); return false },
		})
		job, secret := s.Cluster.Get("Job", "default", "work"), s.Cluster.Get("Secret", "default", "work")
		if !errors.Is(err, context.Canceled) || (job != nil) != outlives || (secret != nil) != outlives {
			t.Fatalf("with Outlives %v: %v, after the writes %q", outlives, err, s.Cluster.Writes())
		}
		if outlives && secret.GetOwnerReferences()[0].UID != job.GetUID() {
			t.Error("the Secret would outlast its Job")
		}
	}
}

func TestACutLogLosesAndRepeatsNothing(t *testing.T) {
	var f follower
	for i, log := range []string{"a\nb", "", "a\nbb\nc\n", "a\nbb\nc\nd"} {
		if err := f.readLines(t.Context(), bufio.NewReader(strings.NewReader(log)), i < 3); err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Equal(f.lines, []string{"a", "bb", "c", "d"}) {
		t.Errorf("got %q", f.lines)
	}
}

func TestAPodThatCannotStartIsExplained(t *testing.T) {
	const (
		job   = "{apiVersion: batch/v1, kind: Job, metadata: {name: work, namespace: default, uid: j}}\n---\n"
		pod   = "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: default, uid: p, labels: {batch.kubernetes.io/controller-uid: j}}, spec: {nodeName: pi, containers: [{name: main}]}, status: {%s}}\n---\n"
		event = "{apiVersion: v1, kind: Event, metadata: {name: e, namespace: default}, involvedObject: {uid: %s}, reason: %s, message: %s}"
	)
	for want, objects := range map[string]string{
		"cannot pull restic:nope":              fmt.Sprintf(pod, "containerStatuses: [{name: main, image: 'restic:nope', state: {waiting: {reason: ErrImagePull}}}]"),
		"cannot be scheduled: no node":         fmt.Sprintf(pod, "conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: no node}]"),
		"on the node pi [/mnt/nas is missing]": fmt.Sprintf(pod, "") + fmt.Sprintf(event, "p", "FailedMount", "/mnt/nas is missing"),
		"[violates PodSecurity]":               fmt.Sprintf(event, "j", "FailedCreate", "violates PodSecurity"),
	} {
		cluster := kubeapi.Start(t)
		cluster.Put(job + objects)
		f := follower{client: kubernetes.NewForConfigOrDie(&rest.Config{Host: cluster.URL}), job: report.Ref{Kind: "Job", Namespace: "default", Name: "work"}}
		if ended, err := f.look(t.Context()); ended || err != nil {
			t.Fatalf("%s: it was given no time to mend: %v", want, err)
		}
		pipelinetest.Contains(t, f.cutShort(context.DeadlineExceeded).Error(), f.trouble.Error())
		f.troubleSince = f.troubleSince.Add(-time.Hour)
		pipelinetest.Contains(t, wordsOf(f.follow(t.Context())), want)
	}
}
