package agekey

import (
	"context"
	"errors"
	"io/fs"

	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Settle chooses the key, if the tree decrypts at all, and saves a new one.
func (k *Key) Settle() pipeline.Step {
	return pipeline.Funcs{
		Edits: func(_ context.Context, e pipeline.Editor) error {
			return errors.Join(k.checkNamedPGP(e.Snapshot), k.settle(e))
		},
		Plans: func(_ context.Context, s *pipeline.Snapshot) (plan.Plan, error) { return k.PlanFile(s), nil },
	}
}

func (k *Key) settle(e pipeline.Editor) error {
	if len(e.Tree().AgeKeySecrets()) == 0 && !k.asked {
		return nil
	}
	switch _, err := k.Get(e); {
	case k.treeIsClosed:
		return nil
	case err != nil:
		return err
	}
	if e.KeysFromCluster {
		e.Warn("this machine has no age key of this cluster, so the cluster's own copy is used",
			"a rebuild needs that key: unless it is backed up, save it now with `pilotlight secrets export-key FILE`")
	}
	if err := keyring.CheckRecipients("--age-recipient", k.Backups()); err != nil {
		return err
	}
	if !e.Before().DefinesFlux() {
		if _, err := k.RuleFor(e, rekey.SampleFile(e.Path)); err != nil {
			return err
		}
	}
	return k.AddBackups(e)
}

// PlanFile puts a new key on disk. It comes before every other change, so that
// nothing is ever encrypted to a key that could be lost.
func (k *Key) PlanFile(s *pipeline.Snapshot) plan.Plan {
	if k.saveTo == "" {
		return nil
	}
	return change.One("Save a new age key", report.Create, report.Ref{Kind: report.KindAgeKey, Name: k.saveTo}, func(plan.WriteContext) error {
		if err := k.chosen.SaveWithComment(k.saveTo, k.note); errors.Is(err, fs.ErrExist) {
			return pipeline.ErrStale
		} else if err != nil {
			return err
		}
		s.Warn("back up the new age key "+k.saveTo, "keep a copy away from this machine: the repository and this key rebuild the cluster")
		return nil
	}).In(plan.KeyFile)
}
