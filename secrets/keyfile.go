package secrets

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// ErrPassphrase matches the error for a key file whose passphrase is missing
// or wrong.
var ErrPassphrase = errors.New("protected by a passphrase")

const (
	maxKeyFileSize = 1 << 20
	keyFileHint    = "use the file that age-keygen wrote: its key starts with AGE-SECRET-KEY-"
)

// ParseKeyring reads an age key file of up to 1 MiB. Errors call it source.
// If the file has a passphrase, the error matches [ErrPassphrase].
func ParseKeyring(source string, data []byte) (Keyring, error) {
	file, err := parseKeyFile(source, data)
	if err != nil {
		return Keyring{}, err
	}
	if file.unusable != nil {
		return Keyring{}, file.unusable
	}
	return file.keys, nil
}

// UnlockKeyring is [ParseKeyring] for a file that may have a passphrase.
// If the passphrase is wrong, the error matches [ErrPassphrase].
func UnlockKeyring(source string, data []byte, passphrase string) (Keyring, error) {
	keys, err := ParseKeyring(source, data)
	if !errors.Is(err, ErrPassphrase) {
		return keys, err
	}
	if data, err = unlock(source, data, passphrase); err != nil {
		return Keyring{}, err
	}
	return ParseKeyring(source, data)
}

// keyFile is a key file that sops accepts.
type keyFile struct {
	keys Keyring
	// unusable is set if the file has a plugin identity, or no identity at all.
	unusable error
}

func parseKeyFile(source string, data []byte) (keyFile, error) {
	if len(data) > maxKeyFileSize {
		return keyFile{}, report.Errorf(report.Usage, "%s is over 1 MiB, too large for an age key file", source).WithHint(keyFileHint)
	}
	if encrypted, ok := ageFile(data); ok {
		return keyFile{}, lockedError(source, encrypted)
	}
	var file keyFile
	text := string(textfile.Clean(data))
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		for _, word := range strings.Fields(line) {
			if key, ok := parseKey(source, word); ok {
				file.keys.add(key)
			} else if !strings.HasPrefix(word, "AGE-PLUGIN-") {
				return keyFile{}, notAKeyError(source, i+1, word, line)
			} else if file.unusable == nil {
				file.unusable = report.Errorf(report.Usage, "%s: line %d is an age plugin identity, which Flux cannot use", source, i+1).
					WithHint("give the cluster a key from age-keygen, in a file of its own; the plugin's key can be a second recipient")
			}
		}
	}
	if file.keys.Empty() && file.unusable == nil {
		file.unusable = noKeyError(source, text)
	}
	return file, nil
}

func parseKey(source, word string) (key, bool) {
	if id, err := age.ParseX25519Identity(word); err == nil {
		return newKey(id, id.Recipient(), source), true
	}
	if id, err := age.ParseHybridIdentity(word); err == nil {
		return newKey(id, id.Recipient(), source), true
	}
	return key{}, false
}

// notAKeyError names the likely mistake without quoting the line.
func notAKeyError(source string, number int, word, line string) error {
	problem, hint := "is neither an age key nor a # comment", keyFileHint
	switch {
	case strings.HasPrefix(strings.ToUpper(word), "AGE-SECRET-KEY-"):
		problem, hint = "is a damaged age key", "copy it again from your backup: it is one line, in capitals"
	case strings.Contains(line, "AGE-SECRET-KEY-"):
		problem, hint = "has other text beside the age key", "leave only the key on that line, without quotes"
	case strings.HasPrefix(word, "ssh-"), strings.HasPrefix(word, "ecdsa-"), strings.Contains(line, "PRIVATE KEY-----"):
		problem = "is an SSH key, which Flux cannot decrypt with"
	case strings.Contains(line, "age1"):
		problem = "is a public key, but the private key is needed"
	}
	return report.Errorf(report.Usage, "%s: line %d %s", source, number, problem).WithHint("%s", hint)
}

func noKeyError(source, text string) error {
	problem := "has only comments, and no age key"
	switch {
	case strings.TrimSpace(text) == "":
		problem = "is empty"
	case strings.Contains(text, "AGE-SECRET-KEY-"):
		problem = "has its age key inside a # comment"
	case strings.Contains(text, "age1"):
		problem = "has only a public key, in a comment, but the private key is needed"
	}
	return report.Errorf(report.Usage, "%s %s", source, problem).WithHint(keyFileHint)
}

// ageFile returns data without its armor, if it is a file that age encrypted.
func ageFile(data []byte) (io.Reader, bool) {
	if bytes.HasPrefix(data, []byte("age-encryption.org/")) {
		return bytes.NewReader(data), true
	}
	text := strings.TrimSpace(string(textfile.Clean(data)))
	return armor.NewReader(strings.NewReader(text)), strings.HasPrefix(text, armor.Header)
}

func lockedError(source string, encrypted io.Reader) error {
	header, err := age.ExtractHeader(encrypted)
	switch {
	case err != nil:
		return damagedKeyFileError(source)
	case !bytes.Contains(header, []byte("\n-> scrypt ")):
		return report.Errorf(report.Usage, "%s is encrypted to another age key", source).
			WithHint("decrypt it with `age --decrypt`, and pass the result on standard input")
	}
	return report.Errorf(report.Usage, "%s is %w", source, ErrPassphrase).
		WithHint("run in a terminal to be asked for it, or pass the decrypted key on standard input")
}

func damagedKeyFileError(source string) error {
	return report.Errorf(report.Usage, "%s is an encrypted age file that is damaged or cut short", source).
		WithHint("restore it from your backup")
}

func unlock(source string, data []byte, passphrase string) ([]byte, error) {
	wrong := report.Errorf(report.Usage, "%s is %w, and the one given is wrong", source, ErrPassphrase).
		WithHint("try again with the passphrase that was given to `age --passphrase`")
	id, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return nil, wrong
	}
	encrypted, _ := ageFile(data)
	plain, err := ageDecrypt(encrypted, id)
	if _, ok := errors.AsType[*age.NoIdentityMatchError](err); ok {
		return nil, wrong
	}
	if err != nil {
		return nil, damagedKeyFileError(source)
	}
	return plain, nil
}

func ageDecrypt(encrypted io.Reader, identities ...age.Identity) ([]byte, error) {
	plain, err := age.Decrypt(encrypted, identities...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(plain)
}
