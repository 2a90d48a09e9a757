package seed

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// ReadFiles shows the objects of the files to the steps that follow, and so has
// to be the first. It ends the run if one cannot be read, since their verdicts would mislead.
func ReadFiles(files []File) []pipeline.Step {
	return []pipeline.Step{pipeline.Funcs{Edits: func(_ context.Context, e pipeline.Editor) error { return supply(e, files) }}, pipeline.StopIfRefused}
}

func supply(e pipeline.Editor, files []File) error {
	var seeds []*tree.Object
	var errs []error
	for _, file := range files {
		objects, err := file.objects(e.Keys)
		errs = append(errs, err)
		for _, object := range objects {
			i := slices.IndexFunc(seeds, func(earlier *tree.Object) bool { return earlier.Ref() == object.Ref() })
			switch adopted := e.Before().AdoptedCopy(object.Ref()); {
			case adopted != nil && !adopted.Sealed:
				warnIfValuesDiffer(e.Snapshot, object, adopted.Unstructured, adopted.File)
			case i < 0:
				seeds = append(seeds, object)
			case !reflect.DeepEqual(seeds[i].Object, object.Object):
				errs = append(errs, report.Errorf(report.Usage, "%s and %s both have the %s, and they differ", seeds[i].File, file.Name, object.Ref()).
					WithHint("take one of the two out"))
			}
		}
	}
	if len(seeds) > 0 {
		e.Supply(seeds)
	}
	return errors.Join(errs...)
}

func warnIfValuesDiffer(s *pipeline.Snapshot, seed *tree.Object, kept *unstructured.Unstructured, place string) {
	if !maps.Equal(nested.Data(seed.Unstructured), nested.Data(kept)) {
		s.Warn(place+" has the "+seed.Ref().String()+" with other values than "+seed.File+", and keeps them", "to replace them, delete it there, and run the command again")
	}
}

// Files creates the objects that ReadFiles has read. One that exists stays as it is.
func Files() pipeline.Step { return pipeline.Funcs{Plans: planFiles} }

func planFiles(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	if len(s.Seeds()) == 0 {
		return nil, nil
	}
	if err := checkKinds(s); err != nil {
		return nil, err
	}
	// Other steps write the namespaces, and the Secrets that Flux decrypts and reads its sources with.
	elsewhere := keySecrets(s)
	for _, name := range NamespacesOf(s) {
		elsewhere = append(elsewhere, report.Ref{Kind: flux.Namespace, Name: name})
	}
	if ref, named := s.Tree().GitSecret(); named {
		elsewhere = append(elsewhere, ref)
	}
	for _, need := range EarlyNeeds(s) {
		elsewhere = append(elsewhere, need.Ref)
	}
	seeds := sets.Where(s.Seeds(), func(seed *tree.Object) bool { return !slices.Contains(elsewhere, seed.Ref()) })
	present, err := s.Cluster.GetAll(ctx, tree.Unwrap(seeds...))
	if err != nil {
		return nil, err
	}
	var needed []*unstructured.Unstructured
	for i, seed := range seeds {
		switch {
		case present[i] == nil:
			needed = append(needed, seed.Unstructured)
		case seed.GetKind() == flux.Secret || seed.GetKind() == "ConfigMap":
			warnIfValuesDiffer(s, seed, present[i], "the cluster")
		}
	}
	changes, err := change.Apply(ctx, s, "Apply the saved objects", needed...)
	for _, each := range changes {
		for i := range each.Writes {
			each.Writes[i].Diff = "" // Any kind may hold a password.
		}
	}
	return changes.In(plan.Seeds), err
}

// checkKinds refuses what the API server would, once half of the objects are in.
func checkKinds(s *pipeline.Snapshot) error {
	var defined []schema.GroupVersionKind
	for _, seed := range s.Seeds() {
		defined = append(defined, kube.KindsOf(seed.Unstructured)...)
	}
	var errs []error
	for _, seed := range s.Seeds() {
		served, err := s.Cluster.Serves(seed.GetAPIVersion(), seed.GetKind())
		global, scopeErr := s.Cluster.ClusterScoped(seed.GetAPIVersion(), seed.GetKind())
		switch {
		case err != nil || scopeErr != nil:
			return errors.Join(err, scopeErr)
		case !served && !slices.Contains(defined, seed.GroupVersionKind()):
			errs = append(errs, report.Errorf(report.Refused, "%s has the %s, but before Flux the cluster has no such kind (%s)", seed.File, seed.Ref(), seed.GetAPIVersion()).
				WithHint("pass its CRD with --seed too, or commit the object, so that Flux applies it"))
		case served && !global && seed.GetNamespace() == "":
			errs = append(errs, report.Errorf(report.Usage, "the %s in %s has no namespace", seed.Ref(), seed.File).WithHint("add metadata.namespace to it"))
		}
	}
	return errors.Join(errs...)
}
