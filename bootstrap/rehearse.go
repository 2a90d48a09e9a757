package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/beforeflux"
	"github.com/pilotlight-sh/pilotlight/internal/steps/preflight"
	"github.com/pilotlight-sh/pilotlight/internal/steps/rehearsal"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
)

// RehearsalOptions turn Up into a drill on a throwaway cluster.
type RehearsalOptions struct {
	Enabled bool
	// Ref is the branch, tag, commit or full ref to rehearse, in place of the
	// head of the branch that the cluster follows.
	Ref string
	// Include names held objects to release, each as KIND/NAMESPACE/NAME.
	Include []string
	// VerifyBackup restores each volume of the backup where no app sees it, and reads it back.
	VerifyBackup bool
}

type (
	// Rehearsal is what a drill proved.
	Rehearsal = report.Rehearsal
	// Rehearsed is an object or a file, and why it is on its list.
	Rehearsed = report.Rehearsed
)

func rehearse(ctx context.Context, opts UpOptions) (Result, error) {
	// The options that concern the git host or NetBird are dropped, so that the
	// real command line or configuration can be rehearsed as it is.
	report.Sink(opts.Events).Conceal(opts.NetBird.APIKey)
	opts.Keys.Recipients, opts.Repository.SigningKey = nil, nil
	opts.Repository.Create, opts.Repository.DeployKey, opts.Repository.PullRequest = false, false, false

	r, flux := newUp(opts)
	r.Rehearses, r.Target.Revision = true, &opts.Rehearsal.Ref
	asked := rehearsal.Options{Ref: opts.Rehearsal.Ref, Include: opts.Rehearsal.Include, KeyIsNamed: !opts.Keys.Key.Empty() || !opts.Keys.PGP.Empty()}
	asked.VerifyBackup, asked.RestoreFrom, asked.Choose = opts.Rehearsal.VerifyBackup, opts.Restore.From, opts.Restore.Choose
	drill, err := rehearsal.New(asked, r.Options, opts.Migrate)
	r.note(err)

	result, err := r.execute(ctx, func() []pipeline.Step {
		prelude := beforeflux.ForRehearsal(drill.HoldsBack)
		// The seeds are proved on this machine, and stay out of the cluster.
		proofs := append(seed.ReadFiles(opts.Seeds), seed.ProveSealingKeys())
		return append(proofs, drill.Around(&r.outcome,
			preflight.SameTarget(),
			flux.DefineOperator(),
			flux.CompareWithGit(),
			flux.CheckVersions(),
			preflight.ClusterIsFit(),
			prelude.Step(),
			flux.StartOperator(prelude.Kinds),
			flux.StartFlux(),
		)...)
	})
	result.Rehearsal = drill.Report
	return result, err
}
