package podrunner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// pod is the life of one Pod. Its first container stands for all of them.
type pod struct {
	*corev1.Pod
	runner *Runner
	// powerCut is closed when the runner stops.
	powerCut <-chan struct{}

	dir, ip  string
	env      map[string]string
	restarts int32
	lastExit corev1.ContainerState
	reported corev1.PodStatus
}

// obstacle keeps a pod Pending, in the words that a real node would use.
type obstacle struct {
	reason, message           string
	eventReason, eventMessage string
}

func (o *obstacle) Error() string { return o.message }

func newPod(r *Runner, object *corev1.Pod, powerCut <-chan struct{}) *pod {
	n := r.addresses.Add(1)
	return &pod{
		Pod: object.DeepCopy(), runner: r, powerCut: powerCut,
		dir: filepath.Join(r.Dir, string(object.UID)),
		// For show, in EndpointSlices, which refuse loopback. Nothing dials it.
		ip: fmt.Sprintf("10.42.%d.%d", n/250, 1+n%250),
	}
}

// run takes the pod as far as it can go, and returns when it has finished or ctx ends.
func (p *pod) run(ctx context.Context) {
	for _, step := range []func(context.Context) error{p.awaitNetwork, p.schedule, p.mountVolumes, p.pullImages, p.resolveEnv} {
		if !p.overcome(ctx, step) {
			return
		}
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

// overcome repeats step until it succeeds, showing on the pod what is in its way.
func (p *pod) overcome(ctx context.Context, step func(context.Context) error) bool {
	var shown obstacle
	for {
		err := step(ctx)
		var o *obstacle
		switch {
		case err == nil:
			return true
		case !errors.As(err, &o):
			p.log(err)
		case *o != shown:
			shown = *o
			p.warn(ctx, o.eventReason, o.eventMessage)
			p.reportPending(ctx, o)
		}
		if !sleep(ctx, time.Second) {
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

func (p *pod) readinessDelay() time.Duration {
	var seconds int32
	for _, c := range p.Spec.Containers {
		if c.ReadinessProbe != nil {
			seconds = max(seconds, c.ReadinessProbe.InitialDelaySeconds)
		}
	}
	return time.Duration(seconds) * time.Second
}

// pullImages finds every image but those tagged "missing".
func (p *pod) pullImages(context.Context) error {
	for _, c := range p.Spec.Containers {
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

// splitImage returns the last element of an image's name, and its tag.
func splitImage(image string) (name, tag string) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ = strings.Cut(path.Base(image), ":")
	return name, tag
}

// remove lets the API server finish deleting the pod, now that nothing of it runs.
func (p *pod) remove(ctx context.Context) {
	if err := os.RemoveAll(p.dir); err != nil {
		p.log(err)
	}
	p.write(ctx, func() error {
		return p.runner.core.Pods(p.Namespace).Delete(ctx, p.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(p.UID)),
		})
	})
}

func (p *pod) log(err error) {
	p.runner.Log.Warn(err.Error(), "pod", p.Namespace+"/"+p.Name)
}
