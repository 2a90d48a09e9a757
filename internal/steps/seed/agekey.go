package seed

import (
	"context"
	"maps"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// AgeKey gives each Secret that Flux decrypts with the keys that it lacks, be they of age or of PGP.
func AgeKey(key *agekey.Key) pipeline.Step {
	return pipeline.Funcs{Plans: func(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
		return plan.Each(keySecrets(s), func(ref report.Ref) (plan.Plan, error) { return planKeySecret(ctx, s, key, ref) })
	}}
}

func keySecrets(s *pipeline.Snapshot) []report.Ref {
	if !s.Tree().DefinesFlux() {
		return nil
	}
	return s.Tree().KeySecrets()
}

// planKeySecret adds what is missing under names of its own, so that no key that
// the Secret holds is replaced.
func planKeySecret(ctx context.Context, s *pipeline.Snapshot, key *agekey.Key, ref report.Ref) (plan.Plan, error) {
	present, err := s.Cluster.Secret(ctx, ref.Namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	data := map[string][]byte{}
	maps.Copy(data, s.SavedData(ref))
	maps.Copy(data, kube.DataOf(present))

	getsAge := slices.Contains(s.Tree().AgeKeySecrets(), ref) && (len(data) == 0 && s.Tree().Secret(ref) == nil || !isForAnotherKey(s, ref))
	if missing := keyring.Without(keysFor(s, key, ref), keyring.InSecret(data).Recipients()); getsAge && !missing.Empty() {
		rule, _ := rekey.RuleFor(s.Files(), rekey.SampleFile(s.Path)) // Flux never reads it, so a broken one stops no rebuild.
		notes := rekey.BackupNotes(rule, s.Path, missing.Recipients(), s.Keys.Merge(s.Live.Keys).Recipients())
		data[keyring.FreeEntry(data)] = append(missing.Marshal(), notes...)
	}
	if missing := missingPGP(s, ref, data); !missing.Empty() {
		if data[keyring.FreePGPEntry(data)], err = missing.Marshal(); err != nil {
			return nil, err
		}
	}
	// With no key at hand there is a refusal, beside which a dry run shows the Secret.
	if len(data) == 0 && !getsAge {
		return nil, nil
	}
	return change.Secret(s.Cluster, ref, present, data), nil
}

// missingPGP gives one key for each file that nothing in a Secret's data opens.
func missingPGP(s *pipeline.Snapshot, ref report.Ref, data map[string][]byte) (missing secrets.PGPKeys) {
	ageKeys, pgpKeys := keyring.InSecret(data), keyring.PGPInSecret(data)
	for _, file := range s.Tree().FilesDecryptedWith(ref) {
		openers := s.Keys.PGP().Private().Only(file.PGP...)
		if !openers.Empty() && ageKeys.Only(file.Recipients...).Empty() && pgpKeys.Merge(missing).Only(file.PGP...).Empty() {
			missing = missing.Merge(openers.Only(openers.Fingerprints()[0]))
		}
	}
	return missing
}

// keysFor gives only the identities that a Secret's users need, so that neither
// the user's other keys nor another tenant's end up in it.
func keysFor(s *pipeline.Snapshot, key *agekey.Key, ref report.Ref) secrets.Keyring {
	var needed []string
	own := key.Chosen()
	all := own.Merge(s.Keys).Merge(keyring.InSecret(s.SavedData(ref)))
	for _, file := range s.Tree().FilesDecryptedWith(ref) {
		// Any one identity opens a file. A personal or backup key stays out.
		opener := keyring.First(all.Only(needed...).Only(file.Recipients...), own.Only(file.Recipients...),
			keyring.Without(all, key.Backups()).Only(file.Recipients...), all.Only(file.Recipients...))
		needed = sets.Union(needed, opener.Recipients())
	}
	keys := all.Only(needed...)
	if keys.Empty() || ref.Namespace == s.Tree().Root.Namespace {
		keys = own.Merge(keys)
	}
	return keys
}

// isForAnotherKey reports whether nothing says that a Secret needs a key of
// ours. It may be a tenant's, who must not get the cluster's.
func isForAnotherKey(s *pipeline.Snapshot, ref report.Ref) bool {
	t := s.Tree()
	roots, _ := t.KeySecret(t.Root)
	return ref != roots && s.Keys.Only(tree.RecipientsOf(t.FilesDecryptedWith(ref))...).Empty()
}
