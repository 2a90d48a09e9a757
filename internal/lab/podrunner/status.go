package podrunner

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func (p *pod) reportPending(ctx context.Context, o *obstacle) {
	if o.reason == corev1.PodReasonUnschedulable {
		p.patch(ctx, corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
			p.condition(corev1.PodScheduled, false, o.reason, o.message),
		}})
		return
	}
	p.report(ctx, corev1.PodPending, false, corev1.ContainerState{
		Waiting: &corev1.ContainerStateWaiting{Reason: o.reason, Message: o.message},
	})
}

func (p *pod) reportRunning(ctx context.Context, ready bool) {
	running := &corev1.ContainerStateRunning{StartedAt: metav1.Now()}
	if before := p.reported.ContainerStatuses; len(before) > 0 && before[0].State.Running != nil {
		running = before[0].State.Running
	}
	p.report(ctx, corev1.PodRunning, ready, corev1.ContainerState{Running: running})
}

func (p *pod) reportExit(ctx context.Context, code int) {
	phase := corev1.PodSucceeded
	if code != 0 {
		phase = corev1.PodFailed
	}
	p.report(ctx, phase, false, exited(code))
}

func (p *pod) reportCrash(ctx context.Context, code int, backOff time.Duration) {
	p.lastExit = exited(code)
	container := p.Spec.Containers[0].Name
	p.warn(ctx, "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s_%s(%s)", container, p.Name, p.Namespace, p.UID))
	p.report(ctx, corev1.PodRunning, false, p.backingOff(container, backOff))
}

func (p *pod) backingOff(container string, backOff time.Duration) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{
		Reason:  "CrashLoopBackOff",
		Message: fmt.Sprintf("back-off %s restarting failed container=%s pod=%s_%s(%s)", backOff, container, p.Name, p.Namespace, p.UID),
	}}
}

func exited(code int) corev1.ContainerState {
	reason := "Completed"
	if code != 0 {
		reason = "Error"
	}
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: int32(code), Reason: reason, FinishedAt: metav1.Now()}}
}

func (p *pod) report(ctx context.Context, phase corev1.PodPhase, ready bool, state corev1.ContainerState) {
	status := corev1.PodStatus{Phase: phase}
	for _, c := range p.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, Ready: ready, Started: new(state.Running != nil),
			State: state, LastTerminationState: p.lastExit, RestartCount: p.restarts,
		})
	}
	p.publish(ctx, status, true)
}

// publish adds what follows from a pod's phase and its containers' states.
func (p *pod) publish(ctx context.Context, status corev1.PodStatus, initialized bool) {
	status.StartTime, status.PodIP, status.PodIPs = &p.CreationTimestamp, p.ip, []corev1.PodIP{{IP: p.ip}}
	var unready []string
	for _, c := range status.ContainerStatuses {
		if !c.Ready {
			unready = append(unready, c.Name)
		}
	}
	ready, reason, message := len(unready) == 0, "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", unready)
	if status.Phase == corev1.PodSucceeded {
		reason, message = "PodCompleted", ""
	}
	status.Conditions = []corev1.PodCondition{
		p.condition(corev1.PodInitialized, initialized, "ContainersNotInitialized", ""),
		p.condition(corev1.PodReady, ready, reason, message),
		p.condition(corev1.ContainersReady, ready, reason, message),
		p.condition(corev1.PodScheduled, true, "", ""),
	}
	p.patch(ctx, status)
}

// condition gives reason and message only when it does not hold.
func (p *pod) condition(kind corev1.PodConditionType, holds bool, reason, message string) corev1.PodCondition {
	c := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if !holds {
		c.Status, c.Reason, c.Message = corev1.ConditionFalse, reason, message
	}
	for _, before := range p.reported.Conditions {
		if before.Type == kind && before.Status == c.Status {
			c.LastTransitionTime = before.LastTransitionTime
		}
	}
	return c
}

func (p *pod) patch(ctx context.Context, status corev1.PodStatus) {
	p.reported = status
	p.write(ctx, func() error {
		// The UID keeps the patch off a later pod of the same name.
		patch, err := json.Marshal(map[string]any{"metadata": metav1.ObjectMeta{UID: p.UID}, "status": status})
		if err != nil {
			return err
		}
		_, err = p.runner.core.Pods(p.Namespace).Patch(ctx, p.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
}

func (p *pod) warn(ctx context.Context, reason, message string) {
	component := "kubelet"
	if p.Spec.NodeName == "" {
		component = "default-scheduler"
	}
	p.write(ctx, func() error {
		_, err := p.runner.core.Events(p.Namespace).Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{GenerateName: p.Name + "-"},
			InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name, UID: p.UID},
			Type:           corev1.EventTypeWarning, Reason: reason, Message: message,
			Source: corev1.EventSource{Component: component, Host: p.Spec.NodeName},
			Count:  1, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
		}, metav1.CreateOptions{})
		return err
	})
}

// write repeats a request for as long as the API server is away.
func (p *pod) write(ctx context.Context, request func() error) {
	for ctx.Err() == nil {
		err := request()
		if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			return
		}
		p.log(err)
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
			return
		}
		sleep(ctx, time.Second)
	}
}
