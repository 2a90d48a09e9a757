package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/outside"
	"github.com/pilotlight-sh/pilotlight/internal/repo/sealed"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const madeByHand = "made by hand"

// gap has, if it can be adopted, the object in the form in which it is saved.
type gap struct {
	report.Gap
	object *unstructured.Unstructured
}

// survey is a comparison of a living cluster with git.
type survey struct {
	*pipeline.Snapshot
	living
	gaps []*gap

	// own is the age key that the user keeps, and so is not adopted.
	own secrets.Keyring
	// keySecrets are those that Flux decrypts with.
	keySecrets map[report.Ref]bool
	// keys are those that git needs, and lackingKeys those of them that it does not hold.
	keys, lackingKeys []outside.Key
	madeByUp          []report.Ref
	earlyNeeds        []seed.Need
	// saved has the cluster's objects of which git has an adopted copy.
	saved map[report.Ref]*unstructured.Unstructured
}

func takeSurvey(ctx context.Context, snapshot *pipeline.Snapshot, own secrets.Keyring) (*survey, error) {
	t := snapshot.Tree()
	s := &survey{
		Snapshot: snapshot, own: own, madeByUp: madeByUp(snapshot), earlyNeeds: seed.EarlyNeeds(snapshot),
		keySecrets: map[report.Ref]bool{}, saved: map[report.Ref]*unstructured.Unstructured{},
		keys: outside.Keys(t),
	}
	s.lackingKeys = sets.Where(s.keys, func(key outside.Key) bool { return !key.Held })
	var err error
	if s.living, err = readLiving(ctx, s.Cluster, slices.Concat(adoptedKinds, workloadKinds, installerKinds, []kind{{"v1", node}})); err != nil {
		return nil, err
	}
	keySecrets, err := s.Live.KeySecrets(ctx, s.Cluster, t.KeySecrets()...)
	if err != nil {
		return nil, err
	}
	for _, secret := range keySecrets {
		s.keySecrets[secret.Ref] = true
	}

	for _, object := range s.ofKinds(adoptedKinds...) {
		s.compare(object)
	}
	s.addAbsent()
	s.addWorkloads()
	s.addReleases()
	s.addNodeLabels()
	return s, errors.Join(s.addOwners(ctx), s.markBackedUp(ctx))
}

// madeByUp lists Flux's namespace, and the credential for git, which whoever rebuilds has at hand.
func madeByUp(s *pipeline.Snapshot) []report.Ref {
	inGit, _ := s.Tree().GitSecret()
	return []report.Ref{
		inGit, report.SecretRef(s.Live.Namespace, flux.AccessOf(s.Live.Source).PullSecret),
		{Kind: flux.Namespace, Name: s.Live.Namespace}, {Kind: flux.Namespace, Name: s.Tree().Root.Namespace},
	}
}

// compare judges one Secret, ConfigMap or Namespace.
func (s *survey) compare(object *unstructured.Unstructured) {
	ref, t := kube.RefOf(object), s.Tree()
	if s.keySecrets[ref] {
		if object = withoutAgeKey(object, s.own); len(nested.Map(object, "data")) == 0 {
			return
		}
	}
	key := slices.IndexFunc(s.lackingKeys, func(key outside.Key) bool { return key.Secret == ref })
	switch inGit := t.AdoptedCopy(ref); {
	case inGit != nil && ref.Kind != flux.Namespace && s.controllerOf(object) != "" && !s.isKey(object):
		s.add(ref, report.Obsolete, s.controllerOf(object)+" makes it now").File = inGit.File
	case inGit != nil:
		if s.saved[ref] = object; !inGit.Sealed && !isSame(inGit.Unstructured, object) {
			s.addAdoptable(object, "changed since it was adopted")
		}
	case key >= 0: // Whatever maintains it now cannot start without it.
		s.addAdoptable(object, fmt.Sprintf("%s, for %s", s.lackingKeys[key].Kind, s.lackingKeys[key].For))
	case t.Counterpart(object) != nil:
	case sealed.IsKey(object) && len(object.GetOwnerReferences()) == 0:
		s.addAdoptable(object, "a key of Sealed Secrets, made on "+object.GetCreationTimestamp().UTC().Format("2006-01-02"))
	case s.keySecrets[ref]:
		s.addAdoptable(object, "a key that Flux decrypts with")
	case slices.Contains(s.madeByUp, ref), s.isSeededFromFile(object), s.controllerOf(object) != "":
	case programOf(object) == "":
		s.addAdoptable(object, madeByHand)
	case ref.Kind != flux.Namespace:
		s.addAdoptable(object, unsureBecause(object)).State = report.Unsure
	}
}

func (s *survey) isKey(secret *unstructured.Unstructured) bool {
	ref := kube.RefOf(secret)
	return s.keySecrets[ref] || sealed.IsKey(secret) || slices.ContainsFunc(s.keys, func(key outside.Key) bool { return key.Secret == ref })
}

// isSeededFromFile reports whether `up` finds a Secret, as it is now, in a sops file that Flux does not apply.
func (s *survey) isSeededFromFile(secret *unstructured.Unstructured) bool {
	ref := kube.RefOf(secret)
	if !slices.ContainsFunc(s.earlyNeeds, func(need seed.Need) bool { return need.Ref == ref }) {
		return false
	}
	inGit := s.LooseSecret(ref)
	return inGit != nil && maps.Equal(nested.Data(inGit.Unstructured), nested.Data(secret))
}

func unsureBecause(object *unstructured.Unstructured) string {
	if program := programOf(object); program != "kustomize-controller" {
		return "made by " + program
	}
	return "Flux applied it once, and no longer does"
}

// addAbsent finds what git has or needs, and the cluster lacks.
func (s *survey) addAbsent() {
	for _, inGit := range s.Tree().Adopted {
		if s.saved[inGit.Ref()] == nil && s.find(inGit.Ref()) == nil {
			s.add(inGit.Ref(), report.Obsolete, "the cluster no longer has it").File = inGit.File
		}
	}
	for _, key := range s.lackingKeys {
		if key.Kind == outside.SealedSecrets && slices.ContainsFunc(s.objects[flux.Secret], sealed.IsKey) ||
			key.Kind == outside.PGP && slices.ContainsFunc(s.gaps, func(g *gap) bool { return s.keySecrets[g.Ref] && g.object != nil && outside.HasPGPKey(g.object) }) {
			continue
		}
		if ref := cmp.Or(key.Secret, report.Ref{Kind: flux.Secret, Name: "sealed-secrets-key"}); s.find(ref) == nil {
			s.add(ref, report.Manual, fmt.Sprintf("%s, for %s; the cluster lacks it too", key.Kind, key.For))
		}
	}
}

// addCopiesToEncryptAgain finds the copies that the age key, or one of the
// backup keys, does not open. The cluster has what is needed to mend them.
func (s *survey) addCopiesToEncryptAgain(backups []string) {
	files := s.Tree().Ciphertext()
	for _, inGit := range s.Tree().Adopted {
		object := s.saved[inGit.Ref()]
		switch {
		case object == nil || inGit.Ref().Kind == flux.Namespace || s.find(inGit.Ref()) != nil:
		case inGit.Sealed:
			s.addAdoptable(object, "the age key does not open its copy")
		case !inGit.Encrypted:
			s.addAdoptable(object, "its copy is not encrypted")
		case slices.ContainsFunc(files, func(file tree.EncryptedFile) bool {
			return file.File == inGit.File && len(sets.Without(backups, file.Recipients)) > 0
		}):
			s.addAdoptable(object, "a key of --age-recipient does not open its copy")
		}
	}
}

func (s *survey) add(ref report.Ref, state report.GapState, reason string) *gap {
	g := &gap{Gap: report.Gap{Ref: ref, State: state, Reason: reason}}
	s.gaps = append(s.gaps, g)
	return g
}

func (s *survey) addAdoptable(object *unstructured.Unstructured, reason string) *gap {
	g := s.add(kube.RefOf(object), report.Adoptable, reason)
	g.object, g.File = toSave(object), fileFor(s.Path, g.Ref)
	if inGit := s.Tree().AdoptedCopy(g.Ref); inGit != nil {
		g.File = inGit.File
	}
	return g
}

func (s *survey) find(ref report.Ref) *gap {
	if i := slices.IndexFunc(s.gaps, func(g *gap) bool { return g.Ref == ref }); i >= 0 {
		return s.gaps[i]
	}
	return nil
}

// report puts each Namespace before what it holds.
func (s *survey) report() []report.Gap {
	gaps := make([]report.Gap, len(s.gaps))
	for i, g := range s.gaps {
		gaps[i] = g.Gap
	}
	slices.SortFunc(gaps, func(a, b report.Gap) int {
		return cmp.Or(cmp.Compare(cmp.Or(a.Namespace, a.Name), cmp.Or(b.Namespace, b.Name)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.String(), b.String()))
	})
	return gaps
}
