// Package rekey finds the sops files and rules of a repository, and changes who
// they are encrypted to. It knows no cluster. Start at Find, or at Rotation.
package rekey

import (
	"bytes"
	"io/fs"
	"regexp"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/draft"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// File is a file that sops has encrypted.
type File struct {
	secrets.Envelope
	Name   string
	Format secrets.Format
	Data   []byte
}

// Find lists the sops files of a repository, whatever they are called.
func Find(fsys fs.FS) []File {
	var files []File
	for _, name := range regularFiles(fsys) {
		data, _ := fs.ReadFile(fsys, name) // What cannot be read shows no sign of sops.
		if file, found := inspect(name, data); found {
			files = append(files, file)
		}
	}
	return files
}

func regularFiles(fsys fs.FS) []string {
	var names []string
	_ = fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			names = append(names, name)
		}
		return nil
	})
	return names
}

var publicKey = regexp.MustCompile(`age1[0-9a-z]{58,}`)

// inspect goes by content, as Flux does. A binary file is encrypted as JSON.
func inspect(name string, data []byte) (File, bool) {
	formats := []secrets.Format{secrets.YAML, secrets.Dotenv, secrets.INI}
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		formats = []secrets.Format{secrets.JSON, secrets.YAML}
	}
	for _, format := range formats {
		if envelope, _ := secrets.Inspect(data, format); len(envelope.Recipients) > 0 || envelope.OtherKeys {
			return File{Envelope: envelope, Name: name, Format: format, Data: data}, true
		}
	}
	if !bytes.Contains(data, []byte("ENC[AES256_GCM,")) || !bytes.Contains(data, []byte("BEGIN AGE ENCRYPTED FILE")) {
		return File{}, false
	}
	// One that no longer parses, as after a bad merge, must not go unnoticed.
	damaged := File{Name: name, Format: secrets.FormatOf(name), Data: data}
	damaged.Recipients = Union(publicKey.FindAllString(string(data), -1))
	return damaged, true
}

// AddRecipients encrypts a file afresh, for more recipients.
func (f File) AddRecipients(d *draft.Draft, keys secrets.Keyring, more []string) error {
	return d.Edit(f.Name, func(data []byte) ([]byte, error) {
		return keys.Reencrypt(data, f.Format, Union(f.Recipients, more))
	})
}

// Union joins lists, in the order in which their items first appear.
func Union(lists ...[]string) []string {
	var all []string
	for _, item := range slices.Concat(lists...) {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// Overlap reports whether two lists have a recipient in common.
func Overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(recipient string) bool { return slices.Contains(b, recipient) })
}

// Without returns the recipients that are not among the unwanted.
func Without(recipients, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(recipients), func(recipient string) bool { return slices.Contains(unwanted, recipient) })
}
