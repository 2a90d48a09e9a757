package tree

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

const (
	fluxNamespace  = "flux-system"
	syncFile       = "gotk-sync.yaml"
	componentsFile = "gotk-components.yaml"
)

// defineRoot defines the root Kustomization from what the round before found.
func (r *round) defineRoot() {
	source, definition, faults := r.rootObjects()
	k := newKustomization(definition)
	k.Source, k.Remote = source, false
	k.report(faults...)

	k.Path, r.tree.Root = r.tree.Path, k
	r.rootFiles = r.archiveOf(r.repo, source, nil)
	if base, found := ArtifactFolder(r.tree); found && base != "." {
		// The files keep their paths in the repository, so that a command can edit them.
		r.rootFiles = r.copyOf(r.rootFiles, base, base)
		r.packagedFolder = base
	}
}

// copyOf gives an artifact that has one folder of another, at the path to.
func (r *renderer) copyOf(source *artifact, from, to string) *artifact {
	key := fmt.Sprintf("%p %q %q", source, from, to)
	if r.archives[key] == nil {
		copied := newArtifact(source.repo)
		copied.generated = true
		copied.graft(source, from, to, func(string, bool) bool { return true })
		r.archives[key] = copied
	}
	return r.archives[key]
}

// ArtifactFolder gives the folder that the root's OCI artifact or bucket is made
// from, going by the root's path. It finds none for a root that reads git.
func ArtifactFolder(t *Tree) (string, bool) {
	switch inArtifact := cleanPath(t.Root.Spec.Path); {
	case t.FollowsGit():
		return "", false
	case inArtifact == t.Path:
		return ".", true
	case inArtifact == ".":
		return t.Path, true
	default:
		return strings.CutSuffix(t.Path, "/"+inArtifact)
	}
}

func (r *round) rootObjects() (source, definition *Object, faults []*fault) {
	if instance := r.known.Instance; instance != nil && instance.spec().Sync != nil {
		return r.syncObjects(instance)
	}
	if definition = r.known.selfSync(); definition != nil {
		ref := newKustomization(definition).SourceRef()
		source, _ = newSyncObjects(ref.Namespace, syncSpec{Kind: ref.Kind, Name: ref.Name, URL: r.options.URL})
	} else {
		source, definition = newSyncObjects(fluxNamespace, *cmp.Or(r.guess, &syncSpec{URL: r.options.URL, Path: "./" + r.tree.Path}))
		spec, _ := definition.Object["spec"].(map[string]any)
		spec["decryption"] = map[string]any{"provider": "sops", "secretRef": map[string]any{"name": "sops-age"}}
	}
	return cmp.Or(r.known.find(flux.SourceGroup, source.Ref()), source), definition, nil
}

// selfSync finds the Kustomization in git that applies the cluster's folder, as
// `flux bootstrap` writes one.
func (t *Tree) selfSync() *Object {
	if t.Root == nil {
		return nil
	}
	var found *Object
	for _, o := range t.OfKind(flux.KustomizeGroup, kustomizev1.KustomizationKind) {
		dir := cleanPath(o.text("spec", "path"))
		if isClassicSync(o) && (dir == t.Path || o.Owner == t.Root) {
			return o
		}
		if found == nil && (dir == t.Path || strings.HasSuffix(t.Path, "/"+dir)) && newKustomization(o).appliesFolderOf(t) {
			found = o
		}
	}
	return found
}

// appliesFolderOf reports whether k, whose path is the cluster's or the end of it,
// reads the cluster's own folder and not another repository's.
func (k *Kustomization) appliesFolderOf(t *Tree) bool {
	source, inRoot := t.find(flux.SourceGroup, k.SourceRef()), k.Definition.Owner == t.Root
	switch {
	case k.Remote:
		return false
	case k.Path != t.Path:
		return inRoot && source != nil && source.GetKind() != flux.GitRepository
	case source != nil && sameRepository(source.text("spec", "url"), t.url):
		return true
	default:
		// "." is also the path of most Kustomizations of other repositories.
		return inRoot && t.Path != "."
	}
}

func isClassicSync(o *Object) bool {
	name := o.GetName()
	return name == fluxNamespace && o.GetNamespace() == fluxNamespace ||
		path.Base(o.File) == syncFile && name == o.text("spec", "sourceRef", "name")
}

type syncSpec struct {
	Name, Kind, URL, Ref, Path, Interval, PullSecret, Provider string
}

// newSyncObjects makes the source and the Kustomization that a FluxInstance's
// spec.sync stands for.
func newSyncObjects(namespace string, sync syncSpec) (source, kustomization *Object) {
	kind, name := cmp.Or(sync.Kind, "GitRepository"), cmp.Or(sync.Name, namespace)
	object := func(group, kind string, spec map[string]any) *Object {
		return &Object{Unstructured: &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": group + "/v1", "kind": kind, "spec": spec,
			"metadata": map[string]any{"namespace": namespace, "name": name},
		}}}
	}

	spec := map[string]any{"interval": cmp.Or(sync.Interval, "1m")}
	switch {
	case kind == "Bucket":
		spec["endpoint"], spec["bucketName"] = sync.URL, sync.Ref
	case kind == "OCIRepository":
		spec["url"], spec["ref"] = sync.URL, map[string]any{"tag": sync.Ref}
	case sync.Ref != "":
		spec["url"], spec["ref"] = sync.URL, map[string]any{"name": sync.Ref}
	default:
		spec["url"] = sync.URL
	}
	if sync.PullSecret != "" {
		spec["secretRef"] = map[string]any{"name": sync.PullSecret}
	}
	if sync.Provider != "" {
		spec["provider"] = sync.Provider
	}
	return object(flux.SourceGroup, kind, spec), object(flux.KustomizeGroup, kustomizev1.KustomizationKind, map[string]any{
		"interval": "10m", "path": sync.Path, "prune": true, "sourceRef": map[string]any{"kind": kind, "name": name},
	})
}

// syncObjects makes the sync objects of an instance, with its patches applied.
func (r *round) syncObjects(instance *Instance) (source, kustomization *Object, faults []*fault) {
	spec := instance.spec()
	source, kustomization = newSyncObjects(cmp.Or(instance.GetNamespace(), fluxNamespace), *spec.Sync)
	file, line := instance.Source.File, instance.Source.LineOf("spec", "sync")
	for _, o := range []*Object{source, kustomization} {
		o.File, o.Line = file, line
		patches := slices.DeleteFunc(slices.Clone(spec.Kustomize.Patches), func(patch kustomize.Patch) bool {
			return !selects(patch, o.group(), o.Ref())
		})
		for _, f := range r.patch(o, patches) {
			f.File, f.Line = file, instance.Source.LineOf("spec", "kustomize", "patches")
			f.Message = "the FluxInstance's patches do not apply to " + o.Ref().String() + ": " + f.Message
			faults = append(faults, f)
		}
	}
	return source, kustomization, faults
}

// patch changes an object, unless a patch fails.
func (r *renderer) patch(o *Object, patches []kustomize.Patch) []*fault {
	if len(patches) == 0 {
		return nil
	}
	const name = "sync.yaml"
	l := newLoader(newArtifact(r.repo), &vault{})
	l.source.addFile(name, name)
	l.manifests[name], _ = parseManifests(name, []byte(keyOf(o.Object))) // It was made valid.
	top := &layer{dir: ".", origin: &origin{}, config: types.Kustomization{Resources: []string{name}}}
	recipe{Patches: patches}.amend(&top.config)
	l.load(top, nil)
	if items := r.assemble(l, top); len(items) != 1 || o.decode(items[0].json) != nil {
		if len(l.faults) == 0 {
			l.leaveOut(faultf(BuildFailed, "they delete it"))
		}
	}
	return l.faults
}

// selects reports whether a patch may apply to an object, going by its group,
// kind and name.
func selects(patch kustomize.Patch, group string, ref Ref) bool {
	if patch.Target == nil {
		documents, _ := parseManifests("", []byte(patch.Patch))
		return slices.ContainsFunc(documents, func(doc document) bool {
			return doc.node.GetKind() == ref.Kind && doc.node.GetName() == ref.Name
		})
	}
	target := selector(patch.Target)
	target.Version = ""
	matcher, err := types.NewSelectorRegex(target)
	return err == nil && matcher.MatchGvk(resid.Gvk{Group: group, Kind: ref.Kind}) && matcher.MatchName(ref.Name)
}
