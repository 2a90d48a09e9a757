package check

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

const healthLoopFix = "remove that health check, or point it at an object that does not wait for this Kustomization"

// checkHealthTargets adds what an applier waits for before it turns Ready.
func checkHealthTargets(c *cluster) {
	for _, a := range c.appliers {
		if k := a.kustomization; k != nil && k.Remote {
			continue
		}
		// With wait, Flux ignores healthChecks.
		if a.spec().Get("wait") == true {
			waitForAll(c, a)
			continue
		}
		for _, ref := range a.spec().Maps("healthChecks") {
			addHealthCheck(c, a, ref)
		}
	}
}

func waitForAll(c *cluster, a *applier) {
	for _, o := range a.objects {
		if first := c.find(o.id); first.ready != nil && a.awaits(o.id) {
			a.ready.need(&need{from: []*step{first.ready}, present: c.exists(o.id), fault: &fault{
				rule: RuleDependencyCycle, at: a.object, field: "wait", target: o.id, waits: true,
				claim: fmt.Sprintf("%s waits for %s", a, o), loopFix: healthLoopFix,
			}})
		}
	}
}

// awaits is false for the applier itself, which Flux skips, and for a kind
// whose health the applier defines in its own way.
func (a *applier) awaits(target id) bool {
	if target.Kind == kustomization.Kind && target.name == a.id.name && target.namespace == a.id.namespace {
		return false
	}
	return !slices.ContainsFunc(a.spec().Maps("healthCheckExprs"), func(expr nested.Fields) bool {
		return cmp.Or(expr.Text("kind"), target.Kind) == target.Kind
	})
}

func addHealthCheck(c *cluster, a *applier, ref nested.Fields) {
	k := schema.FromAPIVersionAndKind(cmp.Or(ref.Text("apiVersion"), "apps/v1"), ref.Text("kind")).GroupKind()
	target := c.idOf(k, ref.Text("namespace"), ref.Text("name"))
	if target.vague() || c.given[target] {
		return
	}
	claim := fmt.Sprintf("%s checks the health of %s", a, target)
	if namespaced, _ := c.scope(k); namespaced && target.namespace == "" {
		c.report(draft{
			rule: RuleMissingHealthTarget, severity: failure, stops: a.ready, at: a.Object, line: lineOf(a.Object, target.name, "healthChecks"),
			message: claim + " without a namespace, and a health check has no default for it",
			fix:     "add the namespace to the health check",
		})
		return
	}
	n := needObject(c, a.object, target, &fault{
		rule: RuleMissingHealthTarget, loopRule: RuleDependencyCycle, claim: claim, field: "healthChecks",
		fix: "correct the health check, or replace it with wait: true", loopFix: healthLoopFix,
	})
	if n == nil {
		return
	}
	if !a.awaits(target) {
		n.from = c.creators(target)
	}
	a.ready.need(n)
}

// needObject is o's need for an object of any kind to be healthy. It is nil
// for one that git lacks but a chart, an operator or the cluster has in all
// likelihood.
func needObject(c *cluster, o *object, target id, f *fault) *need {
	n := needFlux(c, o, target, f)
	onlyFromGit := isFlux(target.Group) && target.Group != flux.OperatorGroup && target.Kind != "HelmChart" && target.kind != externalArtifact
	if len(n.from) > 0 || onlyFromGit {
		return n
	}
	if home := target.namespace; home == "" || home == "kube-system" || home == c.root.id.namespace ||
		slices.ContainsFunc(c.releases, func(r *release) bool { return r.target == home || r.id.namespace == home }) {
		return nil
	}
	for _, other := range c.objects {
		switch {
		case other.id.namespace == target.namespace && makesObjects(other):
			return nil
		case other.is(helmRelease) || other.is(k3sChart) || makesObjects(other):
			n.doubt = "a chart or an operator may create it from another namespace"
		}
	}
	return n
}
