package seed

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/sealed"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// SealingKeys sees to it that the controller of Sealed Secrets starts with the
// keys that open git's SealedSecrets. With none it would make a new one, look
// healthy, and open nothing. With restores, a backup may bring the keys of a new
// cluster, and their lack stops the run only just before Flux.
func SealingKeys(restores bool) pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		return planSealingKeys(ctx, s, restores && s.Live.IsAbsent() && store.IsNamed(s.Tree()))
	}}
}

// ProveSealingKeys is the refusal of SealingKeys, if the seeds have such a key.
func ProveSealingKeys() pipeline.Step {
	return pipeline.Guard(func(_ context.Context, s *pipeline.Snapshot) error {
		if keys := findSealingKeys(s, nil); keys.fromSeeds {
			return keys.check(s)
		}
		return nil
	})
}

// sealingKeys are those that the controller is to have.
type sealingKeys struct {
	// home is the controller's namespace, if git shows it.
	home    string
	present []*unstructured.Unstructured
	// coming are not in the cluster yet, and misplaced are for another namespace.
	coming, misplaced []*tree.Object
	fromSeeds         bool
}

func planSealingKeys(ctx context.Context, s *pipeline.Snapshot, mayBeRestored bool) (plan.Plan, error) {
	if len(sealed.In(s.Tree())) == 0 {
		return nil, nil
	}
	keys, err := readSealingKeys(ctx, s)
	if err != nil {
		return nil, err
	}
	creations, creationErr := keys.planCreation(ctx, s)
	restart, restartErr := keys.planRestart(ctx, s)
	changes, refusal := slices.Concat(creations, restart), keys.check(s)
	if refusal != nil && mayBeRestored {
		changes, refusal = append(changes, plan.Plan{{Title: "See that the backup had the keys of Sealed Secrets", Apply: func(ctx plan.WriteContext) error {
			keys, err := readSealingKeys(ctx, s)
			if err != nil {
				return err
			}
			return keys.check(s)
		}}}.In(plan.BeforeFlux)...), nil
	}
	return changes, errors.Join(refusal, creationErr, restartErr)
}

func readSealingKeys(ctx context.Context, s *pipeline.Snapshot) (sealingKeys, error) {
	secrets, err := s.Cluster.List(ctx, "v1", flux.Secret, sealed.Namespace(s.Tree()))
	return findSealingKeys(s, sets.Where(secrets, sealed.IsKey)), err
}

func findSealingKeys(s *pipeline.Snapshot, present []*unstructured.Unstructured) sealingKeys {
	t := s.Tree()
	keys := sealingKeys{home: sealed.Namespace(t), present: present}
	for _, found := range slices.Concat(t.Adopted, s.Seeds(), t.OfKind("", flux.Secret), s.LooseSecrets()) {
		if found.Sealed || !sealed.IsKey(found.Unstructured) {
			continue
		}
		keys.fromSeeds = keys.fromSeeds || s.Seed(found.Ref()) != nil
		key := &tree.Object{Unstructured: found.DeepCopy(), File: found.File}
		key.SetNamespace(cmp.Or(key.GetNamespace(), keys.home))
		switch known := slices.Concat(present, tree.Unwrap(keys.coming...)); {
		case key.GetNamespace() == "", slices.ContainsFunc(known, func(other *unstructured.Unstructured) bool { return kube.RefOf(other) == key.Ref() }):
		case cmp.Or(keys.home, key.GetNamespace()) == key.GetNamespace():
			keys.coming = append(keys.coming, key)
		default:
			keys.misplaced = append(keys.misplaced, key)
		}
	}
	return keys
}

// check only warns where the controller has made its own key already, and
// nothing was passed to mend that.
func (k sealingKeys) check(s *pipeline.Snapshot) error {
	const shown = 5
	keyring := sealed.Keys(slices.Concat(tree.Unwrap(k.coming...), k.present)...)
	closed := sets.Where(sealed.In(s.Tree()), func(object *tree.Object) bool { return !keyring.Opens(object.Unstructured) })
	// The step that judges the age key reports what it does not open.
	locked := slices.ContainsFunc(s.Tree().Adopted, func(saved *tree.Object) bool { return saved.Sealed })
	if len(closed) == 0 || locked || len(keyring) == 0 && sealed.KeyIsFetched(s.Tree()) {
		return nil
	}

	refusal := report.Errorf(report.Refused, "git has SealedSecrets, and the key that opens them is neither in git nor in the cluster").
		WithHint("pass the backup of the old cluster's keys with --seed FILE; if that cluster still runs, `pilotlight adopt` saves them in git; " +
			"if they are lost, take the SealedSecrets out of git, and seal them anew later")
	if len(keyring) > 0 {
		refusal = report.Errorf(report.Refused, "the Sealed Secrets keys do not open all of git's SealedSecrets").
			WithHint("the controller makes a new key every 30 days, so pass the latest backup with --seed FILE; a SealedSecret that was renamed or moved opens with no key, and has to leave git")
	}
	for _, object := range closed[:min(shown, len(closed))] {
		refusal = refusal.WithDetails(object.Ref().String() + " in " + object.File)
	}
	if len(closed) > shown {
		refusal = refusal.WithDetails("and more")
	}
	if len(k.misplaced) > 0 {
		refusal = refusal.WithDetails("the key "+k.misplaced[0].Ref().String()+" does not count, since the controller runs in "+k.home).
			WithHint("change the namespace in %s to %s", k.misplaced[0].File, k.home)
	}
	if len(k.present) > 0 && !k.fromSeeds {
		s.Warn("no key of Sealed Secrets opens the "+closed[0].Ref().String(), refusal.Hint)
		return nil
	}
	return refusal
}

// planCreation writes the keys that lie in git's own files. Flux may apply them
// too, but only after the controller has started.
func (k sealingKeys) planCreation(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	var keys []*unstructured.Unstructured
	var homes []string
	for _, key := range k.coming {
		if s.Seed(key.Ref()) == nil && s.Tree().AdoptedCopy(key.Ref()) == nil {
			keys, homes = append(keys, asNew(key.Unstructured)), sets.Add(homes, key.GetNamespace())
		}
	}
	namespaces, namespacesErr := plan.Each(homes, func(name string) (plan.Plan, error) { return PlanNamespace(ctx, s, name) })
	changes, err := change.Apply(ctx, s, "Write the keys of Sealed Secrets", keys...)
	return slices.Concat(namespaces, changes.In(plan.Seeds)), errors.Join(namespacesErr, err)
}

// planRestart stops a controller that has started before a key was seeded,
// since it loads its keys only then.
func (k sealingKeys) planRestart(ctx context.Context, s *pipeline.Snapshot) (changes plan.Plan, _ error) {
	pods, err := s.Cluster.List(ctx, "v1", "Pod", k.home)
	for _, pod := range pods {
		seededSince := func(key *unstructured.Unstructured) bool {
			return key.GetCreationTimestamp().After(pod.GetCreationTimestamp().Time) &&
				slices.ContainsFunc(key.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == kube.FieldManager })
		}
		runs := sealed.RunsController(nested.Maps(pod, "spec", "containers")) && metav1.GetControllerOf(pod) != nil && pod.GetDeletionTimestamp() == nil
		if ref := kube.RefOf(pod); runs && (len(k.coming) > 0 || slices.ContainsFunc(k.present, seededSince)) {
			changes = append(changes, change.One("Restart "+ref.String()+", so that it loads the keys", report.Delete, ref, func(ctx plan.WriteContext) error {
				return s.Cluster.Delete(ctx, "v1", ref)
			})...)
		}
	}
	return changes.In(plan.Groundwork), err
}
