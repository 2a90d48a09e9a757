package lab

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/pilotlight-sh/pilotlight/internal/lab/podrunner"
	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
)

// patience bounds every wait. It is long because labs share few cores.
const patience = 5 * time.Minute

// controllers are those of kube-controller-manager that workloads and namespaces need.
var controllers = []string{
	"namespace", "serviceaccount", "garbage-collector", "root-ca-certificate-publisher", "clusterrole-aggregation",
	"deployment", "replicaset", "daemonset", "statefulset", "job", "cronjob", "ttl-after-finished",
	"endpointslice", "persistentvolumeclaim-protection", "persistentvolume-protection", "persistentvolume-binder",
}

// cluster is the part of a lab that a wipe replaces.
type cluster struct {
	rig *rig
	credentials
	apiAddr, etcdAddr, etcdPeerAddr string
	client                          *http.Client
	runnerLog                       *slog.Logger
	complained                      sync.Once

	etcd, apiServer, controllerManager *process.Process
	pods                               *podrunner.Runner
}

func (r *rig) prepareCluster() error {
	c := &cluster{rig: r}
	r.cluster = c
	logger, err := r.logger("pod-runner")
	if err != nil {
		return err
	}
	c.runnerLog = slog.New(slog.NewTextHandler(logger.Writer(), nil))
	for _, addr := range []*string{&c.apiAddr, &c.etcdAddr, &c.etcdPeerAddr} {
		if *addr, err = r.host.Reserve(); err != nil {
			return err
		}
	}
	if err := errors.Join(c.writeCredentials(), os.WriteFile(r.path("audit-policy.yaml"), []byte(auditPolicy), 0o600)); err != nil {
		return err
	}
	r.closers = append(r.closers, c.stop)
	c.client, err = rest.HTTPClientFor(c.restConfig(c.node))
	return err
}

func (c *cluster) start(ctx context.Context, nodes ...podrunner.Node) error {
	for _, step := range []func(context.Context) error{c.startEtcd, c.startAPIServer, c.startPodRunner, c.startControllerManager} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	for _, node := range nodes {
		if err := c.pods.AddNode(ctx, node); err != nil {
			return err
		}
	}
	return nil
}

// stop kills outright: without etcd, the API server's graceful stop hangs for minutes.
func (c *cluster) stop() {
	if c.pods != nil {
		c.pods.Stop()
	}
	c.controllerManager.Kill()
	c.apiServer.Kill()
	c.etcd.Kill()
}

// remove leaves no cluster. What its pods have written on hosts stays.
func (c *cluster) remove() error {
	c.stop()
	c.pods = nil
	return os.RemoveAll(c.rig.path("cluster"))
}

func (c *cluster) wipe(ctx context.Context) error {
	var nodes []podrunner.Node
	if c.pods != nil {
		nodes = c.pods.Nodes()
	}
	if err := errors.Join(c.remove(), removeVolumes(nodes)); err != nil {
		return err
	}
	return c.start(ctx, c.ownNode())
}

func (c *cluster) startEtcd(ctx context.Context) (err error) {
	client, peer := "http://"+c.etcdAddr, "http://"+c.etcdPeerAddr
	c.etcd, err = c.launch(ctx, "etcd", client+"/health",
		"--data-dir="+c.rig.path("cluster", "etcd"),
		"--listen-client-urls="+client, "--advertise-client-urls="+client,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
		"--unsafe-no-fsync", "--log-level=error")
	return err
}

func (c *cluster) startAPIServer(ctx context.Context) (err error) {
	ip, port, err := net.SplitHostPort(c.apiAddr)
	if err != nil {
		return err
	}
	key := c.rig.path("pki", "server.key")
	c.apiServer, err = c.launch(ctx, "kube-apiserver", "https://"+c.apiAddr+"/readyz",
		"--etcd-servers=http://"+c.etcdAddr,
		"--bind-address="+ip, "--secure-port="+port,
		"--tls-cert-file="+c.rig.path("pki", "server.crt"), "--tls-private-key-file="+key,
		"--token-auth-file="+c.rig.path("pki", "tokens.csv"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file="+key, "--service-account-signing-key-file="+key,
		// No Service may lead off the machine.
		"--service-cluster-ip-range=127.43.0.0/16", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		// No node controller runs to lift the taint that this plugin gives a new Node.
		"--disable-admission-plugins=TaintNodesByCondition",
		"--kubelet-preferred-address-types=InternalIP", "--allow-privileged", "--enable-priority-and-fairness=false", "--profiling=false",
		"--audit-policy-file="+c.rig.path("audit-policy.yaml"), "--audit-log-path="+c.rig.path("audit.log"), "--audit-log-maxsize=0")
	return err
}

// startControllerManager waits for the default service account, without which no pod is admitted.
func (c *cluster) startControllerManager(ctx context.Context) (err error) {
	c.controllerManager, err = c.launch(ctx, "kube-controller-manager",
		"https://"+c.apiAddr+"/api/v1/namespaces/default/serviceaccounts/default",
		"--kubeconfig="+c.rig.path("pki", "manager.kubeconfig"), "--root-ca-file="+c.rig.path("pki", "ca.crt"),
		"--controllers="+strings.Join(controllers, "-controller,")+"-controller",
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400")
	return err
}

func (c *cluster) startPodRunner(ctx context.Context) (err error) {
	c.pods, err = podrunner.Start(ctx, podrunner.Config{
		API:           c.restConfig(c.node),
		Kubeconfig:    func(token, namespace string) []byte { return c.kubeconfig(c.apiAddr, token, namespace) },
		Program:       c.rig.programs.ofPod,
		CA:            c.ca,
		Provisioner:   buildProvisioner,
		Runtime:       buildRuntime,
		Complain:      c.complain,
		TrustedCAs:    c.rig.path("public-ca.crt"),
		NAS:           c.rig.NAS,
		FluxManifests: c.rig.programs.fluxManifests(),
		Env:           c.env(),
		Dir:           c.rig.path("cluster", "pods"),
		LogDir:        c.rig.path("logs"),
		Host:          c.rig.host,
		Log:           c.runnerLog,
		ExitCode:      c.runScript,
		NoNetwork:     c.rig.noNetwork,
	})
	return err
}

// complain says once, where it is seen at once, why a pod will never start.
func (c *cluster) complain(err error) {
	c.complained.Do(func() { fmt.Fprintln(os.Stderr, "lab:", err) })
}

// env trades memory for less garbage collection, since cores are what labs run short of.
func (c *cluster) env() []string { return append(c.rig.networkEnv(), "GOGC=400") }

// launch starts a program and waits until readyURL answers 200.
func (c *cluster) launch(ctx context.Context, name, readyURL string, args ...string) (*process.Process, error) {
	cmd := exec.Command(c.rig.programs.path(name), args...)
	cmd.Dir, cmd.Env = c.rig.Dir, c.env()
	logFile := c.rig.path("logs", name+".log")
	running, err := process.StartLogged(cmd, logFile)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("not ready after %s", patience))
	defer cancel()
	for !c.answers(ctx, readyURL) {
		select {
		case <-running.Done():
			return nil, fmt.Errorf("%s exited with status %d:\n%s", name, running.ExitCode(), tail(logFile))
		case <-ctx.Done():
			running.Kill()
			return nil, fmt.Errorf("%s: %w:\n%s", name, context.Cause(ctx), tail(logFile))
		case <-time.After(100 * time.Millisecond):
		}
	}
	return running, nil
}

func (c *cluster) answers(ctx context.Context, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := c.client.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// tail returns the last lines of a log, each cut to a readable length.
func tail(file string) string {
	data, err := os.ReadFile(file)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	lines = lines[max(0, len(lines)-12):]
	for i, line := range lines {
		lines[i] = fmt.Sprintf("%.700s", line)
	}
	return strings.Join(lines, "\n")
}
