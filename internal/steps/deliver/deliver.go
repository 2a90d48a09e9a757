// Package deliver sees a change through to the Pods that use it. Flux applies
// a Secret and stops there: it does not say that it skipped one, and it restarts
// nothing that has read the old value.
//
// Plan finds what a commit touches and refuses what could not arrive. Finish,
// after the push, waits for just that, reads it back and restarts its readers.
// Neither keeps any state, so the next run finishes one that was interrupted.
package deliver

import (
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/wait"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Request is what a command is about to commit.
type Request struct {
	Before, After *tree.Tree
	// Secrets have to arrive even if git had their values before. Without Keys,
	// all of their keys do.
	Secrets []report.Ref
	Keys    []string
	// Waits says that Finish will be called, and Restart that it may restart Pods.
	Waits, Restart bool
	Events         report.Sink
}

// Delivery is a change on its way.
type Delivery struct {
	Request
	reach
	cluster *kube.Client
	// flux holds the cluster's Kustomizations, HelmReleases and GitRepositories.
	flux map[report.Ref]*unstructured.Unstructured
	// drifted are the Kustomizations with a Secret that is right in git and wrong in the cluster.
	drifted []report.Ref
	// outdated are the Pods that were running when the cluster still had the old value, by Secret.
	outdated map[report.Ref][]string
}

// Plan writes nothing. Its refusals come with a Delivery, so that a dry run can go on.
func Plan(ctx context.Context, cluster *kube.Client, request Request) (*Delivery, error) {
	d := &Delivery{Request: request, cluster: cluster, flux: map[report.Ref]*unstructured.Unstructured{}, outdated: map[report.Ref][]string{}}
	for kind, apiVersion := range map[string]string{flux.Kustomization: flux.KustomizeAPI, flux.HelmRelease: flux.HelmAPI, flux.GitRepository: flux.SourceAPI} {
		objects, err := cluster.List(ctx, apiVersion, kind, "")
		if err != nil {
			return d, err
		}
		for _, object := range objects {
			d.flux[kube.RefOf(object)] = object
		}
	}
	d.reach = trace(request, d.flux)
	return d, d.guard(ctx)
}

// Finish returns nil once the change is applied, the Secrets hold git's values,
// and the workloads that it touched or that read it run with them. It adds to
// options what has to be waited for, and returns the restarts that it made.
func (d *Delivery) Finish(ctx plan.WriteContext, options ready.Options, wait func(ready.Options) error) ([]report.Change, error) {
	whole := slices.Concat(options.Whole, d.whole)
	options.Whole, options.Reapply = nil, d.drifted
	options.Also = slices.Concat(options.Also, d.appliers, d.opaque)
	options.Touched = slices.AppendSeq(options.Touched, maps.Keys(d.inputs))
	if len(d.inputs) == 0 {
		options.Whole = whole
		return nil, wait(options)
	}

	err := wait(options)
	if err == nil {
		err = d.readBack(ctx)
	}
	var restarts []report.Change
	// One user of a variable that fails is no reason to leave the others on the old value.
	if d.Restart && ctx.Err() == nil {
		readers, made, restartErr := d.restart(ctx)
		whole, restarts, err = append(whole, readers...), made, errors.Join(err, restartErr)
	}
	if err != nil {
		return restarts, err
	}
	options.Whole, options.Reapply = whole, nil
	if err = wait(options); err != nil || !d.Restart {
		return restarts, err
	}
	return restarts, d.verifyPods(ctx)
}

// readBack compares the Secrets with git's. A Kustomization whose health checks
// hang answers no request, so its objects are watched for in place of the answer.
func (d *Delivery) readBack(ctx context.Context) error {
	var errs []error
	for _, touched := range d.objects {
		object := touched.Object
		if touched.skipped || len(object.Owner.Problems) > 0 && object.Substituted { // git's value is then not known
			continue
		}
		err := d.cluster.Await(ctx, flux.KustomizeAPI, object.Owner.Ref, func(owner *unstructured.Unstructured) (bool, error) {
			requested := nested.Text(owner, "metadata", "annotations", "reconcile.fluxcd.io/requestedAt")
			if requested == "" || requested == nested.Text(owner, "status", "lastHandledReconcileAt") {
				return true, nil
			}
			difference, err := d.cluster.Diff(ctx, object.Unstructured)
			return err == nil && difference == nil, nil
		})
		if err != nil {
			return report.Errorf(report.NotReady, "%s has not applied the change to %s: %w", object.Owner.Ref, object.Ref(), err).
				WithHint("see what it is busy with in `pilotlight status`, and run the command again")
		}
		if !object.Is("", flux.Secret) {
			continue
		}
		live, err := d.cluster.Get(ctx, "v1", object.Ref())
		if err == nil && differs(object, live, d.inputs[object.Ref()]) {
			err = report.Errorf(report.NotReady, "%s does not hold git's value, although %s has applied the branch", object.Ref(), object.Owner.Ref).
				WithDetails("file: " + object.File).
				WithHint("look for spec.ignore in that Kustomization, a source that is pinned to a tag or commit, or something else that writes the Secret")
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Goal is what a command that changes one thing is judged by, besides the
// objects that its commit changes. The step that edits fills it in.
type Goal struct {
	// Awaited have to be ready, once Flux has applied the head.
	Awaited []report.Ref
	// Secrets have to hold git's values in the cluster, even if git held them before this run.
	Secrets []report.Ref
	// Keys are those of the Secrets that the command sets. If it names none, all count.
	Keys []string
}

// Step waits for the goal. With restart, it restarts the Pods that have read a Secret's old value.
func Step(goal *Goal, restart bool, outcome *wait.Outcome) pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		waits := s.Wait != pipeline.WaitNone && s.Wait != pipeline.WaitFlux
		delivery, err := Plan(ctx, s.Cluster, Request{
			Before: s.Before(), After: s.Tree(), Secrets: goal.Secrets, Keys: goal.Keys, Waits: waits, Restart: restart, Events: s.Sink,
		})
		if !waits {
			return outcome.Plan(s, ready.Flux), err
		}
		var last plan.Plan
		last = outcome.PlanWith(s, func(ctx plan.WriteContext) (err error) {
			last[0].Writes, err = delivery.Finish(ctx, goal.options(s), func(options ready.Options) error { return outcome.Await(ctx, s, options) })
			return err
		})
		return last, err
	}}
}

// options count an awaited add-on or HelmRelease with all that it runs, optional
// or not. Another Kustomization may hold unrelated apps.
func (g *Goal) options(s *pipeline.Snapshot) ready.Options {
	options := wait.Options(s, ready.Change)
	options.Instance = false
	for _, ref := range g.Awaited {
		k := s.Tree().Find(flux.KustomizeGroup, flux.Kustomization, ref.Namespace, ref.Name)
		if ref.Kind != flux.Kustomization || k != nil && k.GetLabels()[manifests.AddonLabel] != "" {
			options.Whole, options.RequireOptional = append(options.Whole, ref), true
		} else {
			options.Also = append(options.Also, ref)
		}
	}
	return options
}
