package check

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// removal is an API version that a release stopped serving.
type removal struct {
	apiVersion string
	// kinds are those affected; none means all.
	kinds string
	// in is the minor version, of Flux 2 or Kubernetes 1, that lacks it.
	in uint64
	// use is the successor, if there is one.
	use string
}

var removals = []removal{
	{"source.toolkit.fluxcd.io/v1beta1", "", 7, "source.toolkit.fluxcd.io/v1"},
	{"source.toolkit.fluxcd.io/v1beta2", "", 8, "source.toolkit.fluxcd.io/v1"},
	{"kustomize.toolkit.fluxcd.io/v1beta1", "", 7, "kustomize.toolkit.fluxcd.io/v1"},
	{"kustomize.toolkit.fluxcd.io/v1beta2", "", 8, "kustomize.toolkit.fluxcd.io/v1"},
	{"helm.toolkit.fluxcd.io/v2beta1", "", 7, "helm.toolkit.fluxcd.io/v2"},
	{"helm.toolkit.fluxcd.io/v2beta2", "", 8, "helm.toolkit.fluxcd.io/v2"},
	{"notification.toolkit.fluxcd.io/v1beta1", "Receiver", 7, "notification.toolkit.fluxcd.io/v1"},
	{"notification.toolkit.fluxcd.io/v1beta2", "Receiver", 9, "notification.toolkit.fluxcd.io/v1"},
	{"notification.toolkit.fluxcd.io/v1beta1", "", 7, "notification.toolkit.fluxcd.io/v1beta3"},
	{"notification.toolkit.fluxcd.io/v1beta2", "", 9, "notification.toolkit.fluxcd.io/v1beta3"},
	{"image.toolkit.fluxcd.io/v1beta1", "", 7, "image.toolkit.fluxcd.io/v1"},
	{"image.toolkit.fluxcd.io/v1beta2", "", 9, "image.toolkit.fluxcd.io/v1"},

	{"extensions/v1beta1", "DaemonSet Deployment ReplicaSet", 16, "apps/v1"},
	{"extensions/v1beta1", "NetworkPolicy", 16, "networking.k8s.io/v1"},
	{"extensions/v1beta1", "PodSecurityPolicy", 16, ""},
	{"extensions/v1beta1", "Ingress", 22, "networking.k8s.io/v1"},
	{"apps/v1beta1", "", 16, "apps/v1"},
	{"apps/v1beta2", "", 16, "apps/v1"},
	{"admissionregistration.k8s.io/v1beta1", "MutatingWebhookConfiguration ValidatingWebhookConfiguration", 22, "admissionregistration.k8s.io/v1"},
	{"apiextensions.k8s.io/v1beta1", "", 22, "apiextensions.k8s.io/v1"},
	{"apiregistration.k8s.io/v1beta1", "", 22, "apiregistration.k8s.io/v1"},
	{"certificates.k8s.io/v1beta1", "CertificateSigningRequest", 22, "certificates.k8s.io/v1"},
	{"coordination.k8s.io/v1beta1", "Lease", 22, "coordination.k8s.io/v1"},
	{"networking.k8s.io/v1beta1", "Ingress IngressClass", 22, "networking.k8s.io/v1"},
	{"rbac.authorization.k8s.io/v1alpha1", "", 22, "rbac.authorization.k8s.io/v1"},
	{"rbac.authorization.k8s.io/v1beta1", "", 22, "rbac.authorization.k8s.io/v1"},
	{"scheduling.k8s.io/v1beta1", "PriorityClass", 22, "scheduling.k8s.io/v1"},
	{"storage.k8s.io/v1beta1", "CSIDriver CSINode StorageClass VolumeAttachment", 22, "storage.k8s.io/v1"},
	{"autoscaling/v2beta1", "", 25, "autoscaling/v2"},
	{"batch/v1beta1", "", 25, "batch/v1"},
	{"discovery.k8s.io/v1beta1", "", 25, "discovery.k8s.io/v1"},
	{"events.k8s.io/v1beta1", "", 25, "events.k8s.io/v1"},
	{"node.k8s.io/v1beta1", "", 25, "node.k8s.io/v1"},
	{"policy/v1beta1", "PodDisruptionBudget", 25, "policy/v1"},
	{"policy/v1beta1", "PodSecurityPolicy", 25, ""},
	{"autoscaling/v2beta2", "", 26, "autoscaling/v2"},
	{"flowcontrol.apiserver.k8s.io/v1beta1", "", 26, "flowcontrol.apiserver.k8s.io/v1"},
	{"storage.k8s.io/v1beta1", "CSIStorageCapacity", 27, "storage.k8s.io/v1"},
	{"flowcontrol.apiserver.k8s.io/v1beta2", "", 29, "flowcontrol.apiserver.k8s.io/v1"},
	{"flowcontrol.apiserver.k8s.io/v1beta3", "", 32, "flowcontrol.apiserver.k8s.io/v1"},
}

func removalOf(gvk schema.GroupVersionKind) (removal, bool) {
	apiVersion := gvk.GroupVersion().String()
	i := slices.IndexFunc(removals, func(r removal) bool {
		return r.apiVersion == apiVersion && (r.kinds == "" || slices.Contains(strings.Fields(r.kinds), gvk.Kind))
	})
	if i < 0 {
		return removal{}, false
	}
	return removals[i], true
}

func checkRemovedAPIs(c *cluster) {
	for _, a := range c.appliers {
		for _, o := range a.objects {
			if r, ok := removalOf(o.GroupVersionKind()); ok {
				reportRemoval(c, o, r)
			}
		}
	}
}

func reportRemoval(c *cluster, o *object, r removal) {
	product, running, gone := "Kubernetes", c.kubernetes, minor{1, r.in}
	if isFlux(o.id.Group) {
		product, running, gone = "Flux", c.flux, minor{2, r.in}
	} else if c.serves(o)() {
		return
	}
	d := draft{
		rule: RuleRemovedAPI, severity: failure, at: o.Object, stops: o.created, fluxAPI: isFlux(o.id.Group),
		message: fmt.Sprintf("%s is written as %s, which %s removed in %s; this cluster gets %s", o, r.apiVersion, product, gone, running),
		fix:     "write it as " + r.use,
	}
	if d.fluxAPI && c.opts.Flux == nil && fluxPin(c.tree) == "" {
		d.message += ", since git pins no version"
	}
	if r.use == "" {
		d.fix = "remove it; the kind has no successor"
	}
	if running.before(gone) {
		d.severity, d.stops, d.topic = warning, nil, r.apiVersion
		d.message = fmt.Sprintf("%s is written as %s, which %s %s still serves and %s does not", o, r.apiVersion, product, running, gone)
		d.fix += " before you upgrade"
	}
	c.report(d)
}

// serves returns the question whether the cluster serves o's kind already.
func (c *cluster) serves(o *object) func() bool {
	return func() bool { return c.opts.Serves != nil && c.opts.Serves(o.GetAPIVersion(), o.id.Kind) }
}
