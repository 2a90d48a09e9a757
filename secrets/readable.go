package secrets

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"filippo.io/age"
	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
)

// Identify finds the format of a sops file by its content, as Flux does. A
// binary file is encrypted as JSON. It returns false if data names no key.
func Identify(data []byte) (Format, Envelope, bool) {
	text := string(textfile.Clean(data))
	if !strings.Contains(text, ciphertextMark) {
		return "", Envelope{}, false
	}
	formats := []Format{YAML, Dotenv, INI}
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		formats = []Format{JSON, YAML}
	}
	for _, format := range formats {
		if envelope, _ := Inspect(data, format); len(envelope.Recipients) > 0 || envelope.OtherKeys {
			return format, envelope, true
		}
	}
	return "", Envelope{}, false
}

// OpensAgeFile reports whether data is a file that age itself, and not sops, has
// encrypted to one of the keys.
func (k Keyring) OpensAgeFile(data []byte) bool {
	encrypted, isAgeFile := ageFile(data)
	if !isAgeFile {
		return false
	}
	_, err := age.Decrypt(encrypted, k.identities()...)
	return err == nil
}

// Exposure is what anyone can read in a sops file, and should not.
type Exposure struct {
	// Keys name the readable values.
	Keys []string
	// Unmatched says that sops encrypted nothing of the file, or nothing of a
	// Secret's data or stringData. Otherwise the choice may be deliberate.
	Unmatched bool
}

// Readable finds, with no key, the values of Secrets that a sops file leaves in
// the clear. Any other sops file counts only if nothing in it is encrypted.
func Readable(data []byte) Exposure {
	format, _, found := Identify(data)
	if !found {
		return Exposure{}
	}
	tree, _ := format.loadEncrypted(textfile.Clean(data)) // Identify has parsed it.
	return exposureOf(tree.Branches)
}

// IsPublic reports whether an entry of this name holds no secret, as ca.crt does.
func IsPublic(key string) bool {
	return key == "known_hosts" || key == "caFile" || slices.ContainsFunc([]string{".crt", ".pub", ".asc"}, func(suffix string) bool {
		return strings.HasSuffix(key, suffix)
	})
}

// holdsPrivateKey sees through the base64 of a Secret's data. Flux keeps a private PGP key as *.asc.
func holdsPrivateKey(value string) bool {
	decoded, _ := base64.StdEncoding.DecodeString(value) // Other text is searched as it is.
	return strings.Contains(value+string(decoded), "PRIVATE KEY")
}

// hidesSecrets reports whether sops, under this rule, encrypts both the data and
// the stringData of a Secret.
func (r Rule) hidesSecrets() bool {
	values := func() sops.TreeBranch { return sops.TreeBranch{{Key: "any", Value: "value"}} }
	sample := sops.TreeBranches{{{Key: "data", Value: values()}, {Key: "stringData", Value: values()}}}
	_, err := sops.Tree{Branches: sample, Metadata: r.metadata()}.Encrypt(make([]byte, 32), aes.NewCipher())
	var found valueTally
	found.add("", sample[0])
	return err == nil && len(found.readable) == 0
}

// namesSecretData tells a selection that is meant for Secrets from, say, Talos's.
var namesSecretData = regexp.MustCompile(`(?i)\b(string_?)?data\b`)

// RulesExposingSecrets gives the numbers, from 1, of the rules of a .sops.yaml
// that are meant to encrypt Secrets and do not, or whose expression is invalid.
func RulesExposingSecrets(config []byte) []int {
	rules, _ := Rules(config) // sops encrypts nothing by a file that it cannot read.
	var numbers []int
	for i, rule := range rules {
		_, err := regexp.Compile(rule.EncryptedRegex)
		selection := strings.Join([]string{rule.EncryptedRegex, rule.UnencryptedRegex, rule.EncryptedSuffix, rule.UnencryptedSuffix}, " ")
		if err != nil || namesSecretData.MatchString(selection) && !rule.hidesSecrets() {
			numbers = append(numbers, i+1)
		}
	}
	return numbers
}

// ForSecrets returns the rule, with a selection that hides Secrets if its own does not.
func (r Rule) ForSecrets() Rule {
	if r.hidesSecrets() {
		return r
	}
	return r.Selecting(secretDataRegex)
}

// Reseal is [Keyring.Reencrypt], except that it also encrypts the values of a
// file whose [Exposure] is Unmatched.
func (k Keyring) Reseal(data []byte, format Format, recipients []string) ([]byte, error) {
	if !Readable(data).Unmatched {
		return k.Reencrypt(data, format, recipients)
	}
	tree, err := k.openVerified(data, format)
	if err != nil {
		return nil, err
	}
	written, _ := format.loadEncrypted(data) // It has just been opened.
	rule := Rule{MACOnlyEncrypted: tree.Metadata.MACOnlyEncrypted}
	if objects := objectsIn(written.Branches); len(objects) > 0 {
		// Flux needs the rest of an object readable, and what was hidden stays so.
		var found valueTally
		for _, object := range objects {
			found.add("", withoutFields(object, "data", "stringData"))
		}
		rule.EncryptedRegex = secretDataRegex
		for _, key := range found.encrypted {
			rule.EncryptedRegex += "|^" + regexp.QuoteMeta(key) + "$"
		}
	}
	return k.reseal(sops.Tree{Branches: tree.Branches, Metadata: rule.metadata()}, format, tree.Metadata, recipients)
}

func exposureOf(documents sops.TreeBranches) Exposure {
	var exposure Exposure
	objects := objectsIn(documents)
	secrets := slices.DeleteFunc(slices.Clone(objects), func(object sops.TreeBranch) bool { return fieldOf(object, "kind") != "Secret" })
	for _, secret := range secrets {
		for _, field := range []string{"data", "stringData"} {
			var found valueTally
			found.add(field, fieldOf(secret, field))
			exposure.Keys = append(exposure.Keys, found.readable...)
			exposure.Unmatched = exposure.Unmatched || len(found.readable) > 0 && len(found.encrypted) == 0
		}
	}
	if len(secrets) > 0 {
		return exposure
	}
	var whole, contents valueTally
	for _, document := range documents {
		whole.add("", document)
		contents.add("", withoutFields(document, "apiVersion", "kind", "metadata"))
	}
	if len(whole.encrypted) > 0 {
		return Exposure{}
	}
	return Exposure{Keys: contents.readable, Unmatched: len(contents.readable) > 0}
}

// objectsIn lists the Kubernetes objects among documents, and the items of a List.
func objectsIn(documents sops.TreeBranches) sops.TreeBranches {
	var objects sops.TreeBranches
	for _, document := range documents {
		if fieldOf(document, "apiVersion") == nil || fieldOf(document, "kind") == nil {
			continue
		}
		objects = append(objects, withoutFields(document, "items"))
		items, _ := fieldOf(document, "items").([]any)
		for _, item := range items {
			if object, ok := item.(sops.TreeBranch); ok {
				objects = append(objects, objectsIn(sops.TreeBranches{object})...)
			}
		}
	}
	return objects
}

func fieldOf(branch sops.TreeBranch, name string) any {
	if i := slices.IndexFunc(branch, func(item sops.TreeItem) bool { return item.Key == name }); i >= 0 {
		return branch[i].Value
	}
	return nil
}

func withoutFields(branch sops.TreeBranch, names ...any) sops.TreeBranch {
	return slices.DeleteFunc(slices.Clone(branch), func(item sops.TreeItem) bool { return slices.Contains(names, item.Key) })
}

// valueTally sorts the keys of values by whether those are ciphertext.
type valueTally struct{ encrypted, readable []string }

// placeholder matches a value that is empty, or that Flux fills in.
var placeholder = regexp.MustCompile(`^\s*(\$\{\w+\}\s*)*$`)

func (c *valueTally) add(key string, value any) {
	switch value := value.(type) {
	case nil, sops.Comment:
	case sops.TreeBranch:
		for _, item := range value {
			if name, isField := item.Key.(string); isField && !strings.HasSuffix(name, sops.DefaultUnencryptedSuffix) {
				c.add(name, item.Value)
			}
		}
	case []any:
		for _, item := range value {
			c.add(key, item)
		}
	default:
		text, isText := value.(string)
		switch {
		case strings.HasPrefix(text, ciphertextMark):
			c.encrypted = append(c.encrypted, key)
		case (!IsPublic(key) || holdsPrivateKey(text)) && !slices.Contains(c.readable, key) && (!isText || !placeholder.MatchString(text)):
			c.readable = append(c.readable, key)
		}
	}
}
