package bootstrap

import (
	"context"
	"errors"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/deliver"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// AmendOptions are common to the commands that change the definition of a
// cluster which is up.
type AmendOptions struct {
	RunOptions
	Cluster    ClusterOptions
	Repository RepositoryOptions
	Keys       KeyOptions
	// AddonsDir defaults to the folder addons under the path.
	AddonsDir string
	// Update commits the options that disagree with git, in place of refusing them.
	Update bool
	// NoRestart leaves running the Pods that have read a Secret's old value.
	NoRestart bool
	Wait      Wait
}

func (o AmendOptions) upOptions() UpOptions {
	return UpOptions{
		RunOptions: o.RunOptions, Cluster: o.Cluster, Repository: o.Repository, Keys: o.Keys,
		AddonsDir: o.AddonsDir, Update: o.Update, Wait: o.Wait, noRestart: o.NoRestart,
	}
}

// amendment is what a command's edits need besides the commit.
type amendment struct {
	// before and after are changes on either side of the push.
	before, after plan.Plan
	// awaited are the objects that have to be ready, once Flux has applied the head.
	awaited []report.Ref
	// secrets have to hold git's values in the cluster, even if git held them before this run.
	secrets []report.Ref
	// keys are those of the secrets that the command sets. If it names none, all count.
	keys []string
}

// amend runs a command that edits u.draft. It gets Up's guards, Lease, dry run
// and replay after a lost push, so edit may be called more than once.
func amend(ctx context.Context, opts UpOptions, edit func(context.Context, *up) (amendment, error)) (Result, error) {
	var made amendment
	var delivery *deliver.Delivery
	waits := opts.Wait != WaitNone && opts.Wait != WaitFlux
	return execute(ctx, opts, job{
		plan: func(u *up, ctx context.Context) (plan.Plan, error) {
			if err := errors.Join(u.guardTarget(ctx), u.guardIsUp(), u.guardCiphertext(ctx)); err != nil {
				return nil, err
			}
			var err error
			if made, err = edit(ctx, u); err != nil && !errors.Is(err, errKeyRefused) {
				return nil, err
			}
			changes, refusals := u.planAmendment(ctx, made)
			delivery, err = deliver.Plan(ctx, u.cluster, deliver.Request{
				Before: u.draft.Before(), After: u.draft.Tree(), Secrets: made.secrets, Keys: made.keys,
				Waits: waits, Restart: !opts.noRestart, Events: u.events,
			})
			return changes, errors.Join(refusals, err)
		},
		wait: func(u *up, ctx context.Context) error {
			if !waits {
				return u.wait(ctx)
			}
			restarts, err := delivery.Finish(ctx, u.amendmentOptions(made), func(options ready.Options) error { return u.await(ctx, options) })
			u.run.result.Changes, u.run.result.Ready = append(u.run.result.Changes, restarts...), err == nil
			return err
		},
	})
}

// amendmentOptions count an awaited add-on or HelmRelease with all that it runs,
// optional or not. Another Kustomization may hold unrelated apps.
func (u *up) amendmentOptions(made amendment) ready.Options {
	options := u.readyOptions(ready.Change)
	options.Instance = false
	for _, ref := range made.awaited {
		k := u.draft.Tree().Find(tree.KustomizeGroup, kindKustomization, ref.Namespace, ref.Name)
		if ref.Kind != kindKustomization || k != nil && k.GetLabels()[manifests.AddonLabel] != "" {
			options.Whole, options.RequireOptional = append(options.Whole, ref), true
		} else {
			options.Also = append(options.Also, ref)
		}
	}
	return options
}

func (u *up) guardIsUp() error {
	if !definesFlux(u.draft.Before()) {
		return report.Errorf(report.Refused, "the repository defines no Flux at %s", u.path).
			WithHint("run `pilotlight up` first, or name the cluster's folder with --path")
	}
	if !u.live.running() {
		return report.Errorf(report.Refused, "Flux does not run in the cluster of context %s", u.cluster.Context()).
			WithHint("run `pilotlight up` first, or choose another cluster with --context")
	}
	return nil
}

func (u *up) planAmendment(ctx context.Context, made amendment) (plan.Plan, error) {
	refusals := errors.Join(u.defineKey(ctx), u.guardCommit(ctx))
	keyFile, keyErr := u.planKeyFile(ctx)
	namespaces, namespacesErr := u.planNamespaces(ctx)
	seeds, seedsErr := u.planSecrets(ctx)
	commit, commitErr := u.planCommit(ctx)
	changes := plan.Sequence(keyFile, namespaces, slices.Concat(seeds, made.before), commit, made.after)
	return changes, errors.Join(refusals, keyErr, namespacesErr, seedsErr, commitErr, u.checkTree(ctx, changes))
}
