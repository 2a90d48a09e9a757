package secrets

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getsops/sops/v3"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/azkv"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/gcpkms"
	"github.com/getsops/sops/v3/hckms"
	"github.com/getsops/sops/v3/hcvault"
	"github.com/getsops/sops/v3/kms"
	"github.com/getsops/sops/v3/pgp"
	"github.com/getsops/sops/v3/stores/dotenv"
	"github.com/getsops/sops/v3/stores/ini"
	"github.com/getsops/sops/v3/stores/json"
	"github.com/getsops/sops/v3/stores/yaml"
)

var (
	sopsStores = map[Format]sops.Store{
		YAML:   yaml.NewStore(&config.YAMLStoreConfig{Indent: 2}),
		JSON:   json.NewStore(&config.JSONStoreConfig{Indent: -1}),
		Dotenv: dotenv.NewStore(&config.DotenvStoreConfig{}),
		INI:    ini.NewStore(&config.INIStoreConfig{}),
		Binary: json.NewBinaryStore(&config.JSONBinaryStoreConfig{Indent: -1}),
	}
	contents = map[Format]string{YAML: "a: b\n---\n# note\nc: d\n", JSON: `{"a": "b"}`, Dotenv: "# note\nA=b\n", INI: "[a]\nb = c\n", Binary: "a"}
	ageKeys  = sops.KeyGroup{
		&sopsage.MasterKey{Recipient: "age1first", EncryptedKey: "two\nlines\n"},
		&sopsage.MasterKey{Recipient: "age1second", EncryptedKey: "other\nlines\n"},
	}
)

// emitBySops returns a file that sops's own store writes, and its tree.
func emitBySops(t *testing.T, format Format, metadata sops.Metadata, groups ...sops.KeyGroup) (string, sops.Tree) {
	t.Helper()
	branches, err := sopsStores[format].LoadPlainFile([]byte(contents[format]))
	if err != nil {
		t.Fatal(err)
	}
	metadata.KeyGroups, metadata.Version, metadata.MessageAuthenticationCode = groups, sopsVersion, "ENC[mac]"
	metadata.LastModified = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	tree := sops.Tree{Branches: branches, Metadata: metadata}
	file, err := sopsStores[format].EmitEncryptedFile(tree)
	if err != nil {
		t.Fatal(err)
	}
	return string(file), tree
}

func wantReadAsBySops(t *testing.T, format Format, file string) {
	t.Helper()
	want, wantErr := sopsStores[format].LoadEncryptedFile([]byte(file))
	if format == YAML && wantErr == nil {
		wantErr = checkAliases([]byte(file)) // It also refuses a repeated key in a later document.
	}
	// Of a key that is not age's only the date is checked, and sops parses Huawei's ID too.
	if wantErr != nil && strings.Contains(wantErr.Error(), "invalid key ID format") {
		return
	}
	got, err := format.parseEncrypted([]byte(file))
	for _, group := range want.Metadata.KeyGroups {
		for i, key := range group {
			if _, isAge := key.(*sopsage.MasterKey); !isAge {
				group[i] = nil
			}
		}
	}
	if (err == nil) != (wantErr == nil) || errors.Is(err, sops.MetadataNotFound) != errors.Is(wantErr, sops.MetadataNotFound) {
		t.Errorf("got the error %v, and sops %v, for\n%s", err, wantErr, file)
	} else if err == nil && !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%+v\nand sops\n%+v\nfor\n%s", got, want, file)
	}
}

// Each setting comes from sops's type, so one that a later sops adds is tried too.
func TestMetadataIsWrittenAndReadAsBySops(t *testing.T) {
	for field := range reflect.TypeFor[sops.Metadata]().Fields() {
		var metadata sops.Metadata
		switch setting := reflect.ValueOf(&metadata).Elem().FieldByIndex(field.Index); setting.Kind() {
		case reflect.String:
			setting.SetString("^(a|b): #$")
		case reflect.Bool:
			setting.SetBool(true)
		case reflect.Int:
			setting.SetInt(2)
		}
		for format := range sopsStores {
			want, tree := emitBySops(t, format, metadata, ageKeys)
			if got, err := format.emitWithMetadata(tree); string(got) != want {
				t.Errorf("with %s: got %v and\n%s\nwhere sops writes\n%s", field.Name, err, got, want)
			}
			wantReadAsBySops(t, format, want)
		}
	}
}

func TestOtherKeysAndDamageAreReadAsBySops(t *testing.T) {
	mixed := append(sops.KeyGroup{
		&kms.MasterKey{Arn: "arn", EncryptionContext: map[string]*string{"a": new("b")}},
		&gcpkms.MasterKey{ResourceID: "id"}, &azkv.MasterKey{Name: "name"}, &hcvault.MasterKey{KeyName: "name"},
		&hckms.MasterKey{KeyID: "region:id"}, &pgp.MasterKey{Fingerprint: "AB"},
	}, ageKeys...)
	for format := range sopsStores {
		wantReadAsBySops(t, format, contents[format])
		for _, groups := range [][]sops.KeyGroup{{}, {ageKeys}, {mixed}, {mixed, ageKeys}} {
			file, _ := emitBySops(t, format, sops.Metadata{EncryptedRegex: "a"}, groups...)
			wantReadAsBySops(t, format, file)
			for _, change := range [][2]string{
				{"list_1", "list_2"}, {"2026-", "26-"}, {"0001-", "1-"}, {"version", "encrypted_suffix"}, {"version", "age"}, {"version", "later"},
			} {
				wantReadAsBySops(t, format, strings.ReplaceAll(file, change[0], change[1]))
			}
			lines := strings.SplitAfter(file, "\n")
			for i, line := range lines {
				for _, replacement := range [][]string{{}, {line, line}, {"# note\n", line}} {
					wantReadAsBySops(t, format, strings.Join(slices.Concat(lines[:i], replacement, lines[i+1:]), ""))
				}
			}
		}
	}
}
