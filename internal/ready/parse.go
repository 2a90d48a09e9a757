package ready

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	requestAnnotation = "reconcile.fluxcd.io/requestedAt"
	resetAnnotation   = "reconcile.fluxcd.io/resetAt"
)

// refIn reads a reference, whose kind and namespace have defaults.
func refIn(f nested.Fields, kind, namespace string) report.Ref {
	if f.Text("name") == "" {
		return report.Ref{}
	}
	return report.Ref{Kind: cmp.Or(f.Text("kind"), kind), Namespace: cmp.Or(f.Text("namespace"), namespace), Name: f.Text("name")}
}

// tracked reports whether a reference, which may leave its group out, is to
// one of Flux's kinds or to a workload.
func tracked(group, kind string) bool {
	return kindOf(kind) != nil && Judges(cmp.Or(group, kindOf(kind).group), kind)
}

func groupIn(f nested.Fields) string {
	group, _, _ := strings.Cut(f.Text("apiVersion"), "/")
	return group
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
	f := nested.Fields(u.Object)
	spec, status := f.Map("spec"), f.Map("status")
	o.suspended = spec.Bool("suspend") || strings.EqualFold(u.GetAnnotations()[operatorGroup+"/reconcile"], "disabled")
	if o.suspended {
		o.held = u.GetAnnotations()[HeldAnnotation]
	}
	o.requested, o.handled = u.GetAnnotations()[requestAnnotation], status.Text("lastHandledReconcileAt")
	o.claimed = len(u.GetFinalizers()) > 0
	o.revision = status.Text("artifact", "revision")
	parseState(o, f)
	parseNeeds(o, spec)
	o.inputsRead, o.askedAt = inputsRead(o, status), lastRequest(u)
	if spec.Map("kubeConfig") == nil {
		parseApplied(o, f)
	}
	switch o.ref.Kind {
	case kindInstance:
		if spec.Map("sync") != nil {
			o.sync = report.Ref{Kind: kindKustomization, Namespace: o.ref.Namespace, Name: cmp.Or(spec.Text("sync", "name"), o.ref.Namespace)}
		}
	case kindGit:
		o.origin = origin(spec)
	case kindHelmRepo:
		if spec.Text("type") == "oci" { // only an address: nothing reconciles it
			o.state, o.revision = succeeded, ""
		}
	case kindArtifact:
		if o.revision != "" { // all that its consumers ask for
			o.state = succeeded
		}
	case kindChart:
		o.built = status.Text("observedSourceArtifactRevision")
	case kindKustomization:
		o.built, o.attempted = status.Text("lastAppliedRevision"), status.Text("lastAttemptedRevision")
		o.folder = flux.CleanPath(spec.Text("path"))
	case kindRelease:
		parseRelease(o, f)
	}
}

func parseState(o *object, f nested.Fields) {
	ready := f.Condition("Ready")
	o.reason, o.message = ready.Text("reason"), ready.Text("message")
	if o.since = ready.Time("lastTransitionTime"); o.since.IsZero() {
		o.since = o.created
	}
	generation := f.Int("metadata", "generation")
	// Not every kind has the field in its status, and some set it only on success.
	inStatus, inCondition := f.Int("status", "observedGeneration"), ready.Int("observedGeneration")
	reconciling := f.Condition("Reconciling")
	switch {
	case ready.IsTrue() && cmp.Or(inStatus, inCondition) == generation && !reconciling.IsTrue():
		o.state = succeeded
	case ready.Text("status") == "False" && cmp.Or(inCondition, inStatus) == generation && o.reason != "HealthCheckCanceled":
		o.state = failed
		if f.Condition("Stalled").IsTrue() {
			o.state = stalled
		}
	case ready != nil || reconciling != nil:
		o.state, o.message = working, "reconciling"
		if ready.Text("status") == "Unknown" && o.ref.Kind == kindRelease {
			o.message = ready.Text("message")
		} else if reconciling.IsTrue() {
			o.message = reconciling.Text("message")
		}
	}
}

func parseNeeds(o *object, spec nested.Fields) {
	namespace := o.ref.Namespace
	o.source = refIn(spec.Map("sourceRef"), "", namespace)
	if o.ref.Kind == kindArtifact { // its sourceRef names what made it
		o.source = report.Ref{}
	}
	for _, dependency := range spec.Maps("dependsOn") {
		if ref := refIn(dependency, o.ref.Kind, namespace); isFlux(ref.Kind) && tracked(groupIn(dependency), ref.Kind) {
			o.dependsOn = append(o.dependsOn, ref)
		} else if bystander(groupIn(dependency), ref.Kind) {
			o.bystanders = append(o.bystanders, ref)
		}
	}
	inputs := slices.Concat(spec.Maps("valuesFrom"), spec.Maps("postBuild", "substituteFrom"))
	for _, input := range inputs {
		o.inputs = append(o.inputs, refIn(input, "", namespace))
	}
	for _, use := range slices.Concat(inputs, []nested.Fields{
		spec.Map("secretRef"), spec.Map("certSecretRef"), spec.Map("proxySecretRef"),
		spec.Map("decryption", "secretRef"), spec.Map("kubeConfig", "secretRef"),
	}) {
		if ref := refIn(use, kindSecret, namespace); ref.Kind == kindSecret {
			o.secrets = append(o.secrets, ref)
		}
	}
}

func parseApplied(o *object, f nested.Fields) {
	o.hasInventory, o.waits = f.Map("status", "inventory") != nil, f.Bool("spec", "wait")
	for _, entry := range f.Maps("status", "inventory", "entries") {
		// namespace_name_group_kind; none of the tracked kinds allows "_" in a name.
		id := strings.Split(entry.Text("id"), "_")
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
	o.checksOldSpec = running && f.Condition("Reconciling").Int("observedGeneration") != f.Int("metadata", "generation")
	if o.waits {
		o.checks = o.inventory
		return
	}
	checks := f.Maps("spec", "healthChecks")
	o.watchesJobs = len(checks) > 0 && !slices.ContainsFunc(checks, func(check nested.Fields) bool { return check.Text("kind") != "CronJob" })
	for _, check := range checks {
		if ref := refIn(check, "", ""); tracked(groupIn(check), ref.Kind) {
			o.checks = append(o.checks, ref)
		} else if bystander(groupIn(check), ref.Kind) {
			o.bystanders = append(o.bystanders, ref)
		}
	}
}

func parseRelease(o *object, f nested.Fields) {
	o.source = refIn(f.Map("spec", "chartRef"), "", o.ref.Namespace)
	if chart := f.Map("spec", "chart", "spec"); chart != nil {
		namespace := cmp.Or(chart.Text("sourceRef", "namespace"), o.ref.Namespace)
		o.source = report.Ref{Kind: kindChart, Namespace: namespace, Name: o.ref.Namespace + "-" + o.ref.Name}
		o.ownsChart = true
	}
	o.built = f.Text("status", "lastAttemptedRevisionDigest")
	if o.source.Kind == kindChart {
		o.built = f.Text("status", "lastAttemptedRevision")
	}
	// After a remediation, Ready tells of that and no longer of the failure.
	if o.state >= failed && (o.reason == "RollbackSucceeded" || o.reason == "UninstallSucceeded") {
		o.message = cmp.Or(f.Condition("Released").Text("message"), o.message)
	}
}

// origin is the same for two GitRepositories that follow one branch.
func origin(spec nested.Fields) string {
	ref := spec.Map("ref")
	branch := cmp.Or(ref.Text("commit"), ref.Text("name"), ref.Text("semver"), ref.Text("tag"), ref.Text("branch"))
	return strings.TrimSuffix(spec.Text("url"), ".git") + " " + strings.TrimPrefix(branch, "refs/heads/")
}
