package bootstrap

import (
	"cmp"
	"context"
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/addon"
	"github.com/pilotlight-sh/pilotlight/internal/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	k3sGroup = "helm.cattle.io"
	k3sAPI   = k3sGroup + "/v1"
)

var (
	k3sTraefik       = report.Ref{Kind: "HelmChart", Namespace: "kube-system", Name: "traefik"}
	k3sTraefikConfig = report.Ref{Kind: "HelmChartConfig", Namespace: "kube-system", Name: "traefik"}
)

// shieldK3sTraefik keeps the bundled Traefik off the private class. A k3s that
// runs without it gets the setting too, since a rebuilt one may not.
func (u *up) shieldK3sTraefik(ctx context.Context, e *addonEdit) error {
	isK3s, err := u.cluster.Serves(k3sAPI, k3sTraefikConfig.Kind)
	if err != nil || !isK3s {
		return err
	}
	bundled, chartErr := u.cluster.Get(ctx, k3sAPI, k3sTraefik)
	live, configErr := u.cluster.Get(ctx, k3sAPI, k3sTraefikConfig)
	if err := errors.Join(chartErr, configErr); err != nil {
		return err
	}
	if bundled != nil {
		e.fact("crds-from", "k3s")
	}
	config := live
	inGit := u.draft.Tree().Find(k3sGroup, k3sTraefikConfig.Kind, k3sTraefikConfig.Namespace, k3sTraefikConfig.Name)
	if inGit != nil {
		config = inGit.Unstructured
	}
	present := text(config, "spec", "valuesContent")
	shielded, err := addon.Shield(present)
	switch {
	case err != nil:
		return report.Errorf(report.Refused, "cannot extend %s: %w", k3sTraefikConfig, err).WithHint("mend it, and run the command again")
	case inGit == nil && live != nil && shielded != present:
		// k3s applies the files in its manifests folder again at each start.
		return leakRefusal(k3sTraefikConfig.String()+", which is not in git", addon.Leaks(nil, "traefik"), "or move it into git")
	case inGit == nil && live != nil:
		u.warn(k3sTraefikConfig.String()+" is not in git", "commit it: without it, a rebuilt k3s serves Ingresses of the class private on the LAN")
		return nil
	case shielded == present:
		return nil
	}
	u.draft.Because("Keep the Traefik of k3s off the class private")
	if inGit == nil {
		e.values["k3s-values"] = shielded
	} else if err := u.draft.Set(inGit, []string{"spec", "valuesContent"}, shielded); err != nil {
		return err
	}
	return u.warnOfClasslessIngresses(ctx)
}

// warnOfClasslessIngresses names those that a Traefik with a class stops serving.
// They are rare: the API server gives a new Ingress the default class.
func (u *up) warnOfClasslessIngresses(ctx context.Context) error {
	ingresses, err := u.cluster.List(ctx, "networking.k8s.io/v1", "Ingress", "")
	for _, ingress := range pointersTo(ingresses) {
		if text(ingress, "spec", "ingressClassName")+ingress.GetAnnotations()["kubernetes.io/ingress.class"] == "" {
			u.warn(kube.RefOf(ingress).String()+" has no class, so the Traefik of k3s will stop serving it", "give it ingressClassName: traefik")
		}
	}
	return err
}

// guardOtherTraefiks refuses while one that git runs would serve the private class.
func (u *up) guardOtherTraefiks(e *addonEdit) error {
	t := u.draft.Tree()
	own := addonObject(t, privateIngress, kindHelmRelease, privateIngress)
	var errs []error
	for _, release := range t.Releases("traefik") {
		if release.Object == own {
			continue
		}
		e.fact("crds-from", cmp.Or(e.values["crds-from"], "git"))
		values, _ := t.Values(release.Object) // What cannot be read counts as not set.
		class := cmp.Or(text(objectOf(values), "ingressClass", "name"), "(the name of its own IngressClass)")
		if missing := addon.Leaks(values, class); len(missing) > 0 {
			errs = append(errs, leakRefusal(release.Object.File, missing, "and push that"))
		}
	}
	return errors.Join(errs...)
}

func leakRefusal(place string, missing []addon.Setting, then string) error {
	refusal := report.Errorf(report.Refused, "another Traefik would serve the private hosts or their certificate: see %s", place)
	for _, setting := range missing {
		refusal.Details = append(refusal.Details, setting.String())
	}
	return refusal.WithHint("give it these values, %s; then run the command again", then)
}
