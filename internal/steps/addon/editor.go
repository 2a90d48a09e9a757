package addon

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/commitguard"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Editor writes and changes the files of add-ons.
type Editor struct {
	pipeline.Editor
	Context
}

// Place says where a new add-on goes, and how this cluster's Flux reads it.
func (e Editor) Place(name string) manifests.Addon {
	t := e.Tree()
	place := manifests.Addon{
		Dir:         path.Join(cmp.Or(e.Dir, path.Join(e.Path, "addons")), name),
		Namespace:   t.Root.Namespace,
		SourceKind:  t.Root.Spec.SourceRef.Kind,
		Source:      t.Root.Spec.SourceRef.Name,
		FluxVersion: t.FluxVersion(),
	}
	if key, found := t.KeySecret(t.Root); found {
		place.KeySecret = key.Name
	}
	if commitguard.IsMultitenant(t) {
		place.ServiceAccount = "kustomize-controller"
	}
	return place
}

// Write adds an add-on's folder to the draft, and makes Flux apply it. It
// refuses to define anything a second time.
func (e Editor) Write(name string, parts ...manifests.Part) error {
	place, before := e.Place(name), e.Tree()
	files, err := place.Assemble(name, parts...)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := e.CreateFile(file); err != nil {
			return err
		}
	}
	if err := e.Draft.Include(place.Dir); err != nil {
		return err
	}
	return RefuseRedefinition(before, files...)
}

// CreateFile adds a file to the draft, encrypted if its name ends in .sops.yaml.
func (e Editor) CreateFile(file manifests.File) error { return e.Key.CreateFile(e.Editor, file) }

// RefuseRedefinition refuses files with an object that the tree has.
func RefuseRedefinition(t *tree.Tree, files ...manifests.File) error {
	var errs []error
	for _, file := range files {
		for _, object := range ObjectsIn(file) {
			if present := t.Counterpart(object); present != nil {
				errs = append(errs, report.Errorf(report.Refused, "%s already defines %s, which %s would define again", present.File, present.Ref(), file.Path).
					WithHint("keep using that one, or remove or rename it and run the command again"))
			}
		}
	}
	return errors.Join(errs...)
}

// CheckBuilds refuses to read options from files that Flux cannot read either.
func (e Editor) CheckBuilds(name string) error {
	for _, part := range Parts(e.Tree(), name) {
		for _, problem := range part.Problems {
			if problem.Kind.Blocks() {
				return report.Errorf(report.Refused, "the add-on %s does not build", name).WithDetails(problem.File + ": " + problem.Message).
					WithHint("mend that first; `pilotlight check` lists every fault")
			}
		}
	}
	return nil
}

// Await makes the command wait until an add-on is ready. A part that only watches
// a CronJob is left out: it fails until a run succeeds, which this command may be about to make.
func (e Editor) Await(name string) {
	for _, part := range Parts(e.Tree(), name) {
		if onlyWatches := len(part.Objects) == 0 && len(part.Spec.HealthChecks) > 0; !onlyWatches {
			e.Goal.Awaited = sets.Add(e.Goal.Awaited, part.Ref)
		}
	}
}

// DependenciesFor names the Kustomizations that a new add-on should wait for. It
// leaves out those that will apply the add-on, since they may wait for it in turn.
func (e Editor) DependenciesFor(name string, wanted []*tree.Kustomization) []string {
	dir := e.Place(name).Dir
	var above []report.Ref
	for _, k := range e.Tree().Kustomizations {
		if k.Parent == nil || !k.External && tree.Within(k.Path, dir) {
			for ; k != nil; k = k.Parent {
				above = append(above, k.Ref)
			}
		}
	}
	var names []string
	for _, k := range wanted {
		if !slices.Contains(above, k.Ref) {
			names = sets.Add(names, k.Namespace+"/"+k.Name)
		}
	}
	return names
}

// FindService looks in git and then in the cluster, which also has the Services of charts.
func (e Editor) FindService(ctx context.Context, ref report.Ref) (*unstructured.Unstructured, error) {
	if inGit := e.Tree().Find("", ref.Kind, ref.Namespace, ref.Name); inGit != nil {
		return inGit.Unstructured, nil
	}
	present, err := e.Cluster.List(ctx, "v1", ref.Kind, "")
	if err != nil {
		return nil, err
	}
	var near []string
	for _, service := range slices.Concat(present, tree.Unwrap(e.Tree().OfKind("", ref.Kind)...)) {
		sameNamespace, sameName := service.GetNamespace() == ref.Namespace, service.GetName() == ref.Name
		if sameNamespace && sameName {
			return service, nil
		}
		if sameNamespace || sameName {
			near = sets.Add(near, "there is "+service.GetNamespace()+"/"+service.GetName())
		}
	}
	return nil, report.Errorf(report.Refused, "neither git nor the cluster has the Service %s in the namespace %s", ref.Name, ref.Namespace).
		WithDetails(near...).WithHint("check the name, or commit the Service first")
}

// ServiceRef names a Service.
func ServiceRef(namespace, name string) report.Ref {
	return report.Ref{Kind: "Service", Namespace: namespace, Name: name}
}
