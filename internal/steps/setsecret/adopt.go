package setsecret

import (
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// appliedCopies are the annotations in which tools keep the whole object, values included.
var appliedCopies = []string{corev1.LastAppliedConfigAnnotation, "kapp.k14s.io/original", "objectset.rio.cattle.io/applied", "banzaicloud.com/last-applied"}

// adopt takes in what a Secret that was made by hand holds. Flux would drop its
// keys, labels and annotations when it first applies the new file. present may be nil.
func (s Secret) adopt(present *corev1.Secret, events report.Sink) (Secret, error) {
	switch {
	case present == nil:
		return s, s.checkIsValid("", nil)
	case present.Type == corev1.SecretTypeServiceAccountToken:
		return s, errServiceAccountToken()
	case kube.ManagedByFlux(present) || len(present.OwnerReferences) > 0 || present.Labels["app.kubernetes.io/managed-by"] == "Helm" ||
		present.Annotations["cert-manager.io/certificate-name"] != "":
		return s, report.Errorf(report.Refused, "%s belongs to a chart, a controller or a Kustomization outside this cluster's tree", s.Ref).
			WithHint("set the value where that reads it, or use a Secret of another name")
	case present.Immutable != nil && *present.Immutable:
		return s, errImmutable(s.Ref)
	}
	values := map[string][]byte{}
	for key, value := range present.Data {
		if _, given := s.values[key]; !given {
			values[key] = append([]byte{}, value...)
		}
	}
	if err := s.checkIsValid(string(present.Type), values); err != nil {
		return s, err
	}
	if len(values) > 0 {
		events.Say(report.Info, "%s was made by hand, so its other keys are committed too: %s", s.Ref, strings.Join(sets.Keys(values), ", "))
	}
	maps.Copy(values, s.values)
	adopted := Secret{Ref: s.Ref, kind: string(present.Type), values: values, labels: present.Labels, former: present.Data}
	for name, text := range present.Annotations {
		if slices.Contains(appliedCopies, name) {
			continue
		}
		if adopted.annotations == nil {
			adopted.annotations = map[string]string{}
		}
		adopted.annotations[name] = text
		if strings.Contains(text, "$") { // Flux would take it for a variable.
			adopted.annotations[flux.KustomizeGroup+"/substitute"] = "disabled"
		}
	}
	return adopted, nil
}

// revealingMetadata gives, as regular expressions, the names of the labels and
// annotations that repeat a value. A short value would be found by chance.
func (s Secret) revealingMetadata() (names []string) {
	const shortest = 6
	values := slices.AppendSeq(slices.Collect(maps.Values(s.values)), maps.Values(s.former))
	for _, metadata := range []map[string]string{s.labels, s.annotations} {
		for _, name := range sets.Keys(metadata) {
			if slices.ContainsFunc(values, func(value []byte) bool {
				text := strings.TrimSpace(string(value))
				return len(text) >= shortest && (strings.Contains(metadata[name], text) || strings.Contains(metadata[name], base64.StdEncoding.EncodeToString(value)))
			}) {
				names = append(names, regexp.QuoteMeta(name))
			}
		}
	}
	return names
}
