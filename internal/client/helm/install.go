package helm

import (
	"cmp"
	"errors"
	"fmt"

	"helm.sh/helm/v3/pkg/action"
	helmkube "helm.sh/helm/v3/pkg/kube"
	"helm.sh/helm/v3/pkg/release"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// maxHistory is helm-controller's default.
const maxHistory = 5

// Install makes r the release's deployed revision, whatever its history, and
// does not wait for its pods. It adopts objects that exist and re-creates
// those that are gone. The caller must know that nobody else is working on the
// release: a pending revision is taken to be that of a run that was cut short.
func (c *Client) Install(ctx plan.WriteContext, r Release) error {
	err := c.install(ctx, r)
	if err == nil {
		return nil
	}
	if _, explained := errors.AsType[*report.Error](err); !explained {
		err = report.Errorf(report.Failed, "%w", err).WithHint("run the command again: it repairs a release that was left unfinished")
	}
	return fmt.Errorf("cannot install Helm release %s/%s: %w", r.Namespace, r.Name, err)
}

func (c *Client) install(ctx plan.WriteContext, r Release) error {
	loaded, values, err := r.inputs()
	if err != nil {
		return err
	}
	cfg, conn, err := c.configuration(ctx)
	if err != nil {
		return err
	}
	builder := helmkube.New(conn)
	builder.Namespace = r.Namespace
	cfg.KubeClient = &writer{Client: builder, ctx: ctx, cluster: c.cluster}
	var last *release.Release
	if cfg.Releases, last, err = c.history(ctx, r.Name, cmp.Or(r.StorageNamespace, r.Namespace)); err != nil {
		return err
	}

	if last == nil || statusOf(last) == Uninstalled {
		installed, err := r.installAction(cfg).Run(loaded, values)
		if err != nil {
			return err
		}
		return confirm(cfg, installed)
	}
	if status := last.Info.Status; status != release.StatusDeployed && status != release.StatusFailed {
		last.SetStatus(release.StatusFailed, fmt.Sprintf("Abandoned while %s", status))
		if err := cfg.Releases.Update(last); err != nil {
			return err
		}
	}
	_, err = r.upgradeAction(cfg).Run(r.Name, loaded, values)
	return err
}

// confirm makes up for Helm's install, which only logs a failure to record
// that it succeeded.
func confirm(cfg *action.Configuration, installed *release.Release) error {
	stored, err := cfg.Releases.Get(installed.Name, installed.Version)
	if err != nil || statusOf(stored) == Deployed {
		return err
	}
	return cfg.Releases.Update(installed)
}

func (r Release) installAction(cfg *action.Configuration) *action.Install {
	r.promiseKinds(cfg)
	install := action.NewInstall(cfg)
	install.SkipCRDs = r.SkipCRDs
	install.ReleaseName = r.Name
	install.Namespace = r.Namespace
	install.Replace = true
	install.TakeOwnership = true
	install.DisableHooks = r.SkipHooks
	install.PostRenderer = postRenderer(r)
	return install
}

func (r Release) upgradeAction(cfg *action.Configuration) *action.Upgrade {
	r.promiseKinds(cfg)
	upgrade := action.NewUpgrade(cfg)
	upgrade.Namespace = r.Namespace
	upgrade.ResetValues = true
	upgrade.MaxHistory = maxHistory
	upgrade.TakeOwnership = true
	upgrade.DisableHooks = r.SkipHooks
	upgrade.PostRenderer = postRenderer(r)
	return upgrade
}

// Restore re-creates the missing ones among state.Objects. It writes no
// revision, so a release that Flux owns stays Flux's.
func (c *Client) Restore(ctx plan.WriteContext, state *State, missing []*unstructured.Unstructured) error {
	if err := c.cluster.ApplyAs(ctx, fieldManager, nil, missing...); err != nil {
		return fmt.Errorf("cannot restore revision %d of the Helm release: %w", state.Revision, err)
	}
	return nil
}
