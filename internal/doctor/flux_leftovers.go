package doctor

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var fluxLeftovers = rule[*cluster]{"flux-leftovers", checkFluxLeftovers}

// checkFluxLeftovers finds no errors: `up` takes over or sees out what is left.
func checkFluxLeftovers(c *cluster) ([]report.Finding, error) {
	crds, crdsErr := list[metav1.PartialObjectMetadata](c, "apiextensions.k8s.io/v1", "CustomResourceDefinition")
	deployments, deploymentsErr := c.deployments()
	home, namespaceErr := c.fluxNamespace()
	if err := cmp.Or(crdsErr, deploymentsErr, namespaceErr); err != nil {
		return nil, err
	}
	var findings []report.Finding
	const runUp = "run `pilotlight up`, which removes the finalizers that wait for a controller that is gone"
	if home.DeletionTimestamp != nil {
		findings = append(findings, warnf("the namespace %s is still terminating", home.Name).fix(runUp))
	}

	var kinds []string
	for _, crd := range crds {
		if !strings.HasSuffix(crd.Name, ".toolkit.fluxcd.io") && !strings.HasSuffix(crd.Name, ".fluxcd.controlplane.io") {
			continue
		}
		kinds = append(kinds, crd.Name)
		if crd.DeletionTimestamp != nil {
			findings = append(findings, warnf("the CRD %s is still terminating", crd.Name).fix("run `pilotlight down`, which keeps the workloads, and then `pilotlight up`"))
		}
	}

	controllers := where(deployments, func(d appsv1.Deployment) bool {
		return d.Labels["app.kubernetes.io/part-of"] == "flux" || runs(d, "flux-operator") || runs(d, "source-controller") || runs(d, "kustomize-controller")
	})
	if len(kinds) > 0 && len(controllers) == 0 {
		findings = append(findings, warnf("an earlier Flux has left CRDs and no controller (%s); a new Flux would act on their objects", firstFew(kinds)).
			fix("`pilotlight up` carries on with them; to start clean, first run `pilotlight down`, which keeps the workloads"))
	}
	for _, d := range deployments {
		switch ref := (report.Ref{Kind: "Deployment", Namespace: d.Namespace, Name: d.Name}); {
		case runs(d, "fluxcd/flux") || runs(d, "fluxcd/helm-operator"):
			findings = append(findings, warnf("%s is part of Flux 1, which would undo what Flux 2 applies", ref).
				fix("run `kubectl -n %s delete deployment %s`, which keeps the workloads", d.Namespace, d.Name))
		case d.Namespace != home.Name && runs(d, "kustomize-controller"):
			findings = append(findings, warnf("%s belongs to a Flux outside %s, and two would undo each other's work", ref, home.Name).
				fix("unless that is meant, run `pilotlight down`, which removes every Flux and keeps the workloads, and then `pilotlight up`"))
		}
	}
	return findings, nil
}

// runs says whether the name of one of d's images ends in repository.
func runs(d appsv1.Deployment, repository string) bool {
	return slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(container corev1.Container) bool {
		return strings.Contains("/"+strings.ReplaceAll(container.Image, "@", ":")+":", "/"+repository+":")
	})
}

func firstFew(names []string) string {
	const shown = 3
	if len(names) > shown {
		return strings.Join(names[:shown], ", ") + " and more"
	}
	return strings.Join(names, ", ")
}
