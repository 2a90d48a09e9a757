package secrets

import (
	"bytes"
	"encoding/base64"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/getsops/sops/v3"
)

// The two fields of a Secret that hold values.
const (
	encodedField = "data"
	textField    = "stringData"
)

func isValueField(name string) bool { return name == encodedField || name == textField }

// SecretEdit is a change to one Kubernetes Secret in a sops file.
type SecretEdit struct {
	// Namespace and Name pick the Secret. The namespace counts only among
	// Secrets of one name, since an overlay may set another.
	Namespace, Name string
	// Values are set byte for byte. A nil value removes its key.
	Values map[string][]byte
	// Remove takes the whole Secret out of a file that has other documents too.
	Remove bool
	// Recipients, if there are any, take the place of the file's age recipients.
	Recipients []string
}

// EditSecret changes values of a Secret, and encrypts the file as
// [Keyring.Reencrypt] does. Whatever was encrypted stays so, comments included, and so is every value
// of a Secret: where the file's choice of what to encrypt falls short, it is
// widened. A file that has the values already, and hides them all, stays as it is.
func (k Keyring) EditSecret(data []byte, format Format, edit SecretEdit) ([]byte, error) {
	// Encrypting overwrites a tree, so each attempt opens its own.
	attempt := func(adjust func(*sops.Tree)) ([]byte, error) {
		tree, err := k.openVerified(data, format)
		if err != nil {
			return nil, err
		}
		changed, err := edit.applyTo(&tree.Branches)
		if err != nil || !changed && len(ReadableValues(data)) == 0 {
			return data, err
		}
		opened, recipients := tree.Metadata, edit.Recipients
		if len(recipients) == 0 {
			recipients = envelopeOf(opened).Recipients
		}
		adjust(&tree)
		return k.reseal(tree, format, opened, recipients)
	}

	edited, err := attempt(func(*sops.Tree) {})
	if err != nil {
		return nil, err
	}
	exposed, err := k.Exposed(data, edited, format)
	if err != nil || len(exposed)+len(ReadableValues(edited)) == 0 {
		return edited, err
	}
	hidden, _, err := k.sortLeaves(data, format)
	if err != nil {
		return nil, err
	}
	return attempt(func(tree *sops.Tree) { widen(tree, hidden) })
}

// widen makes a tree select the values of Secrets, and all that was hidden.
func widen(tree *sops.Tree, hidden []leaf) {
	names := []string{encodedField, textField}
	for _, each := range hidden {
		switch {
		case len(each.path) == 0:
			moveBesideValues(&tree.Branches[each.document], each.text)
		case !isValueField(each.path[0]):
			if name := regexp.QuoteMeta(each.path[len(each.path)-1]); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	tree.Metadata = Rule{EncryptedRegex: "^(" + strings.Join(names, "|") + ")$", MACOnlyEncrypted: tree.Metadata.MACOnlyEncrypted}.metadata()
}

// moveBesideValues moves a comment from the top level of a document, which no
// encrypted_regex can select, to the end of its values.
func moveBesideValues(document *sops.TreeBranch, text string) {
	at := slices.IndexFunc(*document, func(item sops.TreeItem) bool { return isComment(item) && item.Key.(sops.Comment).Value == text })
	for _, name := range []string{textField, encodedField} {
		if values := mapping(*document, name); at >= 0 && hasKeys(values) {
			*document = slices.Delete(*document, at, at+1)
			setField(document, name, append(values, sops.TreeItem{Key: sops.Comment{Value: text}}))
			return
		}
	}
}

func (e SecretEdit) applyTo(documents *sops.TreeBranches) (changed bool, err error) {
	at := -1
	for i, document := range *documents {
		metadata := mapping(document, "metadata")
		if fieldOf(document, "kind") == "Secret" && fieldOf(metadata, "name") == e.Name && (at < 0 || fieldOf(metadata, "namespace") == e.Namespace) {
			at = i
		}
	}
	if at < 0 {
		return false, errors.New("the Secret " + e.Name + " is renamed on its way to the cluster")
	}
	if e.Remove {
		*documents = slices.Delete(*documents, at, at+1)
		return true, nil
	}
	for _, key := range slices.Sorted(maps.Keys(e.Values)) {
		changed = setValue(&(*documents)[at], key, e.Values[key]) || changed
	}
	return changed, nil
}

// setValue writes to the field that the Secret already uses, if the value suits it.
func setValue(secret *sops.TreeBranch, key string, value []byte) (changed bool) {
	texts, encoded := mapping(*secret, textField), mapping(*secret, encodedField)
	into, from, text := encodedField, textField, base64.StdEncoding.EncodeToString(value)
	if isPlainText(value) && (indexOf(texts, key) >= 0 || indexOf(encoded, key) < 0 && (texts != nil || encoded == nil)) {
		into, from, text = textField, encodedField, string(value)
	}
	comments, moved := takeValue(secret, from, key)
	if value == nil {
		_, removed := takeValue(secret, into, key)
		return moved || removed
	}
	values := mapping(*secret, into)
	if !moved && fieldOf(values, key) == text {
		return false
	}
	if indexOf(values, key) < 0 {
		values = append(values, sops.TreeItem{Key: key})
	}
	setField(&values, key, text)
	at := indexOf(values, key)
	setField(secret, into, slices.Concat(values[:at], comments.above, values[at:at+1], comments.below, values[at+1:]))
	return true
}

type attachedComments struct{ above, below sops.TreeBranch }

// takeValue removes a key with the comments above it. The last key of a field
// takes the field and all its comments, which YAML could not keep in place.
func takeValue(secret *sops.TreeBranch, name, key string) (comments attachedComments, found bool) {
	values := mapping(*secret, name)
	at := indexOf(values, key)
	if at < 0 {
		return comments, false
	}
	first := at
	for first > 0 && isComment(values[first-1]) {
		first--
	}
	comments.above = values[first:at]
	if rest := slices.Concat(values[:first], values[at+1:]); hasKeys(rest) {
		setField(secret, name, rest)
	} else {
		comments.below = rest
		*secret = slices.DeleteFunc(*secret, func(item sops.TreeItem) bool { return item.Key == name })
	}
	return comments, true
}

// isPlainText is false for what might not reach the cluster unchanged as text.
// Flux substitutes variables after it decrypts, but finds none in base64.
func isPlainText(value []byte) bool {
	return utf8.Valid(value) && !bytes.HasPrefix(value, []byte("ENC[")) && bytes.Equal(value, bytes.TrimLeft(value, " \n")) &&
		!bytes.ContainsFunc(value, func(r rune) bool { return r == '$' || r != '\n' && !unicode.IsPrint(r) })
}

func indexOf(branch sops.TreeBranch, key string) int {
	return slices.IndexFunc(branch, func(item sops.TreeItem) bool { return item.Key == key })
}

func hasKeys(branch sops.TreeBranch) bool {
	return slices.ContainsFunc(branch, func(item sops.TreeItem) bool { return !isComment(item) })
}

func mapping(branch sops.TreeBranch, key string) sops.TreeBranch {
	inner, _ := fieldOf(branch, key).(sops.TreeBranch)
	return inner
}

func setField(branch *sops.TreeBranch, key string, value any) {
	if i := indexOf(*branch, key); i >= 0 {
		(*branch)[i].Value = value
	} else {
		*branch = append(*branch, sops.TreeItem{Key: key, Value: value})
	}
}
