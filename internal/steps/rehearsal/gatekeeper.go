package rehearsal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	sweepInterval = 500 * time.Millisecond
	// longestLineage ends a walk along owners that own each other.
	longestLineage = 10
)

// Hold is a workload or a claim that the Gatekeeper keeps back.
type Hold struct {
	Reason string
	// Applier is the object of Flux that it comes from, if that is known.
	Applier report.Ref
}

// Gatekeeper lifts the scheduling gate of each Pod that may start, once the Pod's
// namespace has its Fence. While none runs, no new workload starts.
type Gatekeeper struct {
	rules   Rules
	network Network
	cluster *kube.Client
	api     kubernetes.Interface
	// since is when the cluster's first rehearsal began.
	since time.Time
	// origins belongs to the goroutine that sweeps.
	origins map[types.UID]Origin

	mu      sync.Mutex
	holds   map[report.Ref]Hold
	started map[report.Ref]bool
	names   map[report.Ref][]string
}

// newGatekeeper needs a cluster that has the live.RehearsalMark.
func newGatekeeper(ctx context.Context, cluster *kube.Client, rules Rules, network Network) (*Gatekeeper, error) {
	api, err := connect(cluster)
	if err != nil {
		return nil, err
	}
	mark, err := api.CoreV1().ConfigMaps(live.RehearsalMark.Namespace).Get(ctx, live.RehearsalMark.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot read the %s: %w", live.RehearsalMark, err)
	}
	return &Gatekeeper{rules: rules, network: network, cluster: cluster, api: api, since: mark.CreationTimestamp.Time,
		origins: map[types.UID]Origin{}, holds: map[report.Ref]Hold{}, started: map[report.Ref]bool{}, names: map[report.Ref][]string{}}, nil
}

// During sweeps before job begins, and then until it returns. It gives the
// error of the last sweep that was not cut short.
func (g *Gatekeeper) During(ctx plan.WriteContext, job func()) error {
	last := g.sweep(ctx)
	ctx, stop := plan.WithCancel(ctx)
	var sweeping sync.WaitGroup
	sweeping.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			if err := g.sweep(ctx); ctx.Err() == nil {
				last = err
			}
		}, sweepInterval)
	})
	job()
	stop()
	sweeping.Wait()
	if last != nil {
		return fmt.Errorf("cannot decide which Pods may start: %w", last)
	}
	return nil
}

// Withheld tells why something that an object of Flux has applied is held, or gives "".
func (g *Gatekeeper) Withheld(applier report.Ref) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return State{Holds: g.holds}.Withheld(applier)
}

// sweep brings every claim and Pod in line with its verdict.
func (g *Gatekeeper) sweep(ctx plan.WriteContext) error {
	pods, err := g.api.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: networkLabel, FieldSelector: "metadata.namespace!=" + Name})
	if err != nil {
		return err
	}
	storage, err := g.readStorage(ctx)
	if err != nil {
		return err
	}
	pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	verdicts := make([]Verdict, len(pods.Items))
	released := map[*corev1.PersistentVolumeClaim]bool{}
	for i, pod := range pods.Items {
		origin, err := g.originOf(ctx, kindPod, pod.ObjectMeta)
		if err != nil {
			return err
		}
		verdicts[i] = g.rules.Judge(&pod, origin, storage, g.network.Enforced())
		g.notePod(&pod, origin, verdicts[i])
		if g.rules.isIncluded(origin) {
			for _, volume := range pod.Spec.Volumes {
				released[storage.claim(pod.Namespace, claimOf(&pod, volume))] = true
			}
		}
	}
	for i := range storage.Claims {
		// A claim that has changed since it was judged voids the verdicts on its Pods.
		if err := g.settleClaim(ctx, &storage.Claims[i], storage, released[&storage.Claims[i]]); err != nil {
			return unlessRaced(err)
		}
	}
	var errs []error
	fenced := map[string]bool{}
	for i := range pods.Items {
		errs = append(errs, unlessRaced(g.settlePod(ctx, &pods.Items[i], verdicts[i], fenced)))
	}
	return errors.Join(errs...)
}

// unlessRaced leaves an object that has changed or gone to the next sweep.
func unlessRaced(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}

func (g *Gatekeeper) readStorage(ctx context.Context) (Storage, error) {
	claims, err := g.api.CoreV1().PersistentVolumeClaims("").List(ctx, metav1.ListOptions{})
	if err != nil || len(claims.Items) == 0 {
		return Storage{}, err
	}
	volumes, err := g.api.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return Storage{}, err
	}
	classes, err := g.api.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return Storage{}, err
	}
	return Storage{claims.Items, volumes.Items, classes.Items}, nil
}

func (g *Gatekeeper) originOf(ctx context.Context, kind string, object metav1.ObjectMeta) (Origin, error) {
	if origin, known := g.origins[object.UID]; known {
		return origin, nil
	}
	lineage := []metav1.PartialObjectMetadata{{TypeMeta: metav1.TypeMeta{Kind: kind}, ObjectMeta: object}}
	for owners := object.OwnerReferences; len(owners) > 0 && len(lineage) < longestLineage; {
		first := owners[max(0, slices.IndexFunc(owners, func(o metav1.OwnerReference) bool { return o.Controller != nil && *o.Controller }))]
		owner, err := g.cluster.Get(ctx, first.APIVersion, report.Ref{Kind: first.Kind, Namespace: object.Namespace, Name: first.Name})
		if err != nil {
			return Origin{}, err
		}
		if owner == nil {
			break
		}
		lineage = append(lineage, metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{Kind: first.Kind}, ObjectMeta: metav1.ObjectMeta{
			Namespace: owner.GetNamespace(), Name: owner.GetName(), Labels: owner.GetLabels(), CreationTimestamp: owner.GetCreationTimestamp(),
		}})
		owners = owner.GetOwnerReferences()
	}
	g.origins[object.UID] = OriginOf(lineage, g.since)
	return g.origins[object.UID], nil
}

// notePod remembers a hold even when its Pod has gone, as after Helm gave up on it.
func (g *Gatekeeper) notePod(pod *corev1.Pod, origin Origin, verdict Verdict) {
	g.note(origin.Workloads[len(origin.Workloads)-1], Hold{verdict.Held, origin.Applier})
	g.mu.Lock()
	defer g.mu.Unlock()
	g.names[origin.Workloads[0]] = namesIn(pod)
	g.started[origin.Applier] = g.started[origin.Applier] || verdict.Held+verdict.Missing == ""
}

func (g *Gatekeeper) note(ref report.Ref, hold Hold) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.holds[ref] = hold; hold.Reason == "" {
		delete(g.holds, ref)
	}
}

// settleClaim tells the policies which volumes a claim may still get.
func (g *Gatekeeper) settleClaim(ctx plan.WriteContext, claim *corev1.PersistentVolumeClaim, storage Storage, released bool) error {
	origin, err := g.originOf(ctx, kindClaim, claim.ObjectMeta)
	if err != nil {
		return err
	}
	hold, access := Hold{Applier: origin.Applier}, closed
	if reason := storage.reasonToHold(claim); released || g.rules.isIncluded(origin) {
		access = open
	} else if reason != "" {
		hold.Reason, access = "it "+reason, claim.Annotations[storageAnnotation]
		if access == open {
			access = ""
		}
	}
	g.note(report.Ref{Kind: kindClaim, Namespace: claim.Namespace, Name: claim.Name}, hold)
	if claim.Spec.VolumeName != "" || claim.Annotations[storageAnnotation] == access {
		return nil
	}
	_, err = g.api.CoreV1().PersistentVolumeClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patchOf(map[string]any{
		"metadata": metav1.ObjectMeta{ResourceVersion: claim.ResourceVersion, Annotations: map[string]string{storageAnnotation: access}},
	}), asPilotlight)
	return err
}

func (g *Gatekeeper) settlePod(ctx plan.WriteContext, pod *corev1.Pod, verdict Verdict, fenced map[string]bool) (err error) {
	pods := g.api.CoreV1().Pods(pod.Namespace)
	patch := func(metadata, spec map[string]any) error {
		metadata["uid"] = pod.UID
		_, err := pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, patchOf(map[string]any{"metadata": metadata, "spec": spec}), asPilotlight)
		return err
	}
	switch nextStep(pod, verdict) {
	case Stop:
		err = pods.Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
	case MarkHeld:
		err = patch(map[string]any{"annotations": map[string]any{heldAnnotation: verdict.Held}}, map[string]any{})
	case MarkUnschedulable:
		if err = patch(map[string]any{"annotations": map[string]any{heldAnnotation: nil}}, map[string]any{}); err == nil {
			_, err = pods.Patch(ctx, pod.Name, types.StrategicMergePatchType,
				patchOf(map[string]any{"status": corev1.PodStatus{Conditions: []corev1.PodCondition{unschedulable(verdict)}}}), asPilotlight, "status")
		}
	case Start:
		access, canary := open, noCanary
		if !verdict.Open {
			access, canary, err = closed, g.network.Canary, g.fence(ctx, pod.Namespace, fenced)
		}
		if err == nil {
			err = patch(
				map[string]any{"labels": map[string]any{networkLabel: access}, "annotations": map[string]any{canaryAnnotation: canary, heldAnnotation: nil}},
				map[string]any{"schedulingGates": []any{map[string]any{"$patch": "delete", "name": gate}}})
		}
	}
	return err
}

// fence writes a namespace's Fence, once in a sweep.
func (g *Gatekeeper) fence(ctx plan.WriteContext, namespace string, fenced map[string]bool) error {
	if fenced[namespace] {
		return nil
	}
	apiServers, err := g.api.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=kubernetes"})
	if err != nil {
		return err
	}
	nodes, err := g.api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	err = g.cluster.Apply(ctx, toUnstructured(Fence(namespace, apiServers.Items, nodes.Items)))
	fenced[namespace] = err == nil
	return err
}

var asPilotlight = metav1.PatchOptions{FieldManager: patchManager}

func patchOf(fields map[string]any) []byte {
	text, _ := json.Marshal(fields) // Strings and types of the API always encode.
	return text
}

// State asks the cluster, which also knows what charts and other repositories have brought.
func (g *Gatekeeper) State(ctx context.Context) (State, error) {
	g.mu.Lock()
	state := State{Reasons: map[report.Ref]string{}, Holds: maps.Clone(g.holds), Started: maps.Clone(g.started), Names: maps.Clone(g.names)}
	g.mu.Unlock()
	objects, err := holdable(ctx, g.cluster)
	for _, object := range objects {
		state.Objects = append(state.Objects, kube.RefOf(object))
		if reason := object.GetAnnotations()[heldAnnotation]; reason != "" {
			state.Reasons[kube.RefOf(object)] = reason
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(state.Holds), compareRefs) {
		state.Objects, state.Reasons[ref] = append(state.Objects, ref), state.Holds[ref].Reason
	}
	for _, ref := range g.rules.Included {
		if slices.Contains(workloadKinds, ref.Kind) {
			exists, fault := g.cluster.Has(ctx, ref)
			if err = errors.Join(err, fault); exists {
				state.Objects = append(state.Objects, ref)
			}
		}
	}
	return state, err
}
