package ready

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var (
	head  = strings.Repeat("b", 40)
	older = strings.Repeat("a", 40)
	start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
)

// doc is an object as the API server would send it. Its methods chain.
type doc struct{ *unstructured.Unstructured }

func ref(kind, name string) report.Ref {
	return report.Ref{Kind: kind, Namespace: defaultNamespace, Name: name}
}

func newDoc(kind, name string) doc {
	d := doc{&unstructured.Unstructured{Object: map[string]any{"kind": kind}}}
	return d.set("metadata", "{name: %q, namespace: flux-system, generation: 1, creationTimestamp: %q}", name, start.Format(time.RFC3339))
}

// set puts a YAML value at a dotted path.
func (d doc) set(path, format string, args ...any) doc {
	var holder map[string]any
	if err := yaml.Unmarshal([]byte("value: "+fmt.Sprintf(format, args...)), &holder); err != nil {
		panic(err)
	}
	if err := unstructured.SetNestedField(d.Object, holder["value"], strings.Split(path, ".")...); err != nil {
		panic(err)
	}
	return d
}

func (d doc) condition(kind, status, reason, message string) doc {
	kept := []any{map[string]any{"type": kind, "status": status, "reason": reason, "message": message, "observedGeneration": d.GetGeneration()}}
	for _, c := range nested.Fields(d.Object).Maps("status", "conditions") {
		if c.Text("type") != kind {
			kept = append(kept, map[string]any(c))
		}
	}
	if err := unstructured.SetNestedField(d.Object, kept, "status", "conditions"); err != nil {
		panic(err)
	}
	return d
}

func (d doc) ready() doc { return d.condition("Ready", "True", "Succeeded", "fine") }

func (d doc) fails(reason, message string) doc { return d.condition("Ready", "False", reason, message) }

func (d doc) stalls(reason, message string) doc {
	return d.fails(reason, message).condition("Stalled", "True", reason, message)
}

func (d doc) busy(message string) doc {
	return d.condition("Ready", "Unknown", "Progressing", message).condition("Reconciling", "True", "Progressing", message)
}

func (d doc) checking(checks string) doc {
	return d.set("spec.healthChecks", "%s", checks).busy("Running health checks for revision main")
}

func (d doc) applied(commit string) doc {
	return d.ready().set("status.lastAppliedRevision", "main@sha1:%s", commit)
}

func (d doc) after(dependency string) doc {
	return d.set("spec.dependsOn", "[{name: %s}]", dependency).fails("DependencyNotReady", "dependency is not ready")
}

func (d doc) by(prefix, name string) doc {
	return d.set("metadata.labels", "{%[1]s/name: %[2]s, %[1]s/namespace: flux-system}", prefix, name)
}

func (d doc) holding(children ...doc) doc {
	entries := []string{"{id: flux-system_settings__ConfigMap}", "{id: flux-system_data_s3.example.com_Bucket}"}
	for _, child := range children {
		entries = append(entries, fmt.Sprintf("{id: flux-system_%s_%s_%s}", child.GetName(), kindOf(child.GetKind()).group, child.GetKind()))
	}
	return d.set("status.inventory.entries", "[%s]", strings.Join(entries, ", "))
}

func git(commit string) doc {
	return newDoc(kindGit, "flux-system").set("spec", "{url: https://git.example.com/fleet.git, ref: {name: refs/heads/main}}").
		ready().set("status.artifact.revision", "refs/heads/main@sha1:%s", commit)
}

func kustomization(name string) doc {
	return newDoc(kindKustomization, name).set("spec.sourceRef", "{kind: GitRepository, name: flux-system}")
}

func root() doc { return kustomization("flux-system").applied(head) }

func instance() doc { return newDoc(kindInstance, "flux").set("spec.sync", "{kind: GitRepository}") }

func chart(digest string) doc {
	return newDoc(kindOCI, "chart").ready().set("status.artifact.revision", "1.0.0@sha256:%s", digest)
}

func webRelease() doc {
	return newDoc(kindRelease, "web").set("spec.chartRef", "{kind: OCIRepository, name: chart}").
		set("status.lastAttemptedRevisionDigest", "sha256:one")
}

// deployment has one Pod, which is not ready.
func deployment(name string) doc {
	return newDoc(kindDeployment, name).set("spec.replicas", "1").set("status", "{observedGeneration: 1, replicas: 1, updatedReplicas: 1}")
}

func controller(name string) doc {
	return deployment(name).set("metadata.labels",
		"{app.kubernetes.io/part-of: flux, %[1]s/name: flux, %[1]s/namespace: flux-system}", operatorGroup)
}

func pod(deployment, reason, message string) doc {
	return newDoc(kindPod, deployment+"-5f-x").set("metadata.labels", "{pod-template-hash: 5f}").
		set("metadata.ownerReferences", "[{kind: ReplicaSet, name: %s-5f, controller: true}]", deployment).
		set("status", "{phase: Pending, containerStatuses: [{name: app, image: example.com/app, state: {waiting: {reason: %s, message: %q}}}]}", reason, message)
}

func crd(name string) doc { return newDoc(kindCRD, name).set("metadata.namespace", `""`) }

// fleet is a ready root at the head that has applied the Flux objects among docs.
func fleet(docs ...doc) []doc {
	var children []doc
	for _, d := range docs {
		if isFlux(d.GetKind()) && d.GetKind() != kindChart && d.GetLabels() == nil {
			children = append(children, d)
		}
	}
	return append(docs, git(head), root().holding(children...))
}

func clusterOf(docs []doc) cluster {
	c := cluster{kindCRD: {}}
	for _, k := range statusKinds {
		c[k.name] = map[report.Ref]*object{}
	}
	for _, d := range append(docs, crd(kindOf(kindGit).crd())) {
		k := &kind{name: d.GetKind(), parse: func(*object, *unstructured.Unstructured) {}}
		if known := kindOf(d.GetKind()); known != nil && known.parse != nil {
			k = known
		}
		o := k.reduce(d.Unstructured)
		c[k.name][o.ref] = o
	}
	return c
}

// outcome is how a Wait would go on a cluster in which nothing changes.
type outcome struct {
	snapshot report.Snapshot
	// requests are "name: cause", in the order sent.
	requests []string
	// ended is when the Wait would return, or never.
	ended time.Duration
}

const (
	never   = time.Duration(-1)
	timeout = 10 * time.Minute
)

// simulate judges once a second. Controllers answer each request at once, to no effect.
func simulate(opts Options, docs []doc) outcome {
	h, result := newHistory(), outcome{ended: never}
	c := clusterOf(docs)
	for passed := time.Duration(0); passed < timeout; passed += time.Second {
		now := start.Add(passed)
		v := judge(c, opts, h, now)
		result.snapshot = v.snapshot
		if v.snapshot.Ready || v.hopeless {
			result.ended = passed
			break
		}
		for _, r := range h.record(c, v, now) {
			result.requests = append(result.requests, r.target.Name+": "+r.cause)
			answered := *c.get(r.target)
			answered.requested, answered.handled = now.String(), now.String()
			c[r.target.Kind][r.target] = &answered
		}
	}
	return result
}
