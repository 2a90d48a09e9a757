package commitguard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/lockdown"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const rbacGroup = "rbac.authorization.k8s.io"

// lockdownOf gives the lockdown that git asks for.
func lockdownOf(t *tree.Tree) lockdown.Rules {
	return cmp.Or(lockdown.Of(t, "kustomize-controller"), lockdown.Of(t, "helm-controller"))
}

// lockdowns gives the one in force, and the one with the commit. The living
// cluster's stays, even if git knows nothing of it, unless the commit sets another.
func (j *judge) lockdowns() (now, then lockdown.Rules) {
	now, then = lockdownOf(j.before), lockdownOf(j.after)
	for _, controller := range j.Living.Controllers {
		if living := lockdown.In(fmt.Sprint(controller.Object["spec"])); controller.GetName() == "kustomize-controller" && living != (lockdown.Rules{}) {
			if then == now {
				then = living
			}
			now = living
		}
	}
	return now, then
}

// checkLockdown refuses a commit after which Flux would deny more than it does now.
func (j *judge) checkLockdown(ctx context.Context) error {
	now, then := j.lockdowns()
	if then == (lockdown.Rules{}) {
		return nil
	}
	living := sync.OnceValue(func() []*unstructured.Unstructured {
		if j.Living.Bindings == nil {
			return nil
		}
		return j.Living.Bindings(ctx)
	})
	denied := denials(j.before, now, living)
	var reasons []string
	for _, d := range denials(j.after, then, living) {
		if !slices.ContainsFunc(denied, func(old denial) bool { return old.object.Ref() == d.object.Ref() && old.reason == d.reason }) {
			reasons = append(reasons, draft.Describe(d.object)+" "+d.reason)
		}
	}
	return refuse("with the commit, Flux's multitenant lockdown would stop what it has to apply", reasons,
		"first give each a serviceAccountName that has the rights it needs, and a source in its own namespace; or leave multitenancy off")
}

type denial struct {
	object *tree.Object
	reason string
}

func denials(t *tree.Tree, rules lockdown.Rules, living func() []*unstructured.Unstructured) (all []denial) {
	for _, o := range t.Objects() {
		if !strings.HasSuffix(o.GroupVersionKind().Group, ".toolkit.fluxcd.io") {
			continue
		}
		for _, field := range lockdown.ForeignReferences(o) {
			if rules.NoCrossNamespaceRefs {
				all = append(all, denial{o, "refers to another namespace in " + strings.Join(field, ".")})
			}
		}
		if account, acts := rules.AccountOf(o); acts && !hasRights(t, account, living) {
			all = append(all, denial{o, "would run as " + account.String() + ", which has no rights"})
		}
	}
	for _, k := range t.Kustomizations {
		if rules.NoRemoteBases && slices.ContainsFunc(k.Problems, func(p tree.Problem) bool { return p.Kind == tree.RemoteBase }) {
			all = append(all, denial{k.Definition, "builds from a remote base"})
		}
	}
	return all
}

// hasRights reports whether git or the living cluster binds any role to the account.
func hasRights(t *tree.Tree, account report.Ref, living func() []*unstructured.Unstructured) bool {
	return lockdown.IsFluxAccount(t, account) ||
		slices.ContainsFunc(t.Objects(), func(o *tree.Object) bool { return lockdown.Binds(o.Unstructured, account) }) ||
		slices.ContainsFunc(living(), func(binding *unstructured.Unstructured) bool { return lockdown.Binds(binding, account) })
}

// IsMultitenant reports whether what pilotlight writes has to name a ServiceAccount.
func IsMultitenant(t *tree.Tree) bool {
	return lockdownOf(t).DefaultAccount != "" || t.Instance == nil && t.Root.Spec.ServiceAccountName != ""
}
