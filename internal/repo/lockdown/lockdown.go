// Package lockdown says what Flux's controllers deny, so as to keep tenants
// apart. Start with Of.
package lockdown

import (
	"cmp"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Rules are those of one controller. The zero value denies nothing.
type Rules struct {
	// DefaultAccount is the ServiceAccount that it acts as for an object that
	// names none. If it is empty, it acts with its own rights.
	DefaultAccount       string
	NoCrossNamespaceRefs bool
	NoRemoteBases        bool
}

// Of gives the rules that git sets for a controller, such as "helm-controller".
func Of(t *tree.Tree, controller string) Rules {
	if t.Instance != nil {
		if cluster := nested.Fields(t.Instance.Object).Map("spec", "cluster"); cluster.Bool("multitenant") {
			return Rules{cmp.Or(cluster.Text("tenantDefaultServiceAccount"), "default"), true, true}
		}
	}
	return In(tree.ControllerArguments(t, controller))
}

var (
	defaultAccountFlag = regexp.MustCompile(`--default-service-account=([\w.-]+)`)
	noCrossRefsFlag    = regexp.MustCompile(`--no-cross-namespace-refs(=true|[^=]|$)`)
	noRemoteBasesFlag  = regexp.MustCompile(`--no-remote-bases(=true|[^=]|$)`)
)

// In reads the rules from text that holds a controller's arguments.
func In(arguments string) Rules {
	rules := Rules{NoCrossNamespaceRefs: noCrossRefsFlag.MatchString(arguments), NoRemoteBases: noRemoteBasesFlag.MatchString(arguments)}
	if match := defaultAccountFlag.FindStringSubmatch(arguments); match != nil {
		rules.DefaultAccount = match[1]
	}
	return rules
}

// references are the fields in which an object of Flux's may name another namespace.
var references = [][]string{
	{"spec", "sourceRef"}, {"spec", "chartRef"}, {"spec", "chart", "spec", "sourceRef"}, {"spec", "imageRepositoryRef"},
}

// ForeignReferences lists the fields in which an object of Flux's does so.
func ForeignReferences(o *tree.Object) [][]string {
	return sets.Where(references, func(field []string) bool {
		return cmp.Or(nested.Fields(o.Object).Map(field...).Text("namespace"), o.GetNamespace()) != o.GetNamespace()
	})
}

// AccountOf gives the ServiceAccount that Flux acts as in this cluster for a
// Kustomization or a HelmRelease, unless it acts as itself.
func (r Rules) AccountOf(o *tree.Object) (account report.Ref, acts bool) {
	spec := nested.Fields(o.Object).Map("spec")
	account = report.Ref{Kind: "ServiceAccount", Namespace: o.GetNamespace(), Name: cmp.Or(spec.Text("serviceAccountName"), r.DefaultAccount)}
	applies := o.Is(flux.KustomizeGroup, "Kustomization") || o.Is(flux.HelmGroup, "HelmRelease")
	return account, applies && account.Name != "" && spec.Get("kubeConfig") == nil
}

// IsFluxAccount reports whether Flux's installation makes the account an administrator.
func IsFluxAccount(t *tree.Tree, account report.Ref) bool {
	return account.Namespace == t.Root.Namespace && slices.Contains([]string{"kustomize-controller", "helm-controller", "flux-operator"}, account.Name)
}

// Binds reports whether an object binds a role to the account.
func Binds(binding *unstructured.Unstructured, account report.Ref) bool {
	subjects := nested.Fields(binding.Object).Maps("subjects")
	return binding.GroupVersionKind().Group == "rbac.authorization.k8s.io" && slices.ContainsFunc(subjects, func(subject nested.Fields) bool {
		switch name := subject.Text("name"); subject.Text("kind") {
		case "ServiceAccount":
			return name == account.Name && cmp.Or(subject.Text("namespace"), binding.GetNamespace()) == account.Namespace
		case "Group":
			return name == "system:serviceaccounts" || name == "system:serviceaccounts:"+account.Namespace
		default:
			return name == "system:serviceaccount:"+account.Namespace+":"+account.Name
		}
	})
}
