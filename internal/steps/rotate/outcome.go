package rotate

import (
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Outcome is how far a rotation has come.
type Outcome struct {
	// Recipient is the cluster's public key, if the run came as far as knowing it.
	Recipient  string
	Retired    bool
	LeftBehind []rekey.Leftover
}

// Conclude tells the user what remains to be done, once the run has ended with
// err. pushed is the commit that it has made, if any.
func (r *Rotation) Conclude(pushed string, err error) Outcome {
	a := r.latest
	if a == nil || a.newKey().Empty() {
		return Outcome{}
	}
	finished := err == nil && !a.DryRun
	a.warnOfWhatIsLeft()
	if finished || pushed != "" && pushed == a.Git.Head() {
		a.adviseOnKeys()
	}
	return Outcome{Recipient: a.newKey().Recipients()[0], Retired: finished && !a.keepsOld(), LeftBehind: a.left}
}

// warnOfSideEffects says before the first write what the run's name does not tell.
func (a *attempt) warnOfSideEffects(changesNothing bool) {
	for _, backup := range a.rekey.Backup {
		a.Warn("the cluster holds the backup key "+backup+", which leaves the cluster and stays a recipient",
			"if it should open nothing more, name it with --remove-recipient")
	}
	own := a.newKey().Recipients()
	had := rekey.RecipientsOf(rekey.Find(a.Head()), sets.Union(a.rekey.Retired(), a.rekey.Backup, own))
	have := rekey.RecipientsOf(rekey.Find(a.Files()), own)
	if gone := sets.Without(had, sets.Union(have, a.old.Recipients())); len(gone) > 0 {
		a.Say(report.Info, "these keys open none of the re-encrypted files: %s", strings.Join(gone, ", "))
	}
	if others := sets.Without(have, sets.Union(a.rekey.Retired(), own)); len(others) > 0 {
		a.Say(report.Info, "these keys open this cluster's files too, unless --remove-recipient names them: %s", strings.Join(others, ", "))
	}

	switch {
	case changesNothing && a.keepsKey():
		a.Warn("nothing is removed: that recipient is in no file or rule of this cluster that pilotlight can change", "`pilotlight secrets list` shows each file's recipients")
	case changesNothing && a.old.Empty():
		a.Warn("nothing is rotated: "+a.keyName()+" is already this cluster's key", "to rotate again, name a file that does not exist yet")
	case a.Target.Options.PullRequest && len(a.Commits()) > 0 && !a.keepsKey():
		a.Warn("with --pull-request this run only adds the new key beside the old one, and a rebuild needs "+a.keyName()+" once the request is merged",
			"back it up before you merge; the old key stays in the cluster until you run the command again after that")
	}
}

// checkComplete fails the run if a file could not be moved or seen.
func (a *attempt) checkComplete() error {
	switch {
	case len(a.stranded) > 0:
		return report.Errorf(report.Failed, "the rotation is not complete: a rebuild still needs the old key").WithDetails(a.stranded...).
			WithHint("keep both keys; move those files to %s with the sops program, and run the command again", a.newKey())
	case len(a.notRewritten()) > 0:
		return report.Errorf(report.Failed, "the rotation is not complete: some files could not be re-encrypted").WithDetails(a.notRewritten()...).
			WithHint("encrypt them again for %s by hand, or delete them, and run the command again", a.newKey())
	case len(a.unread) > 0:
		return report.Errorf(report.Failed, "the rotation is not complete: files that pilotlight cannot read may need the old key").WithDetails(a.unread...).
			WithHint("keep both keys; once those files are encrypted to %s, or if none is encrypted, run the command again with --force-retire", a.newKey())
	}
	return nil
}

func (a *attempt) warnOfWhatIsLeft() {
	for _, each := range a.left {
		a.Warn(each.File+" is left behind: "+each.Reason, "")
	}
	for _, need := range a.needs {
		a.Warn("the old key stays in the cluster: "+need, "run the command again once that has changed")
	}
	for _, doubt := range slices.Concat(a.unread, a.doubts) {
		a.Warn("the old key stays in the cluster: "+doubt, "when you are sure that it no longer needs the old key, run the command again; add --force-retire if this warning comes back")
	}
}

// adviseOnKeys is for a run whose commit is in git.
func (a *attempt) adviseOnKeys() {
	if a.keepsKey() {
		if len(a.Commits()) > 0 {
			a.Warn("git's history still opens with a removed key", "change the secrets that its holder must not know, with `pilotlight secrets set`")
		}
		return
	}
	if usual, err := secrets.DefaultKeyFile(); err == nil && !a.holdsNew(a.atHand) {
		a.Warn("a rebuild needs "+a.keyName()+" from now on", "back it up, and add it to "+usual+", where sops and pilotlight look for keys")
	}
	switch {
	case a.keepsOld() && a.onlyClusterHasOld():
		a.Warn("a rebuild may need the old key too, and only the cluster has it", "save it with `pilotlight secrets export-key FILE`")
	case a.keepsOld():
		a.Warn("a rebuild may need the old key too", "keep your copy of it until a rotation has retired it")
	}
	a.Warn("git's history still opens with the old key", "if that key has leaked, change the secrets themselves too, with `pilotlight secrets set`")
}
