// Package setsecret commits values of a Secret, encrypted, where Flux will apply
// them: in the file that defines it, or else in a new one.
package setsecret

import (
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
	kind   string
	values map[string][]byte
	// labels, annotations and the former values are those of a Secret that was made by hand.
	labels, annotations map[string]string
	former              map[string][]byte
}

// Parse quotes nothing in its errors, since a value may have been typed in the wrong place.
func Parse(namespace, name, kind string, values map[string][]byte) (Secret, error) {
	secret := Secret{Ref: report.SecretRef(namespace, name), kind: kind, values: map[string][]byte{}}
	for key, value := range values {
		secret.values[key] = append([]byte{}, value...) // nil would remove the key.
	}

	var errs []error
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		errs = append(errs, report.BadUsage("the Secret is not named as NAMESPACE/NAME", "use lowercase letters, digits and hyphens, as in vpn/auth"))
	}
	if len(values) == 0 {
		errs = append(errs, report.BadUsage("there is no value to set", "give a KEY, --from-file, or a --from-env-file with a line KEY=value"))
	}
	if slices.ContainsFunc(sets.Keys(values), func(key string) bool { return len(validation.IsConfigMapKey(key)) > 0 }) {
		errs = append(errs, report.BadUsage("a Secret's key has only letters, digits, '-', '_' and '.'",
			"give the key alone: its value comes from the prompt, standard input or a file"))
	}
	return secret, errors.Join(append(errs, checkType(kind))...)
}

// Step edits the draft, and tells goal what has to arrive.
func (s Secret) Step(key *agekey.Key, goal *deliver.Goal) pipeline.Step {
	return pipeline.Funcs{Edits: func(ctx context.Context, e pipeline.Editor) error {
		if err := (editor{e, key}).set(ctx, s); err != nil {
			return err
		}
		inGit := e.Tree().Secret(s.Ref)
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
	if err == nil || !git.TurnedDown(err) && gitaccess.TryAsFlux(ctx, s, s.Live.GitAuth) != nil {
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
		if value, found := applied[key]; !found || value != string(wanted) {
			return false
		}
	}
	return true
}
