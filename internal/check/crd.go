package check

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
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
	// installers give a program in the cluster the right to create CRDs.
	installers []*object
	byGroup    map[string]groupProviders

	components       []string
	componentsPinned bool
}

// checkKinds makes each applier need the kinds of its objects, and each known
// chart the kinds that it renders.
func checkKinds(c *cluster) {
	f := &crdFinder{cluster: c, inGit: map[kind][]*object{}, byGroup: map[string]groupProviders{}}
	for _, o := range c.byKind[crd] {
		f.inGit[definedBy(o.spec())] = append(f.inGit[definedBy(o.spec())], o)
	}
	f.components, f.componentsPinned = fluxComponents(c)
	f.installers = sets.Where(c.objects, func(o *object) bool { return mayCreate(o, "customresourcedefinitions") })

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
		for _, use := range r.uses() {
			f.addUse(r, use)
		}
	}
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
		reportUnserved(f.cluster, o, certain, "Kubernetes has no such API", "correct apiVersion and kind")
	default:
		f.checkCustomKind(o, gvk)
	}
}

func reportUnserved(c *cluster, o *object, certain bool, why, fix string) {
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
		reportUnserved(f.cluster, o, len(n.from) == 1, "the CRD in "+definitions[0].File+" does not serve that version", "write it in a version that the CRD serves")
	}
	if o.Release != nil {
		n.loopFix = "let another release or a Kustomization install the CRD first, or turn the object off in the values"
	}
	n.present = f.serves(o)
	o.by.applied.need(n)
}

func servesVersion(definition *object, version string) bool {
	return definition.spec().Text("version") == version || slices.ContainsFunc(definition.spec().Maps("versions"), func(v nested.Fields) bool {
		return v.Text("name") == version && v.Get("served") != false
	})
}

// needKind is nil for a kind that is there before Flux starts.
func (f *crdFinder) needKind(k kind, at *object, claim string) *need {
	charts, target := f.providers(k.Group), id{kind: crd, name: k.Group}
	if charts.first || slices.ContainsFunc(f.inGit[k], func(definition *object) bool { return f.given[definition.id] }) {
		return nil
	}
	n := &need{from: slices.Concat(charts.known, charts.likely), fault: &fault{
		rule: RuleMissingCRD, loopRule: RuleCRDOrder, at: at, claim: claim, target: target,
		fix: "commit the HelmRelease or the CRD that defines it" + chartHint(k.Group), loopFix: crdOrderFix,
	}}
	for _, definition := range f.inGit[k] {
		n.from = append(n.from, f.creators(definition.id)...)
	}
	n.perhaps = slices.Concat(charts.crdCharts, f.suspects(target, len(n.from) > 0))
	if len(n.from) == 0 {
		if n.perhaps = append(n.perhaps, charts.possible...); charts.operator {
			n.mild = note
		}
	}
	if len(n.from) == 0 && len(charts.withheld) > 0 {
		r := charts.withheld[0]
		n.absence = fmt.Sprintf("but %s installs chart %s without its CRDs", r, r.chart)
		n.fix = fmt.Sprintf("set %s of %s", r.crdSwitch(), r)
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
