package setsecret

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const formerValuesHint = "git's history keeps its former values, so change those too"

type editor struct {
	pipeline.Editor
	key *agekey.Key
}

func (e editor) set(ctx context.Context, secret Secret) error {
	if err := refuseKeySecret(e.Tree(), secret.Ref); err != nil {
		return err
	}
	set, gone := secret.keys()
	inGit := e.Tree().Secret(secret.Ref)
	if stored := cmp.Or(inGit, e.Tree().AdoptedCopy(secret.Ref)); stored == nil && len(set) == 0 {
		return noteAbsence(e.Editor, secret.Ref)
	} else if err := e.compare(ctx, secret, stored); err != nil {
		return err
	} else if inGit == nil && len(set) == 0 && !sets.Overlap(gone, sets.Keys(nested.Data(stored.Unstructured))) {
		return nil
	}
	if len(set) > 0 {
		e.Draft.Because("Set " + strings.Join(set, ", ") + " in the " + secret.String())
	}
	if len(gone) > 0 {
		e.Draft.Because("Remove " + strings.Join(gone, ", ") + " from the " + secret.String())
	}
	if inGit == nil {
		return e.add(ctx, secret)
	}
	if err := secret.checkIsValid(nested.Text(inGit.Unstructured, "type"), nested.Bytes(inGit.Unstructured)); err != nil {
		return err
	}

	file, _ := fs.ReadFile(e.Files(), inGit.File) // The tree was rendered from it.
	if readable := secrets.ReadableValues(file); len(readable) > 0 {
		e.Warn(inGit.File+" leaves "+strings.Join(readable, ", ")+" readable, so the commit encrypts every value", formerValuesHint)
	} else if secret.wouldReachCluster(e.Tree()) {
		return nil
	}
	if err := e.change(inGit, secret); err != nil || secret.wouldReachCluster(e.Tree()) {
		return err
	}
	return report.Errorf(report.Refused, "a patch overrides the values of %s in %s", secret.Ref, inGit.File).
		WithHint("change the value where it is set, with the sops program")
}

// compare refuses to overwrite what was pushed during an edit, and to take away
// a key that is in use. stored may be nil.
func (e editor) compare(ctx context.Context, secret Secret, stored *tree.Object) error {
	var present map[string][]byte
	if stored != nil {
		present = nested.Bytes(stored.Unstructured)
	}
	for _, key := range sets.Keys(secret.values) {
		if secret.expected != nil && (stored == nil || !sameAt(secret.expected, present, key) && !bytes.Equal(present[key], secret.values[key])) {
			return report.Errorf(report.Refused, "%s of %s has changed in git since the edit began", key, secret.Ref).
				WithHint("look at it with `pilotlight secrets get`; an edit that you resume overwrites it")
		}
	}
	_, gone := secret.keys()
	if absent := sets.Without(gone, sets.Keys(present)); len(absent) > 0 {
		e.Warn("git has no key "+strings.Join(absent, " or ")+" in "+secret.String(), "its keys are: "+strings.Join(sets.Keys(present), ", "))
	}
	if gone = sets.Common(gone, sets.Keys(present)); len(gone) == 0 {
		return nil
	}
	return refuseWhileUsed(ctx, e.Snapshot, secret.Ref, gone)
}

// outsideTree gives the Secret that the cluster has or, without one, would get from `up`. It may be nil.
func (e editor) outsideTree(ctx context.Context, ref report.Ref) (present *corev1.Secret, _ error) {
	if !e.WithoutCluster {
		return e.Cluster.Secret(ctx, ref.Namespace, ref.Name)
	}
	adopted := e.Tree().AdoptedCopy(ref)
	if adopted == nil {
		e.Warn(ref.String()+" is new in git, and there is no cluster to look at",
			"if the cluster has a Secret of that name that was made by hand, Flux will drop its other keys")
		return nil, nil
	}
	present = &corev1.Secret{Type: corev1.SecretType(nested.Text(adopted.Unstructured, "type")), Data: nested.Bytes(adopted.Unstructured)}
	present.Labels, present.Annotations = adopted.GetLabels(), adopted.GetAnnotations()
	return present, nil
}

func (e editor) add(ctx context.Context, secret Secret) error {
	if err := refuseGeneratedName(e.Tree(), secret.Ref); err != nil {
		return err
	}
	present, err := e.outsideTree(ctx, secret.Ref)
	if err != nil {
		return err
	}
	if adopted := e.Tree().AdoptedCopy(secret.Ref); adopted != nil {
		if present == nil {
			return report.Errorf(report.Refused, "%s was adopted, and the cluster does not have it", secret.Ref).
				WithHint("run `pilotlight up` to create it, or delete %s to start anew", adopted.File)
		}
		e.Draft.Delete(adopted.File) // Flux applies the Secret from now on.
	}
	if secret, err = secret.adopt(present, e.Sink); err != nil {
		return err
	}
	return e.place(secret)
}

func (e editor) change(inGit *tree.Object, secret Secret) error {
	if err := refuseChange(e.Tree(), inGit); err != nil {
		return err
	}
	if inGit.Encrypted {
		return e.Draft.SetSecret(inGit, e.Keys, secret.values)
	}
	return e.encryptInPlace(inGit, secret)
}

// encryptInPlace sets the values of a Secret that git has in the clear.
func (e editor) encryptInPlace(inGit *tree.Object, secret Secret) error {
	rule, err := e.key.RuleFor(e.Editor, inGit.File)
	if err != nil {
		return err
	}
	if err := e.Draft.Encrypt(inGit.File, rule); err != nil {
		return err
	}
	if err := e.Draft.SetSecret(inGit, e.key.Chosen().Merge(e.Keys), secret.values); err != nil {
		return err
	}
	if e.anotherClusterDecrypts(inGit.File) {
		return report.Errorf(report.Refused, "%s is in the clear, and another cluster that reads it may lack this one's key", inGit.File).
			WithHint("encrypt it for both with the sops program, and run the command again")
	}
	e.Warn(inGit.File+" was in the clear, and is encrypted from now on", formerValuesHint)
	return nil
}

func (e editor) anotherClusterDecrypts(file string) bool {
	return slices.ContainsFunc(e.OtherClusters(), func(other string) bool {
		return slices.Contains(tree.NamesOf(tree.CiphertextOf(e.Files(), other)), file)
	})
}
