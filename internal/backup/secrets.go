package backup

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// maxPad leaves room in a Secret for the store's login.
const maxPad = 768 << 10

// Secrets gets the saved Secrets of a snapshot. run runs a task and gives its log.
// The image has no cipher but restic's, so each task is given a one-time pad.
func (s Store) Secrets(snapshot Snapshot, run func(Task) (lines []string, err error)) ([]corev1.Secret, error) {
	garbled := report.Errorf(report.Failed, "the saved Secrets did not arrive whole").WithHint("run the command again")
	var compressed []byte
	for {
		pad := make([]byte, min(snapshot.Bytes+1024, maxPad))
		_, _ = rand.Read(pad) // It never fails.
		t := s.task("secrets", false)
		t.Secret["pad"] = pad
		t.set(map[string]string{"SNAPSHOT": snapshot.ID, "OFFSET": strconv.Itoa(len(compressed))})
		lines, err := run(t)
		var result struct{ Bytes int }
		if err := cmp.Or(ReadFailure(lines), err, readResult(lines, &result)); err != nil {
			return nil, err
		}

		var sealed strings.Builder
		for _, e := range entriesIn(lines) {
			sealed.WriteString(e.Sealed)
		}
		part, err := hex.DecodeString(sealed.String())
		if err != nil || len(part) != min(len(pad), result.Bytes-len(compressed)) {
			return nil, garbled
		}
		subtle.XORBytes(part, part, pad)
		if compressed = append(compressed, part...); len(compressed) == result.Bytes {
			break
		}
	}

	// A parser's error might quote a value.
	var list corev1.SecretList
	if text, err := gzip.NewReader(bytes.NewReader(compressed)); err != nil || json.NewDecoder(text).Decode(&list) != nil || len(list.Items) != snapshot.Files {
		return nil, garbled
	}
	return list.Items, nil
}

var (
	nodePassword = regexp.MustCompile(`\.node-password\.(k3s|rke2)$`)
	// Labels and annotations of the Secrets that a controller makes again.
	madeAgain = []string{
		"cert-manager.io/next-private-key", "cert-manager.io/allow-direct-injection",
		"objectset.rio.cattle.io/hash", "listener.cattle.io/fingerprint", "reconcile.external-secrets.io/data-hash",
		"reflector.v1.k8s.emberstack.com/reflected-at", "replicator.v1.mittwald.de/replicated-at",
	}
)

// SavesSecret reports whether a run saves a Secret of the cluster. scripts/secrets.jq has
// the same rule, and also leaves out those that Flux fetches or decrypts git with.
func SavesSecret(secret *corev1.Secret) bool {
	return secret.Namespace != Namespace && !strings.EqualFold(secret.Annotations[Annotation], "false") &&
		!isCredential(secret) && !isInGit(secret.ObjectMeta) && !isMadeAgain(secret.ObjectMeta)
}

func isCredential(secret *corev1.Secret) bool {
	for key, value := range secret.Data {
		if strings.HasSuffix(key, ".agekey") || bytes.Contains(value, []byte("AGE-SECRET-KEY-")) {
			return true
		}
	}
	return nodePassword.MatchString(secret.Name) ||
		slices.Contains([]corev1.SecretType{corev1.SecretTypeServiceAccountToken, corev1.SecretTypeBootstrapToken, "helm.sh/release.v1"}, secret.Type)
}

func isInGit(meta metav1.ObjectMeta) bool {
	isShell := slices.Contains([]string{"ifnotpresent", "merge"}, strings.ToLower(meta.Annotations["kustomize.toolkit.fluxcd.io/ssa"])) ||
		metav1.HasAnnotation(meta, "secret-generator.v1.mittwald.de/autogenerate-generated-at")
	return !isShell && (metav1.HasLabel(meta, "kustomize.toolkit.fluxcd.io/name") || metav1.HasLabel(meta, "resourceset.fluxcd.controlplane.io/name"))
}

func isMadeAgain(meta metav1.ObjectMeta) bool {
	return slices.ContainsFunc(meta.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind != "Certificate" }) ||
		slices.ContainsFunc(madeAgain, func(mark string) bool { return metav1.HasLabel(meta, mark) || metav1.HasAnnotation(meta, mark) })
}
