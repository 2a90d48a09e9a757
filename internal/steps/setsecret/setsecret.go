// Package setsecret commits values of a Secret, encrypted, where Flux will apply
// them: in the file that defines it, or else in a new one. It also reads and
// removes them.
package setsecret

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/deliver"
	"github.com/pilotlight-sh/pilotlight/internal/steps/gitaccess"
)

// Secret is what a Secret is to hold, among other keys.
type Secret struct {
	report.Ref
	kind string
	// values has nil for a key that is to go.
	values map[string][]byte
	// expected, if set, are the values that an edit started from.
	expected map[string][]byte
	// labels, annotations and the former values are those of a Secret that was made by hand.
	labels, annotations map[string]string
	former              map[string][]byte
}

// ParseName quotes nothing in its error, since a value may have been typed in the wrong place.
func ParseName(namespace, name string) (report.Ref, error) {
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return report.Ref{}, report.BadUsage("the Secret is not named as NAMESPACE/NAME", "use lowercase letters, digits and hyphens, as in vpn/auth")
	}
	return report.SecretRef(namespace, name), nil
}

// Parse gives a Secret that is to have these values. Its errors quote nothing.
func Parse(namespace, name, kind string, values map[string][]byte) (Secret, error) {
	secret, err := ParseEdit(namespace, name, nil, values)
	if secret.kind = kind; len(values) == 0 {
		err = errors.Join(err, report.BadUsage("there is no value to set", "give a KEY, --from-file, or a --from-env-file with a line KEY=value"))
	}
	return secret, errors.Join(err, checkType(kind))
}

// ParseUnset gives a Secret that is to lose these keys.
func ParseUnset(namespace, name string, keys []string) (Secret, error) {
	gone := map[string][]byte{}
	for _, key := range keys {
		gone[key] = nil
	}
	secret, err := ParseEdit(namespace, name, gone, nil)
	secret.expected = nil
	return secret, err
}

// ParseEdit gives a Secret that is to change from one set of values to another.
func ParseEdit(namespace, name string, from, to map[string][]byte) (Secret, error) {
	ref, err := ParseName(namespace, name)
	secret := Secret{Ref: ref, values: map[string][]byte{}, expected: from}
	for _, key := range sets.Without(sets.Keys(from), sets.Keys(to)) {
		secret.values[key] = nil
	}
	for key, value := range to {
		if !sameAt(from, to, key) {
			secret.values[key] = append([]byte{}, value...)
		}
	}
	if slices.ContainsFunc(sets.Keys(secret.values), func(key string) bool { return len(validation.IsConfigMapKey(key)) > 0 }) {
		err = errors.Join(err, report.BadUsage("a Secret's key has only letters, digits, '-', '_' and '.'",
			"correct the key, and keep the value apart from it"))
	}
	return secret, err
}

func sameAt(a, b map[string][]byte, key string) bool {
	inA, aHas := a[key]
	inB, bHas := b[key]
	return aHas == bHas && bytes.Equal(inA, inB)
}

// keys gives those that get a value, and those that go.
func (s Secret) keys() (set, gone []string) {
	gone = sets.Where(sets.Keys(s.values), func(key string) bool { return s.values[key] == nil })
	return sets.Without(sets.Keys(s.values), gone), gone
}

// Step edits the draft, and tells goal what has to arrive.
func (s Secret) Step(key *agekey.Key, goal *deliver.Goal) pipeline.Step {
	return pipeline.Funcs{Edits: func(ctx context.Context, e pipeline.Editor) error {
		if err := (editor{e, key}).set(ctx, s); err != nil {
			return err
		}
		inGit := e.Tree().Secret(s.Ref)
		if inGit == nil {
			return nil // There was nothing to take a key from.
		}
		for _, value := range s.values {
			// Masking a value that is also a name would garble the report.
			if !strings.Contains(inGit.File+" "+s.String(), strings.TrimSpace(string(value))) {
				e.Conceal(string(value))
			}
		}
		*goal = deliver.Goal{Awaited: []report.Ref{inGit.Owner.Ref}, Secrets: []report.Ref{s.Ref}, Keys: sets.Keys(s.values)}
		return checkGitAccess(ctx, e.Snapshot, inGit)
	}}
}

// checkGitAccess refuses to commit a git credential that does not work. Flux
// would apply it, and could then not fetch the commit that mends it.
func checkGitAccess(ctx context.Context, s *pipeline.Snapshot, secret *tree.Object) error {
	if ref, named := s.Tree().GitSecret(); !named || ref != secret.Ref() || !s.Tree().FollowsGit() {
		return nil
	}
	err := gitaccess.TryAsFlux(ctx, s, git.AuthFromSecret(nested.Bytes(secret.Unstructured)))
	// If the present one fails too, the host may only be out of this machine's reach.
	present := s.Live.GitAuth
	if former := s.Before().Secret(secret.Ref()); s.WithoutCluster && former != nil {
		present = git.AuthFromSecret(nested.Bytes(former.Unstructured))
	}
	if err == nil || !git.TurnedDown(err) && gitaccess.TryAsFlux(ctx, s, present) != nil {
		return nil
	}
	return report.Errorf(report.Refused, "Flux reads git with %s, which would no longer open %s", secret.Ref(), s.SourceURL()).
		WithDetails(err.Error()).
		WithHint("check the value; `pilotlight up` takes a new token or key without committing it")
}

// wouldReachCluster reports whether Flux would give the cluster exactly these values.
func (s Secret) wouldReachCluster(t *tree.Tree) bool {
	inGit := t.Secret(s.Ref)
	if inGit == nil || inGit.Sealed || !inGit.Encrypted {
		return false
	}
	applied := nested.Data(inGit.Unstructured)
	for key, wanted := range s.values {
		if value, found := applied[key]; found != (wanted != nil) || value != string(wanted) {
			return false
		}
	}
	return true
}
