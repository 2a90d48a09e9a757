package commitguard

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const rbacGroup = "rbac.authorization.k8s.io"

// Lockdown is what Flux's controllers deny, so as to keep tenants apart.
type Lockdown struct {
	// DefaultAccount is the ServiceAccount that they act as for an object that
	// names none. If it is empty, they act with their own rights.
	DefaultAccount       string
	NoCrossNamespaceRefs bool
	NoRemoteBases        bool
}

// LockdownOf gives the lockdown that git asks for.
func LockdownOf(t *tree.Tree) Lockdown {
	if t.Instance == nil {
		if controller := t.Find("apps", "Deployment", t.Root.Namespace, "kustomize-controller"); controller != nil {
			return lockdownIn(controller.Object["spec"])
		}
		return Lockdown{}
	}
	instance := t.Instance.Unstructured
	if nested.Bool(instance.Object, "spec", "cluster", "multitenant") {
		return Lockdown{cmp.Or(nested.Text(instance, "spec", "cluster", "tenantDefaultServiceAccount"), "default"), true, true}
	}
	patches := nested.Value[any](instance.Object, "spec", "kustomize", "patches")
	return lockdownIn(patches)
}

var (
	defaultAccountFlag = regexp.MustCompile(`--default-service-account=([\w.-]+)`)
	noCrossRefsFlag    = regexp.MustCompile(`--no-cross-namespace-refs(=true|[^=])`)
	noRemoteBasesFlag  = regexp.MustCompile(`--no-remote-bases(=true|[^=])`)
)

// lockdownIn reads the controllers' flags from a Deployment, or from patches to one.
func lockdownIn(fields any) Lockdown {
	written := fmt.Sprint(fields)
	lockdown := Lockdown{NoCrossNamespaceRefs: noCrossRefsFlag.MatchString(written), NoRemoteBases: noRemoteBasesFlag.MatchString(written)}
	if match := defaultAccountFlag.FindStringSubmatch(written); match != nil {
		lockdown.DefaultAccount = match[1]
	}
	return lockdown
}

// lockdowns gives the one in force, and the one with the commit. The living
// cluster's stays, even if git knows nothing of it, unless the commit sets another.
func (j *judge) lockdowns() (now, then Lockdown) {
	now, then = LockdownOf(j.before), LockdownOf(j.after)
	for _, controller := range j.Living.Controllers {
		if living := lockdownIn(controller.Object["spec"]); controller.GetName() == "kustomize-controller" && living != (Lockdown{}) {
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
	if then == (Lockdown{}) {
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

// references are the fields in which an object of Flux's may name another namespace.
var references = [][]string{
	{"spec", "sourceRef"}, {"spec", "chartRef"}, {"spec", "chart", "spec", "sourceRef"}, {"spec", "imageRepositoryRef"},
}

func denials(t *tree.Tree, lockdown Lockdown, living func() []*unstructured.Unstructured) (all []denial) {
	for _, o := range t.Objects() {
		if !strings.HasSuffix(o.GroupVersionKind().Group, ".toolkit.fluxcd.io") {
			continue
		}
		for _, field := range references {
			namespace := nested.Text(o.Unstructured, slices.Concat(field, []string{"namespace"})...)
			if lockdown.NoCrossNamespaceRefs && cmp.Or(namespace, o.GetNamespace()) != o.GetNamespace() {
				all = append(all, denial{o, "refers to another namespace in " + strings.Join(field, ".")})
			}
		}
		applies := (o.Is(flux.KustomizeGroup, "Kustomization") || o.Is(flux.HelmGroup, "HelmRelease")) && !hasField(o, "spec", "kubeConfig")
		if account := lockdown.accountOf(o); applies && account.Name != "" && !hasRights(t, account, living) {
			all = append(all, denial{o, "would run as " + account.String() + ", which has no rights"})
		}
	}
	for _, k := range t.Kustomizations {
		if lockdown.NoRemoteBases && slices.ContainsFunc(k.Problems, func(p tree.Problem) bool { return p.Kind == tree.RemoteBase }) {
			all = append(all, denial{k.Definition, "builds from a remote base"})
		}
	}
	return all
}

func hasField(o *tree.Object, field ...string) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(o.Object, field...)
	return found
}

// accountOf gives the ServiceAccount that Flux acts as for a Kustomization or
// HelmRelease. Its name is empty if Flux acts as itself.
func (l Lockdown) accountOf(o *tree.Object) report.Ref {
	name := cmp.Or(nested.Text(o.Unstructured, "spec", "serviceAccountName"), l.DefaultAccount)
	return report.Ref{Kind: "ServiceAccount", Namespace: o.GetNamespace(), Name: name}
}

// isFluxAccount reports whether Flux's installation makes the account an administrator.
func isFluxAccount(t *tree.Tree, account report.Ref) bool {
	return account.Namespace == t.Root.Namespace && slices.Contains([]string{"kustomize-controller", "helm-controller", "flux-operator"}, account.Name)
}

// hasRights reports whether git or the living cluster binds any role to the account.
func hasRights(t *tree.Tree, account report.Ref, living func() []*unstructured.Unstructured) bool {
	return isFluxAccount(t, account) ||
		slices.ContainsFunc(t.Objects(), func(o *tree.Object) bool { return binds(o.Unstructured, account) }) ||
		slices.ContainsFunc(living(), func(binding *unstructured.Unstructured) bool { return binds(binding, account) })
}

func binds(binding *unstructured.Unstructured, account report.Ref) bool {
	subjects, _ := binding.Object["subjects"].([]any)
	return binding.GroupVersionKind().Group == rbacGroup && slices.ContainsFunc(subjects, func(each any) bool {
		subject, _ := each.(map[string]any)
		namespace, _ := subject["namespace"].(string)
		switch subject["kind"] {
		case "ServiceAccount":
			return subject["name"] == account.Name && cmp.Or(namespace, binding.GetNamespace()) == account.Namespace
		case "Group":
			return subject["name"] == "system:serviceaccounts:"+account.Namespace
		}
		return subject["name"] == "system:serviceaccount:"+account.Namespace+":"+account.Name
	})
}

// IsMultitenant reports whether what pilotlight writes has to name a ServiceAccount.
func IsMultitenant(t *tree.Tree) bool {
	return LockdownOf(t).DefaultAccount != "" || t.Instance == nil && t.Root.Spec.ServiceAccountName != ""
}
