package job

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/pilotlight-sh/pilotlight/internal/base/retry"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/base/timelimit"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// tailLength is how many lines of the log an error shows.
const tailLength = 8

var polls = retry.Policy{FirstPause: 50 * time.Millisecond, LongestPause: 500 * time.Millisecond}

// follower sees one Job to its end.
type follower struct {
	client kubernetes.Interface
	job    report.Ref
	onLine func(string) bool

	lines []string
	// seen counts the lines that have been handed on, which a new connection sends again.
	seen    int
	started bool
	// trouble is why the pod does not start, and troubleSince is when there was last none.
	trouble      *report.Error
	troubleSince time.Time
}

func (f *follower) follow(ctx context.Context) (err error) {
	_ = polls.Do(ctx, func() (bool, time.Duration) { // Its only error is that of ctx.
		var ended bool
		if ended, err = f.look(ctx); !ended && err == nil {
			err = errUnfinished
		}
		return errors.Is(err, errUnfinished), 0
	})
	if err != nil && ctx.Err() != nil {
		return f.cutShort(ctx.Err())
	}
	return err
}

var errUnfinished = errors.New("the Job has not ended")

func (f *follower) cutShort(why error) error {
	switch {
	case f.trouble != nil:
		return report.Errorf(report.Failed, "%s: %w", f.trouble.Error(), why).WithHint("%s", f.trouble.Hint)
	case f.started:
		return report.Errorf(report.Failed, "%s has made no progress in time: %w", f.job, why).WithDetails(f.tail()...).
			WithHint("run the command again, with a longer --timeout")
	}
	return report.Errorf(report.Failed, "the pod of %s has not started in time: %w", f.job, why).
		WithHint("see that its node is up, with `kubectl get nodes`; if it is still pulling the image, run the command again")
}

// look reads where the Job stands, and stays with its log for as long as that flows.
func (f *follower) look(ctx context.Context) (ended bool, err error) {
	job, err := f.client.BatchV1().Jobs(f.job.Namespace).Get(ctx, f.job.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return true, report.Errorf(report.Failed, "%s was deleted before it had ended", f.job).WithHint("run the command again")
	} else if err != nil {
		return true, fmt.Errorf("cannot read %s: %w", f.job, err)
	}
	pods, err := f.client.CoreV1().Pods(f.job.Namespace).List(ctx, metav1.ListOptions{LabelSelector: batchv1.ControllerUidLabel + "=" + string(job.UID)})
	if err != nil {
		return true, fmt.Errorf("cannot list the pods of %s: %w", f.job, err)
	}
	if len(pods.Items) == 0 {
		if end, found := sets.Find(job.Status.Conditions, isEnd); found {
			return true, f.failed(Failure{Reason: end.Reason, Message: "its pod is gone, as happens when a node is drained or restarts"})
		}
		return false, f.bear(f.refusal(ctx, job))
	}

	pod := &pods.Items[0]
	status, _ := sets.Find(pod.Status.ContainerStatuses, func(each corev1.ContainerStatus) bool { return each.Name == pod.Spec.Containers[0].Name })
	switch end := status.State.Terminated; {
	case end != nil:
		f.started, f.trouble = true, nil
		err := f.readLog(ctx, pod, false)
		if end.ExitCode != 0 {
			err = f.failed(Failure{ExitCode: int(end.ExitCode), Reason: cmp.Or(pod.Status.Reason, end.Reason), Message: cmp.Or(end.Message, pod.Status.Message)})
		}
		return true, err
	case pod.Status.Phase == corev1.PodFailed:
		return true, f.failed(earlyFailure(pod))
	case status.State.Running != nil:
		f.started, f.trouble = true, nil
		_ = f.readLog(ctx, pod, true) // The next look connects again, and the last one reports a fault that lasts.
		return false, nil
	}
	return false, f.bear(f.delay(ctx, pod))
}

func isEnd(c batchv1.JobCondition) bool {
	return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobFailed || c.Type == batchv1.JobComplete)
}

// earlyFailure is that of a pod which the node has turned away, or whose init container has failed.
func earlyFailure(pod *corev1.Pod) Failure {
	for _, each := range pod.Status.InitContainerStatuses {
		if end := each.State.Terminated; end != nil && end.ExitCode != 0 {
			return Failure{Reason: "in its init container " + each.Name, Message: end.Message}
		}
	}
	return Failure{Reason: pod.Status.Reason, Message: pod.Status.Message}
}

func (f *follower) readLog(ctx context.Context, pod *corev1.Pod, running bool) error {
	options := &corev1.PodLogOptions{Container: pod.Spec.Containers[0].Name, Follow: running}
	stream, err := f.client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).Stream(ctx)
	if err == nil {
		defer func() { _ = stream.Close() }()
		err = f.readLines(ctx, bufio.NewReader(stream), running)
	}
	if err != nil {
		return report.Errorf(report.Failed, "cannot read the log of %s: %w", f.job, err).
			WithHint("see that `kubectl logs` works for the pods on the node %s, and run the command again", pod.Spec.NodeName)
	}
	return nil
}

// readLines drops a last line that has no end, unless the container has ended too.
func (f *follower) readLines(ctx context.Context, log *bufio.Reader, running bool) error {
	for n := 1; ; n++ {
		line, err := log.ReadString('\n')
		atEnd := errors.Is(err, io.EOF)
		if whole := err == nil || atEnd && !running && line != ""; whole && n > f.seen {
			f.seen, line = n, strings.TrimRight(line, "\r\n")
			if f.onLine != nil && f.onLine(line) {
				timelimit.Progress(ctx)
			} else {
				f.lines = append(f.lines, line)
			}
		}
		if atEnd {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// tail leaves out lines of JSON, which are for a program to read.
func (f *follower) tail() []string {
	words := sets.Where(f.lines, func(line string) bool { return line != "" && !strings.HasPrefix(line, "{") })
	return words[max(0, len(words)-tailLength):]
}

func (f *follower) failed(failure Failure) error {
	failure.Job, failure.Tail = f.job, f.tail()
	details := failure.Tail
	if message := strings.TrimSpace(failure.Message); message != "" {
		details = sets.Union(slices.Concat(details, strings.Split(message, "\n")))
	}
	hint := "it is safe to run the command again"
	if failure.Reason == "OOMKilled" {
		hint = "it ran out of memory: free some on the node, and run the command again"
	}
	return report.Errorf(report.Failed, "%w", &failure).WithDetails(details...).WithHint("%s", hint)
}
