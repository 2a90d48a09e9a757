package bootstrap

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/bundle"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// maxBundleName leaves room, in a label's value, for the suffix of a stage.
const maxBundleName = 50

var builtInNamespaces = []string{"default", "kube-system", "kube-public", "kube-node-lease"}

// AddBundleOptions are the options of AddBundle.
type AddBundleOptions struct {
	AmendOptions
	// Name is the add-on's.
	Name string
	// Content is what one would give to kubectl apply. File names it in messages.
	Content []byte
	File    string
	// Namespace takes the objects that name none. It defaults to the bundle's
	// only namespace, or else to Name.
	Namespace string
}

// AddBundle commits an operator's install bundle as an add-on, with removed APIs
// converted and Secrets encrypted, and waits for it.
func AddBundle(ctx context.Context, opts AddBundleOptions) (Result, error) {
	source, err := bundle.Parse(opts.File, opts.Content)
	if err = errors.Join(checkBundleOptions(opts), err); err != nil {
		return Result{Changes: []Change{}}, err
	}
	return amend(ctx, opts.upOptions(), func(ctx context.Context, u *up) (amendment, error) {
		if err := u.guardAddonBuilds(opts.Name); err != nil {
			return amendment{}, err
		}
		prepared, err := source.Prepare(u.bundleTarget(opts))
		if err != nil {
			return amendment{}, err
		}
		if err := u.defineBundle(opts.Name, prepared); err != nil {
			return amendment{}, err
		}
		if len(u.draft.Commits()) > 0 {
			u.sayBundleNotes(source, prepared)
			err = u.guardBundleIsValid(ctx, source, prepared)
		}
		return u.awaitAddon(opts.Name), err
	})
}

func checkBundleOptions(opts AddBundleOptions) error {
	var errs []error
	switch {
	case len(validation.IsDNS1123Label(opts.Name)) > 0 || len(opts.Name) > maxBundleName:
		errs = append(errs, report.Errorf(report.Usage, "%q cannot be the name of an add-on", opts.Name).
			WithHint("use up to %d lower-case letters, digits and dashes, as in `pilotlight add kalm -f FILE`", maxBundleName))
	case opts.Name == netBirdNetworkAddon, slices.ContainsFunc(manifests.Recipes(), func(r manifests.Recipe) bool { return r.Name == opts.Name }):
		errs = append(errs, report.Errorf(report.Usage, "%s is the name of a built-in add-on", opts.Name).WithHint("give the bundle another"))
	}
	if opts.Namespace != "" && len(validation.IsDNS1123Label(opts.Namespace)) > 0 {
		errs = append(errs, report.Errorf(report.Usage, "--namespace cannot be %q", opts.Namespace).WithHint("use lower-case letters, digits and dashes"))
	}
	return errors.Join(errs...)
}

func (u *up) bundleTarget(opts AddBundleOptions) bundle.Target {
	t := u.draft.Tree()
	return bundle.Target{
		Namespace: opts.Namespace,
		Fallback:  opts.Name,
		Scope: func(kind schema.GroupVersionKind) (namespaced, known bool, err error) {
			if crd := crdOf(t, kind.GroupKind()); crd != nil {
				return text(crd.Unstructured, "spec", "scope") != "Cluster", true, nil
			}
			if known, err = u.cluster.Serves(kind.GroupVersion().String(), kind.Kind); !known {
				return false, false, err
			}
			clusterScoped, err := u.cluster.ClusterScoped(kind.GroupVersion().String(), kind.Kind)
			return !clusterScoped, true, err
		},
		HasNamespace: func(name string) bool {
			maker := namespaceMaker(t, name)
			return slices.Contains(builtInNamespaces, name) || name == t.Root.Namespace ||
				maker != nil && !slices.Contains(addonParts(t, opts.Name), maker)
		},
	}
}

func crdOf(t *tree.Tree, kind schema.GroupKind) *tree.Object {
	for _, crd := range t.OfKind("apiextensions.k8s.io", kindCRD) {
		if text(crd.Unstructured, "spec", "group") == kind.Group && text(crd.Unstructured, "spec", "names", "kind") == kind.Kind {
			return crd
		}
	}
	return nil
}

func (u *up) defineBundle(name string, prepared bundle.Bundle) error {
	present := addonParts(u.draft.Tree(), name)
	var parts []manifests.Part
	for _, stage := range []struct {
		name, folder string
		objects      []*bundle.Object
	}{
		{name + "-definitions", "definitions", prepared.Definitions},
		{name, "app", prepared.Workloads},
		{name + "-resources", "resources", prepared.Resources},
	} {
		files, err := bundle.Files(stage.objects)
		if err != nil {
			return err
		}
		if len(files) > 0 || addonPart(u.draft.Tree(), name, stage.name) != nil {
			needs := slices.DeleteFunc(u.bundleNeeds(stage.objects), func(k *tree.Kustomization) bool { return slices.Contains(present, k) })
			parts = append(parts, manifests.Part{Name: stage.name, Folder: stage.folder, Files: files, DependsOn: u.dependenciesFor(name, needs)})
		}
	}
	u.draft.Because(u.addSubject(name))
	if len(present) > 0 {
		return u.reviseBundle(name, parts)
	}
	return u.writeAddon(name, parts...)
}

// bundleNeeds finds the Kustomizations that bring the objects' namespaces and kinds.
func (u *up) bundleNeeds(objects []*bundle.Object) (needs []*tree.Kustomization) {
	t := u.draft.Tree()
	for _, object := range objects {
		kind := object.GroupVersionKind().GroupKind()
		if maker := namespaceMaker(t, object.GetNamespace()); maker != nil {
			needs = append(needs, maker)
		}
		if crd := crdOf(t, kind); crd != nil {
			needs = append(needs, crd.Owner)
		}
		if kind.Group == certManagerGroup {
			if install := findCertManager(t); install != nil {
				needs = append(needs, install.Owner)
			}
		}
	}
	return needs
}

func (u *up) sayBundleNotes(source *bundle.Source, prepared bundle.Bundle) {
	for _, note := range prepared.Notes {
		if told := source.Place(note.Line) + ": " + note.Text; note.Hint == "" {
			u.say(report.Info, "%s", told)
		} else {
			u.warn(told, note.Hint)
		}
	}
}

// guardBundleIsValid lets the API server judge each object before it is committed.
func (u *up) guardBundleIsValid(ctx context.Context, source *bundle.Source, prepared bundle.Bundle) error {
	objects := slices.Concat(prepared.Definitions, prepared.Workloads)
	errs := make([]error, len(objects))
	var trials errgroup.Group
	trials.SetLimit(4)
	for i, object := range objects {
		trials.Go(func() error {
			if objection := u.cluster.Objection(ctx, object.Unstructured); objection != nil {
				errs[i] = report.Errorf(report.Refused, "%s: the cluster would reject %s", source.Place(object.Line), object).
					WithDetails(objection.Error()).WithHint("mend it in the bundle, or look for a newer one")
			}
			return ctx.Err()
		})
	}
	if err := trials.Wait(); err != nil {
		return err
	}
	return errors.Join(errs...)
}
