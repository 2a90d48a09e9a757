package bootstrap

import (
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// appliedCopies are the annotations in which tools keep the whole object, values included.
var appliedCopies = []string{corev1.LastAppliedConfigAnnotation, "kapp.k14s.io/original", "objectset.rio.cattle.io/applied", "banzaicloud.com/last-applied"}

// adopt takes in what a Secret that was made by hand holds. Flux would drop its
// keys, labels and annotations when it first applies the new file. live may be nil.
func (n narrator) adopt(secret wantedSecret, live *corev1.Secret) (wantedSecret, error) {
	switch {
	case live == nil:
		return secret, secret.guardValid("", nil)
	case live.Type == corev1.SecretTypeServiceAccountToken:
		return secret, errServiceAccountToken()
	case kube.ManagedByFlux(live) || len(live.OwnerReferences) > 0 || live.Labels["app.kubernetes.io/managed-by"] == "Helm" ||
		live.Annotations["cert-manager.io/certificate-name"] != "":
		return secret, report.Errorf(report.Refused, "%s belongs to a chart, a controller or a Kustomization outside this cluster's tree", secret.Ref).
			WithHint("set the value where that reads it, or use a Secret of another name")
	case live.Immutable != nil && *live.Immutable:
		return secret, errImmutable(secret.Ref)
	}
	values := map[string][]byte{}
	for key, value := range live.Data {
		if _, given := secret.values[key]; !given {
			values[key] = append([]byte{}, value...)
		}
	}
	if err := secret.guardValid(string(live.Type), values); err != nil {
		return secret, err
	}
	if len(values) > 0 {
		n.say(report.Info, "%s was made by hand, so its other keys are committed too: %s", secret.Ref, strings.Join(sortedKeys(values), ", "))
	}
	maps.Copy(values, secret.values)
	adopted := wantedSecret{Ref: secret.Ref, kind: string(live.Type), values: values, labels: live.Labels, former: live.Data}
	for name, text := range live.Annotations {
		if slices.Contains(appliedCopies, name) {
			continue
		}
		if adopted.annotations == nil {
			adopted.annotations = map[string]string{}
		}
		adopted.annotations[name] = text
		if strings.Contains(text, "$") { // Flux would take it for a variable.
			adopted.annotations[tree.KustomizeGroup+"/substitute"] = "disabled"
		}
	}
	return adopted, nil
}

// revealingMetadata gives, as regular expressions, the names of the labels and
// annotations that repeat a value. A short value would be found by chance.
func (s wantedSecret) revealingMetadata() (names []string) {
	const shortest = 6
	values := slices.AppendSeq(slices.Collect(maps.Values(s.values)), maps.Values(s.former))
	for _, metadata := range []map[string]string{s.labels, s.annotations} {
		for _, name := range sortedKeys(metadata) {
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
