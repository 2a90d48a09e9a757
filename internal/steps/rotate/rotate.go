// Package rotate replaces the cluster's age key: it adds the new key to the
// cluster, re-encrypts the files in one commit, waits for Flux, and retires the
// old key. Flux can decrypt at every point, and a second run finishes one that
// was interrupted.
package rotate

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Options say which key comes and which go.
type Options struct {
	Keys keyring.Options
	// NewKey is one identity. If it is empty, one is generated and saved as NewKeyFile.
	NewKey     secrets.Keyring
	NewKeyFile string
	// Remove are public keys to take out. With these and no new key, the cluster keeps its key.
	Remove      []string
	ForceRetire bool
}

// Rotation outlasts the attempts of one command.
type Rotation struct {
	Options
	// saveTo is set for a new key that is not on disk yet.
	saveTo string
	latest *attempt
}

// Parse checks the options, and generates the new key if none is given.
func Parse(opts Options) (*Rotation, error) {
	r := &Rotation{Options: opts}
	var keyErr error
	switch count := len(opts.NewKey.Recipients()); {
	case count > 1:
		keyErr = report.Errorf(report.Usage, "--new-age-key-file holds %d keys, and the cluster gets one", count).
			WithHint("give a file with the new key alone, or the name of a file to generate")
	case count == 0 && opts.NewKeyFile != "":
		r.saveTo = opts.NewKeyFile
		r.NewKey, keyErr = secrets.Generate()
	case count == 0 && len(opts.Remove) == 0:
		keyErr = report.BadUsage("no new key is given", "name it with --new-age-key-file; a file that does not exist is generated")
	}
	removalErr := keyring.CheckRecipients("--remove-recipient", opts.Remove)
	if sets.Overlap(opts.Remove, sets.Union(opts.NewKey.Recipients(), opts.Keys.Recipients)) {
		removalErr = report.BadUsage("--remove-recipient names the new key, or one of --age-recipient", "name each key either to keep it or to remove it")
	}
	return r, errors.Join(keyErr, removalErr, keyring.CheckRecipients("--age-recipient", opts.Keys.Recipients))
}

// keepsKey says that recipients are removed, and the cluster's key stays.
func (r *Rotation) keepsKey() bool { return r.NewKey.Empty() }

// keyName is what messages call the new key.
func (r *Rotation) keyName() string {
	if r.NewKeyFile == "" || r.NewKeyFile == "-" {
		return "the new key"
	}
	return r.NewKeyFile
}

// Step is one attempt.
func (r *Rotation) Step() pipeline.Step { return pipeline.Funcs{Edits: r.edit, Plans: r.plan} }

// attempt is what one reading of git and the cluster has shown.
type attempt struct {
	*Rotation
	*pipeline.Snapshot
	key *agekey.Key
	// atHand are the keys on this machine, without the new file.
	atHand, old secrets.Keyring
	// copies are the Secrets that get the new key. The root's is first.
	copies  []*live.KeySecret
	readers []reader
	rekey   rekey.Rotation
	left    []rekey.Leftover
	// awaited are the Kustomizations that have yet to apply the commit.
	awaited []report.Ref
	obstacles
}

func (r *Rotation) edit(ctx context.Context, e pipeline.Editor) error {
	if slices.ContainsFunc(e.Written(), func(write report.Change) bool { return write.Kind == report.KindAgeKey }) {
		r.saveTo = "" // An earlier attempt has saved it.
	}
	a := &attempt{Rotation: r, Snapshot: e.Snapshot, key: agekey.New(r.Keys), rekey: rekey.Rotation{Removed: r.Remove}}
	a.key.Set(r.NewKey, r.saveTo)
	if r.latest = a; !e.KeysFromCluster {
		a.atHand = e.Keys
	}

	if !r.keepsKey() && strings.HasPrefix(r.NewKey.Recipients()[0], "age1pq1") && versions.Less(e.Live.Version(), "2.9.0") {
		return report.Errorf(report.Refused, "the new key is a post-quantum one, which Flux %s cannot use", e.Live.Version()).
			WithHint("upgrade to Flux 2.9 first, or let pilotlight generate the key")
	}
	if err := a.findOldKeys(ctx, e); err != nil {
		return err
	}
	if err := a.checkRemoval(); err != nil {
		return err
	}
	if err := a.findReaders(ctx); err != nil {
		return err
	}
	err := a.reencrypt(e)
	a.findKustomizationsToAwait()
	return err
}

func (r *Rotation) plan(context.Context, *pipeline.Snapshot) (plan.Plan, error) {
	a := r.latest
	changes := slices.Concat(a.key.PlanFile(a.Snapshot), a.planAddition(), a.planRetirement().In(plan.AfterPush))
	a.warnOfSideEffects(len(changes)+len(a.Commits()) == 0)
	return append(changes, plan.Plan{{Apply: func(plan.WriteContext) error { return a.checkComplete() }}}.In(plan.Advice)...), nil
}

// newKey is the one that the cluster has in the end.
func (a *attempt) newKey() secrets.Keyring { return a.key.Chosen() }

func (a *attempt) reencrypt(e pipeline.Editor) (err error) {
	a.rekey.Old, a.rekey.New, a.rekey.Keys = a.old, a.newKey(), e.Keys
	a.rekey.Cluster = rekey.Cluster{Path: a.Path, Reads: a.filesRead()}
	for _, other := range a.OtherClusters() {
		a.rekey.Others = append(a.rekey.Others, rekey.Cluster{Path: other, Reads: tree.NamesOf(tree.CiphertextOf(a.Head(), other))})
	}
	if !a.keepsKey() {
		e.Draft.Because("Rotate the age key of " + a.Path)
		e.Draft.Because("The new recipient is " + a.newKey().String())
	}
	if len(a.Remove) > 0 {
		e.Draft.Because("Remove age recipients from " + a.Path)
		e.Draft.Because("No longer encrypt to " + strings.Join(a.Remove, ", "))
	}
	if a.left, err = a.rekey.Apply(e.Draft); err != nil {
		return err
	}

	a.chooseCopies()
	a.noteLeftovers()
	a.noteUnseenFiles()
	if a.keepsOld() {
		err = a.extendCopiesInGit(e)
	} else {
		err = a.rekey.ReplaceCopies(e.Draft)
	}
	a.noteOldKeysInGit()
	return errors.Join(err, a.key.AddBackups(e))
}
