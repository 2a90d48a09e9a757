package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/base/valuefile"
	"github.com/pilotlight-sh/pilotlight/internal/client/editor"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const editHeader = `# The Secret %s. Change a value, add a line, or delete one to remove its key.
# Save and quit to commit. Comments are not kept.
`

func secretsEditCommand(a *app) *cobra.Command {
	var resume string
	cmd := &cobra.Command{
		Use:   "edit NAMESPACE/NAME [KEY]",
		Short: "Change a Secret in your editor, and commit it",
		Long: `Opens the Secret's keys and values in the editor that VISUAL or EDITOR names, or with
KEY that one value. What you change is committed as by "secrets set" and "secrets unset".
If you change nothing, nothing is committed. It also works with no cluster.

The editor's file is private, and is deleted when the editor ends. An edit that cannot
be committed is kept, encrypted, and the error says how to go on with it.`,
		Example: `  pilotlight secrets edit db/login
  EDITOR='code --wait' pilotlight secrets edit web/settings config.toml`,
		Args: cobra.RangeArgs(1, 2),
	}
	cmd.Flags().StringVar(&resume, "resume", "", "the `file` in which an edit was kept, to go on with it")
	return a.runsOnGit(cmd, func(ctx context.Context, args []string, opts bootstrap.AmendOptions) (bootstrap.Result, error) {
		return a.editSecret(ctx, args, opts, resume)
	})
}

// secretEdit is an edit under way, and what is kept of one that fails.
type secretEdit struct {
	// Args name the Secret, and perhaps its one key.
	Args []string `json:"args"`
	// From are the values that Text started from.
	From map[string][]byte `json:"from"`
	Text []byte            `json:"text"`
}

func (a *app) editSecret(ctx context.Context, args []string, amend bootstrap.AmendOptions, resume string) (result bootstrap.Result, _ error) {
	program, err := editor.Find(a.streams.Stdin, a.streams.Stderr)
	if err != nil {
		return result, err
	}
	opts := secretNamed(args[0], amend)
	stored, err := bootstrap.GetSecret(ctx, opts)
	if err = cmp.Or(err, stored.ReadOnly); err != nil {
		return result, err
	}
	edit, err := startEdit(args, stored.Values)
	if resume != "" {
		edit, err = a.resumeEdit(resume, args, stored.Keys)
	}
	if err != nil {
		return result, err
	}

	opened := edit.Text
	wanted, err := a.editUntilValid(ctx, program, &edit, stored.Values)
	switch {
	case err != nil:
	case maps.EqualFunc(wanted, stored.Values, bytes.Equal):
		a.ui.Event(report.Message{Level: report.Info, Text: "no value was changed; an editor with a window of its own has to wait, as `code --wait` does"})
	default:
		result, err = bootstrap.EditSecret(ctx, opts, stored.Values, wanted)
	}
	switch {
	case amend.DryRun:
	case err != nil && result.Commit == "" && !bytes.Equal(edit.Text, opened):
		a.keepEdit(edit, stored.Keys)
	case resume != "" && result.Commit != "":
		_ = os.Remove(resume) // It is only ciphertext.
	}
	return result, err
}

func startEdit(args []string, values map[string][]byte) (secretEdit, error) {
	edit := secretEdit{Args: args, From: values}
	if len(args) == 1 {
		edit.Text = append(fmt.Appendf(nil, editHeader, args[0]), valuefile.Write(values)...)
	} else if edit.Text = values[args[1]]; !utf8.Valid(edit.Text) {
		return edit, report.Errorf(report.Refused, "the value of %s is not text", args[1]).
			WithHint("save it with `pilotlight secrets get`, and commit the changed file with `pilotlight secrets set --from-file`")
	}
	return edit, nil
}

// editUntilValid gives the present values with the user's changes.
func (a *app) editUntilValid(ctx context.Context, program editor.Editor, edit *secretEdit, present map[string][]byte) (map[string][]byte, error) {
	for {
		var err error
		if edit.Text, err = program.Edit(ctx, edit.fileName(), edit.Text); err != nil {
			return nil, err
		}
		values, err := edit.values()
		if err == nil {
			return withChanges(present, edit.From, values), nil
		}
		if !a.ui.Interactive() {
			return nil, err
		}
		problem := report.Split(err)[0]
		a.ui.Event(report.Message{Level: report.Warning, Text: problem.Error(), Hint: problem.Hint})
		if answer, askErr := a.ui.Ask(ctx, "Open the editor again? [Y/n]"); askErr != nil || strings.HasPrefix(strings.ToLower(answer), "n") {
			return nil, errors.Join(err, askErr)
		}
	}
}

// fileName lets an editor choose its colours.
func (e secretEdit) fileName() string {
	if len(e.Args) == 1 {
		return "secret.yaml"
	}
	return "value-" + strings.NewReplacer("/", "", `\`, "").Replace(e.Args[1])
}

// values refuses an empty text, which is more often a slip than a wish.
func (e secretEdit) values() (map[string][]byte, error) {
	emptied := report.BadUsage("the text is empty, so nothing was committed", "`pilotlight secrets unset` removes a key or a whole Secret")
	if len(e.Args) == 1 {
		values, err := valuefile.Read(e.Text)
		if err == nil && len(values) == 0 && len(e.From) > 0 {
			return nil, emptied
		}
		return values, err
	}
	key, value, values := e.Args[1], e.Text, maps.Clone(e.From)
	if bytes.Equal(value, e.From[key]) {
		return values, nil
	}
	// Most editors end the last line, which must not become part of a password.
	if text := textfile.Decode(value); oneLine.Match(text) && !bytes.HasSuffix(e.From[key], []byte("\n")) {
		value = oneLine.FindSubmatch(text)[1]
	}
	if values[key] = value; len(value) == 0 {
		return nil, emptied
	}
	return values, nil
}

// withChanges does to present what turns from into to. The first two differ
// only for an edit that is resumed, whose untouched keys must stay as git has them now.
func withChanges(present, from, to map[string][]byte) map[string][]byte {
	changed := maps.Clone(present)
	for key := range from {
		if _, kept := to[key]; !kept {
			delete(changed, key)
		}
	}
	for key, value := range to {
		if old, had := from[key]; !had || !bytes.Equal(old, value) {
			changed[key] = value
		}
	}
	return changed
}
