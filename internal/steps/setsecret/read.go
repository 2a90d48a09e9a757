package setsecret

import (
	"cmp"
	"errors"
	"io/fs"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/base/spelling"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Stored is a Secret as git has it.
type Stored struct {
	// File defines it.
	File string
	// Values are those that Flux gives the cluster.
	Values map[string][]byte
	// Keys are the age keys at hand.
	Keys secrets.Keyring
	// ReadOnly, if set, says why a change of its values would be refused.
	ReadOnly error
}

// Read finds a Secret in the tree, among the adopted ones, or else in any sops file of the cluster.
func Read(s *pipeline.Snapshot, ref report.Ref) (Stored, error) {
	t := s.Tree()
	applied := cmp.Or(t.Secret(ref), generatedAs(t, ref))
	inGit := cmp.Or(applied, t.AdoptedCopy(ref))
	if inGit == nil || inGit.Sealed {
		inGit = cmp.Or(s.LooseSecret(ref), inGit)
	}
	switch {
	case inGit == nil:
		return Stored{}, cmp.Or(agekey.CheckOpensTree(s), errUnknown(t, ref))
	case inGit.Sealed:
		return Stored{}, cmp.Or(whyUnusable(s, inGit.File), errNotDecrypted(inGit))
	}
	stored := Stored{File: inGit.File, Values: nested.Bytes(inGit.Unstructured), Keys: s.Keys, ReadOnly: whyUnusable(s, inGit.File)}
	if applied != nil {
		stored.ReadOnly = cmp.Or(refuseKeySecret(t, ref), refuseChange(t, applied), stored.ReadOnly)
	} else if t.AdoptedCopy(ref) == nil {
		stored.ReadOnly = report.Errorf(report.Refused, "%s has %s, but Flux does not apply that file", inGit.File, ref).
			WithHint("list the file in a kustomization.yaml of this cluster, or edit it with the sops program")
	}
	return stored, nil
}

// whyUnusable is nil for a file that is in the clear, or opens and is sound.
func whyUnusable(s *pipeline.Snapshot, file string) error {
	data, _ := fs.ReadFile(s.Files(), file) // The tree was rendered from it.
	format, envelope, encrypted := secrets.Identify(data)
	if !encrypted {
		return nil
	}
	switch _, err := s.Keys.Decrypt(data, format); {
	case errors.Is(err, secrets.ErrNoKey):
		return agekey.Missing(s, file, "it is encrypted to "+strings.Join(sets.Union(envelope.Recipients, envelope.PGP), ", "))
	case err != nil:
		return fileError(file, err)
	}
	return nil
}

// fileError puts the file's name into the error, and into its hint.
func fileError(file string, err error) error {
	problem := report.Split(err)[0]
	return report.Errorf(problem.Code, "%s: %w", file, err).WithHint("%s", strings.Replace(problem.Hint, "mend FILE", "mend "+file, 1))
}

func errUnknown(t *tree.Tree, ref report.Ref) error {
	return report.Errorf(report.Refused, "git has no %s for the cluster at %s", ref, t.Path).
		WithHint("%s", cmp.Or(suggestName(t, ref), "`pilotlight secrets set` creates it, and `pilotlight adopt` commits one that only the cluster has"))
}

func suggestName(t *tree.Tree, ref report.Ref) string {
	names := sets.Map(t.OfKind("", flux.Secret), func(o *tree.Object) string { return o.GetNamespace() + "/" + o.GetName() })
	if near := cmp.Or(spelling.Nearest(ref.Namespace+"/"+ref.Name, names), spelling.Nearest("/"+ref.Name, names)); near != "" {
		return "did you mean " + near + "?"
	}
	return ""
}
