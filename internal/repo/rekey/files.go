// Package rekey finds the sops files and rules of a repository, and changes who
// they are encrypted to. It knows no cluster. Start at Find, or at Rotation.
package rekey

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"path"
	"regexp"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// File is a file that sops has encrypted.
type File struct {
	secrets.Envelope
	Name   string
	Format secrets.Format
	Data   []byte
	// embeds is set for a file that only contains sops files.
	embeds bool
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

// Configs lists the repository's .sops.yaml files.
func Configs(fsys fs.FS) []string {
	return slices.DeleteFunc(regularFiles(fsys), func(name string) bool { return path.Base(name) != secrets.ConfigFile })
}

// ageArmor is in every sops file that has an age recipient.
const ageArmor = "BEGIN AGE ENCRYPTED FILE"

var (
	publicKey = regexp.MustCompile(`age1[0-9a-z]{58,}`)
	// encodedArmor is ageArmor in base64, at each of its three alignments.
	encodedArmor = []string{"QkVHSU4gQUdFIEVOQ1JZUFRFRCBG", "RUdJTiBBR0UgRU5DUllQVEVEIEZJ", "R0lOIEFHRSBFTkNSWVBURUQgRklM"}
)

// inspect also finds what sops cannot open as a whole, since its key must stay.
func inspect(name string, data []byte) (File, bool) {
	file := File{Name: name, Data: data}
	var found bool
	if file.Format, file.Envelope, found = secrets.Identify(data); found {
		// Flux opens each document by itself, so two files may have been joined.
		if documents := bytes.Split(data, []byte("\n---")); len(documents) > 1 {
			for _, document := range documents {
				envelope, _ := secrets.Inspect(document, secrets.YAML)
				file.Recipients = sets.Union(file.Recipients, envelope.Recipients)
			}
		}
		return file, true
	}
	file.Format = secrets.FormatOf(name)
	// It no longer parses, as after a bad merge.
	if bytes.Contains(data, []byte("ENC[AES256_GCM,")) && bytes.Contains(data, []byte(ageArmor)) {
		file.Recipients = sets.Union(publicKey.FindAllString(string(data), -1))
		return file, true
	}
	// It is a Secret with sops files for its values, which Flux decrypts too.
	if slices.ContainsFunc(encodedArmor, func(mark string) bool { return bytes.Contains(data, []byte(mark)) }) {
		for _, text := range encoded.FindAll(data, -1) {
			decoded, _ := base64.StdEncoding.AppendDecode(nil, text) // What is not base64 holds no file.
			_, envelope, _ := secrets.Identify(decoded)
			file.Recipients, file.embeds = sets.Union(file.Recipients, envelope.Recipients), true
		}
	}
	return file, len(file.Recipients) > 0
}

// Reencrypt encrypts a file afresh, with a new data key. If sops's selection
// has matched none of its values, they are encrypted too, unless Flux applies
// the file without decrypting it.
func (f File) Reencrypt(d *draft.Draft, keys secrets.Keyring, recipients []string) error {
	if f.embeds {
		return report.Errorf(report.Refused, "it holds sops files in base64, which pilotlight does not rewrite").WithHint("encrypt those again with the sops program")
	}
	encrypt := keys.Reseal
	if slices.ContainsFunc(d.Before().Kustomizations, func(k *tree.Kustomization) bool {
		return k.Spec.Decryption == nil && slices.ContainsFunc(k.Encrypted, func(read tree.EncryptedFile) bool { return read.File == f.Name })
	}) {
		encrypt = keys.Reencrypt
	}
	data, err := encrypt(f.Data, f.Format, recipients)
	if err != nil {
		return err
	}
	return d.Edit(f.Name, func([]byte) ([]byte, error) { return data, nil })
}

// RecipientsOf lists everyone who can open one of the files that a key opens.
func RecipientsOf(files []File, keys []string) []string {
	var all []string
	for _, file := range files {
		if sets.Overlap(file.Recipients, keys) {
			all = sets.Union(all, file.Recipients)
		}
	}
	return all
}

// UnreadPart says why a rotation cannot see every file that a Kustomization of
// this branch reads, or is "". foreignFolders are those that its source fills
// from other repositories, and left are the files that keep an old key.
func UnreadPart(k *tree.Kustomization, foreignFolders []string, left []Leftover) string {
	for _, dir := range foreignFolders {
		if k.Incomplete || tree.Within(k.Path, dir) || tree.Within(dir, k.Path) {
			return "may read " + dir + ", which is a submodule or an included repository"
		}
	}
	for _, problem := range k.Problems {
		switch problem.Kind {
		case tree.RemoteBase, tree.TooLarge, tree.BuildFailed, tree.MissingPath:
		case tree.NotRendered:
			// Whatever that part reads is in this repository, so it has been re-encrypted.
			if len(left) == 0 {
				continue
			}
		default:
			continue
		}
		return "cannot be read in full: " + problem.Message
	}
	return ""
}
