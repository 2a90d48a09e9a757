// Package podrunner stands in for the scheduler and the kubelet. A pod whose
// image is Flux's or the Flux Operator's runs as the real program, under its own
// service account; any other pod only turns Ready. Begin with Start.
package podrunner

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

// Config says where the runner finds things and where it puts them.
type Config struct {
	// API reaches the cluster with a kubelet's and a scheduler's rights.
	API *rest.Config
	// Kubeconfig returns a kubeconfig file for a service account's token.
	Kubeconfig func(token, namespace string) []byte
	// Program returns the path of one of the lab's programs.
	Program func(name string) string
	// FluxManifests is what the operator's image has at /data.
	FluxManifests string
	// Env is added to every program's environment.
	Env []string
	// Dir holds each pod's files, and LogDir its log.
	Dir, LogDir string
	// ExitCode, if set, gives the status of a pod that runs to completion and has none of the lab's programs.
	ExitCode func(context.Context, *corev1.Pod) int
	// NoNetwork keeps the Node NotReady, and all but host-network pods Pending,
	// until the pod of a network plug-in runs.
	NoNetwork bool

	Host *loopback.Host
	Log  *slog.Logger
}

// Runner runs the pods of one cluster.
type Runner struct {
	Config

	core       corev1client.CoreV1Interface
	stop       context.CancelFunc
	running    sync.WaitGroup
	addresses  atomic.Uint32
	hasNetwork atomic.Bool
	// pods belongs to the informer's goroutine.
	pods map[types.UID]context.CancelFunc

	mu    sync.Mutex
	seats map[string]*seat
}

// Start registers a Node and runs pods until Stop.
func Start(ctx context.Context, config Config) (*Runner, error) {
	core, err := corev1client.NewForConfig(config.API)
	if err != nil {
		return nil, err
	}
	r := &Runner{Config: config, core: core, pods: map[types.UID]context.CancelFunc{}, seats: map[string]*seat{}}
	r.hasNetwork.Store(!config.NoNetwork)
	if err := r.registerNode(ctx); err != nil {
		return nil, err
	}

	// The logger in the context keeps client-go off standard error.
	ctx, r.stop = context.WithCancel(logr.NewContextWithSlogLogger(context.WithoutCancel(ctx), r.Log))
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(core.RESTClient(), "pods", corev1.NamespaceAll, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(pod any) { r.observe(ctx, pod.(*corev1.Pod)) },
			UpdateFunc: func(old, pod any) {
				// After a broken watch, a namesake's arrival looks like an update.
				if old.(*corev1.Pod).UID != pod.(*corev1.Pod).UID {
					r.forget(old)
				}
				r.observe(ctx, pod.(*corev1.Pod))
			},
			DeleteFunc: r.forget,
		},
	})
	r.running.Go(func() { informer.RunWithContext(ctx) })
	return r, nil
}

// Stop kills every pod's program, as a power cut would.
func (r *Runner) Stop() {
	r.stop()
	r.running.Wait()
}

func (r *Runner) observe(ctx context.Context, object *corev1.Pod) {
	if len(object.Spec.SchedulingGates) > 0 {
		return // The scheduler leaves it alone until its last gate is lifted.
	}
	if r.pods[object.UID] == nil {
		alive, end := context.WithCancel(ctx)
		r.pods[object.UID] = end
		p := newPod(r, object, ctx.Done())
		r.running.Go(func() {
			p.run(alive)
			<-alive.Done()
			p.remove(ctx)
		})
	}
	if object.DeletionTimestamp != nil {
		r.pods[object.UID]()
	}
}

func (r *Runner) forget(object any) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	uid := object.(*corev1.Pod).UID
	if end := r.pods[uid]; end != nil {
		end()
		delete(r.pods, uid)
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
