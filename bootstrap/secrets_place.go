package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/draft"
	"github.com/pilotlight-sh/pilotlight/internal/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/tree"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// maxPlaces bounds the renderings that the search for a place may take.
const maxPlaces = 8

// secretPlace is a folder in which a new Secret might go.
type secretPlace struct {
	dir string
	// namespace is the manifest that has to go beside it, if any.
	namespace []byte
}

func (u *up) addSecret(ctx context.Context, secret wantedSecret) error {
	secret, err := u.adopt(ctx, secret)
	if err != nil {
		return err
	}
	namespaceExists, err := u.cluster.Has(ctx, report.Ref{Kind: kindNamespace, Name: secret.Namespace})
	if err != nil {
		return err
	}
	return u.placeSecret(secret, namespaceExists)
}

// placeSecret tries one place after another, and takes the first where the rules
// of `check` find nothing new, or failing that the first where Flux applies it.
func (u *up) placeSecret(secret wantedSecret, namespaceExists bool) error {
	if _, err := u.ownKey(); err != nil {
		return err
	}
	places := u.placesFor(secret.Namespace, namespaceExists)
	start, known := u.draft, faultsOf(u.draft.Tree())
	var fallback *draft.Draft
	var firstErr error
	for _, place := range places[:min(len(places), maxPlaces)] {
		u.draft = start.Fork()
		if err := u.tryPlace(place, secret); err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		if len(rekey.Without(faultsOf(u.draft.Tree()), known)) == 0 {
			return nil
		}
		fallback = cmp.Or(fallback, u.draft)
	}
	if u.draft = cmp.Or(fallback, start); fallback != nil {
		return nil
	}
	return cmp.Or[error](firstErr, report.Errorf(report.Refused, "no Kustomization of this cluster could decrypt a Secret for the namespace %s", secret.Namespace).
		WithHint(decryptionHint))
}

func faultsOf(t *tree.Tree) []string {
	var faults []string
	for _, finding := range check.Run(t, check.Options{HaveKey: true}) {
		if finding.Severity != report.SeverityNote {
			faults = append(faults, finding.Rule+" "+finding.Message)
		}
	}
	return faults
}

// placesFor starts beside the Namespace, and goes on from the root downwards.
func (u *up) placesFor(namespace string, exists bool) []secretPlace {
	t := u.draft.Tree()
	defined := t.Find("", kindNamespace, "", namespace)
	given := slices.Contains([]string{t.Root.Namespace, "default", "kube-system", "kube-public", corev1.NamespaceNodeLease}, namespace)
	folderIn := func(k *tree.Kustomization) string { return path.Join(k.Path, "secrets", namespace) }

	var places []secretPlace
	if defined != nil && !given && u.canApplySecret(defined.Owner, namespace) {
		places = append(places, secretPlace{dir: path.Dir(defined.File)}, secretPlace{dir: folderIn(defined.Owner)})
	}
	for _, k := range t.Kustomizations {
		if !u.canApplySecret(k, namespace) {
			continue
		}
		if given || defined != nil {
			places = append(places, secretPlace{dir: folderIn(k)})
		}
		if !given && (defined == nil || defined.Owner != k) {
			places = append(places, secretPlace{dir: folderIn(k), namespace: namespaceForSecret(namespace, exists || defined != nil)})
		}
	}
	return places
}

// canApplySecret leaves out a tenant with a key of its own, which must not get the cluster's.
func (u *up) canApplySecret(k *tree.Kustomization, namespace string) bool {
	ref, decrypts := u.draft.Tree().KeySecret(k)
	if !decrypts || k.External || k.Remote || k.Spec.Suspend || cmp.Or(k.Spec.TargetNamespace, namespace) != namespace {
		return false
	}
	recipients := recipientsOf(u.filesDecryptedWith(ref))
	return len(recipients) == 0 || rekey.Overlap(recipients, u.key.Recipients())
}

// namespaceForSecret is never pruned, since workloads will live in it. One that
// has another origin is only created early, and keeps its labels.
func namespaceForSecret(name string, hasOtherOrigin bool) []byte {
	manifest := fmt.Appendf(nil, "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: %q\n  annotations:\n    %s/prune: disabled\n", name, tree.KustomizeGroup)
	if hasOtherOrigin {
		manifest = fmt.Appendf(manifest, "    %s/ssa: IfNotPresent\n", tree.KustomizeGroup)
	}
	return manifest
}

func (u *up) tryPlace(place secretPlace, secret wantedSecret) error {
	manifest, err := secret.render()
	if err != nil {
		return err
	}
	name := path.Join(place.dir, secret.Name+".sops.yaml")
	files := []manifests.File{{Path: name, Content: manifest}}
	if place.namespace != nil {
		u.draft.Because("Create the namespace " + secret.Namespace + ", which a rebuild needs before the Secret")
		files = slices.Insert(files, 0, manifests.File{Path: path.Join(place.dir, "namespace.yaml"), Content: place.namespace})
	}
	for _, file := range files {
		if err := errors.Join(u.createFile(file), u.draft.Include(file.Path)); err != nil {
			return err
		}
	}
	if err := u.draft.Verify(); err != nil {
		return err
	}
	t := u.draft.Tree()
	copies := slices.DeleteFunc(t.OfKind("", kindSecret), func(o *tree.Object) bool { return o.File != name })
	if !secret.arrives(t) || len(copies) != 1 || u.anotherClusterDecrypts(name) {
		return report.Errorf(report.Refused, "found no folder from which Flux would apply %s once, unchanged, and to this cluster alone", secret.Ref).
			WithHint("commit the Secret with the sops program where it belongs; this command then edits it there")
	}
	return nil
}

func (u *up) anotherClusterDecrypts(file string) bool {
	return slices.ContainsFunc(u.otherClusters(), func(other string) bool {
		return slices.Contains(namesOf(ciphertextOf(u.draft.FS(), other)), file)
	})
}

func (s wantedSecret) render() ([]byte, error) {
	manifest := fmt.Appendf(nil, "apiVersion: v1\nkind: Secret\nmetadata:\n  name: %q\n  namespace: %q\n", s.Name, s.Namespace)
	if s.kind != "" && s.kind != string(corev1.SecretTypeOpaque) {
		manifest = fmt.Appendf(manifest, "type: %q\n", s.kind)
	}
	return draft.WithValues(manifest, &tree.Object{Unstructured: newObject("v1", s.Ref)}, s.values)
}
