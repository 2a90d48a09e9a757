package setsecret

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// kubectlTypes are the words of `kubectl create secret`. The API server would
// take each for a type of its own, which nothing reads and nobody can change.
var kubectlTypes = map[string]corev1.SecretType{
	"generic":         corev1.SecretTypeOpaque,
	"tls":             corev1.SecretTypeTLS,
	"docker-registry": corev1.SecretTypeDockerConfigJson,
}

func checkType(kind string) error {
	meant, short := kubectlTypes[kind]
	switch {
	case short:
		return report.BadUsage("--type takes the type's full name", "give "+string(meant))
	case kind == string(corev1.SecretTypeServiceAccountToken):
		return errServiceAccountToken()
	case kind != "" && len(validation.IsQualifiedName(kind)) > 0:
		return report.BadUsage("--type is not the type of a Secret", "give one such as kubernetes.io/tls")
	}
	return nil
}

func errServiceAccountToken() error {
	return report.BadUsage("Kubernetes itself fills a Secret of the type "+string(corev1.SecretTypeServiceAccountToken),
		"commit its manifest with no value, and with the annotation "+corev1.ServiceAccountNameKey)
}

// checkIsValid refuses what the API server would, since that stops all else in
// the same Kustomization. present is nil for a Secret that exists nowhere yet.
func (s Secret) checkIsValid(kind string, present map[string][]byte) error {
	if kind = cmp.Or(kind, string(corev1.SecretTypeOpaque)); present != nil && cmp.Or(s.kind, kind) != kind {
		return report.Errorf(report.Refused, "%s has the type %s, which cannot be changed", s.Ref, kind).
			WithHint("leave out --type, or use another name")
	}
	all, size := map[string][]byte{}, 0
	maps.Copy(all, present)
	maps.Copy(all, s.values)
	for _, value := range all {
		size += len(value)
	}
	if size > corev1.MaxSecretSize {
		return report.BadUsage(s.String()+" would hold more than 1 MiB, which is Kubernetes's limit", "check that it is the right file, or use several Secrets")
	}
	return checkValuesOfType(corev1.SecretType(cmp.Or(s.kind, kind)), all)
}

func checkValuesOfType(kind corev1.SecretType, values map[string][]byte) error {
	needs := func(keys ...string) error {
		if !slices.ContainsFunc(keys, func(key string) bool { return len(values[key]) == 0 }) {
			return nil
		}
		return report.BadUsage("a Secret of this type needs "+strings.Join(keys, " and "), "keep those keys, or give each with `pilotlight secrets set --from-file KEY=FILE`")
	}
	needsJSON := func(key string) error {
		if json.Unmarshal(values[key], &map[string]any{}) == nil {
			return nil
		}
		return report.BadUsage("a Secret of this type needs a JSON object under "+key, "give Docker's config.json with `pilotlight secrets set --from-file "+key+"=FILE`")
	}
	switch kind {
	case corev1.SecretTypeTLS:
		return needs(corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
	case corev1.SecretTypeSSHAuth:
		return needs(corev1.SSHAuthPrivateKey)
	case corev1.SecretTypeDockerConfigJson:
		return needsJSON(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeDockercfg:
		return needsJSON(corev1.DockerConfigKey)
	case corev1.SecretTypeBasicAuth:
		if values[corev1.BasicAuthUsernameKey] == nil && values[corev1.BasicAuthPasswordKey] == nil {
			return report.BadUsage("a Secret of this type needs username or password", "give it one of those keys")
		}
	}
	return nil
}
