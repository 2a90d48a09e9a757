package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Flux is the installation that a cluster has, or is about to get.
type Flux struct {
	Namespace string
	// Version is the one that is to run, and Installed the one that does, if any.
	Version, Installed string
	// Pod is the one that has to start first: the operator's, if there is one.
	Pod corev1.PodSpec
	// Needs64Bit says that Pod's image is the operator's own.
	Needs64Bit bool
	// CanWait says that no such pod has to start now: one has a node already, or
	// nobody waits for it.
	CanWait bool
	// BringsNetwork says that git has a network plug-in, which `up` installs first.
	BringsNetwork bool

	// nodes, if set, shares one listing with the other steps of a run.
	nodes func() ([]*unstructured.Unstructured, error)
}

// cluster is one examination. What several rules need is read once, when the
// first of them asks.
type cluster struct {
	ctx         context.Context
	client      *kube.Client
	flux        Flux
	nodes       func() ([]corev1.Node, error)
	namespaces  func() ([]corev1.Namespace, error)
	deployments func() ([]appsv1.Deployment, error)
}

func newCluster(ctx context.Context, client *kube.Client, flux Flux) *cluster {
	c := &cluster{ctx: ctx, client: client, flux: flux}
	c.nodes = sync.OnceValues(func() ([]corev1.Node, error) {
		if flux.nodes != nil {
			return asTyped[corev1.Node](flux.nodes())
		}
		return list[corev1.Node](c, "v1", "Node")
	})
	c.namespaces = sync.OnceValues(func() ([]corev1.Namespace, error) { return list[corev1.Namespace](c, "v1", "Namespace") })
	c.deployments = sync.OnceValues(func() ([]appsv1.Deployment, error) { return list[appsv1.Deployment](c, "apps/v1", "Deployment") })
	return c
}

// checkCluster runs the rules that ask the API server.
func checkCluster(ctx context.Context, client *kube.Client, flux Flux) []Outcome {
	return run(newCluster(ctx, client, flux), clusterRules)
}

// Preflight runs the few rules that `up` has time for. An error among its
// findings is one that neither waiting nor `up` can mend.
func Preflight(ctx context.Context, client *kube.Client, flux Flux) []Outcome {
	outcomes := run(newCluster(ctx, client, flux), preflightRules)
	// A Pi that has just started is about to turn Ready and to set its clock, and
	// a kubelet under pressure makes room by itself.
	passing := []string{nodeReady.name, nodePressure.name, clock.name}
	for _, outcome := range outcomes {
		for i, finding := range outcome.Findings {
			if finding.Severity == report.SeverityError && slices.Contains(passing, outcome.Rule) {
				outcome.Findings[i].Severity = report.SeverityWarning
			}
		}
	}
	return outcomes
}

// list reads the objects of a kind in all namespaces.
func list[T any](c *cluster, apiVersion, kind string) ([]T, error) {
	return asTyped[T](c.client.List(c.ctx, apiVersion, kind, ""))
}

func asTyped[T any](objects []*unstructured.Unstructured, err error) ([]T, error) {
	typed := make([]T, len(objects))
	for i := range objects {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(objects[i].Object, &typed[i]); err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", kube.RefOf(objects[i]), err)
		}
	}
	return typed, err
}
