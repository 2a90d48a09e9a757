package adopt

import (
	"context"
	"errors"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
)

const restoreHint = "restore the file from git's history, or delete it"

// Restore creates the adopted objects that the cluster lacks, before Flux starts.
// One that exists stays as it is, since it may be newer than its copy.
func Restore() pipeline.Step { return pipeline.Funcs{Plans: planRestore} }

func planRestore(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	t := s.Tree()
	var errs []error
	for _, problem := range t.AdoptedProblems {
		errs = append(errs, report.Errorf(report.Refused, "cannot read the adopted file %s: %s", problem.File, problem.Message).WithHint(restoreHint))
	}
	// Other steps write the Secrets that Flux decrypts and reads its sources with.
	elsewhere := t.KeySecrets()
	if ref, named := t.GitSecret(); named {
		elsewhere = append(elsewhere, ref)
	}
	for _, need := range seed.EarlyNeeds(s) {
		elsewhere = append(elsewhere, need.Ref)
	}
	var namespaces []string
	var objects []*tree.Object
	for _, object := range t.Adopted {
		if object.GetKind() == flux.Namespace {
			namespaces = sets.Add(namespaces, object.GetName())
		} else if object.GetKind() == configMap || !slices.Contains(elsewhere, object.Ref()) {
			namespaces, objects = sets.Add(namespaces, object.GetNamespace()), append(objects, object)
		}
	}

	changes, namespacesErr := plan.Each(namespaces, func(name string) (plan.Plan, error) { return seed.PlanNamespace(ctx, s, name) })
	present, err := s.Cluster.GetAll(ctx, tree.Unwrap(objects...))
	if err := errors.Join(namespacesErr, err); err != nil {
		return nil, err
	}
	restoring := &plan.Change{Title: "Restore the adopted Secrets and ConfigMaps"}
	var missing []*tree.Object
	for i, object := range objects {
		switch {
		case present[i] != nil:
		case object.Sealed:
			errs = append(errs, refuseDamaged(s, object))
		default:
			missing, restoring.Writes = append(missing, object), append(restoring.Writes, report.Change{Verb: report.Create, Ref: object.Ref()})
		}
	}
	restoring.Apply = func(ctx plan.WriteContext) (err error) {
		for _, object := range missing {
			err = errors.Join(err, s.Cluster.Create(ctx, toSave(object.Unstructured)))
		}
		return err
	}
	if len(missing) > 0 {
		changes = append(changes, plan.Plan{restoring}.In(plan.Seeds)...)
	}
	return changes, errors.Join(errs...)
}

// refuseDamaged leaves a file that is for another key to the step that judges the keys.
func refuseDamaged(s *pipeline.Snapshot, object *tree.Object) error {
	for _, file := range s.Tree().Ciphertext() {
		if file.File == object.File && len(file.Recipients) > 0 && s.Keys.Only(file.Recipients...).Empty() {
			return nil
		}
	}
	return report.Errorf(report.Refused, "the adopted file %s is damaged, and does not open", object.File).WithHint(restoreHint)
}
