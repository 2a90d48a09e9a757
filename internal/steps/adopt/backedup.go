package adopt

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/coverage"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// markBackedUp leaves to the backup the Secrets that it saves, once it is known to work.
// A copy that git has stays adopt's to keep fresh, since a rebuild takes that one.
func (s *survey) markBackedUp(ctx context.Context) error {
	if !store.IsNamed(s.Tree()) {
		return nil
	}
	present, err := coverage.Read(ctx, s.Cluster)
	if err != nil || !slices.ContainsFunc(present.Reports, func(r backup.Report) bool { return r.Failure == nil }) {
		return err
	}
	for _, object := range s.objects[flux.Secret] {
		ref, secret := report.SecretRef(object.GetNamespace(), object.GetName()), &corev1.Secret{}
		g := s.find(ref)
		if g == nil || g.object == nil || s.Tree().AdoptedCopy(ref) != nil || s.opensGit(ref) {
			continue
		}
		if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, secret) == nil && backup.SavesSecret(secret) {
			g.State = report.BackedUp
		}
	}
	return nil
}

// opensGit reports whether Flux fetches or decrypts git with a Secret. The backup leaves those out.
func (s *survey) opensGit(ref report.Ref) bool {
	return s.keySecrets[ref] || slices.ContainsFunc(slices.Concat(s.objects[flux.GitRepository], s.objects[flux.Kustomization]), func(user *unstructured.Unstructured) bool {
		names := []string{nested.Text(user, "spec", "secretRef", "name"), nested.Text(user, "spec", "decryption", "secretRef", "name")}
		return user.GetNamespace() == ref.Namespace && slices.Contains(names, ref.Name)
	})
}
