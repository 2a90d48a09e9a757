package deliver

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// restartAnnotation, on a Pod template, says which values a restart was for.
const restartAnnotation = "pilotlight.sh/restarted-for"

// input is a Secret or ConfigMap as the cluster has it now.
type input struct {
	ref          report.Ref
	uid, version string
	data         map[string]string
	// keys are those that the change is about, and changed is when any was last written.
	keys    []string
	changed time.Time
	// outdated are the UIDs of Pods that are known to have started before that.
	outdated []string
}

// use is one place at which a Pod reads a Secret or ConfigMap.
type use struct {
	kind, name string
	// key is empty if it reads them all.
	key string
	// refreshed says that the kubelet updates the file. The program may still not read it again.
	refreshed bool
	// optional says that the Pod starts without the Secret.
	optional bool
}

// UsesSecret reports whether a Pod reads a Secret of its namespace.
func UsesSecret(spec *corev1.PodSpec, name string) bool {
	return slices.ContainsFunc(usesOf(spec), func(each use) bool { return each.kind == flux.Secret && each.name == name })
}

func isSet(flag *bool) bool { return flag != nil && *flag }

func usesOf(spec *corev1.PodSpec) (uses []use) {
	containers := slices.Concat(spec.InitContainers, spec.Containers)
	for _, container := range containers {
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				uses = append(uses, use{kind: flux.Secret, name: from.SecretRef.Name, optional: isSet(from.SecretRef.Optional)})
			} else if from.ConfigMapRef != nil {
				uses = append(uses, use{kind: flux.ConfigMap, name: from.ConfigMapRef.Name})
			}
		}
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				uses = append(uses, use{kind: flux.Secret, name: from.SecretKeyRef.Name, key: from.SecretKeyRef.Key, optional: isSet(from.SecretKeyRef.Optional)})
			} else if from != nil && from.ConfigMapKeyRef != nil {
				uses = append(uses, use{kind: flux.ConfigMap, name: from.ConfigMapKeyRef.Name, key: from.ConfigMapKeyRef.Key})
			}
		}
		for _, mount := range container.VolumeMounts {
			if i := slices.IndexFunc(spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name }); i >= 0 {
				uses = append(uses, usesOfVolume(spec.Volumes[i], mount.SubPath == "" && mount.SubPathExpr == "")...)
			}
		}
	}
	return uses
}

func usesOfVolume(volume corev1.Volume, refreshed bool) (uses []use) {
	files := func(kind, name string, items []corev1.KeyToPath, optional *bool) {
		if len(items) == 0 {
			items = []corev1.KeyToPath{{}}
		}
		for _, item := range items {
			uses = append(uses, use{kind: kind, name: name, key: item.Key, refreshed: refreshed, optional: isSet(optional)})
		}
	}
	switch {
	case volume.Secret != nil:
		files(flux.Secret, volume.Secret.SecretName, volume.Secret.Items, volume.Secret.Optional)
	case volume.ConfigMap != nil:
		files(flux.ConfigMap, volume.ConfigMap.Name, volume.ConfigMap.Items, volume.ConfigMap.Optional)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				files(flux.Secret, source.Secret.Name, source.Secret.Items, source.Secret.Optional)
			} else if source.ConfigMap != nil {
				files(flux.ConfigMap, source.ConfigMap.Name, source.ConfigMap.Items, source.ConfigMap.Optional)
			}
		}
	}
	return uses
}

// reader is a Pod that reads a changed key.
type reader struct {
	pod, workload report.Ref
	ready         bool
	// stale is an input that it read before the change, if there is one. Then
	// stuck says that nothing but a restart gives it the new value.
	stale report.Ref
	stuck bool
	// mark is the restartAnnotation for the values as they are now.
	mark string
}

// readersAmong leaves out the Pods that are ending, and those of Jobs, whose next run reads the new value.
func readersAmong(pods []corev1.Pod, inputs []input) (readers []reader) {
	for i := range pods {
		pod := &pods[i]
		if r, reads := readerOf(pod, inputs); reads && !hasEnded(pod) && r.workload.Kind != "Job" {
			readers = append(readers, r)
		}
	}
	return readers
}

func readerOf(pod *corev1.Pod, inputs []input) (reader, bool) {
	r := reader{pod: report.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}, workload: workloadOf(pod)}
	r.ready = slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	type reading struct {
		input
		use
	}
	var readings []reading
	var versions []string
	// The UID is a salt: whoever may read the Pod but not the Secret cannot guess at the value.
	values := sha256.New()
	for _, u := range usesOf(&pod.Spec) {
		for _, in := range inputs {
			if in.ref != (report.Ref{Kind: u.kind, Namespace: pod.Namespace, Name: u.name}) || u.key != "" && !slices.Contains(in.keys, u.key) {
				continue
			}
			readings, versions = append(readings, reading{in, u}), sets.Add(versions, in.version)
			for _, key := range sets.Keys(in.data) {
				if u.key == "" || u.key == key {
					values.Write(fmt.Appendf(nil, "%s %q %q\n", in.uid, key, in.data[key]))
				}
			}
		}
	}
	digest := fmt.Sprintf("%x", values.Sum(nil)[:8])
	r.mark = digest + "." + strings.Join(versions, ".") // The versions differ when an earlier value comes back.

	started, hasStarted := startOf(pod)
	for _, each := range readings {
		// The time is that of any key's change, so a Pod that was restarted for these very values is spared.
		older := pod.CreationTimestamp.Time.Before(each.changed) && started.Before(each.changed) && !strings.HasPrefix(pod.Annotations[restartAnnotation], digest)
		if hasStarted && older || slices.Contains(each.outdated, string(pod.UID)) {
			r.stale, r.stuck = each.ref, r.stuck || !each.refreshed
		}
	}
	return r, len(readings) > 0
}

// startOf returns when the first of a Pod's present containers started, if one has.
func startOf(pod *corev1.Pod) (time.Time, bool) {
	var starts []time.Time
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch {
		case status.State.Running != nil:
			starts = append(starts, status.State.Running.StartedAt.Time)
		case status.State.Terminated != nil:
			starts = append(starts, status.State.Terminated.StartedAt.Time)
		case status.LastTerminationState.Terminated != nil:
			starts = append(starts, status.LastTerminationState.Terminated.StartedAt.Time)
		}
	}
	if len(starts) == 0 {
		return time.Time{}, false
	}
	return slices.MinFunc(starts, time.Time.Compare), true
}

// workloadOf is zero for a Pod that has no controller. A kind of another group
// than Kubernetes's own is given with that group.
func workloadOf(pod *corev1.Pod) report.Ref {
	controller := metav1.GetControllerOf(pod)
	if controller == nil {
		return report.Ref{}
	}
	ref := report.Ref{Kind: controller.Kind, Namespace: pod.Namespace, Name: controller.Name}
	if group, _, _ := strings.Cut(controller.APIVersion, "/"); group != "apps" && group != "batch" {
		ref.Kind += "." + group
	} else if name, ok := strings.CutSuffix(ref.Name, "-"+pod.Labels["pod-template-hash"]); ok && ref.Kind == "ReplicaSet" {
		ref.Kind, ref.Name = "Deployment", name
	}
	return ref
}

// rollsOnChange reports whether a workload replaces its Pods when its template changes.
func rollsOnChange(workload report.Ref) bool {
	return slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, workload.Kind)
}

// restartMark returns the annotation that restarts a workload, or "" if it needs
// none. updated counts the Pods of its present template: if all of those are
// new, a rollout is already replacing the rest.
func restartMark(workload report.Ref, updated int64, readers []reader) (mark string) {
	for _, r := range readers {
		switch {
		case r.workload != workload:
		case r.stale == report.Ref{}:
			updated--
		default:
			mark = r.mark
		}
	}
	if updated <= 0 {
		return ""
	}
	return mark
}
