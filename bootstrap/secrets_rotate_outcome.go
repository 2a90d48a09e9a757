package bootstrap

import (
	"context"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// forewarn says before the first write what the run's name does not tell.
func (r *rotation) forewarn(changes plan.Plan) {
	for _, backup := range r.edit.Backup {
		r.warn("the cluster holds the backup key "+backup+", which leaves the cluster and stays a recipient",
			"if it should open nothing more, name it with --remove-recipient")
	}
	before, after := rekey.Find(r.repo.FS()), rekey.Find(r.draft.FS())
	ours := union(r.edit.Retired(), r.edit.Backup, r.key.Recipients())
	had, have := rekey.RecipientsOf(before, ours), rekey.RecipientsOf(after, r.key.Recipients())
	if gone := rekey.Without(had, union(have, r.old.Recipients())); len(gone) > 0 {
		r.say(report.Info, "these keys open none of the re-encrypted files: %s", strings.Join(gone, ", "))
	}
	if others := rekey.Without(have, union(r.edit.Retired(), r.key.Recipients())); len(others) > 0 {
		r.say(report.Info, "these keys open this cluster's files too, unless --remove-recipient names them: %s", strings.Join(others, ", "))
	}
	switch {
	case len(changes) == 0 && r.keepsKey:
		r.warn("nothing is removed: no file or rule of this cluster can lose that recipient", "`pilotlight secrets list` shows each file's recipients")
	case len(changes) == 0 && r.old.Empty():
		r.warn("nothing is rotated: "+r.keyName+" is already this cluster's key", "to rotate again, name a file that does not exist yet")
	case r.target.options.PullRequest && len(r.draft.Commits()) > 0 && !r.keepsKey:
		r.warn("with --pull-request this run only adds the new key beside the old one, and a rebuild needs "+r.keyName+" once the request is merged",
			"back it up before you merge; the old key stays in the cluster until you run the command again after that")
	}
}

// finish waits as `up` does, and fails if a file could not be moved or seen.
func (r *rotation) finish(ctx context.Context) error {
	if r.opts.Wait != WaitNone {
		r.opts.Wait = WaitFlux
	}
	switch err := r.wait(ctx); {
	case err != nil:
		return err
	case len(r.stranded) > 0:
		return report.Errorf(report.Failed, "the rotation is not complete: a rebuild still needs the old key").WithDetails(r.stranded...).
			WithHint("keep both keys; move those files to %s with the sops program, and run the command again", r.key)
	case len(r.notRewritten()) > 0:
		return report.Errorf(report.Failed, "the rotation is not complete: some files could not be re-encrypted").WithDetails(r.notRewritten()...).
			WithHint("encrypt them again for %s by hand, or delete them, and run the command again", r.key)
	case len(r.unread) > 0:
		return report.Errorf(report.Failed, "the rotation is not complete: files that pilotlight cannot read may need the old key").WithDetails(r.unread...).
			WithHint("keep both keys; once those files are encrypted to %s, or if none is encrypted, run the command again with --force-retire", r.key)
	}
	return nil
}

// notRewritten lists this cluster's files that the rotation has failed to change.
func (r *rotation) notRewritten() []string {
	var files []string
	for _, each := range r.left {
		if !each.Foreign {
			files = append(files, each.File)
		}
	}
	return files
}

// advise tells the user what remains to be done.
func (r *rotation) advise(rotated bool) {
	for _, each := range r.left {
		r.warn(each.File+" is left behind: "+each.Reason, "")
	}
	for _, need := range r.needs {
		r.warn("the old key stays in the cluster: "+need, "run the command again once that has changed")
	}
	for _, doubt := range slices.Concat(r.unread, r.doubts) {
		r.warn("the old key stays in the cluster: "+doubt, "once it no longer needs that key, run the command again, with --force-retire if this remains")
	}
	switch {
	case !rotated, r.keepsKey && len(r.draft.Commits()) == 0:
		return
	case r.keepsKey:
		r.warn("git's history still opens with a removed key", "change the secrets that its holder must not know, with `pilotlight secrets set`")
		return
	}
	if usual, err := secrets.DefaultKeyFile(); err == nil && r.atHand.Only(r.key.Recipients()...).Empty() {
		r.warn("a rebuild needs "+r.keyName+" from now on", "back it up, and add it to "+usual+", where sops and pilotlight look for keys")
	}
	switch {
	case r.keepsOld() && r.lacksOld():
		r.warn("a rebuild may need the old key too, and only the cluster has it", "save it with `pilotlight secrets export-key FILE`")
	case r.keepsOld():
		r.warn("a rebuild may need the old key too", "keep your copy of it until a rotation has retired it")
	}
	r.warn("git's history still opens with the old key", "if that key has leaked, change the secrets themselves too, with `pilotlight secrets set`")
}
