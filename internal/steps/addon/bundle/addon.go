package bundle

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/certmanager"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// maxName leaves room, in a label's value, for the suffix of a stage.
const maxName = 50

// Options name a bundle, and the add-on that it becomes.
type Options struct {
	Name      string
	Content   []byte
	File      string
	Namespace string
}

type bundleAddon struct {
	addon.Templates
	name, namespace string
	source          *Source
}

// New reads a bundle. isTaken tells the names that it cannot have.
func New(opts Options, isTaken func(name string) bool) (addon.Addon, error) {
	var errs []error
	switch {
	case len(validation.IsDNS1123Label(opts.Name)) > 0 || len(opts.Name) > maxName:
		errs = append(errs, report.Errorf(report.Usage, "%q cannot be the name of an add-on", opts.Name).
			WithHint("use up to %d lower-case letters, digits and dashes, as in `pilotlight add kalm -f FILE`", maxName))
	case isTaken(opts.Name):
		errs = append(errs, report.Errorf(report.Usage, "%s is the name of a built-in add-on", opts.Name).WithHint("give the bundle another"))
	}
	if opts.Namespace != "" && len(validation.IsDNS1123Label(opts.Namespace)) > 0 {
		errs = append(errs, report.Errorf(report.Usage, "--namespace cannot be %q", opts.Namespace).WithHint("use lower-case letters, digits and dashes"))
	}
	source, err := parse(opts.File, opts.Content)
	return bundleAddon{name: opts.Name, namespace: opts.Namespace, source: source}, errors.Join(append(errs, err)...)
}

func (b bundleAddon) Recipe() manifests.Recipe { return manifests.Recipe{Name: b.name} }

func (b bundleAddon) Define(ctx context.Context, e *addon.Edit) error {
	if err := e.CheckBuilds(b.name); err != nil {
		return err
	}
	prepared, err := b.source.Prepare(b.target(e.Snapshot))
	if err != nil {
		return err
	}
	parts, err := b.parts(e.Editor, prepared)
	if err != nil {
		return err
	}
	if e.Draft.Because(e.Subject); len(addon.Parts(e.Tree(), b.name)) > 0 {
		err = revise(e.Editor, b.name, parts)
	} else {
		err = e.Write(b.name, parts...)
	}
	if err != nil || len(e.Commits()) == 0 {
		return err
	}

	for _, note := range prepared.Notes {
		if told := b.source.Place(note.Line) + ": " + note.Text; note.Hint == "" {
			e.Say(report.Info, "%s", told)
		} else {
			e.Warn(told, note.Hint)
		}
	}
	return b.checkIsValid(ctx, e.Cluster, prepared)
}

func (b bundleAddon) target(s *pipeline.Snapshot) Target {
	t := s.Tree()
	return Target{
		Namespace: b.namespace,
		Fallback:  b.name,
		Scope: func(kind schema.GroupVersionKind) (namespaced, known bool, err error) {
			if crd := crdInGit(t, kind.GroupKind()); crd != nil {
				return nested.Text(crd.Unstructured, "spec", "scope") != "Cluster", true, nil
			}
			if known, err = s.Cluster.Serves(kind.GroupVersion().String(), kind.Kind); !known {
				return false, false, err
			}
			clusterScoped, err := s.Cluster.ClusterScoped(kind.GroupVersion().String(), kind.Kind)
			return !clusterScoped, true, err
		},
		HasNamespace: func(name string) bool {
			maker := t.NamespaceMaker(name)
			return kube.IsBuiltInNamespace(name) || name == t.Root.Namespace ||
				maker != nil && !slices.Contains(addon.Parts(t, b.name), maker)
		},
	}
}

func crdInGit(t *tree.Tree, kind schema.GroupKind) *tree.Object {
	for _, crd := range t.OfKind("apiextensions.k8s.io", flux.CRD) {
		if nested.Text(crd.Unstructured, "spec", "group") == kind.Group && nested.Text(crd.Unstructured, "spec", "names", "kind") == kind.Kind {
			return crd
		}
	}
	return nil
}

func (b bundleAddon) parts(e addon.Editor, prepared Bundle) (parts []manifests.Part, _ error) {
	t := e.Tree()
	for _, stage := range []struct {
		name, folder string
		objects      []*Object
	}{
		{b.name + "-definitions", "definitions", prepared.Definitions},
		{b.name, "app", prepared.Workloads},
		{b.name + "-resources", "resources", prepared.Resources},
	} {
		files, err := Files(stage.objects)
		if err != nil {
			return nil, err
		}
		if len(files) > 0 || addon.Part(t, b.name, stage.name) != nil {
			needs := sets.Without(providersOf(t, stage.objects), addon.Parts(t, b.name))
			parts = append(parts, manifests.Part{Name: stage.name, Folder: stage.folder, Files: files, DependsOn: e.DependenciesFor(b.name, needs)})
		}
	}
	return parts, nil
}

// providersOf finds the Kustomizations that bring the objects' namespaces and kinds.
func providersOf(t *tree.Tree, objects []*Object) (providers []*tree.Kustomization) {
	for _, object := range objects {
		kind := object.GroupVersionKind().GroupKind()
		if maker := t.NamespaceMaker(object.GetNamespace()); maker != nil {
			providers = append(providers, maker)
		}
		if crd := crdInGit(t, kind); crd != nil {
			providers = append(providers, crd.Owner)
		}
		if kind.Group == certmanager.Group {
			if installation := certmanager.Find(t); installation != nil {
				providers = append(providers, installation.Owner)
			}
		}
	}
	return providers
}

// checkIsValid lets the API server judge each object before it is committed.
func (b bundleAddon) checkIsValid(ctx context.Context, cluster *kube.Client, prepared Bundle) error {
	objects := slices.Concat(prepared.Definitions, prepared.Workloads)
	errs := make([]error, len(objects))
	var trials errgroup.Group
	trials.SetLimit(4)
	for i, object := range objects {
		trials.Go(func() error {
			if objection := cluster.Objection(ctx, object.Unstructured); objection != nil {
				errs[i] = report.Errorf(report.Refused, "%s: the cluster would reject %s", b.source.Place(object.Line), object).
					WithDetails(objection.Error()).WithHint("mend it in the bundle, or look for a newer one")
			}
			return ctx.Err()
		})
	}
	return cmp.Or(trials.Wait(), errors.Join(errs...))
}
