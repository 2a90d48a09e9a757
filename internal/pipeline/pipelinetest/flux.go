package pipelinetest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// fluxKinds are those of the default components, by API version.
var fluxKinds = map[string][]string{
	flux.SourceAPI:    {flux.GitRepository, flux.OCIRepository, flux.HelmRepository, "HelmChart"},
	flux.KustomizeAPI: {flux.Kustomization},
	flux.HelmAPI:      {flux.HelmRelease},
}

// CRD gives the YAML that defines a kind with namespaces.
func CRD(apiVersion, kind string) string {
	group, version, _ := strings.Cut(apiVersion, "/")
	plural := strings.Replace(strings.ToLower(kind)+"s", "rys", "ries", 1)
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec: {group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]s}, versions: [{name: %[4]s, served: true, storage: true}]}
`, plural, group, kind, version)
}

// Controller gives the YAML of a healthy Deployment of Flux.
func Controller(namespace, name, version string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: "%[1]s", name: %[2]s, labels: {app.kubernetes.io/name: %[2]s, app.kubernetes.io/version: v%[3]s}}
spec:
  replicas: 1
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {containers: [{name: manager, image: "registry.example.com/%[2]s:v%[3]s"}]}
status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}]}
`, namespace, name, version)
}

func operatorYAML(namespace, version string) string {
	return CRD(flux.OperatorAPI, flux.Instance) + Controller(namespace, flux.Operator, version)
}

func (s *Scene) render(files map[string]string) *tree.Tree {
	options := tree.Options{Path: s.world.Path, URL: s.Repo.URL}
	if !s.world.Keys.Empty() {
		options.Keys = s.world.Keys
	}
	return tree.Render(inMemory(files), options)
}

// defineFlux adds what `up` would commit to files that lack it.
func (s *Scene) defineFlux(files map[string]string) {
	s.t.Helper()
	if s.render(files).DefinesFlux() {
		return
	}
	spec := manifests.InstanceSpec{
		Distribution: manifests.Distribution{Version: versions.Flux, Registry: flux.DefaultRegistry},
		Components:   manifests.DefaultComponents(),
		Cluster:      manifests.Cluster{Type: "kubernetes", Size: "small"},
		Sync:         manifests.Sync{Kind: flux.GitRepository, URL: s.Repo.URL, Ref: "refs/heads/main", Path: flux.SyncPath(s.world.Path), PullSecret: manifests.DefaultNamespace},
	}
	spec.Kustomize.Patches = []manifests.Patch{manifests.DecryptionPatch(manifests.DefaultKeySecret), manifests.OrphanPatch()}
	instance, err := manifests.Instance{Spec: spec}.Render()
	s.must(err)
	operator, err := manifests.Operator{Chart: manifests.Chart{URL: s.OperatorChart}}.Render()
	s.must(err)

	added := map[string]string{}
	for name, text := range map[string]string{
		"flux-instance.yaml": string(instance),
		"flux-operator.yaml": string(operator),
		"kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n  - flux-instance.yaml\n  - flux-operator.yaml\n",
	} {
		added[path.Join(s.world.Path, manifests.DefaultNamespace, name)] = text
	}
	if !s.world.Keys.Empty() {
		added[".sops.yaml"] = fmt.Sprintf("creation_rules:\n  - path_regex: ^%s/\n    encrypted_regex: ^(data|stringData)$\n    age: %s\n", s.world.Path, s.world.Keys.Recipients()[0])
	}
	maps.Copy(added, files)
	maps.Copy(files, added)
}

// startFlux gives the cluster what `up` and the controllers would.
func (s *Scene) startFlux(files map[string]string) {
	s.t.Helper()
	t := s.render(files)
	namespace := t.Root.Namespace
	for apiVersion, kinds := range fluxKinds {
		for _, kind := range kinds {
			s.Cluster.Put(CRD(apiVersion, kind))
		}
	}
	for _, name := range manifests.DefaultComponents() {
		s.Cluster.Put(Controller(namespace, name, cmp.Or(t.FluxVersion(), versions.Flux)))
	}
	if release, found := t.FindRelease(flux.Operator); found {
		values, err := t.Values(release.Object)
		s.must(err)
		s.Cluster.Put(operatorYAML(namespace, release.Version))
		s.PutRelease(Release{Namespace: release.StorageNamespace, Name: release.Name, Chart: flux.Operator, Version: release.Version, Values: values, Manifest: operatorYAML(namespace, release.Version)})
	} else if t.Instance != nil {
		s.Cluster.Put(operatorYAML(namespace, versions.Operator))
	}
	if ref, named := t.GitSecret(); named {
		s.PutSecret(ref, map[string]string{"username": "git", "password": s.Git.Token, "ca.crt": string(s.Git.CA)})
	}
	for _, ref := range t.AgeKeySecrets() {
		if !s.world.Keys.Empty() {
			s.PutSecret(ref, map[string]string{"age.agekey": string(s.world.Keys.Marshal())})
		}
	}
	s.apply(t)
}

// Sync does what Flux would with the branch's head, but that it prunes nothing.
func (s *Scene) Sync() {
	s.t.Helper()
	s.apply(s.render(s.Repo.Files(s.t)))
}

func (s *Scene) apply(t *tree.Tree) {
	s.t.Helper()
	revision := "main@sha1:" + s.Repo.Head(s.t)
	objects := append(t.Objects(), t.Root.Source, t.Root.Definition)
	if t.Instance != nil {
		objects = append(objects, &tree.Object{Unstructured: t.Instance.Unstructured})
	}
	for _, each := range objects {
		if each == nil || each.Sealed {
			continue
		}
		object := each.DeepCopy()
		if each.Owner != nil {
			labels := nested.TextMap(object, "metadata", "labels")
			labels[flux.KustomizeGroup+"/name"], labels[flux.KustomizeGroup+"/namespace"] = each.Owner.Name, each.Owner.Namespace
			object.SetLabels(labels)
		}
		s.Cluster.PutObjects(object)
		if _, isFlux := flux.ControllerOf[object.GroupVersionKind().Group]; isFlux {
			object.Object["status"] = readyStatus(t, s.Cluster.Get(object.GetKind(), object.GetNamespace(), object.GetName()), revision)
			s.Cluster.PutObjects(object)
		}
	}
}

// readyStatus is what a controller says of an object that it has just reconciled.
func readyStatus(t *tree.Tree, object *unstructured.Unstructured, revision string) map[string]any {
	status := map[string]any{
		"observedGeneration": object.GetGeneration(),
		"conditions":         []any{map[string]any{"type": "Ready", "status": "True", "reason": "Succeeded", "observedGeneration": object.GetGeneration()}},
	}
	switch object.GetKind() {
	case flux.Instance:
		status["lastAppliedRevision"] = "v" + t.FluxVersion() + "@sha256:0"
	case flux.GitRepository:
		status["artifact"] = map[string]any{"revision": revision}
	case flux.Kustomization:
		entries := []any{}
		for _, each := range t.Objects() {
			if gvk := each.GroupVersionKind(); each.Owner != nil && each.Owner.Namespace == object.GetNamespace() && each.Owner.Name == object.GetName() {
				entries = append(entries, map[string]any{"id": strings.Join([]string{each.GetNamespace(), each.GetName(), gvk.Group, gvk.Kind}, "_"), "v": gvk.Version})
			}
		}
		status["lastAppliedRevision"], status["lastAttemptedRevision"], status["inventory"] = revision, revision, map[string]any{"entries": entries}
	}
	return status
}

// PutSecret gives the cluster a Secret, or more values in one.
func (s *Scene) PutSecret(ref report.Ref, values map[string]string) {
	s.t.Helper()
	s.Cluster.Put(Secret(ref.Namespace, ref.Name, values))
}

// Secret gives the YAML of a Secret.
func Secret(namespace, name string, values map[string]string) string {
	data, _ := json.Marshal(values) // Strings always encode, and JSON is YAML.
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata:\n  name: %s\n  namespace: %s\nstringData: %s\n", name, namespace, data)
}
