package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// keepEdit saves an edit that was not committed, and says how to go on with it.
func (a *app) keepEdit(edit secretEdit, keys secrets.Keyring) {
	file, err := saveEdit(edit, keys)
	if err != nil {
		a.ui.Event(report.Message{Level: report.Warning, Text: "your edit could not be kept: " + err.Error()})
		return
	}
	words := sets.Map(append(slices.Clone(edit.Args), file), func(word string) string { return quote(runtime.GOOS, word) })
	a.ui.Event(report.Message{Level: report.Warning, Text: "your edit is not committed, and is kept encrypted",
		Hint: "go on with `pilotlight secrets edit " + strings.Join(slices.Insert(words, len(words)-1, "--resume"), " ") + "`"})
}

func saveEdit(edit secretEdit, keys secrets.Keyring) (string, error) {
	plain, _ := json.Marshal(edit) // It has only texts and bytes.
	rule := secrets.Rule{Recipients: keys.Recipients()}
	if keys.Empty() {
		rule.PGP = sets.Map(keys.PGP().Private().Fingerprints(), func(id string) secrets.PGPRecipient { return secrets.PGPRecipient{Fingerprint: id} })
	}
	encrypted, err := secrets.Encrypt(plain, secrets.Binary, keys.PGP().Complete(rule))
	if err != nil {
		return "", err
	}
	folder, err := os.UserCacheDir()
	if folder = filepath.Join(folder, "pilotlight"); err != nil || os.MkdirAll(folder, 0o700) != nil {
		folder = os.TempDir()
	}
	file, err := os.CreateTemp(folder, "edit-*.sops")
	if err != nil {
		return "", err
	}
	_, err = file.Write(encrypted)
	return file.Name(), errors.Join(err, file.Close())
}

func (a *app) resumeEdit(file string, args []string, keys secrets.Keyring) (edit secretEdit, _ error) {
	encrypted, err := a.readFile("resume", file)
	if err != nil {
		return edit, err
	}
	plain, err := keys.Decrypt(encrypted, secrets.Binary)
	if err != nil {
		return edit, fmt.Errorf("%s: %w", sourceOf("resume", file), err)
	}
	if json.Unmarshal(plain, &edit) != nil || !slices.Equal(edit.Args, args) || edit.From == nil {
		return edit, report.BadUsage("the file of --resume is not an edit of this Secret and key", "run the command as it was printed when the edit was kept")
	}
	return edit, nil
}
