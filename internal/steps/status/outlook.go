package status

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/parallel"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/doctor"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/adopt"
	"github.com/pilotlight-sh/pilotlight/internal/steps/gitaccess"
)

const patience = 20 * time.Second

// addOutlook adds what the objects do not tell: the commit behind each fault,
// credentials that end soon, a newer Flux, and what a rebuild would lack. These
// are side remarks, so none fails the command or holds it up for long.
func addOutlook(ctx context.Context, cluster *kube.Client, status *report.Snapshot, addons []addon.Addon, events report.Sink) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	present, err := live.Read(ctx, cluster)
	status.Upgrade, status.Expiring = upgradeFor(present), doctor.CertificateExpiries(cluster)
	if err = errors.Join(err, live.RefuseRehearsal(ctx, cluster)); err == nil && status.Head != "" {
		err = addFromGit(ctx, cluster, present, status, addons)
	}
	if err != nil {
		events.Say(report.Debug, "cannot compare the cluster with git: %v", err)
	}
	status.Expiring = sets.Where(status.Expiring, func(e report.Expiry) bool { return e.IsNear(time.Now()) })
	slices.SortStableFunc(status.Expiring, func(a, b report.Expiry) int { return a.At.Compare(b.At) })
}

func addFromGit(ctx context.Context, cluster *kube.Client, present *live.Flux, status *report.Snapshot, addons []addon.Addon) error {
	s, err := pipeline.OpenAsFlux(ctx, cluster, present)
	if err != nil {
		return err
	}
	return parallel.All(
		func() (err error) {
			status.NotInGit, err = adopt.Missing(ctx, s)
			return err
		},
		func() error { return blame(ctx, s.Git, status.Causes) },
		func() error {
			status.Expiring = append(status.Expiring, gitaccess.TokenExpiry(ctx, s, present.GitAuth))
			for _, each := range addons {
				status.Expiring = append(status.Expiring, each.Expiries(ctx, s)...)
			}
			return nil
		},
	)
}

// blame gives each fault the commit to look at first.
func blame(ctx context.Context, repository *git.Repository, causes []report.Cause) error {
	if !slices.ContainsFunc(causes, func(c report.Cause) bool { return c.Folder != "" }) {
		return nil
	}
	history, err := repository.History(ctx)
	for i, cause := range causes {
		switch {
		case cause.Folder == "":
		case cause.LastGoodCommit != "":
			causes[i].Commit = history.FirstToChange(cause.Folder, cause.LastGoodCommit)
		default:
			causes[i].Commit = history.LastToChange(cause.Folder)
		}
	}
	return err
}

func upgradeFor(present *live.Flux) *report.Upgrade {
	if !versions.Less(present.Version(), versions.Flux) {
		return nil
	}
	upgrade := &report.Upgrade{Running: present.Version(), Newer: versions.Flux}
	switch command := "pilotlight up --update --version " + versions.Flux; {
	case present.Instance == nil:
		upgrade.Hint = "move to the Flux Operator with `pilotlight up --migrate`, and then upgrade with `" + command + "`"
	case versions.Less(present.OperatorVersion(), versions.Operator):
		upgrade.Hint = "upgrade with `" + command + " --operator-version " + versions.Operator + "`"
	default:
		upgrade.Hint = "upgrade with `" + command + "`"
	}
	return upgrade
}
