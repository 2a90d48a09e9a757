package podrunner

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/lab/sandbox"
)

// pod is the life of one Pod. Unless it is real, its first container stands for all of them.
type pod struct {
	*corev1.Pod
	runner *Runner
	node   *boot
	// alive ends when the pod is deleted, and forced when its grace period is over.
	alive, forced context.Context
	end, force    context.CancelFunc

	dir, ip  string
	env      map[string]string
	restarts int32
	lastExit corev1.ContainerState
	reported corev1.PodStatus

	// The rest is for a real pod.
	containers []*container
	runtime    Runtime
	sandbox    *sandbox.Node
	volumes    map[string]volume
	// reporting keeps the reports of its containers in order. It guards reported, phase and initialized.
	reporting, mu sync.Mutex
	phase         corev1.PodPhase
	initialized   bool
}

// errNotYet keeps a pod Pending, with nothing to show for it.
var errNotYet = errors.New("not yet")

// obstacle keeps a pod Pending, in the words that a real node would use.
type obstacle struct {
	reason, message           string
	eventReason, eventMessage string
}

func (o *obstacle) Error() string { return o.message }

func newPod(r *Runner, object *corev1.Pod) *pod {
	n := r.addresses.Add(1)
	p := &pod{
		Pod: object.DeepCopy(), runner: r, containers: containersOf(object.Spec),
		dir: filepath.Join(r.Dir, string(object.UID)),
		// For show, in EndpointSlices, which refuse loopback. Nothing dials it.
		ip: fmt.Sprintf("10.42.%d.%d", n/250, 1+n%250),
	}
	p.alive, p.end = context.WithCancel(r.ctx)
	p.forced, p.force = context.WithCancel(r.ctx)
	return p
}

// run takes the pod as far as it can go, and returns when it has finished or ctx ends.
func (p *pod) run(ctx context.Context) {
	if p.isReal() {
		if p.overcome(ctx, p.openSandbox, p.setUpVolumes, p.pullImages, p.configureContainers) {
			p.runContainers(ctx)
		} else if p.node.ctx.Err() == nil {
			p.reportExit(p.node.ctx, 137) // A Job may wait for a deleted pod to fail.
		}
		return
	}
	if !p.overcome(ctx, p.mountVolumes, p.pullImages, p.resolveEnv) {
		return
	}
	image, tag := splitImage(p.Spec.Containers[0].Image)
	if tag == "crash" {
		p.crash(ctx)
		return
	}
	if program, ok := programs[image]; ok {
		p.supervise(ctx, program)
		return
	}
	if p.Spec.RestartPolicy != corev1.RestartPolicyAlways {
		code := 0
		if p.runner.ExitCode != nil {
			code = p.runner.ExitCode(ctx, p.Pod)
		}
		p.reportExit(ctx, code)
		return
	}
	if p.overcome(ctx, p.bringNetwork) {
		p.pretend(ctx)
	}
}

// overcome takes the steps in turn, and tells whether it got through before ctx ended.
func (p *pod) overcome(ctx context.Context, steps ...func(context.Context) error) bool {
	for _, step := range steps {
		if !p.repeat(ctx, step) {
			return false
		}
	}
	return true
}

// repeat tries step until it succeeds, showing on the pod what is in its way.
func (p *pod) repeat(ctx context.Context, step func(context.Context) error) bool {
	var shown obstacle
	for pause := 100 * time.Millisecond; ; pause = min(pause+pause/4, time.Second) {
		err := step(ctx)
		var o *obstacle
		switch {
		case err == nil:
			return true
		case errors.Is(err, errNotYet):
		case !errors.As(err, &o):
			p.log(err)
		case *o != shown:
			shown = *o
			p.warn(ctx, o.eventReason, o.eventMessage)
			p.reportPending(ctx, o)
		}
		if !sleep(ctx, pause) {
			return false
		}
	}
}

// crash plays a program that fails as soon as it starts.
func (p *pod) crash(ctx context.Context) {
	if p.Spec.RestartPolicy == corev1.RestartPolicyNever {
		p.reportExit(ctx, 1)
		return
	}
	p.reportRunning(ctx, p.readinessDelay() == 0)
	if sleep(ctx, time.Second) {
		p.restarts++
		p.reportCrash(ctx, 1, 10*time.Second)
	}
}

// pretend turns Ready when the readiness probe first would, with nothing running.
func (p *pod) pretend(ctx context.Context) {
	if delay := p.readinessDelay(); delay > 0 {
		p.reportRunning(ctx, false)
		if !sleep(ctx, delay) {
			return
		}
	}
	p.reportRunning(ctx, true)
}

func (p *pod) readinessDelay() (delay time.Duration) {
	for _, c := range p.Spec.Containers {
		delay = max(delay, readinessDelayOf(c))
	}
	return delay
}

func readinessDelayOf(c corev1.Container) time.Duration {
	if c.ReadinessProbe == nil {
		return 0
	}
	return time.Duration(c.ReadinessProbe.InitialDelaySeconds) * time.Second
}

// pullImages finds every image but those tagged "missing".
func (p *pod) pullImages(context.Context) error {
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if _, tag := splitImage(c.Image); tag == "missing" {
			cause := fmt.Sprintf("rpc error: code = NotFound desc = failed to pull and unpack image %[1]q: failed to resolve reference %[1]q: %[1]s: not found", c.Image)
			return &obstacle{
				reason: "ImagePullBackOff", message: fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %s", c.Image, cause),
				eventReason: "Failed", eventMessage: fmt.Sprintf("Failed to pull image %q: %s", c.Image, cause),
			}
		}
	}
	return nil
}

func (p *pod) log(err error) {
	p.runner.Log.Warn(err.Error(), "pod", p.Namespace+"/"+p.Name)
}
