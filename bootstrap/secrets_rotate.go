package bootstrap

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// RotateKeyOptions are the options of RotateKey.
type RotateKeyOptions struct {
	AmendOptions
	// NewKey is one identity. If it is empty, one is generated and saved as
	// NewKeyFile, which must not exist then.
	NewKey     secrets.Keyring
	NewKeyFile string
	// RemoveRecipients are public keys to take out of the cluster's files and
	// rules. With these and no new key, the cluster keeps its key.
	RemoveRecipients []string
	// ForceRetire retires the old key although a Kustomization that is suspended,
	// failing or reads files from elsewhere, may need it.
	ForceRetire bool
}

// Leftover is a file that an old or a removed key still opens, and why.
type Leftover = rekey.Leftover

// RotateKeyResult is what RotateKey has done, also when it failed.
type RotateKeyResult struct {
	Result
	// Recipient is the new public key.
	Recipient string `json:"recipient"`
	// Retired says that the cluster no longer holds an old key.
	Retired bool `json:"retired"`
	// LeftBehind are the files that an old or a removed key still opens.
	LeftBehind []Leftover `json:"leftBehind"`
}

// RotateKey replaces the cluster's age key: it adds the new key to the cluster,
// re-encrypts the files in one commit, waits for Flux, and retires the old key.
// Flux can decrypt at every point, and a second call finishes an interrupted one.
func RotateKey(ctx context.Context, opts RotateKeyOptions) (RotateKeyResult, error) {
	result := RotateKeyResult{Result: Result{Changes: []Change{}}, LeftBehind: []Leftover{}}
	key, err := opts.newKey()
	if err = errors.Join(err, opts.validateRemoval()); err != nil {
		return result, err
	}
	var r *rotation
	result.Result, err = execute(ctx, opts.upOptions(), job{
		plan: func(u *up, ctx context.Context) (plan.Plan, error) {
			if slices.ContainsFunc(u.run.result.Changes, func(c Change) bool { return c.Kind == kindAgeKey }) {
				key.saveTo = "" // An earlier attempt has saved it.
			}
			r = &rotation{up: u, force: opts.ForceRetire, keyName: opts.keyName(), keepsKey: key.Empty()}
			if !u.keysFromCluster {
				r.atHand = u.keys
			}
			r.edit.Removed, u.key = opts.RemoveRecipients, new(*key)
			return r.plan(ctx)
		},
		wait: func(_ *up, ctx context.Context) error { return r.finish(ctx) },
	})
	if r == nil || r.key.Empty() {
		return result, err
	}
	result.Recipient, result.LeftBehind = r.key.Recipients()[0], append(result.LeftBehind, r.left...)
	result.Retired = err == nil && !opts.DryRun && !r.keepsOld()
	r.advise(err == nil && !opts.DryRun || result.Commit == r.repo.Head() && result.Commit != "")
	return result, err
}

func (o RotateKeyOptions) keyName() string {
	if o.NewKeyFile == "" || o.NewKeyFile == "-" {
		return "the new key"
	}
	return o.NewKeyFile
}

func (o RotateKeyOptions) newKey() (*clusterKey, error) {
	switch count := len(o.NewKey.Recipients()); {
	case count == 1:
		return &clusterKey{Keyring: o.NewKey}, nil
	case count > 1:
		return nil, report.Errorf(report.Usage, "--new-age-key-file holds %d keys, and the cluster gets one", count).
			WithHint("give a file with the new key alone, or the name of a file to generate")
	case o.NewKeyFile == "" && len(o.RemoveRecipients) > 0:
		return &clusterKey{}, nil
	case o.NewKeyFile == "":
		return nil, usage("no new key is given", "name it with --new-age-key-file; a file that does not exist is generated")
	}
	key, err := secrets.Generate()
	return &clusterKey{Keyring: key, saveTo: o.NewKeyFile}, err
}

func (o RotateKeyOptions) validateRemoval() error {
	if rekey.Overlap(o.RemoveRecipients, union(o.NewKey.Recipients(), o.Keys.Recipients)) {
		return usage("--remove-recipient names the new key, or one of --age-recipient", "name each key either to keep it or to remove it")
	}
	return checkRecipients("--remove-recipient", o.RemoveRecipients)
}

// rotation is one attempt of RotateKey. Its up's key is the new one.
type rotation struct {
	*up
	// keyName is what messages call the new key.
	keyName string
	// keepsKey says that recipients are removed, and the cluster's key stays.
	keepsKey bool
	// atHand are the keys on this machine, without the new file.
	atHand, old secrets.Keyring
	// copies are the Secrets that get the new key. The root's is first.
	copies  []*keySecret
	readers []keyReader
	edit    rekey.Rotation
	left    []rekey.Leftover
	// stranded are the files that Flux can read only with an old key.
	stranded []string
	// needs say why the old key has to stay in the cluster.
	needs []string
	// unread and doubts say why it might have to, and force overrules them. With
	// unread, a part of this branch's own build is hidden, so the run fails.
	unread, doubts []string
	force          bool
}

func (r *rotation) plan(ctx context.Context) (plan.Plan, error) {
	if err := errors.Join(r.guardTarget(ctx), r.guardIsUp(), r.guardNewKey(), checkRecipients("--age-recipient", r.opts.Keys.Recipients)); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{r.findOldKeys, r.guardRemoval, r.findReaders, r.editRepository} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	awaited := r.kustomizationsToAwait()
	keyFile, keyErr := r.planKeyFile(ctx)
	namespaces, namespacesErr := r.planNamespaces(ctx)
	commit, commitErr := r.planCommit(ctx)
	changes := plan.Sequence(keyFile, namespaces, r.planAddition(), commit, r.planRetirement(awaited))
	err := errors.Join(r.guardCommit(ctx), keyErr, namespacesErr, commitErr)
	if err == nil {
		r.forewarn(changes)
	}
	return changes, err
}

func (r *rotation) guardNewKey() error {
	if !r.keepsKey && strings.HasPrefix(r.key.Recipients()[0], "age1pq1") && versions.Less(r.live.version(), "2.9.0") {
		return report.Errorf(report.Refused, "the new key is a post-quantum one, which Flux %s cannot use", r.live.version()).
			WithHint("upgrade to Flux 2.9 first, or let pilotlight generate the key")
	}
	return nil
}

// findOldKeys takes for old what the root's Secret holds, so that a second run
// needs no state and no key of the user's. A tenant's own key is not among them.
func (r *rotation) findOldKeys(ctx context.Context) error {
	refs := r.draft.Before().KeySecrets()
	if own, found := r.draft.Before().KeySecret(r.draft.Before().Root); found {
		refs = slices.Insert(refs, 0, own)
	} else if i := slices.IndexFunc(refs, func(ref report.Ref) bool { return ref.Namespace == r.live.namespace }); i > 0 {
		refs[0], refs[i] = refs[i], refs[0]
	}
	if len(refs) == 0 {
		return report.Errorf(report.Refused, "no Kustomization under %s decrypts, so there is no key to rotate", r.path).WithHint(decryptionHint)
	}
	all, err := readKeySecrets(ctx, r.cluster, r.live, refs...)
	if err != nil {
		return err
	}
	r.keys = r.key.Merge(keysOf(all)).Merge(r.keys)
	r.draft = draft.New(r.repo.FS(), r.treeOptions(ctx))
	if err := r.guardCiphertext(ctx); err != nil {
		return err
	}
	held, inUse := r.keysMeantFor(all[0]), keysOf(all)
	for _, secret := range all[1:] {
		// Flux may not have applied a tenant's key yet.
		if inGit := r.secretInGit(secret.Ref); inGit != nil {
			inUse = inUse.Merge(keysIn(bytesOf(inGit.Unstructured)))
		}
	}
	rule, _, err := r.clusterRule()
	if err != nil {
		return err
	}
	if r.copies = all; r.keepsKey {
		r.key.Keyring, _ = r.keyAmong(union(rule.Recipients, held.Recipients()), held.Recipients())
		r.edit.Tenants = inUse.Recipients()
		return nil
	}
	r.old = keysWithout(held, r.key.Recipients())
	r.edit.Tenants = rekey.Without(inUse.Recipients(), union(held.Recipients(), r.key.Recipients()))
	r.edit.Backup, r.edit.Lost, err = rekey.AssignRoles(rule, r.path, rekey.Holdings{
		Cluster: held.Recipients(), Machine: r.atHand.Recipients(), New: r.key.Recipients()[0], Entries: all[0].data(),
		Kept: r.opts.Keys.Recipients, Removed: r.edit.Removed,
	})
	return err
}

// guardRemoval refuses to remove a key that Flux goes on decrypting with, or
// whose holder can take the cluster's key from git.
func (r *rotation) guardRemoval(context.Context) error {
	const newKeyHint = "give the cluster a new key too, with --new-age-key-file"
	if r.keepsKey && (r.key.Empty() || rekey.Overlap(r.edit.Removed, r.keysMeantFor(r.copies[0]).Recipients())) {
		return report.Errorf(report.Refused, "the cluster would be left without a key of its own").WithHint(newKeyHint)
	}
	for _, secret := range r.copies {
		if inUse := rekey.Common(secret.keys.Recipients(), rekey.Common(r.edit.Tenants, r.edit.Removed)); len(inUse) > 0 {
			return report.Errorf(report.Refused, "Flux decrypts with %s, from %s", inUse[0], secret.Ref).
				WithHint("give that Secret and its files another key first")
		}
	}
	if file := rekey.FileWithKey(r.repo.FS(), r.keys, r.key.Keyring, r.edit.Removed); file != "" {
		return report.Errorf(report.Refused, "%s holds the key that the cluster is to have, and a recipient that is to be removed opens it", file).WithHint(newKeyHint)
	}
	return nil
}

// keysMeantFor gives the keys of a Secret, with those that `up` would add to it.
func (r *rotation) keysMeantFor(secret *keySecret) secrets.Keyring {
	keys := secret.keys
	for _, file := range r.filesDecryptedWith(secret.Ref) {
		opener, _ := firstKey(r.key.Merge(keys).Only(file.Recipients...), r.keys.Only(file.Recipients...))
		keys = keys.Merge(opener)
	}
	if keys.Empty() {
		rule, _, _ := r.clusterRule() // The edit of the rules reports a fault.
		keys, _ = r.keyAmong(rule.Recipients, rule.Recipients)
	}
	return keys
}

func (r *rotation) editRepository(context.Context) (err error) {
	r.edit.Old, r.edit.New, r.edit.Keys = r.old, r.key.Keyring, r.keys
	r.edit.Cluster = rekey.Cluster{Path: r.path, Reads: r.filesRead()}
	for _, other := range r.otherClusters() {
		r.edit.Others = append(r.edit.Others, rekey.Cluster{Path: other, Reads: namesOf(ciphertextOf(r.repo.FS(), other))})
	}
	if !r.keepsKey {
		r.draft.Because("Rotate the age key of " + r.path)
		r.draft.Because("The new recipient is " + r.key.String())
	}
	if len(r.edit.Removed) > 0 {
		r.draft.Because("Remove age recipients from " + r.path)
		r.draft.Because("No longer encrypt to " + strings.Join(r.edit.Removed, ", "))
	}
	if r.left, err = r.edit.Apply(r.draft); err != nil {
		return err
	}
	r.chooseCopies()
	r.noteLeftovers()
	r.noteUnseenFiles()
	if r.keepsOld() {
		err = r.extendCopiesInGit()
	} else {
		err = r.edit.ReplaceCopies(r.draft)
	}
	r.noteOldKeysInGit()
	return errors.Join(err, r.settle(r.recipientConflicts))
}
