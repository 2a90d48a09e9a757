package secrets

import (
	"fmt"
	"slices"
	"strings"

	"github.com/getsops/sops/v3"
)

// leaf is a value or a comment of a file.
type leaf struct {
	document int
	// path leads to the value, or to the mapping or list that has the comment.
	path    []string
	text    string
	comment bool
}

func (l leaf) isCiphertext() bool { return strings.HasPrefix(l.text, ciphertextMark) }

// isReadable is false for an empty value too, which sops never encrypts.
func (l leaf) isReadable() bool { return l.text != "" && !l.isCiphertext() }

// place says where a leaf is, and nothing of its text.
func (l leaf) place() string {
	switch {
	case !l.comment:
		return strings.Join(l.path, ".")
	case len(l.path) == 0:
		return "a comment"
	}
	return "a comment under " + strings.Join(l.path, ".")
}

func leavesOf(documents sops.TreeBranches) []leaf {
	var leaves []leaf
	var walk func(document int, path []string, value any)
	walk = func(document int, path []string, value any) {
		switch value := value.(type) {
		case nil:
		case sops.Comment:
			leaves = append(leaves, leaf{document, path, value.Value, true})
		case []any:
			for _, item := range value {
				walk(document, path, item)
			}
		case sops.TreeBranch:
			for _, item := range value {
				if isComment(item) {
					walk(document, path, item.Key)
				} else {
					walk(document, append(slices.Clone(path), fmt.Sprint(item.Key)), item.Value)
				}
			}
		default:
			leaves = append(leaves, leaf{document, path, fmt.Sprint(value), false})
		}
	}
	for i, document := range documents {
		walk(i, nil, document)
	}
	return leaves
}

func isComment(item sops.TreeItem) bool {
	_, is := item.Key.(sops.Comment)
	return is
}

// sortLeaves tells what a sops file hides from what it does not. If the keyring
// does not open the file, the hidden leaves keep their ciphertext.
func (k Keyring) sortLeaves(data []byte, format Format) (hidden, readable []leaf, err error) {
	sealed, err := format.loadEncrypted(data)
	if err != nil {
		return nil, nil, err
	}
	written := leavesOf(sealed.Branches)
	plain := written
	if opened, _, err := k.open(data, format); err == nil {
		plain = leavesOf(opened.Branches)
	}
	for i, each := range written {
		if each.isCiphertext() {
			hidden = append(hidden, plain[i])
		} else {
			readable = append(readable, each)
		}
	}
	return hidden, readable, nil
}

// Exposed compares two versions of a sops file, and names the places of the
// values and comments that the first one hides and the second one does not.
func (k Keyring) Exposed(before, after []byte, format Format) ([]string, error) {
	hidden, readable, err := k.sortLeaves(before, format)
	if err != nil {
		return nil, err
	}
	sealed, err := format.loadEncrypted(after)
	if err != nil {
		return nil, err
	}
	var places []string
	for _, now := range leavesOf(sealed.Branches) {
		if !now.isReadable() {
			continue
		}
		sameText := func(old leaf) bool { return old.text == now.text && old.comment == now.comment }
		samePlace := func(old leaf) bool {
			return !old.comment && !now.comment && old.document == now.document && slices.Equal(old.path, now.path)
		}
		if i := slices.IndexFunc(readable, sameText); i >= 0 {
			readable = slices.Delete(readable, i, i+1)
		} else if slices.ContainsFunc(hidden, sameText) || slices.ContainsFunc(hidden, samePlace) {
			places = append(places, now.place())
		}
	}
	return places, nil
}

// ReadableValues names every value of a Kubernetes Secret that a sops file leaves
// readable, as in "stringData.password". Unlike [Readable], it excuses none.
func ReadableValues(data []byte) []string {
	format, _, _ := Identify(data)
	sealed, _ := format.loadEncrypted(data) // What is no sops file has no leaves.
	var places []string
	for _, each := range leavesOf(sealed.Branches) {
		kind, _ := fieldOf(sealed.Branches[each.document], "kind").(string)
		if !each.comment && each.isReadable() && isValueField(each.path[0]) && (kind == "Secret" || strings.HasPrefix(kind, ciphertextMark)) {
			places = append(places, each.place())
		}
	}
	return places
}
