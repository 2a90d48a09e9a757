package live

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// KeySecret is a Secret from which Flux takes age keys.
type KeySecret struct {
	report.Ref
	// Present is nil if the cluster lacks it.
	Present *corev1.Secret
	Keys    secrets.Keyring
	// Users are the cluster's Kustomizations that decrypt with it.
	Users []*unstructured.Unstructured
}

// KeySecrets reads the given Secrets, and then those of every Kustomization in
// the cluster, whether git defines it or not.
func (f *Flux) KeySecrets(ctx context.Context, cluster *kube.Client, refs ...report.Ref) ([]*KeySecret, error) {
	kustomizations, err := cluster.List(ctx, flux.KustomizeAPI, flux.Kustomization, "")
	if err != nil {
		return nil, err
	}
	users := map[report.Ref][]*unstructured.Unstructured{}
	for _, kustomization := range kustomizations {
		if ref, found := f.keySecretOf(kustomization); found {
			refs, users[ref] = append(refs, ref), append(users[ref], kustomization)
		}
	}
	var all []*KeySecret
	for _, ref := range sets.Union(refs) {
		secret := &KeySecret{Ref: ref, Users: users[ref]}
		if err := secret.Read(ctx, cluster); err != nil {
			return nil, err
		}
		all = append(all, secret)
	}
	return all, nil
}

// keySecretOf names a Kustomization's own Secret, or else the controller's.
func (f *Flux) keySecretOf(kustomization *unstructured.Unstructured) (report.Ref, bool) {
	if nested.Text(kustomization, "spec", "decryption", "provider") != "sops" {
		return report.Ref{}, false
	}
	if name := nested.Text(kustomization, "spec", "decryption", "secretRef", "name"); name != "" {
		return report.SecretRef(kustomization.GetNamespace(), name), true
	}
	name := flux.AgeSecret(flux.Arguments(f.Deployments["kustomize-controller"]))
	return report.SecretRef(f.Namespace, name), name != ""
}

// Read reads the Secret afresh.
func (s *KeySecret) Read(ctx context.Context, cluster *kube.Client) (err error) {
	s.Present, err = cluster.Secret(ctx, s.Namespace, s.Name)
	s.Keys = keyring.InSecret(s.Data())
	return err
}

// Data is nil if the cluster lacks the Secret.
func (s *KeySecret) Data() map[string][]byte { return kube.DataOf(s.Present) }

// KeysOf merges the keys of all the Secrets.
func KeysOf(all []*KeySecret) (keys secrets.Keyring) {
	for _, secret := range all {
		keys = keys.Merge(secret.Keys)
	}
	return keys
}

// AllKeys gives every age key that the cluster's Flux decrypts with, and refuses a cluster that has none.
func AllKeys(ctx context.Context, cluster *kube.Client) (secrets.Keyring, error) {
	f, err := Read(ctx, cluster)
	if err != nil {
		return secrets.Keyring{}, err
	}
	held, err := f.KeySecrets(ctx, cluster)
	keys := f.Keys.Merge(KeysOf(held))
	if err == nil && keys.Empty() {
		err = report.Errorf(report.Refused, "the cluster of context %s holds no age key for Flux", cluster.Context()).
			WithHint("choose another cluster with --context; after a wipe, only your backup has the key")
	}
	return keys, err
}
