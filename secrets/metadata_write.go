package secrets

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/getsops/sops/v3"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/stores"
)

// emitWithMetadata is a store's EmitEncryptedFile for one group of age keys.
// See parseEncrypted for why.
func (f Format) emitWithMetadata(tree sops.Tree) ([]byte, error) {
	if !f.isText() {
		f = JSON
	}
	items := metadataItems(tree.Metadata)
	switch f {
	case Dotenv:
		items = flatten(items, stores.SopsPrefix, strings.NewReplacer())
	case INI:
		items = sops.TreeBranch{{Key: stores.SopsMetadataKey, Value: flatten(items, "", strings.NewReplacer("\n", `\n`))}}
	default:
		items = sops.TreeBranch{{Key: stores.SopsMetadataKey, Value: items}}
	}
	var documents sops.TreeBranches
	for _, document := range tree.Branches {
		documents = append(documents, slices.Concat(document, items))
	}
	return f.store().emit(documents)
}

func metadataItems(m sops.Metadata) sops.TreeBranch {
	var keys []any
	for _, master := range m.KeyGroups[0] {
		key := master.(*sopsage.MasterKey)
		keys = append(keys, sops.TreeBranch{{Key: "enc", Value: key.EncryptedKey}, {Key: "recipient", Value: key.Recipient}})
	}
	return slices.DeleteFunc(sops.TreeBranch{
		{Key: "age", Value: keys},
		{Key: "encrypted_comment_regex", Value: m.EncryptedCommentRegex},
		{Key: "encrypted_regex", Value: m.EncryptedRegex},
		{Key: "encrypted_suffix", Value: m.EncryptedSuffix},
		{Key: "lastmodified", Value: m.LastModified.Format(time.RFC3339)},
		{Key: "mac", Value: m.MessageAuthenticationCode},
		{Key: "mac_only_encrypted", Value: m.MACOnlyEncrypted},
		{Key: "shamir_threshold", Value: m.ShamirThreshold},
		{Key: "unencrypted_comment_regex", Value: m.UnencryptedCommentRegex},
		{Key: "unencrypted_regex", Value: m.UnencryptedRegex},
		{Key: "unencrypted_suffix", Value: m.UnencryptedSuffix},
		{Key: "version", Value: m.Version},
	}, func(item sops.TreeItem) bool { return reflect.ValueOf(item.Value).IsZero() })
}

// flatten gives each value its whole path as a key, as dotenv and INI need.
func flatten(items sops.TreeBranch, prefix string, escape *strings.Replacer) sops.TreeBranch {
	var flat sops.TreeBranch
	for _, item := range items {
		path := prefix + item.Key.(string)
		switch value := item.Value.(type) {
		case []any:
			for i, key := range value {
				flat = append(flat, flatten(key.(sops.TreeBranch), fmt.Sprintf("%s__list_%d__map_", path, i), escape)...)
			}
		case string:
			flat = append(flat, sops.TreeItem{Key: path, Value: escape.Replace(value)})
		default:
			flat = append(flat, sops.TreeItem{Key: path, Value: value})
		}
	}
	return flat
}
