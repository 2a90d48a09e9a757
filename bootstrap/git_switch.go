package bootstrap

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// gitAccess is the part of a FluxInstance's sync that has to suit the credential.
type gitAccess struct {
	URL        string `json:"url"`
	Provider   string `json:"provider"`
	PullSecret string `json:"pullSecret"`
}

func accessOf(source *unstructured.Unstructured) gitAccess {
	return gitAccess{
		URL:        text(source, "spec", "url"),
		Provider:   cmp.Or(text(source, "spec", "provider"), providerGeneric),
		PullSecret: text(source, "spec", "secretRef", "name"),
	}
}

// commitChangesAccess reports whether the commit tells a running Flux to read
// git in another way.
func (u *up) commitChangesAccess() bool {
	before := u.draft.Before()
	return u.live.running() && before.Instance != nil &&
		accessOf(before.Root.Source.Unstructured) != accessOf(u.draft.Tree().Root.Source.Unstructured)
}

// planSwitch tells a running Flux the way that goes with its new credential. It
// could not fetch the commit that says so.
func (u *up) planSwitch() plan.Plan {
	t := u.draft.Tree()
	wanted := accessOf(t.Root.Source.Unstructured)
	if !u.live.running() || u.live.instance == nil || t.Instance == nil || wanted == accessOf(u.live.source) {
		return nil
	}
	instance := kube.RefOf(u.live.instance)
	return plan.Plan{{
		Title:  "Have Flux read " + printableURL(wanted.URL) + " with it",
		Writes: []Change{{Verb: report.Update, Ref: instance}},
		Apply: func(ctx context.Context) error {
			if err := u.cluster.MergePatch(ctx, operatorAPI, instance, map[string]any{"spec": map[string]any{"sync": wanted}}); err != nil {
				return err
			}
			return u.cluster.Await(ctx, sourceAPI, kube.RefOf(u.live.source), func(source *unstructured.Unstructured) (bool, error) {
				return accessOf(source) == wanted, nil
			})
		},
	}}
}
