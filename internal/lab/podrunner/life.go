package podrunner

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// live takes the pod from the scheduler through each boot of its node, until it is deleted.
func (p *pod) live() {
	if p.overcome(p.alive, p.awaitNetwork, p.schedule) {
		for p.overcome(p.alive, p.enterNode) && p.runUntilCut() {
			p.restarts++
			p.reportUnready(p.alive)
		}
	}
	<-p.alive.Done()
	p.remove(p.runner.ctx)
}

// enterNode waits for the pod's machine to run. A Node that a test has made by hand always does, but has no sandbox.
func (p *pod) enterNode(context.Context) error {
	p.runner.mu.Lock()
	defer p.runner.mu.Unlock()
	b := p.runner.boots[p.Spec.NodeName]
	if b == nil && !p.isReal() {
		b = &boot{ctx: p.runner.ctx}
	}
	if b == nil || b.ctx.Err() != nil {
		return errNotYet
	}
	b.pods.Add(1)
	p.node = b
	return nil
}

// runUntilCut tells whether the pod lost its power before it had finished.
func (p *pod) runUntilCut() bool {
	defer p.node.pods.Done()
	ctx, cancel := context.WithCancel(p.alive)
	defer cancel()
	defer context.AfterFunc(p.node.ctx, cancel)()

	if p.Spec.RestartPolicy == corev1.RestartPolicyNever && p.reported.Phase == corev1.PodRunning {
		p.reportExit(ctx, 255) // What containerd says of a container that it has lost.
	} else {
		p.run(ctx)
	}
	<-ctx.Done()
	return p.alive.Err() == nil && p.reported.Phase != corev1.PodSucceeded && p.reported.Phase != corev1.PodFailed
}

// delete ends the pod, whose processes are killed if they outlast the grace period.
func (p *pod) delete(grace time.Duration) {
	p.end()
	if grace == 0 {
		p.force()
	} else {
		time.AfterFunc(grace, p.force)
	}
}

// stoppable is a program or a container.
type stoppable interface {
	Signal(syscall.Signal)
	Done() <-chan struct{}
	Kill()
}

// terminate gives the pod's grace period to stop. The signal is SIGTERM unless another is given.
func (p *pod) terminate(running stoppable, signal syscall.Signal) {
	// A deletion brings a grace period of its own.
	var expired <-chan time.Time
	if p.alive.Err() == nil {
		expired = time.After(time.Duration(*p.Spec.TerminationGracePeriodSeconds) * time.Second)
	}
	if p.node.ctx.Err() == nil && p.forced.Err() == nil {
		running.Signal(cmp.Or(signal, syscall.SIGTERM))
	}
	select {
	case <-running.Done():
	case <-p.node.ctx.Done():
	case <-p.forced.Done():
	case <-expired:
	}
	running.Kill()
}

// remove lets the API server finish deleting the pod, now that nothing of it runs.
func (p *pod) remove(ctx context.Context) {
	err := os.RemoveAll(p.dir)
	if p.sandbox != nil {
		err = errors.Join(err, os.RemoveAll(p.kubeletDir()))
	}
	if err != nil {
		p.log(err)
	}
	// Without power, no kubelet says so.
	for b := p.runner.bootOf(p.Spec.NodeName); b != nil && b.ctx.Err() != nil; b = p.runner.bootOf(p.Spec.NodeName) {
		if p.runner.podNamed(p.Namespace, p.Name) != p || !sleep(ctx, 200*time.Millisecond) {
			return
		}
	}
	p.write(ctx, func() error { return p.runner.deletePod(ctx, p.Pod) })
}

func (r *Runner) deletePod(ctx context.Context, object *corev1.Pod) error {
	return r.core.Pods(object.Namespace).Delete(ctx, object.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(object.UID)),
	})
}

// reportUnready does what the node controller does for a pod whose node is silent.
func (p *pod) reportUnready(ctx context.Context) {
	status := p.reported
	if i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }); i >= 0 {
		status = *status.DeepCopy()
		status.Conditions[i] = p.condition(corev1.PodReady, false, "", "")
		for i := range status.ContainerStatuses {
			status.ContainerStatuses[i].Ready = false
		}
		p.patch(ctx, status)
	}
}
