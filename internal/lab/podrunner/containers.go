package podrunner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/lab/sandbox"
)

// container is one container of a real pod, through all its restarts.
type container struct {
	corev1.Container
	init bool
	env  map[string]string

	// The pod's mu guards these.
	status           corev1.ContainerStatus
	running          *sandbox.Container
	output, previous *output
}

func containersOf(spec corev1.PodSpec) (containers []*container) {
	if !hasRealImage(spec) {
		return nil
	}
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		containers = append(containers, &container{Container: c, init: i < len(spec.InitContainers), status: corev1.ContainerStatus{Name: c.Name, Image: c.Image}})
	}
	return containers
}

func (c *container) isSidecar() bool { return c.init && c.RestartPolicy != nil }

// runContainers is run for a real pod. It reports its end even when the pod is being deleted.
func (p *pod) runContainers(ctx context.Context) {
	if seconds := p.Spec.ActiveDeadlineSeconds; seconds != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(*seconds)*time.Second)
		defer cancel()
	}
	p.change(func() {
		p.phase, p.initialized = corev1.PodPending, len(p.Spec.InitContainers) == 0
		for _, c := range p.containers {
			c.status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "PodInitializing"}}
			if p.initialized {
				c.status.State.Waiting.Reason = "ContainerCreating"
			}
		}
	})

	var mains, sidecars sync.WaitGroup
	needed, dismiss := context.WithCancel(p.node.ctx)
	for _, c := range p.containers {
		if !c.init {
			mains.Go(func() { p.keep(ctx, c, p.Spec.RestartPolicy, func() {}) })
		} else if c.isSidecar() {
			started, markStarted := context.WithCancel(ctx)
			sidecars.Go(func() { p.keep(needed, c, corev1.RestartPolicyAlways, markStarted) })
			<-started.Done()
		} else if !p.initialize(ctx, c) {
			break
		}
	}
	mains.Wait()
	dismiss()
	sidecars.Wait()

	if p.node.ctx.Err() == nil {
		p.change(func() {
			p.phase = corev1.PodSucceeded
			for _, c := range p.containers {
				if ended := c.status.State.Terminated; !c.init && (ended == nil || ended.ExitCode != 0) {
					p.phase = corev1.PodFailed
				}
			}
		})
	}
}

func (p *pod) initialize(ctx context.Context, c *container) bool {
	if p.Spec.RestartPolicy == corev1.RestartPolicyNever {
		return p.keep(ctx, c, corev1.RestartPolicyNever, func() {})
	}
	return p.keep(ctx, c, corev1.RestartPolicyOnFailure, func() {})
}

// keep runs a container, again and again as the policy says, and tells whether it has succeeded.
func (p *pod) keep(ctx context.Context, c *container, policy corev1.RestartPolicy, started func()) bool {
	for backOff := time.Second; ctx.Err() == nil; backOff = min(2*backOff, 30*time.Second) {
		ended := p.attempt(ctx, c, started)
		if p.node.ctx.Err() != nil {
			return false
		}
		again := ctx.Err() == nil && (policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && ended.ExitCode != 0)
		p.change(func() {
			c.status.State = corev1.ContainerState{Terminated: ended}
			c.status.Ready = c.init && !c.isSidecar() && ended.ExitCode == 0
			if again {
				c.status.LastTerminationState, c.status.State = c.status.State, p.backingOff(c.Name, backOff)
			}
		})
		if !again {
			return ended.ExitCode == 0
		}
		sleep(ctx, backOff)
	}
	return false
}

// attempt runs a container once: until it exits, or ctx ends and it has been stopped.
func (p *pod) attempt(ctx context.Context, c *container, started func()) *corev1.ContainerStateTerminated {
	began, out := metav1.Now(), newOutput(p.logFile())
	defer out.end()
	running, err := p.startContainer(c, out)
	p.change(func() {
		if c.output != nil {
			c.status.RestartCount++
		}
		c.running, c.output, c.previous = running, out, c.output
		c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: began}}
		c.status.Ready = (!c.init || c.isSidecar()) && readinessDelayOf(c.Container) == 0
		if !c.init {
			p.phase, p.initialized = corev1.PodRunning, true
		}
	})
	started()
	if err != nil {
		return &corev1.ContainerStateTerminated{ExitCode: sandbox.StartFailed, Reason: "StartError", Message: err.Error(), StartedAt: began, FinishedAt: metav1.Now()}
	}

	ended := exited(p.await(ctx, c, running)).Terminated
	out.end()
	ended.StartedAt, ended.Message = began, p.terminationMessage(c, ended.ExitCode, out)
	return ended
}

// await returns a container's exit status. One with another image has no process: it succeeds at once, or is a server.
func (p *pod) await(ctx context.Context, c *container, running *sandbox.Container) int {
	var (
		done  <-chan struct{}
		ready <-chan time.Time
	)
	if running != nil {
		done = running.Done()
	} else if !c.isSidecar() && (c.init || p.Spec.RestartPolicy != corev1.RestartPolicyAlways) {
		return 0
	}
	if delay := readinessDelayOf(c.Container); delay > 0 {
		ready = time.After(delay)
	}
	for {
		select {
		case <-ready:
			p.change(func() { c.status.Ready = true })
		case <-done:
			return running.ExitCode()
		case <-ctx.Done():
			if running == nil {
				return 0
			}
			image, _ := imageOf(c.Container)
			p.terminate(running, image.stopSignal)
			return running.ExitCode()
		}
	}
}

// change edits the state of a real pod, and reports it.
func (p *pod) change(edit func()) {
	p.reporting.Lock()
	defer p.reporting.Unlock()
	p.mu.Lock()
	edit()
	status := corev1.PodStatus{Phase: p.phase}
	for _, c := range p.containers {
		c.status.Started = new(c.status.State.Running != nil)
		if c.init {
			status.InitContainerStatuses = append(status.InitContainerStatuses, c.status)
		} else {
			status.ContainerStatuses = append(status.ContainerStatuses, c.status)
		}
	}
	p.mu.Unlock()
	p.publish(p.node.ctx, status, p.initialized)
}

// Processes returns this machine's IDs of the processes of a pod with a real image.
func (r *Runner) Processes(namespace, name string) ([]int, error) {
	p := r.podNamed(namespace, name)
	if p == nil {
		return nil, fmt.Errorf("there is no pod %s/%s", namespace, name)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var pids []int
	for _, c := range p.containers {
		if c.running != nil {
			pids = append(pids, c.running.Processes()...)
		}
	}
	return pids, nil
}
