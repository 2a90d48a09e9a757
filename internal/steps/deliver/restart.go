package deliver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/ready"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// restartManager owns the restart annotation. Flux removes the fields of
// managers named kubectl*, which would restart the Pods a second time.
const restartManager = "pilotlight"

// noteOutdatedPods looks before the push, since the times that tell old Pods
// from new ones afterwards are only good to a second.
func (d *Delivery) noteOutdatedPods(ctx context.Context, secret report.Ref) error {
	if !d.Restart {
		return nil
	}
	inputs := []input{{ref: secret, keys: d.inputs[secret]}}
	pods, err := d.listPods(ctx, inputs)
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { _, started := startOf(&pod); return !started })
	for _, pod := range pods {
		d.outdated[secret] = append(d.outdated[secret], string(pod.UID))
	}
	for _, workload := range workloadsOf(readersAmong(pods, inputs)) {
		message := report.Message{Level: report.Info, Text: fmt.Sprintf("%s reads %s, so its Pods are to be restarted", workload, secret)}
		if !d.Waits {
			message = report.Message{Level: report.Warning, Text: fmt.Sprintf("%s keeps the old value of %s until its Pods are restarted", workload, secret),
				Hint: "run the command again with --wait=tree, which restarts them"}
		}
		d.Events.Send(message)
	}
	return err
}

// restart rolls the workloads whose Pods have an old value, and returns all that read a changed one.
func (d *Delivery) restart(ctx plan.WriteContext) (workloads []report.Ref, made []report.Change, _ error) {
	readers, err := d.findReaders(ctx)
	if err != nil {
		return nil, nil, err
	}
	workloads = workloadsOf(readers)
	updated := map[report.Ref]int64{}
	for _, workload := range workloadsOf(slices.DeleteFunc(readers, func(r reader) bool { return r.stale == report.Ref{} })) {
		if updated[workload], err = d.countUpdatedPods(ctx, workload); err != nil {
			return nil, nil, err
		}
	}
	if len(updated) == 0 {
		return workloads, nil, nil
	}
	// Every Pod that was counted has to be in the list.
	if readers, err = d.findReaders(ctx); err != nil {
		return nil, nil, err
	}
	for _, workload := range workloads {
		mark := restartMark(workload, updated[workload], readers)
		if mark == "" {
			continue
		}
		template := kube.Annotations(map[string]string{restartAnnotation: mark})
		if err := d.cluster.MergePatchAs(ctx, restartManager, "apps/v1", workload, map[string]any{"spec": map[string]any{"template": template}}); err != nil {
			return nil, made, err
		}
		made = append(made, report.Change{Verb: report.Update, Ref: workload})
		d.Events.Send(report.Task{Title: "Restart " + workload.String(), State: report.Done})
	}
	return workloads, made, nil
}

// countUpdatedPods waits until the workload's controller has seen its present template.
func (d *Delivery) countUpdatedPods(ctx context.Context, workload report.Ref) (updated int64, _ error) {
	err := d.cluster.Await(ctx, "apps/v1", workload, func(live *unstructured.Unstructured) (bool, error) {
		if updated = 0; live == nil {
			return true, nil
		}
		count := func(field string) int64 { return nested.Int(live, "status", field) }
		updated = count("updatedReplicas") + count("updatedNumberScheduled")
		return count("observedGeneration") == live.GetGeneration(), nil
	})
	return updated, err
}

// verifyPods names the Pods that still run with an old value: those that no
// controller replaces, as under the strategy OnDelete.
func (d *Delivery) verifyPods(ctx context.Context) error {
	readers, err := d.findReaders(ctx)
	errs := []error{err}
	for _, r := range readers {
		if r.stuck && r.ready {
			errs = append(errs, report.Errorf(report.NotReady, "%s still runs with the old value of %s, and nothing replaces it", r.pod, r.stale).
				WithHint("restart it when it suits you, with `kubectl -n %s delete pod %s` if a controller owns it; --no-restart accepts the old value", r.pod.Namespace, r.pod.Name))
		}
	}
	return errors.Join(errs...)
}

func workloadsOf(readers []reader) (workloads []report.Ref) {
	for _, r := range readers {
		if rollsOnChange(r.workload) {
			workloads = sets.Add(workloads, r.workload)
		}
	}
	return workloads
}

func (d *Delivery) findReaders(ctx context.Context) ([]reader, error) {
	inputs, err := d.readInputs(ctx)
	if err != nil {
		return nil, err
	}
	pods, err := d.listPods(ctx, inputs)
	return readersAmong(pods, inputs), err
}

func (d *Delivery) listPods(ctx context.Context, inputs []input) (pods []corev1.Pod, _ error) {
	namespaces := sets.Map(inputs, func(in input) string { return in.ref.Namespace })
	for _, namespace := range sets.Union(namespaces) {
		items, err := d.cluster.List(ctx, "v1", "Pod", namespace)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			var pod corev1.Pod
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &pod); err != nil {
				return nil, err
			}
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

// readInputs returns the inputs that have arrived, and what their opaque users have made of them.
func (d *Delivery) readInputs(ctx context.Context) (inputs []input, _ error) {
	changed := map[report.Ref]time.Time{}
	for _, touched := range d.objects {
		ref, keys := touched.Ref(), d.inputs[touched.Ref()]
		if len(keys) == 0 || touched.skipped {
			continue
		}
		live, err := d.cluster.Get(ctx, "v1", ref)
		if err != nil {
			return nil, err
		}
		if live != nil && (len(touched.Owner.Problems) > 0 && touched.Substituted || !differs(touched.Object, live, keys)) {
			in := inputOf(live)
			in.keys, in.outdated = keys, d.outdated[ref]
			inputs, changed[ref] = append(inputs, in), in.changed
		}
	}
	for _, user := range d.opaque {
		used := inputsUsedBy(d.flux[user], d.inputs)
		since := changed[slices.MaxFunc(used, func(a, b report.Ref) int { return changed[a].Compare(changed[b]) })]
		if since.IsZero() {
			continue
		}
		products, err := d.productsOf(ctx, d.flux[user])
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, slices.DeleteFunc(products, func(in input) bool { return in.changed.Before(since) })...)
	}
	return inputs, nil
}

// productsOf returns the Secrets and ConfigMaps that a HelmRelease or Kustomization has applied.
func (d *Delivery) productsOf(ctx context.Context, applier *unstructured.Unstructured) (products []input, _ error) {
	namespaces := []string{cmp.Or(nested.Text(applier, "spec", "targetNamespace"), applier.GetNamespace())}
	for _, entry := range nested.Maps(applier, "status", "inventory", "entries") {
		if id := nested.Text(entry, "id"); strings.HasSuffix(id, "__"+flux.Secret) || strings.HasSuffix(id, "__"+flux.ConfigMap) {
			namespace, _, _ := strings.Cut(id, "_")
			namespaces = sets.Add(namespaces, namespace)
		}
	}
	group := applier.GroupVersionKind().Group
	for _, namespace := range namespaces {
		for _, kind := range []string{flux.Secret, flux.ConfigMap} {
			items, err := d.cluster.List(ctx, "v1", kind, namespace)
			if err != nil {
				return nil, err
			}
			for i := range items {
				if labels := items[i].GetLabels(); labels[group+"/name"] == applier.GetName() && labels[group+"/namespace"] == applier.GetNamespace() {
					products = append(products, inputOf(items[i]))
				}
			}
		}
	}
	return products, nil
}

func inputOf(live *unstructured.Unstructured) input {
	data := nested.Data(live)
	return input{ref: kube.RefOf(live), uid: string(live.GetUID()), version: live.GetResourceVersion(),
		data: data, keys: slices.Collect(maps.Keys(data)), changed: ready.DataChanged(live)}
}
