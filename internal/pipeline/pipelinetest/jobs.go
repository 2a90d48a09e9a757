package pipelinetest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pod is what becomes of a Job's pod.
type Pod struct {
	Log      string
	ExitCode int32
	// Message is the termination message.
	Message string
	// Status, if set, replaces that of a pod which has ended.
	Status *corev1.PodStatus
}

// PlayJobs gives each Job that is created from now on the pod that play
// describes, named after the Job. It takes the cluster's Intercept.
func (s *Scene) PlayJobs(play func(*batchv1.Job) Pod) {
	var logs sync.Map
	s.Cluster.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if pod, isLog := strings.CutSuffix(r.URL.Path, "/log"); isLog {
				log, _ := logs.Load(path.Base(pod))
				text, _ := log.(string)
				_, _ = io.WriteString(w, text) // The client may have left.
				return
			}
			if r.Method != http.MethodPost || path.Base(r.URL.Path) != "jobs" {
				next.ServeHTTP(w, r)
				return
			}
			answer, job := httptest.NewRecorder(), &batchv1.Job{}
			next.ServeHTTP(answer, r)
			if answer.Code < http.StatusBadRequest && !r.URL.Query().Has("dryRun") {
				s.must(json.Unmarshal(answer.Body.Bytes(), job))
				pod := play(job)
				logs.Store(job.Name, pod.Log)
				s.putPod(job, pod)
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(answer.Code)
			_, _ = w.Write(answer.Body.Bytes()) // Likewise.
		})
	})
}

func (s *Scene) putPod(job *batchv1.Job, played Pod) {
	pod := corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: job.Name, Labels: map[string]string{batchv1.ControllerUidLabel: string(job.UID)}},
		Spec:       job.Spec.Template.Spec,
	}
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	end := &corev1.ContainerStateTerminated{ExitCode: played.ExitCode, Message: played.Message}
	pod.Status = corev1.PodStatus{
		Phase:             corev1.PodSucceeded,
		ContainerStatuses: []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Terminated: end}}},
	}
	if played.ExitCode != 0 {
		pod.Status.Phase = corev1.PodFailed
	}
	if played.Status != nil {
		pod.Status = *played.Status
	}
	text, err := json.Marshal(pod)
	s.must(err)
	s.Cluster.Put(string(text))
}
