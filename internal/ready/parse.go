package ready

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	requestAnnotation = "reconcile.fluxcd.io/requestedAt"
	resetAnnotation   = "reconcile.fluxcd.io/resetAt"
)

// fields reads a part of an unstructured object. What is missing is zero.
type fields map[string]any

func field[T any](f fields, path ...string) T {
	found, _, _ := unstructured.NestedFieldNoCopy(f, path...)
	value, _ := found.(T)
	return value
}

func (f fields) text(path ...string) string { return field[string](f, path...) }
func (f fields) flag(path ...string) bool   { return field[bool](f, path...) }
func (f fields) count(path ...string) int64 { return field[int64](f, path...) }
func (f fields) part(path ...string) fields { return field[map[string]any](f, path...) }

func (f fields) time(path ...string) time.Time {
	parsed, _ := time.Parse(time.RFC3339, f.text(path...))
	return parsed
}

func (f fields) list(path ...string) []fields {
	var items []fields
	for _, item := range field[[]any](f, path...) {
		if entry, ok := item.(map[string]any); ok {
			items = append(items, entry)
		}
	}
	return items
}

func (f fields) condition(name string) fields {
	for _, c := range f.list("status", "conditions") {
		if c.text("type") == name {
			return c
		}
	}
	return nil
}

func (f fields) holds() bool { return f.text("status") == "True" }

// ref reads a reference, whose kind and namespace have defaults.
func (f fields) ref(kind, namespace string) report.Ref {
	if f.text("name") == "" {
		return report.Ref{}
	}
	return report.Ref{Kind: cmp.Or(f.text("kind"), kind), Namespace: cmp.Or(f.text("namespace"), namespace), Name: f.text("name")}
}

// tracked reports whether a reference, which may leave its group out, is to
// one of Flux's kinds or to a workload.
func tracked(group, kind string) bool {
	return kindOf(kind) != nil && Judges(cmp.Or(group, kindOf(kind).group), kind)
}

func (f fields) group() string {
	group, _, _ := strings.Cut(f.text("apiVersion"), "/")
	return group
}

// appliedBy reads the labels with which each applier marks its objects.
func appliedBy(labels map[string]string) report.Ref {
	for _, applier := range []struct{ prefix, kind string }{
		{helmGroup, kindRelease},
		{kustomizeGroup, kindKustomization},
		{"resourceset." + operatorGroup, kindResourceSet},
		{operatorGroup, kindInstance},
	} {
		if name := labels[applier.prefix+"/name"]; name != "" {
			return report.Ref{Kind: applier.kind, Namespace: labels[applier.prefix+"/namespace"], Name: name}
		}
	}
	return report.Ref{}
}

// whyOptional reads an object's waiver. The first releases committed the add-on
// tailscale without one, and its key expires.
func whyOptional(item metav1.Object) string {
	reason := strings.TrimSpace(item.GetAnnotations()[report.OptionalAnnotation])
	if reason == "" && item.GetLabels()["pilotlight.sh/addon"] == "tailscale" {
		return "the router cannot log in if its key in git has expired or was for one use; " +
			"replace the key with `pilotlight add tailscale --update --auth-key-file FILE`"
	}
	return reason
}

func parseFlux(o *object, u *unstructured.Unstructured) {
	f := fields(u.Object)
	spec, status := f.part("spec"), f.part("status")
	o.suspended = spec.flag("suspend") || strings.EqualFold(u.GetAnnotations()[operatorGroup+"/reconcile"], "disabled")
	if o.suspended {
		o.held = u.GetAnnotations()[HeldAnnotation]
	}
	o.requested, o.handled = u.GetAnnotations()[requestAnnotation], status.text("lastHandledReconcileAt")
	o.claimed = len(u.GetFinalizers()) > 0
	o.revision = status.text("artifact", "revision")
	parseState(o, f)
	parseNeeds(o, spec)
	o.inputsRead, o.askedAt = inputsRead(o, status), lastRequest(u)
	if spec.part("kubeConfig") == nil {
		parseApplied(o, f)
	}
	switch o.ref.Kind {
	case kindInstance:
		if spec.part("sync") != nil {
			o.sync = report.Ref{Kind: kindKustomization, Namespace: o.ref.Namespace, Name: cmp.Or(spec.text("sync", "name"), o.ref.Namespace)}
		}
	case kindGit:
		o.origin = origin(spec)
	case kindHelmRepo:
		if spec.text("type") == "oci" { // only an address: nothing reconciles it
			o.state, o.revision = succeeded, ""
		}
	case kindArtifact:
		if o.revision != "" { // all that its consumers ask for
			o.state = succeeded
		}
	case kindChart:
		o.built = status.text("observedSourceArtifactRevision")
	case kindKustomization:
		o.built, o.attempted = status.text("lastAppliedRevision"), status.text("lastAttemptedRevision")
	case kindRelease:
		parseRelease(o, f)
	}
}

func parseState(o *object, f fields) {
	ready := f.condition("Ready")
	o.reason, o.message = ready.text("reason"), ready.text("message")
	if o.since = ready.time("lastTransitionTime"); o.since.IsZero() {
		o.since = o.created
	}
	generation := f.count("metadata", "generation")
	// Not every kind has the field in its status, and some set it only on success.
	inStatus, inCondition := f.count("status", "observedGeneration"), ready.count("observedGeneration")
	reconciling := f.condition("Reconciling")
	switch {
	case ready.holds() && cmp.Or(inStatus, inCondition) == generation && !reconciling.holds():
		o.state = succeeded
	case ready.text("status") == "False" && cmp.Or(inCondition, inStatus) == generation && o.reason != "HealthCheckCanceled":
		o.state = failed
		if f.condition("Stalled").holds() {
			o.state = stalled
		}
	case ready != nil || reconciling != nil:
		o.state, o.message = working, "reconciling"
		if ready.text("status") == "Unknown" && o.ref.Kind == kindRelease {
			o.message = ready.text("message")
		} else if reconciling.holds() {
			o.message = reconciling.text("message")
		}
	}
}

func parseNeeds(o *object, spec fields) {
	namespace := o.ref.Namespace
	o.source = spec.part("sourceRef").ref("", namespace)
	if o.ref.Kind == kindArtifact { // its sourceRef names what made it
		o.source = report.Ref{}
	}
	for _, dependency := range spec.list("dependsOn") {
		if ref := dependency.ref(o.ref.Kind, namespace); isFlux(ref.Kind) && tracked(dependency.group(), ref.Kind) {
			o.dependsOn = append(o.dependsOn, ref)
		} else if bystander(dependency.group(), ref.Kind) {
			o.bystanders = append(o.bystanders, ref)
		}
	}
	inputs := slices.Concat(spec.list("valuesFrom"), spec.list("postBuild", "substituteFrom"))
	for _, input := range inputs {
		o.inputs = append(o.inputs, input.ref("", namespace))
	}
	for _, use := range slices.Concat(inputs, []fields{
		spec.part("secretRef"), spec.part("certSecretRef"), spec.part("proxySecretRef"),
		spec.part("decryption", "secretRef"), spec.part("kubeConfig", "secretRef"),
	}) {
		if ref := use.ref(kindSecret, namespace); ref.Kind == kindSecret {
			o.secrets = append(o.secrets, ref)
		}
	}
}

func parseApplied(o *object, f fields) {
	o.hasInventory, o.waits = f.part("status", "inventory") != nil, f.flag("spec", "wait")
	for _, entry := range f.list("status", "inventory", "entries") {
		// namespace_name_group_kind; none of the tracked kinds allows "_" in a name.
		id := strings.Split(entry.text("id"), "_")
		if len(id) != 4 {
			continue
		}
		if ref := (report.Ref{Kind: id[3], Namespace: id[0], Name: id[1]}); Judges(id[2], ref.Kind) {
			o.inventory = append(o.inventory, ref)
		} else if id[2] == "" && ref.Kind == kindClaim {
			o.claims = append(o.claims, ref)
		} else if bystander(id[2], ref.Kind) && o.waits {
			o.bystanders = append(o.bystanders, ref)
		}
	}
	if o.ref.Kind != kindKustomization {
		return
	}
	running := strings.HasPrefix(o.message, "Running health checks") && o.state == working
	o.checking = running || o.state == failed && o.reason == "HealthCheckFailed"
	o.checksOldSpec = running && f.condition("Reconciling").count("observedGeneration") != f.count("metadata", "generation")
	if o.waits {
		o.checks = o.inventory
		return
	}
	for _, check := range f.list("spec", "healthChecks") {
		if ref := check.ref("", ""); tracked(check.group(), ref.Kind) {
			o.checks = append(o.checks, ref)
		} else if bystander(check.group(), ref.Kind) {
			o.bystanders = append(o.bystanders, ref)
		}
	}
}

func parseRelease(o *object, f fields) {
	o.source = f.part("spec", "chartRef").ref("", o.ref.Namespace)
	if chart := f.part("spec", "chart", "spec"); chart != nil {
		namespace := cmp.Or(chart.text("sourceRef", "namespace"), o.ref.Namespace)
		o.source = report.Ref{Kind: kindChart, Namespace: namespace, Name: o.ref.Namespace + "-" + o.ref.Name}
		o.ownsChart = true
	}
	o.built = f.text("status", "lastAttemptedRevisionDigest")
	if o.source.Kind == kindChart {
		o.built = f.text("status", "lastAttemptedRevision")
	}
	// After a remediation, Ready tells of that and no longer of the failure.
	if o.state >= failed && (o.reason == "RollbackSucceeded" || o.reason == "UninstallSucceeded") {
		o.message = cmp.Or(f.condition("Released").text("message"), o.message)
	}
}

// origin is the same for two GitRepositories that follow one branch.
func origin(spec fields) string {
	ref := spec.part("ref")
	branch := cmp.Or(ref.text("commit"), ref.text("name"), ref.text("semver"), ref.text("tag"), ref.text("branch"))
	return strings.TrimSuffix(spec.text("url"), ".git") + " " + strings.TrimPrefix(branch, "refs/heads/")
}
