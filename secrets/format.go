package secrets

import (
	"bytes"
	"errors"
	"io"
	"path"
	"regexp"
	"strings"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/logging"
	"github.com/getsops/sops/v3/stores/dotenv"
	"github.com/getsops/sops/v3/stores/ini"
	"github.com/getsops/sops/v3/stores/json"
	sopsyaml "github.com/getsops/sops/v3/stores/yaml"
	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Format is the syntax of a file that sops encrypts.
type Format string

// The formats, by the names that sops gives them. Any other value means Binary.
const (
	YAML   Format = "yaml"
	JSON   Format = "json"
	Dotenv Format = "dotenv"
	INI    Format = "ini"
	Binary Format = "binary"
)

// sops logs to standard error, and one of its warnings quotes the file.
func init() {
	for _, logger := range logging.Loggers {
		logger.SetOutput(io.Discard)
	}
}

// FormatOf returns the format that sops assumes for a file of this name.
func FormatOf(name string) Format {
	switch path.Ext(name) {
	case ".yaml", ".yml":
		return YAML
	case ".json":
		return JSON
	case ".env":
		return Dotenv
	case ".ini":
		return INI
	}
	return Binary
}

func (f Format) store() sops.Store {
	defaults := config.NewStoresConfig()
	switch f {
	case YAML:
		return sopsyaml.NewStore(&config.YAMLStoreConfig{Indent: 2})
	case JSON:
		return json.NewStore(&defaults.JSON)
	case Dotenv:
		return dotenv.NewStore(&defaults.Dotenv)
	case INI:
		return ini.NewStore(&defaults.INI)
	}
	return json.NewBinaryStore(&defaults.JSONBinary)
}

// loadPlain parses a file as an editor may have saved it.
func (f Format) loadPlain(data []byte) (sops.TreeBranches, error) {
	if _, binary := f.store().(sops.SingleValueStore); !binary {
		data = textfile.Clean(data)
	}
	branches, err := load(f, data, f.store().LoadPlainFile)
	if err != nil {
		return nil, report.Errorf(report.Usage, "the text to encrypt is not %s that sops can read%s", f, atLine(err)).
			WithHint("correct its syntax; the top level must be keys and values, each key once")
	}
	return branches, nil
}

// loadEncrypted is exactly as strict as sops, since Flux will be.
func (f Format) loadEncrypted(data []byte) (sops.Tree, error) {
	tree, err := load(f, data, f.store().LoadEncryptedFile)
	if err == nil {
		return tree, nil
	}
	if !strings.Contains(string(textfile.Clean(data)), ciphertextMark) || errors.Is(err, sops.MetadataNotFound) {
		return tree, report.Errorf(report.Usage, "not a %s file that sops encrypted", f).
			WithHint("check the file's name and content: sops keeps its metadata in the file, under \"sops\"")
	}
	if _, err := load(f, textfile.Clean(data), f.store().LoadEncryptedFile); err == nil {
		return tree, report.Errorf(report.Usage, "sops and Flux cannot read an encrypted %s file with CRLF line endings or a byte order mark", f).
			WithHint("save it as plain UTF-8 with LF line endings")
	}
	return tree, damagedError("its syntax or its sops metadata is invalid" + atLine(err))
}

func damagedError(cause string) error {
	return report.Errorf(report.Refused, "the encrypted file is damaged: %s", cause).
		WithHint("restore it from git's history, and edit it only through sops")
}

func load[T any](f Format, data []byte, parse func([]byte) (T, error)) (result T, err error) {
	defer recoverAsError(&err)
	if f == YAML {
		if err := checkAliases(data); err != nil {
			return result, err
		}
	}
	return parse(data)
}

// recoverAsError contains the panics of sops on malformed files. It drops the
// panic's value, which may quote the file.
func recoverAsError(err *error) {
	if recover() != nil {
		*err = errors.New("malformed input")
	}
}

// checkAliases has the YAML decoder refuse endless aliases. sops does so for
// the first document only, and overflows the stack on the others.
func checkAliases(data []byte) error {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

var yamlErrorLine = regexp.MustCompile(`^yaml: (?:unmarshal errors:\s+)?(line \d+):`)

// atLine keeps only the position of a parser's error: the rest may quote a secret.
func atLine(err error) string {
	if match := yamlErrorLine.FindStringSubmatch(err.Error()); match != nil {
		return " (" + match[1] + ")"
	}
	return ""
}

// keepTextExact makes the YAML store quote each text of several lines that
// starts with white space, which it would otherwise write as a block that reads
// back differently or not at all.
func (f Format) keepTextExact(branches sops.TreeBranches) {
	if f == YAML {
		for _, branch := range branches {
			quoteAwkwardText(branch)
		}
	}
}

func quoteAwkwardText(value any) any {
	switch value := value.(type) {
	case sops.TreeBranch:
		for i := range value {
			value[i].Value = quoteAwkwardText(value[i].Value)
		}
	case []any:
		for i := range value {
			value[i] = quoteAwkwardText(value[i])
		}
	case string:
		if awkwardText.MatchString(value) && strings.ToValidUTF8(value, "") == value {
			return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: value}
		}
	}
	return value
}

var awkwardText = regexp.MustCompile(`^[ \t].*\n|^\n|[\x{85}\x{2028}\x{2029}]`)
