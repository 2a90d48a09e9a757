package rotate

import (
	"context"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// findOldKeys takes for old what the root's Secret holds, so that a second run
// needs no state and no key of the user's. A tenant's own key is not among them.
func (a *attempt) findOldKeys(ctx context.Context, e pipeline.Editor) (err error) {
	refs := e.Before().KeySecrets()
	if own, found := e.Before().KeySecret(e.Before().Root); found {
		refs = slices.Insert(refs, 0, own)
	} else if i := slices.IndexFunc(refs, func(ref report.Ref) bool { return ref.Namespace == e.Live.Namespace }); i > 0 {
		refs[0], refs[i] = refs[i], refs[0]
	}
	if len(refs) == 0 {
		return report.Errorf(report.Refused, "no Kustomization under %s decrypts, so there is no key to rotate", e.Path).WithHint(agekey.DecryptionHint)
	}
	if a.copies, err = e.Live.KeySecrets(ctx, e.Cluster, refs...); err != nil {
		return err
	}
	root, inUse := a.copies[0], live.KeysOf(a.copies)
	e.StartOver(a.NewKey.Merge(inUse).Merge(e.Keys))
	if err := agekey.CheckOpensTree(e.Snapshot); err != nil {
		return err
	}

	for _, secret := range a.copies[1:] {
		// Flux may not have applied a tenant's key yet.
		if inGit := e.SecretInGit(secret.Ref); inGit != nil {
			inUse = inUse.Merge(keyring.InSecret(nested.Bytes(inGit.Unstructured)))
		}
	}
	held := a.keysMeantFor(root)
	rule, _, err := agekey.ClusterRule(e.Snapshot)
	if err != nil {
		return err
	}
	if a.keepsKey() {
		a.key.Set(a.key.Among(e.Snapshot, sets.Union(rule.Recipients, held.Recipients()), held.Recipients()), "")
		a.rekey.Tenants = inUse.Recipients()
		return nil
	}
	a.old = keyring.Without(held, a.NewKey.Recipients())
	a.rekey.Tenants = sets.Without(inUse.Recipients(), sets.Union(held.Recipients(), a.NewKey.Recipients()))
	a.rekey.Backup, a.rekey.Lost, err = rekey.AssignRoles(rule, e.Path, rekey.Holdings{
		Cluster: held.Recipients(), Machine: a.atHand.Recipients(), New: a.NewKey.Recipients()[0], Entries: root.Data(),
		Kept: a.key.Backups(), Removed: a.Remove,
	})
	return err
}

// keysMeantFor gives the keys of a Secret, with those that `up` would add to it.
func (a *attempt) keysMeantFor(secret *live.KeySecret) secrets.Keyring {
	keys := secret.Keys
	for _, file := range a.Tree().FilesDecryptedWith(secret.Ref) {
		keys = keys.Merge(keyring.First(a.newKey().Merge(keys).Only(file.Recipients...), a.Snapshot.Keys.Only(file.Recipients...)))
	}
	if keys.Empty() {
		rule, _, _ := agekey.ClusterRule(a.Snapshot) // The edit of the rules reports a fault.
		// Where Flux decrypts with PGP alone, the age key shows only in the adopted files.
		named := sets.Union(rule.Recipients, adoptedRecipients(a.Before()))
		return a.key.Among(a.Snapshot, named, named)
	}
	return keys
}

func adoptedRecipients(t *tree.Tree) []string {
	return tree.RecipientsOf(sets.Where(t.Ciphertext(), func(file tree.EncryptedFile) bool { return t.IsForPilotlight(file.File) }))
}

// checkRemoval refuses to remove a key that Flux goes on decrypting with, or
// whose holder can take the cluster's key from git.
func (a *attempt) checkRemoval() error {
	const newKeyHint = "give the cluster a new key too, with --new-age-key-file"
	if a.keepsKey() && (a.newKey().Empty() || sets.Overlap(a.Remove, a.keysMeantFor(a.copies[0]).Recipients())) {
		return report.Errorf(report.Refused, "the cluster would be left without a key of its own").WithHint(newKeyHint)
	}
	for _, secret := range a.copies {
		if inUse := sets.Common(secret.Keys.Recipients(), sets.Common(a.rekey.Tenants, a.Remove)); len(inUse) > 0 {
			return report.Errorf(report.Refused, "Flux decrypts with %s, from %s", inUse[0], secret.Ref).
				WithHint("give that Secret and its files another key first")
		}
	}
	if file := rekey.FileWithKey(a.Head(), a.Snapshot.Keys, a.newKey(), a.Remove); file != "" {
		return report.Errorf(report.Refused, "%s holds the key that the cluster is to have, and a recipient that is to be removed opens it", file).WithHint(newKeyHint)
	}
	return nil
}
