package tree

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// DefinesFlux reports whether git installs Flux: by the operator, as `flux
// bootstrap` does, or in another way beside a root of its own.
func (t *Tree) DefinesFlux() bool {
	return t.Instance != nil || t.Classic != nil || t.Installer != nil && t.HasOwnRoot()
}

// FluxVersion is the version or range that git asks for, or "".
func (t *Tree) FluxVersion() string {
	switch {
	case t.Instance != nil:
		return strings.TrimPrefix(nested.Text(t.Instance.Unstructured, "spec", "distribution", "version"), "v")
	case t.Classic != nil:
		return strings.TrimPrefix(t.Classic.Version, "v")
	case t.Installer != nil:
		return strings.TrimPrefix(t.Installer.Version, "v")
	}
	return ""
}

// HasOwnRoot reports whether git has the root and its source as objects of its
// own, which no FluxInstance generates.
func (t *Tree) HasOwnRoot() bool {
	return t.Root.Definition.Owner != nil && t.Root.Source.Owner != nil
}

// Follows says what git tells Flux to read.
func (t *Tree) Follows() flux.Following {
	return flux.FollowedBy(t.Root.Definition.Unstructured, t.Root.Source.Unstructured)
}

// FollowsGit is false when git tells Flux to read an OCI artifact or a bucket.
func (t *Tree) FollowsGit() bool { return t.Root.Source.GetKind() == flux.GitRepository }

// Access says how the root's source logs in.
func (t *Tree) Access() flux.Access { return flux.AccessOf(t.Root.Source.Unstructured) }

// GitSecret names the Secret of the root's source, if it has one.
func (t *Tree) GitSecret() (report.Ref, bool) {
	name := t.Access().PullSecret
	return report.SecretRef(t.Root.Source.GetNamespace(), name), name != "" && t.DefinesFlux()
}

// FindRelease finds a HelmRelease by its chart or, since a mirror may call the
// chart anything, by its own name.
func (t *Tree) FindRelease(name string) (Release, bool) {
	if releases := t.Releases(name); len(releases) > 0 {
		return releases[0], true
	}
	for _, object := range t.OfKind(flux.HelmGroup, flux.HelmRelease) {
		if object.GetName() == name {
			return t.Release(object), true
		}
	}
	return Release{}, false
}

// Secret returns a Secret, or nil.
func (t *Tree) Secret(ref Ref) *Object { return t.Find("", flux.Secret, ref.Namespace, ref.Name) }

// Counterpart returns the tree's definition of an object from elsewhere, or nil.
func (t *Tree) Counterpart(object *unstructured.Unstructured) *Object {
	return t.Find(object.GroupVersionKind().Group, object.GetKind(), object.GetNamespace(), object.GetName())
}

// NamespaceMaker finds the Kustomization that brings a namespace, itself or by a release.
func (t *Tree) NamespaceMaker(name string) *Kustomization {
	if namespace := t.Find("", flux.Namespace, "", name); namespace != nil {
		return namespace.Owner
	}
	for _, release := range t.OfKind(flux.HelmGroup, flux.HelmRelease) {
		if nested.Bool(release.Unstructured, "spec", "install", "createNamespace") && t.Release(release).TargetNamespace == name {
			return release.Owner
		}
	}
	return nil
}

// Unwrap gives the objects without their places in git.
func Unwrap(objects ...*Object) []*unstructured.Unstructured {
	unwrapped := make([]*unstructured.Unstructured, len(objects))
	for i, object := range objects {
		unwrapped[i] = object.Unstructured
	}
	return unwrapped
}
