package secrets

import (
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/getsops/sops/v3"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/stores"
	"github.com/go-viper/mapstructure/v2"
)

var errBadMetadata = errors.New("invalid sops metadata")

// parseEncrypted is a store's LoadEncryptedFile, except that a key which is not
// age's is nil in its group. sops would build a client for it, and so link those
// of five clouds. A test holds the two to the same results.
func (f Format) parseEncrypted(data []byte) (sops.Tree, error) {
	if !f.isText() {
		f = JSON
	}
	branches, err := f.parse(data)
	if err != nil {
		return sops.Tree{}, err
	}
	fields, err := f.takeMetadata(branches)
	if err != nil {
		return sops.Tree{}, err
	}
	var written writtenMetadata
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{Result: &written, WeaklyTypedInput: true, DecodeHook: restoreList})
	if err != nil {
		return sops.Tree{}, err
	}
	if err := decoder.Decode(fields); err != nil {
		return sops.Tree{}, errBadMetadata
	}
	metadata, err := written.metadata()
	return sops.Tree{Branches: branches, Metadata: metadata}, err
}

// writtenMetadata is what a file has under "sops".
type writtenMetadata struct {
	Keys                    writtenGroup   `mapstructure:",squash"`
	KeyGroups               []writtenGroup `mapstructure:"key_groups"`
	ShamirThreshold         int            `mapstructure:"shamir_threshold"`
	EncryptedRegex          string         `mapstructure:"encrypted_regex"`
	UnencryptedRegex        string         `mapstructure:"unencrypted_regex"`
	EncryptedSuffix         string         `mapstructure:"encrypted_suffix"`
	UnencryptedSuffix       string         `mapstructure:"unencrypted_suffix"`
	EncryptedCommentRegex   string         `mapstructure:"encrypted_comment_regex"`
	UnencryptedCommentRegex string         `mapstructure:"unencrypted_comment_regex"`
	MACOnlyEncrypted        bool           `mapstructure:"mac_only_encrypted"`
	LastModified            string
	MAC                     string
	Version                 string
}

type writtenGroup struct {
	Age    []struct{ Recipient, Enc string }
	PGP    []otherKey
	AWS    []otherKey `mapstructure:"kms"`
	Google []otherKey `mapstructure:"gcp_kms"`
	Huawei []otherKey `mapstructure:"hckms"`
	Azure  []otherKey `mapstructure:"azure_kv"`
	Vault  []otherKey `mapstructure:"hc_vault"`
}

type otherKey struct {
	CreatedAt string `mapstructure:"created_at"`
}

func (w writtenMetadata) metadata() (sops.Metadata, error) {
	selectors := slices.DeleteFunc([]string{
		w.EncryptedRegex, w.UnencryptedRegex, w.EncryptedSuffix, w.UnencryptedSuffix, w.EncryptedCommentRegex, w.UnencryptedCommentRegex,
	}, func(selector string) bool { return selector == "" })
	if len(selectors) == 0 {
		w.UnencryptedSuffix = sops.DefaultUnencryptedSuffix
	}
	if len(w.Keys.Age)+len(w.Keys.others()) > 0 {
		w.KeyGroups = []writtenGroup{w.Keys}
	}
	modified, err := time.Parse(time.RFC3339, w.LastModified)
	if err != nil || len(selectors) > 1 || len(w.KeyGroups) == 0 {
		return sops.Metadata{}, errBadMetadata
	}

	groups := make([]sops.KeyGroup, len(w.KeyGroups))
	for i, written := range w.KeyGroups {
		for _, key := range written.others() {
			if _, err := time.Parse(time.RFC3339, key.CreatedAt); err != nil {
				return sops.Metadata{}, errBadMetadata
			}
			groups[i] = append(groups[i], nil)
		}
		for _, key := range written.Age {
			groups[i] = append(groups[i], &sopsage.MasterKey{Recipient: key.Recipient, EncryptedKey: key.Enc})
		}
	}
	return sops.Metadata{
		KeyGroups:                 groups,
		ShamirThreshold:           w.ShamirThreshold,
		EncryptedRegex:            w.EncryptedRegex,
		UnencryptedRegex:          w.UnencryptedRegex,
		EncryptedSuffix:           w.EncryptedSuffix,
		UnencryptedSuffix:         w.UnencryptedSuffix,
		EncryptedCommentRegex:     w.EncryptedCommentRegex,
		UnencryptedCommentRegex:   w.UnencryptedCommentRegex,
		MACOnlyEncrypted:          w.MACOnlyEncrypted,
		LastModified:              modified,
		MessageAuthenticationCode: w.MAC,
		Version:                   w.Version,
	}, nil
}

func (g writtenGroup) others() []otherKey {
	return slices.Concat(g.PGP, g.AWS, g.Google, g.Huawei, g.Azure, g.Vault)
}

// isMetadata reports whether sops keeps a top-level item for itself.
func (f Format) isMetadata(item sops.TreeItem) bool {
	key, _ := item.Key.(string)
	if f == Dotenv {
		return strings.HasPrefix(key, stores.SopsPrefix)
	}
	return key == stores.SopsMetadataKey
}

// takeMetadata removes the metadata from each document, and returns that of the first.
func (f Format) takeMetadata(documents sops.TreeBranches) (any, error) {
	var taken sops.TreeBranch
	for i, document := range documents {
		for _, item := range document {
			if i == 0 && f.isMetadata(item) {
				taken = append(taken, item)
			}
		}
		documents[i] = slices.DeleteFunc(document, f.isMetadata)
	}
	if len(taken) == 0 {
		return nil, sops.MetadataNotFound
	}
	if f == Dotenv {
		return unflatten(taken, stores.SopsPrefix, strings.NewReplacer())
	}
	section, isMapping := taken[0].Value.(sops.TreeBranch)
	switch {
	case !isMapping || len(taken) > 1:
		return nil, errBadMetadata
	case section == nil:
		return nil, sops.MetadataNotFound
	case f == INI:
		return unflatten(section, "", strings.NewReplacer(`\n`, "\n"))
	}
	return withoutComments(section), nil
}

// withoutComments turns a value of a sops tree into maps and slices.
func withoutComments(value any) any {
	switch value := value.(type) {
	case sops.TreeBranch:
		fields := map[string]any{}
		for _, item := range value {
			if key, isField := item.Key.(string); isField {
				fields[key] = withoutComments(item.Value)
			}
		}
		return fields
	case []any:
		var items []any
		for _, item := range value {
			if _, isComment := item.(sops.Comment); !isComment {
				items = append(items, withoutComments(item))
			}
		}
		return items
	}
	return value
}

// flatNode is a level of the keys of dotenv and INI, such as age__list_0__map_enc.
// The items of a list are its fields #0, #1 and so on.
type flatNode map[string]any

func unflatten(items sops.TreeBranch, prefix string, unescape *strings.Replacer) (flatNode, error) {
	root := flatNode{}
	for _, item := range items {
		key, isField := item.Key.(string)
		if !isField {
			continue
		}
		path := strings.Split(strings.ReplaceAll(strings.TrimPrefix(key, prefix), "__list_", "__map_#"), "__map_")
		node, name := root, path[len(path)-1]
		for _, step := range path[:len(path)-1] {
			if node[step] == nil {
				node[step] = flatNode{}
			}
			if node, _ = node[step].(flatNode); node == nil {
				return nil, errBadMetadata
			}
		}
		if node[name] != nil {
			return nil, errBadMetadata
		}
		text, _ := item.Value.(string)
		node[name] = unescape.Replace(text)
	}
	return root, nil
}

func restoreList(_, want reflect.Type, value any) (any, error) {
	node, isFlat := value.(flatNode)
	if !isFlat || want.Kind() != reflect.Slice {
		return value, nil
	}
	items := make([]any, len(node))
	for i := range items {
		if items[i] = node["#"+strconv.Itoa(i)]; items[i] == nil {
			return nil, errBadMetadata
		}
	}
	return items, nil
}
