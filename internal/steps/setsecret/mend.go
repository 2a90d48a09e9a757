package setsecret

import (
	"bytes"
	"context"
	"errors"
	"io/fs"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Mend gives a matching MAC to sops files that were changed by hand. It takes
// only files that are named, since a MAC that does not match may be tampering.
func Mend(files []string) pipeline.Step {
	return pipeline.Funcs{Edits: func(_ context.Context, e pipeline.Editor) (err error) {
		for _, file := range files {
			err = errors.Join(err, mend(e, file))
		}
		return err
	}}
}

func mend(e pipeline.Editor, file string) error {
	data, _ := fs.ReadFile(e.Files(), file) // What cannot be read is no sops file.
	format, _, encrypted := secrets.Identify(data)
	if !encrypted {
		return report.Errorf(report.Usage, "the branch %s has no file %s that sops has encrypted", e.Git.Branch(), file).
			WithHint("give its path from the repository's root, as `pilotlight check` prints it")
	}
	mended, err := e.Keys.Mend(data, format)
	switch {
	case err != nil:
		return whyUnusable(e.Snapshot, file)
	case bytes.Equal(mended, data):
		e.Say(report.Info, "%s is sound on the branch %s; if your change to it is only in your clone, push that first", file, e.Git.Branch())
		return nil
	}
	e.Draft.Because("Accept the change that was made by hand to " + file)
	return e.Draft.Edit(file, func([]byte) ([]byte, error) { return mended, nil })
}
