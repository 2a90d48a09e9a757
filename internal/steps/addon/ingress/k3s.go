package ingress

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

const (
	k3sGroup = "helm.cattle.io"
	k3sAPI   = k3sGroup + "/v1"
)

var (
	k3sTraefik       = report.Ref{Kind: "HelmChart", Namespace: "kube-system", Name: "traefik"}
	k3sTraefikConfig = report.Ref{Kind: "HelmChartConfig", Namespace: "kube-system", Name: "traefik"}
)

// bundledTraefik is what git and the cluster say about the Traefik of k3s.
type bundledTraefik struct {
	// isK3s says that the cluster has the kinds of k3s, and hasChart that it is to run Traefik.
	isK3s, hasChart bool
	// started says that k3s has begun to install it. Until then, a new
	// HelmChartConfig counts from its first pod on.
	started bool
	// inGit and present are its HelmChartConfig.
	inGit   *tree.Object
	present *unstructured.Unstructured
	// values are those of git, or else of the cluster. shielded adds what they lack.
	values, shielded string
}

func readBundledTraefik(ctx context.Context, s *pipeline.Snapshot) (b bundledTraefik, err error) {
	if b.isK3s, err = s.Cluster.Serves(k3sAPI, k3sTraefikConfig.Kind); err != nil || !b.isK3s {
		return b, err
	}
	if b.present, err = s.Cluster.Get(ctx, k3sAPI, k3sTraefikConfig); err != nil {
		return b, err
	}
	b.values = nested.Text(b.present, "spec", "valuesContent")
	if b.inGit = s.Tree().Counterpart(kube.Stub(k3sAPI, k3sTraefikConfig)); b.inGit != nil {
		b.values = nested.Text(b.inGit.Unstructured, "spec", "valuesContent")
	}
	if b.shielded, err = Shield(b.values); err != nil {
		return b, report.Errorf(report.Refused, "cannot extend %s: %w", k3sTraefikConfig, err).WithHint("mend it, and run the command again")
	}
	if b.inGit == nil && b.present != nil && b.shielded != b.values {
		// k3s applies the files in its manifests folder again at each start.
		return b, leakRefusal(k3sTraefikConfig.String()+", which is not in git", leaks(nil, "traefik"), "or move it into git")
	}
	chart, chartErr := s.Cluster.Get(ctx, k3sAPI, k3sTraefik)
	workload, workloadErr := s.Cluster.Get(ctx, "apps/v1", b.workload())
	b.hasChart, b.started = chart != nil, chart != nil && (workload != nil || nested.Text(chart, "status", "jobName") != "")
	return b, errors.Join(chartErr, workloadErr)
}

func (b bundledTraefik) workload() report.Ref {
	return report.Ref{Kind: RolloutOf(b.shielded).Kind, Namespace: k3sTraefik.Namespace, Name: k3sTraefik.Name}
}

// shieldK3sTraefik keeps the bundled Traefik off the private class. A k3s that
// runs without it gets the setting too, since a rebuilt one may not.
func shieldK3sTraefik(ctx context.Context, e *addon.Edit) error {
	b, err := readBundledTraefik(ctx, e.Snapshot)
	if err != nil || !b.isK3s {
		return err
	}
	if b.hasChart {
		e.Fact("crds-from", "k3s")
	}
	if b.started && !e.Present {
		if version := e.Tree().FluxVersion(); versions.FluxBefore(version, "2.5.0") {
			return report.Errorf(report.Refused, "Flux %s cannot wait for the Traefik of k3s, which would serve the private hosts on the LAN meanwhile", version).
				WithHint("upgrade Flux to 2.5 or later, with `pilotlight up --update --version VERSION`")
		}
		e.Arrange = func(parts []manifests.Part) []manifests.Part { return BehindGate(parts, RolloutOf(b.shielded).Gate()) }
	}
	if b.shielded == b.values {
		if b.inGit == nil {
			e.Warn(k3sTraefikConfig.String()+" is not in git", "commit it, so that a rebuilt cluster has these settings too")
		}
		return nil
	}

	e.Draft.Because("Keep the Traefik of k3s off the class private")
	if b.inGit == nil {
		e.Values["k3s-values"] = b.shielded
	} else if err := e.Draft.Set(b.inGit, []string{"spec", "valuesContent"}, b.shielded); err != nil {
		return err
	}
	if !b.hasChart {
		return nil
	}
	return refuseClasslessIngresses(ctx, e.Cluster)
}

// refuseClasslessIngresses looks for those that a Traefik with a class stops
// serving. They are rare: the API server gives a new Ingress the default class.
func refuseClasslessIngresses(ctx context.Context, cluster *kube.Client) error {
	ingresses, err := cluster.List(ctx, "networking.k8s.io/v1", "Ingress", "")
	var classless []string
	for _, ingress := range ingresses {
		if nested.Text(ingress, "spec", "ingressClassName")+ingress.GetAnnotations()["kubernetes.io/ingress.class"] == "" {
			classless = append(classless, kube.RefOf(ingress).String())
		}
	}
	if len(classless) == 0 {
		return err
	}
	return report.Errorf(report.Refused, "the Traefik of k3s would stop serving the Ingresses that have no class").
		WithDetails(classless...).WithHint("give them ingressClassName: traefik, and run the command again")
}

// planShield configures the Traefik of k3s before Flux brings a private ingress
// back, where git does not make Flux itself wait for that.
func planShield(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	parts := addon.Parts(s.Before(), name)
	if len(parts) == 0 || slices.ContainsFunc(parts, func(k *tree.Kustomization) bool { return len(k.Spec.HealthCheckExprs) > 0 }) {
		return nil, nil
	}
	if class, err := s.Cluster.Get(ctx, "networking.k8s.io/v1", privateClass); err != nil || class != nil {
		return nil, err
	}
	b, err := readBundledTraefik(ctx, s)
	if err != nil || !b.isK3s {
		return nil, err
	}
	config := kube.Stub(k3sAPI, k3sTraefikConfig)
	config.Object["spec"] = map[string]any{"valuesContent": b.shielded}
	if b.inGit != nil {
		config = b.inGit.Unstructured
	}
	var seed plan.Plan
	switch {
	case b.inGit != nil && b.shielded != b.values && b.hasChart:
		return nil, leakRefusal(b.inGit.File, leaks(nil, "traefik"), "and push that")
	case b.present == nil, b.inGit != nil && !s.Live.Syncing():
		seed, err = change.Apply(ctx, s, "Keep the Traefik of k3s off the class private", config)
	}
	rollout := plan.Plan{{Title: "Wait until the Traefik of k3s has taken its settings", Apply: func(ctx plan.WriteContext) error { return awaitRollout(ctx, s) }}}
	return plan.Sequence(seed, rollout), err
}

// awaitRollout returns when no pod of k3s's Traefik serves the class private.
func awaitRollout(ctx context.Context, s *pipeline.Snapshot) error {
	// k3s may have started on it since the plan was made.
	b, err := readBundledTraefik(ctx, s)
	if err != nil || !b.started {
		return err
	}
	rollout := RolloutOf(b.shielded)
	err = s.Cluster.Await(ctx, "apps/v1", b.workload(), func(workload *unstructured.Unstructured) (bool, error) {
		return workload != nil && rollout.IsDone(workload.Object), nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return report.Errorf(report.Failed, "the Traefik of k3s has not taken its HelmChartConfig, and would serve the private hosts on the LAN").
			WithHint("read `kubectl -n kube-system logs job/helm-install-traefik`, and run the command again")
	}
	return err
}

// checkOtherTraefiks refuses while one that git runs would serve the private class.
func checkOtherTraefiks(e *addon.Edit) error {
	t := e.Tree()
	own := addon.Object(t, name, flux.HelmRelease, name)
	var errs []error
	for _, release := range t.Releases("traefik") {
		if release.Object == own {
			continue
		}
		e.Fact("crds-from", cmp.Or(e.Values["crds-from"], "git"))
		values, _ := t.Values(release.Object) // What cannot be read counts as not set.
		class := cmp.Or(nested.Text(values, "ingressClass", "name"), "(the name of its own IngressClass)")
		if missing := leaks(values, class); len(missing) > 0 {
			errs = append(errs, leakRefusal(release.Object.File, missing, "and push that"))
		}
	}
	return errors.Join(errs...)
}

func leakRefusal(place string, missing []Setting, then string) error {
	return report.Errorf(report.Refused, "another Traefik would serve the private hosts or their certificate: see %s", place).
		WithDetails(sets.Map(missing, Setting.String)...).WithHint("give it these values, %s; then run the command again", then)
}
