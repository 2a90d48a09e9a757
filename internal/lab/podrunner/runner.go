// Package podrunner stands in for the scheduler and the kubelets. A pod whose
// image is Flux's or the Flux Operator's runs as the real program, under its own
// service account. A pod with one of a few other images is real too, and runs in
// a sandbox with its volumes. Any other pod only turns Ready. Begin with Start.
package podrunner

import (
	"context"
	"crypto/tls"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

// Config says where the runner finds things and where it puts them.
type Config struct {
	// API reaches the cluster with a kubelet's and a scheduler's rights.
	API *rest.Config
	// CA issues the kubelets' certificate.
	CA *loopback.Authority
	// Kubeconfig returns a kubeconfig file for a service account's token.
	Kubeconfig func(token, namespace string) []byte
	// Program returns the path of one of the lab's programs.
	Program func(name string) string
	// Provisioner returns the path of local-path-provisioner. It is not called until there is a claim.
	Provisioner func() (string, error)
	// Runtime is not called until there is a real pod, and Complain says why none can run.
	Runtime  func() (Runtime, error)
	Complain func(error)
	// FluxManifests is what the operator's image has at /data.
	FluxManifests string
	// TrustedCAs is the file of certificates that the real images have.
	TrustedCAs string
	// Env is added to every program's environment.
	Env []string
	// Dir holds each pod's files, and LogDir its log.
	Dir, LogDir string
	// NAS is a folder that every node has mounted, under the same path.
	NAS string
	// ExitCode, if set, gives the status of a pod that runs to completion and has none of the lab's programs.
	ExitCode func(context.Context, *corev1.Pod) int
	// NoNetwork keeps the Nodes NotReady, and all but host-network pods Pending,
	// until the pod of a network plug-in runs.
	NoNetwork bool

	Host *loopback.Host
	Log  *slog.Logger
}

// Runner runs the pods of one cluster.
type Runner struct {
	Config

	api         kubernetes.Interface
	core        corev1client.CoreV1Interface
	certificate tls.Certificate
	ctx         context.Context
	stop        context.CancelFunc
	running     sync.WaitGroup
	addresses   atomic.Uint32
	hasNetwork  atomic.Bool

	// These start and restart the provisioner.
	claimed, reconfigured chan struct{}
	configuring           sync.Mutex
	configured            string

	mu    sync.Mutex
	pods  map[types.NamespacedName]*pod
	seats map[string]*seat
	boots map[string]*boot
}

// Start runs pods until Stop, on the Nodes that AddNode adds.
func Start(ctx context.Context, config Config) (*Runner, error) {
	api, err := kubernetes.NewForConfig(config.API)
	if err != nil {
		return nil, err
	}
	r := &Runner{
		Config: config, api: api, core: api.CoreV1(),
		claimed: make(chan struct{}, 1), reconfigured: make(chan struct{}, 1),
		pods: map[types.NamespacedName]*pod{}, seats: map[string]*seat{}, boots: map[string]*boot{},
	}
	r.hasNetwork.Store(!config.NoNetwork)
	cert, key, err := config.CA.Issue(config.Host.IP)
	if err != nil {
		return nil, err
	}
	if r.certificate, err = tls.X509KeyPair(cert, key); err != nil {
		return nil, err
	}
	if err := r.installLocalPath(ctx); err != nil {
		return nil, err
	}

	// The logger in the context keeps client-go off standard error.
	r.ctx, r.stop = context.WithCancel(logr.NewContextWithSlogLogger(context.WithoutCancel(ctx), r.Log))
	r.watch("pods", &corev1.Pod{}, cache.ResourceEventHandlerFuncs{
		AddFunc: func(pod any) { r.observe(pod.(*corev1.Pod)) },
		UpdateFunc: func(old, pod any) {
			// After a broken watch, a namesake's arrival looks like an update.
			if old.(*corev1.Pod).UID != pod.(*corev1.Pod).UID {
				r.forget(old)
			}
			r.observe(pod.(*corev1.Pod))
		},
		DeleteFunc: r.forget,
	})
	r.watch("persistentvolumeclaims", &corev1.PersistentVolumeClaim{}, cache.ResourceEventHandlerFuncs{AddFunc: func(any) { notify(r.claimed) }})
	r.running.Go(func() { r.provideVolumes(r.ctx) })
	return r, nil
}

func (r *Runner) watch(resource string, kind runtime.Object, handler cache.ResourceEventHandler) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(r.core.RESTClient(), resource, corev1.NamespaceAll, fields.Everything()),
		ObjectType:    kind,
		Handler:       handler,
	})
	r.running.Go(func() { informer.RunWithContext(r.ctx) })
}

// Stop kills every pod's program, as a power cut would.
func (r *Runner) Stop() {
	r.stop()
	r.running.Wait()
	for _, node := range r.Nodes() {
		if err := r.cutPower(node.Name); err != nil {
			r.Log.Warn(err.Error(), "node", node.Name)
		}
	}
}

func (r *Runner) observe(object *corev1.Pod) {
	if len(object.Spec.SchedulingGates) > 0 {
		return // The scheduler leaves it alone until its last gate is lifted.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	name := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
	p := r.pods[name]
	if p == nil {
		p = newPod(r, object)
		r.pods[name] = p
		r.running.Go(p.live)
	}
	if object.DeletionTimestamp != nil {
		p.delete(time.Duration(*object.DeletionGracePeriodSeconds) * time.Second)
	}
}

func (r *Runner) forget(object any) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	name := types.NamespacedName{Namespace: object.(*corev1.Pod).Namespace, Name: object.(*corev1.Pod).Name}
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.pods[name]; p != nil {
		p.delete(0)
		delete(r.pods, name)
	}
}

func (r *Runner) podNamed(namespace, name string) *pod {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pods[types.NamespacedName{Namespace: namespace, Name: name}]
}

// token returns a token of a service account. If it is bound to an object, it is void once that is gone.
func (r *Runner) token(ctx context.Context, namespace, account string, bound *authenticationv1.BoundObjectReference) (string, error) {
	const week = 7 * 24 * 60 * 60
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(week)), BoundObjectRef: bound}}
	granted, err := r.core.ServiceAccounts(namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return granted.Status.Token, nil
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
