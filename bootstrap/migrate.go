package bootstrap

import (
	"context"
	"errors"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/repo/gotk"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

const pruneAnnotation = tree.KustomizeGroup + "/prune"

func (u *up) migrating() bool { return u.opts.Migrate && u.draft.Before().Classic != nil }

// migratingLive reports whether a root is there to prune what the commit removes.
func (u *up) migratingLive() bool { return u.migrating() && u.live.root != nil }

// migrate replaces the files of `flux bootstrap` by a FluxInstance that
// describes the same Flux.
func (u *up) migrate(context.Context) error {
	if !u.migrating() {
		return nil
	}
	before := u.draft.Before()
	spec, err := gotk.Spec(u.draft.FS(), before)
	if err != nil {
		return err
	}
	if spec.Distribution.Version == "" {
		return report.Errorf(report.Refused, "the files in %s do not say which Flux they install", before.Classic.Dir).
			WithHint("write them again with `flux install --export`")
	}
	spec.Components = union(spec.Components, essentialComponents)
	withMirrorVariant(&spec)

	u.draft.Because("Move " + u.path + " from flux bootstrap to the Flux Operator")
	if before.Instance == nil {
		// The new file comes first, so that no kustomization.yaml is ever empty.
		err = u.writeInstance(manifests.Instance{Namespace: before.Root.Namespace, Spec: spec})
	}
	return errors.Join(err, gotk.Remove(u.draft))
}

// planTakeover holds the push back until the operator runs Flux, and nothing
// that the commit removes from git can be pruned from the cluster.
func (u *up) planTakeover() plan.Plan {
	return plan.Plan{{Title: "Wait until the operator has taken Flux over", Apply: func(ctx context.Context) error {
		if err := u.waitMidway(ctx, u.readyOptions(ready.Flux)); err != nil {
			return err
		}
		leaving := plain(u.draft.Vanishing())
		live, err := getAll(ctx, u.cluster, leaving)
		if err != nil {
			return err
		}
		// The operator marks what it generates. What it does not is from another Flux, or changed by hand.
		for _, object := range live {
			if object == nil || strings.EqualFold(object.GetAnnotations()[pruneAnnotation], "disabled") {
				continue
			}
			ref := kube.RefOf(object)
			u.warn(ref.String()+" leaves git with the old files, and stays in the cluster", "commit it in a file of its own if a rebuild needs it")
			// Without the second, Flux would apply the old file again and undo the first.
			keep := map[string]string{pruneAnnotation: "disabled", tree.KustomizeGroup + "/reconcile": "disabled"}
			if err := u.cluster.MergePatch(ctx, object.GetAPIVersion(), ref, map[string]any{"metadata": map[string]any{"annotations": keep}}); err != nil {
				return err
			}
		}
		return nil
	}}}
}
