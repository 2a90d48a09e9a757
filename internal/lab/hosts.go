package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hosts/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/lab/podrunner"
)

// StartWithHosts is Start with blank hosts, three unless specs are given, and
// with no cluster until k3s starts on one of them. It needs root.
func StartWithHosts(t testing.TB, specs ...hosts.Spec) *Lab {
	t.Helper()
	if err := hosts.CheckMachine(); err != nil {
		t.Fatal(err)
	}
	l := start(t, &rig{noCluster: true})
	l.must(l.startHosts(t, specs))
	return l
}

// Flash makes the hosts with these numbers blank, with new host keys. With no
// number it flashes them all, and the cluster is gone. See also Hosts.Trust.
func (l *Lab) Flash(numbers ...int) {
	l.t.Helper()
	l.must(l.flash(numbers))
}

// startHosts takes no test in `lab.sh exec`.
func (r *rig) startHosts(t testing.TB, specs []hosts.Spec) (err error) {
	if len(specs) == 0 {
		specs = make([]hosts.Spec, 3)
	}
	r.Hosts, err = hosts.New(hosts.Config{
		Dir: r.path("hosts"), LogDir: r.path("logs"), Kubectl: r.programs.path("kubectl"), ControlPlane: &r.plane, T: t,
		Fail: func(err error) {
			fmt.Fprintln(os.Stderr, "lab:", err)
			r.hostsFailure.Store(&err)
		},
	}, specs...)
	if err == nil {
		r.plane.cluster = r.cluster
		r.closers = append(r.closers, r.Hosts.Stop)
	}
	return err
}

func (r *rig) flash(numbers []int) error {
	for _, number := range numbers {
		if count := len(r.Hosts.All()); number < 1 || number > count {
			return fmt.Errorf("there is no host %d: their numbers go from 1 to %d", number, count)
		}
	}
	r.Hosts.Flash(numbers...)
	if len(numbers) > 0 || len(r.Hosts.Clusters()) > 0 {
		return nil
	}
	return r.plane.remove()
}

// wipe gives the lab an empty cluster with its own Node. Hosts that had a cluster become blank.
func (r *rig) wipe(ctx context.Context) error {
	if r.Hosts != nil && len(r.Hosts.Clusters()) > 0 {
		r.Hosts.Flash()
		r.Hosts.Trust()
	}
	r.plane.mu.Lock()
	defer r.plane.mu.Unlock()
	return r.cluster.wipe(ctx)
}

// controlPlane lends the lab's cluster to the hosts' k3s.
type controlPlane struct {
	mu      sync.Mutex
	cluster *cluster
}

func (p *controlPlane) Start(ctx context.Context) (*rest.Config, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.cluster
	if err := c.remove(); err != nil {
		return nil, err
	}
	return c.restConfig(c.admin), c.start(ctx)
}

func (p *controlPlane) Stop() { _ = p.remove() } // The next Start meets the same error.

func (p *controlPlane) remove() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cluster.remove()
}

func (p *controlPlane) RunPods(node k3s.Node) (stop func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	runner := p.cluster.pods
	if runner == nil {
		return nil, errors.New("the cluster is gone")
	}
	stop = func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		// A later cluster has the same address, and may have a Node of the same name.
		if p.cluster.pods == runner {
			_ = runner.PowerOff(context.Background(), node.Name) // The Node may have been deleted.
		}
	}
	return stop, runner.AddNode(context.Background(), podrunner.Node{Name: node.Name, Root: node.Root, IP: node.IP, Version: node.Version})
}
