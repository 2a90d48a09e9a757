package check

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
)

const crdOrderFix = "move it into a second Kustomization with dependsOn on the one that installs the CRD, and give that one wait: true"

// k3sGroups come with k3s, unless it is told to leave Traefik out.
var k3sGroups = []string{"traefik.io", "hub.traefik.io", "helm.cattle.io", "k3s.cattle.io"}

const gatewayGroup = "gateway.networking.k8s.io"

func definedBy(crdSpec nested.Fields) kind {
	return kind{Group: crdSpec.Text("group"), Kind: crdSpec.Text("names", "kind")}
}

// crdFinder knows where custom kinds come from.
type crdFinder struct {
	*cluster
	inGit map[kind][]*object
	// anyInstaller is done once something runs that may install any CRD.
	anyInstaller []*step
	byGroup      map[string]groupProviders

	components       []string
	componentsPinned bool
}

// groupProviders are the releases that bring an API group: those known to, those
// named after it, and those that hold CRDs of some sort.
type groupProviders struct {
	known, likely, crdCharts []*step
	// withheld are the known ones whose values leave the CRDs out.
	withheld []*release
}

// checkKinds makes each applier need the kinds of its objects, and each known
// chart the kinds that it renders.
func checkKinds(c *cluster) {
	f := &crdFinder{cluster: c, inGit: map[kind][]*object{}, byGroup: map[string]groupProviders{}}
	for _, o := range c.byKind[crd] {
		f.inGit[definedBy(o.spec())] = append(f.inGit[definedBy(o.spec())], o)
	}
	f.components, f.componentsPinned = c.fluxComponents()
	f.anyInstaller = c.anyOf(c.installers())

	for _, a := range c.appliers {
		asked := map[schema.GroupVersionKind]bool{}
		for _, o := range a.objects {
			if gvk := o.GroupVersionKind(); !asked[gvk] {
				asked[gvk] = true
				f.checkKind(o, gvk)
			}
		}
	}
	for _, r := range c.releases {
		for _, use := range r.facts.uses {
			f.addUse(r, use)
		}
	}
}

// installers are the unknown charts, and the accounts that may create CRDs.
func (c *cluster) installers() []*step {
	var steps []*step
	for _, r := range c.releases {
		if !r.known && !r.remote() {
			steps = append(steps, r.start)
		}
	}
	for _, o := range c.objects {
		if mayCreate(o, "customresourcedefinitions") {
			steps = append(steps, o.created)
		}
	}
	return steps
}

func (f *crdFinder) checkKind(o *object, gvk schema.GroupVersionKind) {
	_, removed := removalOf(gvk)
	switch {
	case removed, vague(gvk.String()), scheme.Scheme.Recognizes(gvk), o.is(crd), gvk.Group == "apiregistration.k8s.io":
	case isFlux(gvk.Group):
		f.checkFluxKind(o, gvk)
	case scheme.Scheme.IsGroupRegistered(gvk.Group) && f.inGit[o.id.kind] == nil:
		// A newer Kubernetes may have what this program has not heard of.
		certain := f.kubernetes.minor <= newestKubernetes.minor
		f.reportUnserved(o, certain, "Kubernetes has no such API", "correct apiVersion and kind")
	default:
		f.checkCustomKind(o, gvk)
	}
}

func (c *cluster) reportUnserved(o *object, certain bool, why, fix string) {
	if c.serves(o)() {
		return
	}
	d := draft{
		rule: RuleMissingCRD, severity: failure, at: o.Object, stops: o.created, fix: fix, topic: o.id.kind.String(),
		message: fmt.Sprintf("%s is written as %s, but %s", o, o.GetAPIVersion(), why),
	}
	if !certain {
		d.severity = warning
	}
	c.report(d)
}

func (f *crdFinder) checkCustomKind(o *object, gvk schema.GroupVersionKind) {
	n := f.needKind(gvk.GroupKind(), o, fmt.Sprintf("%s needs the CRD for %s", o, gvk.GroupKind()))
	if n == nil {
		return
	}
	if definitions := f.inGit[o.id.kind]; len(definitions) == 1 && !servesVersion(definitions[0], gvk.Version) {
		f.reportUnserved(o, len(n.from) == 1, "the CRD in "+definitions[0].File+" does not serve that version", "write it in a version that the CRD serves")
	}
	n.present = f.serves(o)
	o.by.applied.need(n)
}

func servesVersion(definition *object, version string) bool {
	return definition.spec().Text("version") == version || slices.ContainsFunc(definition.spec().Maps("versions"), func(v nested.Fields) bool {
		return v.Text("name") == version && v.Get("served") != false
	})
}

// needKind is nil for a kind that only k3s brings.
func (f *crdFinder) needKind(k kind, at *object, claim string) *need {
	charts := f.providers(k.Group)
	n := &need{from: slices.Concat(charts.known, charts.likely), fault: &fault{
		rule: RuleMissingCRD, loopRule: RuleCRDOrder, at: at, claim: claim, target: id{kind: crd, name: k.Group},
		fix: "commit the HelmRelease or the CRD that defines it" + chartHint(k.Group), loopFix: crdOrderFix,
	}}
	for _, definition := range f.inGit[k] {
		n.from = append(n.from, f.creators(definition.id)...)
	}
	if len(n.from) > len(charts.likely) {
		n.perhaps = slices.Concat(charts.crdCharts, f.suspects(crd, true, "crd", topicOf(k.Group)))
	} else {
		n.perhaps = slices.Concat(f.anyInstaller, f.anyUnread)
	}
	if len(charts.withheld) > 0 && len(n.from) == len(charts.withheld) {
		f.reportWithheld(charts.withheld[0], claim, n.perhaps)
	}
	switch {
	case slices.Contains(k3sGroups, k.Group):
		if len(n.from) == 0 {
			return nil
		}
		n.doubt = "unless the Traefik of k3s is there, which brings it too"
	case k.Group == gatewayGroup:
		n.doubt, n.mild = "the Traefik of k3s brings the standard kinds", note
	}
	return n
}

func (f *crdFinder) reportWithheld(r *release, claim string, others []*step) {
	d := draft{
		rule: RuleMissingCRD, severity: warning, at: r.Object, topic: r.String(),
		message: fmt.Sprintf("%s, but chart %s of %s leaves its CRDs out by default", claim, r.chart, r),
		fix:     "set " + r.facts.crdsWhen[0] + ": true in its values",
	}
	if len(others) > 0 {
		d.message += " (unless something that cannot be read offline installs them)"
	}
	f.report(d)
}

func (f *crdFinder) providers(group string) groupProviders {
	found, ok := f.byGroup[group]
	if ok {
		return found
	}
	for _, r := range f.releases {
		switch {
		case r.remote():
		case r.facts.has(group):
			if r.withholdsCRDs() {
				found.withheld = append(found.withheld, r)
			}
			found.known = append(found.known, r.start)
		case !r.known && resembles(r.chart, group):
			found.likely = append(found.likely, r.start)
		case !r.known && (r.local || strings.Contains(r.chart, "crd")):
			found.crdCharts = append(found.crdCharts, r.start)
		}
	}
	f.byGroup[group] = found
	return found
}

// commonWords say nothing about which product a chart or a group belongs to.
var commonWords = strings.Fields("io com org net dev sh k8s x-k8s k8s-sigs sigs kubernetes kube operator controller manager chart charts helm crd crds api app apps server system stack")

// resembles says that a chart is named after an API group, as most are.
func resembles(chart, group string) bool {
	name := strings.Join(slices.DeleteFunc(strings.Split(chart, "-"), func(word string) bool { return slices.Contains(commonWords, word) }), "")
	return len(name) >= 3 && slices.ContainsFunc(strings.Split(group, "."), func(label string) bool {
		bare := strings.ReplaceAll(label, "-", "")
		return !slices.Contains(commonWords, label) && (bare == name ||
			len(name) > 3 && strings.Contains(bare, name) || len(bare) > 3 && strings.Contains(name, bare))
	})
}

// topicOf is the part of a group that names its product.
func topicOf(group string) string {
	topic, _, _ := strings.Cut(group, ".")
	return topic
}

// addUse makes a release need a kind that its chart renders.
func (f *crdFinder) addUse(r *release, use chartUse) {
	on, sure := use.renderedWith(&r.values)
	if !on || r.remote() {
		return
	}
	gvk := schema.FromAPIVersionAndKind(use.apiVersion, use.kind)
	claim := fmt.Sprintf("%s installs chart %s, which needs %s", r, r.chart, use.product)
	n := f.needKind(gvk.GroupKind(), r.object, claim)
	n.present = func() bool { return f.opts.Serves != nil && f.opts.Serves(use.apiVersion, use.kind) }
	n.fix = fmt.Sprintf("install %s, or set %s in the values", use.product, use.unless[0])
	n.loopFix = "install " + use.product + " first"
	if !sure {
		n.doubt = "unless values that cannot be read turn it off"
	}
	r.start.need(n)
}
