package bootstrap

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/draft"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/versions"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// RotateKeyOptions are the options of RotateKey.
type RotateKeyOptions struct {
	AmendOptions
	// NewKey is one identity. If it is empty, one is generated and saved as
	// NewKeyFile, which must not exist then.
	NewKey     secrets.Keyring
	NewKeyFile string
	// ForceRetire retires the old key although a Kustomization that is suspended,
	// failing or reads another source, may need it.
	ForceRetire bool
}

// Leftover is a file that an old key still opens, and why.
type Leftover = rekey.Leftover

// RotateKeyResult is what RotateKey has done, also when it failed.
type RotateKeyResult struct {
	Result
	// Recipient is the new public key.
	Recipient string `json:"recipient"`
	// Retired says that the cluster no longer holds an old key.
	Retired bool `json:"retired"`
	// LeftBehind are the files that an old key still opens.
	LeftBehind []Leftover `json:"leftBehind"`
}

// RotateKey replaces the cluster's age key: it adds the new key to the cluster,
// re-encrypts the files in one commit, waits for Flux, and retires the old key.
// Flux can decrypt at every point, and a second call finishes an interrupted one.
func RotateKey(ctx context.Context, opts RotateKeyOptions) (RotateKeyResult, error) {
	result := RotateKeyResult{Result: Result{Changes: []Change{}}, LeftBehind: []Leftover{}}
	key, err := opts.newKey()
	if err != nil {
		return result, err
	}
	var r *rotation
	result.Result, err = execute(ctx, opts.upOptions(), job{
		plan: func(u *up, ctx context.Context) (plan.Plan, error) {
			if slices.ContainsFunc(u.run.result.Changes, func(c Change) bool { return c.Kind == kindAgeKey }) {
				key.saveTo = "" // An earlier attempt has saved it.
			}
			r = &rotation{up: u, atHand: u.keys, force: opts.ForceRetire, keyName: opts.keyName()}
			u.key = key
			return r.plan(ctx)
		},
		wait: func(_ *up, ctx context.Context) error { return r.finish(ctx) },
	})
	if r == nil {
		return result, err
	}
	result.Recipient, result.LeftBehind = key.Recipients()[0], append(result.LeftBehind, r.left...)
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
	case o.NewKeyFile == "":
		return nil, usage("no new key is given", "name it with --new-age-key-file; a file that does not exist is generated")
	}
	key, err := secrets.Generate()
	return &clusterKey{Keyring: key, saveTo: o.NewKeyFile}, err
}

// rotation is one attempt of RotateKey. Its up's key is the new one.
type rotation struct {
	*up
	// keyName is what messages call the new key.
	keyName string
	// atHand are the keys that the user had without the new file.
	atHand, old secrets.Keyring
	// copies are the Secrets that get the new key. The root's is first.
	copies []*keySecret
	left   []rekey.Leftover
	// stranded are the files that Flux can read only with an old key.
	stranded []string
	// needs say why the old key has to stay in the cluster.
	needs []string
	// doubts say why it might have to, and force overrules them.
	doubts []string
	force  bool
}

func (r *rotation) plan(ctx context.Context) (plan.Plan, error) {
	if err := errors.Join(r.guardTarget(ctx), r.guardIsUp(), r.guardNewKey(), checkRecipients(r.opts.Keys.Recipients)); err != nil {
		return nil, err
	}
	if err := r.findOldKeys(ctx); err != nil {
		return nil, err
	}
	if err := r.editRepository(); err != nil {
		return nil, err
	}
	awaited, err := r.weighUsers(ctx)
	keyFile, keyErr := r.planKeyFile(ctx)
	namespaces, namespacesErr := r.planNamespaces(ctx)
	commit, commitErr := r.planCommit(ctx)
	changes := plan.Sequence(keyFile, namespaces, r.planAddition(), commit, r.planRetirement(awaited))
	if err = errors.Join(err, r.guardCommit(ctx), keyErr, namespacesErr, commitErr); err == nil {
		r.forewarn(changes)
	}
	return changes, err
}

// forewarn says before the first write where the run will not do what its name promises.
func (r *rotation) forewarn(changes plan.Plan) {
	switch {
	case len(changes) == 0 && r.old.Empty():
		r.warn("nothing is rotated: "+r.keyName+" is already this cluster's key", "to rotate again, name a file that does not exist yet")
	case r.target.options.PullRequest && len(r.draft.Commits()) > 0:
		r.warn("with --pull-request this run only adds the new key beside the old one, and a rebuild needs "+r.keyName+" once the request is merged",
			"back it up before you merge; the old key stays in the cluster until you run the command again after that")
	}
}

func (r *rotation) guardNewKey() error {
	if strings.HasPrefix(r.key.Recipients()[0], "age1pq1") && versions.Less(r.live.version(), "2.9.0") {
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
	r.copies, r.old = all, keysWithout(r.keysMeantFor(all[0]), r.key.Recipients())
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

func (r *rotation) editRepository() (err error) {
	edit := rekey.Rotation{
		Old: r.old, New: r.key.Keyring, Keys: r.keys,
		Cluster: rekey.Cluster{Path: r.path, Reads: namesOf(r.draft.Before().Ciphertext())},
	}
	for _, other := range r.otherClusters() {
		edit.Others = append(edit.Others, rekey.Cluster{Path: other, Reads: namesOf(ciphertextOf(r.repo.FS(), other))})
	}
	r.draft.Because("Rotate the age key of " + r.path)
	r.draft.Because("The new recipient is " + r.key.String())
	if r.left, err = edit.Apply(r.draft); err != nil {
		return err
	}
	r.chooseCopies()
	if len(r.stranded) == 0 && (r.force || !r.hasForeignUsers()) {
		err = edit.ReplaceCopies(r.draft)
	} else {
		err = r.extendCopiesInGit()
	}
	r.weighCopiesInGit()
	return errors.Join(err, r.settle(r.recipientConflicts))
}

// finish waits as `up` does, and fails if a rebuild would still need the old key.
func (r *rotation) finish(ctx context.Context) error {
	if r.opts.Wait != WaitNone {
		r.opts.Wait = WaitFlux
	}
	if err := r.wait(ctx); err != nil || len(r.stranded) == 0 {
		return err
	}
	return report.Errorf(report.Failed, "the rotation is not complete: a rebuild still needs the old key").WithDetails(r.stranded...).
		WithHint("keep both keys; move those files to %s with the sops program, and run the command again", r.key)
}

// advise tells the user what remains to be done.
func (r *rotation) advise(rotated bool) {
	for _, each := range r.left {
		r.warn(each.File+" still opens with the old key: "+each.Reason, "")
	}
	for _, need := range r.needs {
		r.warn("the old key stays in the cluster: "+need, "run the command again once that has changed")
	}
	for _, doubt := range r.doubts {
		r.warn("the old key stays in the cluster: "+doubt, "once it no longer needs that key, run the command again, with --force-retire if this remains")
	}
	if !rotated {
		return
	}
	if usual, err := secrets.DefaultKeyFile(); err == nil && (r.keysFromCluster || r.atHand.Only(r.key.Recipients()...).Empty()) {
		r.warn("a rebuild needs "+r.keyName+" from now on", "back it up, and add it to "+usual+", where sops and pilotlight look for keys")
	}
	r.warn("git's history still opens with the old key", "if that key has leaked, change the secrets themselves too, with `pilotlight secrets set`")
}
