package bootstrap

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// keySecret is a Secret from which Flux takes age keys.
type keySecret struct {
	report.Ref
	// live is nil if the cluster lacks it.
	live *corev1.Secret
	keys secrets.Keyring
	// users are the cluster's Kustomizations that decrypt with it.
	users []*unstructured.Unstructured
}

// readKeySecrets reads the given Secrets, and then those of every Kustomization
// in the cluster, whether git defines it or not.
func readKeySecrets(ctx context.Context, cluster *kube.Client, live liveFlux, refs ...report.Ref) ([]*keySecret, error) {
	kustomizations, err := cluster.List(ctx, kustomizeAPI, kindKustomization, "")
	if err != nil {
		return nil, err
	}
	users := map[report.Ref][]*unstructured.Unstructured{}
	for i := range kustomizations {
		if ref, found := live.keySecretOf(&kustomizations[i]); found {
			refs, users[ref] = append(refs, ref), append(users[ref], &kustomizations[i])
		}
	}
	var all []*keySecret
	for i, ref := range refs {
		if slices.Index(refs, ref) < i {
			continue
		}
		secret := &keySecret{Ref: ref, users: users[ref]}
		if err := secret.read(ctx, cluster); err != nil {
			return nil, err
		}
		all = append(all, secret)
	}
	return all, nil
}

func (s *keySecret) read(ctx context.Context, cluster *kube.Client) (err error) {
	s.live, err = cluster.Secret(ctx, s.Namespace, s.Name)
	s.keys = keysIn(s.data())
	return err
}

func (s *keySecret) data() map[string][]byte {
	if s.live == nil {
		return nil
	}
	return s.live.Data
}

// keySecretOf names a Kustomization's own Secret, or else the controller's.
func (l *liveFlux) keySecretOf(kustomization *unstructured.Unstructured) (report.Ref, bool) {
	if text(kustomization, "spec", "decryption", "provider") != "sops" {
		return report.Ref{}, false
	}
	if name := text(kustomization, "spec", "decryption", "secretRef", "name"); name != "" {
		return secretRef(kustomization.GetNamespace(), name), true
	}
	for _, container := range entries(l.deployments["kustomize-controller"], "spec", "template", "spec", "containers") {
		args, _, _ := unstructured.NestedStringSlice(container.Object, "args")
		for _, arg := range args {
			if name, found := strings.CutPrefix(arg, "--sops-age-secret="); found {
				return secretRef(l.namespace, name), true
			}
		}
	}
	return report.Ref{}, false
}

func keysOf(all []*keySecret) secrets.Keyring {
	var keys secrets.Keyring
	for _, secret := range all {
		keys = keys.Merge(secret.keys)
	}
	return keys
}
