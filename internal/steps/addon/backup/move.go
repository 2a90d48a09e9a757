package backup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Move is the backup's part in a rotation of the age key. Git's history keeps a
// store's password open to the retired key, and restic cannot change the key that
// a password unlocks. So only a new repository shuts that key out. The move
// follows the rotation, so that the new password is never encrypted to the old key.
type Move struct {
	// Repository is empty if the backups are to stay where they are. Env may have its login.
	Repository, Env string

	// exposed says that the rotation leaves a store's password open to a retired key.
	exposed bool
}

// Values are the options of the add-on that make the move. They are nil if none is wanted.
func (m *Move) Values() map[string]string {
	switch {
	case m.Repository == "":
		return nil
	case m.Env == "":
		return map[string]string{"repository": m.Repository}
	}
	return map[string]string{"repository": m.Repository, "repository-env": m.Env}
}

// Check follows the rotation's step, and refuses a move that would be of no use.
func (m *Move) Check() pipeline.Step {
	return pipeline.Guard(func(_ context.Context, s *pipeline.Snapshot) error {
		rotates := len(s.Commits()) > 0
		if m.exposed = m.exposed || rotates && store.IsNamed(s.Tree()); m.Repository == "" && m.Env != "" {
			return report.BadUsage("--repository-env-file is the login for --move-backup-to", "give both, or neither")
		} else if m.Repository == "" {
			return nil
		}
		inGit, err := store.InGit(s.Tree())
		if err != nil || inGit == nil {
			return cmp.Or(err, store.NotSetUp())
		}
		g, err := readGiven(m.Values(), s.Sink)
		if err != nil {
			return err
		}
		c, err := g.choose(inGit, "a new one")
		if err != nil || !rotates && !c.isNew { // An earlier run has made the move.
			return err
		}
		if c.replaces || slices.ContainsFunc(inGit.All(), func(old store.Store) bool {
			return bytes.Equal(old.Data[backup.PasswordKey], c.Data[backup.PasswordKey])
		}) {
			return report.Errorf(report.Refused, "the old key could read the backups in %s too, since git's history has their password", c).
				WithHint("name a bucket or folder that is empty, and leave %s out of the env file", backup.PasswordKey)
		}
		return nil
	})
}

// Unfinished is the error of a move that has failed after its rotation, and so cannot say that nothing was written.
func (*Move) Unfinished(err error) error {
	var errs []error
	for _, problem := range report.Split(err) {
		problem.Code = report.Failed
		errs = append(errs, fmt.Errorf("the key is rotated, but the move of the backups is not finished: %w", problem))
	}
	return errors.Join(errs...)
}

// Advise says what a retired key still opens, once the rotation is in git.
func (m *Move) Advise(events report.Sink, finished bool) {
	switch {
	case m.Repository != "" && finished:
		events.Warn("the old store stays restorable, and the old key still opens its password and its login in git's history",
			"if that key has leaked, revoke the old login, and delete the old store once you no longer need its snapshots")
	case m.Repository == "" && m.exposed:
		events.Warn("git's history keeps the backups' password and login open to the old key, which can so read all backups, the future ones too",
			"if that key has leaked, move to a new store with `pilotlight add backup --update --repository URL --repository-env-file FILE`; the old one stays restorable")
	}
}
