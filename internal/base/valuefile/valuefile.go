// Package valuefile writes the values of a Secret as YAML for a person to read
// and edit, and reads them back. Every value is text: 0123 and true stay as they
// are typed. Errors name a line, and never quote it.
package valuefile

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const binaryTag = "!!binary"

// Write gives one entry for each key, in order. What is not text is in base64, under the tag !!binary.
func Write(values map[string][]byte) []byte {
	var text bytes.Buffer
	for _, key := range sets.Keys(values) {
		text.Write(entry(key, values[key]))
	}
	return text.Bytes()
}

// entry takes YAML's own choice of style if that reads back exactly.
func entry(key string, value []byte) []byte {
	if !utf8.Valid(value) {
		return fmt.Appendf(nil, "%q: %s %s\n", key, binaryTag, base64.StdEncoding.EncodeToString(value))
	}
	// An editor may trim blank lines and trailing spaces, and hides control characters.
	fragile := fragileText.Match(value) || bytes.ContainsFunc(value, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
	if text, err := yaml.Marshal(map[string]string{key: string(value)}); err == nil && !fragile {
		if back, err := Read(text); err == nil && bytes.Equal(back[key], value) {
			return text
		}
	}
	return fmt.Appendf(nil, "%q: %s\n", key, strconv.Quote(string(value)))
}

var (
	fragileText = regexp.MustCompile(`^\s|\s\n`)
	errorLine   = regexp.MustCompile(`^yaml: line (\d+)`)
)

const syntaxHint = `write one entry a line, as in "password: value", and put a value with special characters in single quotes`

// Read refuses what YAML would take for something else than it looks, such as
// a value that is cut short by " #".
func Read(text []byte) (map[string][]byte, error) {
	values := map[string][]byte{}
	for decoder := yaml.NewDecoder(bytes.NewReader(textfile.Clean(text))); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			line := 1 // The parser names no line for the first.
			if match := errorLine.FindStringSubmatch(err.Error()); match != nil {
				line, _ = strconv.Atoi(match[1])
			}
			return nil, fault(line, "the text is not valid YAML", syntaxHint)
		}
		if err := readEntries(document.Content[0], values); err != nil {
			return nil, err
		}
	}
}

func readEntries(root *yaml.Node, values map[string][]byte) error {
	if root.Kind != yaml.MappingNode && root.Tag != "!!null" {
		return fault(root.Line, "the text is not a list of keys with values", syntaxHint)
	}
	for i := 0; i < len(root.Content); i += 2 {
		key, node := root.Content[i], root.Content[i+1]
		unquoted := node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle|yaml.LiteralStyle|yaml.FoldedStyle) == 0
		switch _, repeated := values[key.Value]; {
		case repeated:
			return fault(key.Line, "this key is given twice", "remove one of the two")
		case node.Tag == binaryTag:
			value, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(node.Value), ""))
			if values[key.Value] = value; err != nil {
				return fault(key.Line, "the value after !!binary is not base64", "correct it, or remove !!binary to give text")
			}
		case node.Kind != yaml.ScalarNode, node.Anchor != "", node.Style&yaml.TaggedStyle != 0, unquoted && node.LineComment+key.LineComment != "":
			return fault(key.Line, "YAML would not read this value as it stands", "put the value in single quotes, and a comment on a line of its own")
		default:
			values[key.Value] = []byte(node.Value)
		}
	}
	return nil
}

func fault(line int, problem, hint string) error {
	return report.BadUsage(fmt.Sprintf("line %d: %s", line, problem), hint)
}
