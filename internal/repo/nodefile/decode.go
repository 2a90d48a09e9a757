package nodefile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/base/spelling"
	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Rule is the name of the faults that Parse finds.
const Rule = "nodes-file"

const (
	maxSize = 256 << 10
	seeDocs = "see docs/reference/nodes-file.md"
)

// decoder collects all faults of a file, each with its line. Unlike the YAML
// library's own messages, these quote no value, since one may be a password.
type decoder struct {
	file   string
	faults []report.Finding
}

func (d *decoder) fault(at *yaml.Node, fix, format string, args ...any) {
	d.faults = append(d.faults, report.Finding{
		Rule: Rule, Severity: report.SeverityError, File: d.file, Line: at.Line, Message: fmt.Sprintf(format, args...), Fix: fix,
	})
}

// document gives the only one that is not empty, or nil after a fault.
func (d *decoder) document(data []byte) *yaml.Node {
	only := &yaml.Node{Kind: yaml.MappingNode}
	if len(data) > maxSize {
		d.fault(only, seeDocs, "the file is larger than %d KiB", maxSize>>10)
		return nil
	}
	for reader := yaml.NewDecoder(bytes.NewReader(textfile.Clean(data))); ; {
		var next yaml.Node
		switch err := reader.Decode(&next); {
		case errors.Is(err, io.EOF):
			return only
		case err != nil:
			d.fault(&next, "indent with spaces, and start a line of prose with #", "the file is not YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
			return nil
		case isNull(next.Content[0]):
		case only.Line > 0:
			d.fault(&next, "join them", "the file has several YAML documents")
			return nil
		default:
			only = next.Content[0]
		}
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// is reports whether n has a value of that kind. No value is no fault.
func (d *decoder) is(n *yaml.Node, kind yaml.Kind, what string) bool {
	switch {
	case n.Kind == yaml.AliasNode:
		d.fault(n, "write the value out", "%s is a YAML alias", what)
	case n.Kind != kind && !isNull(n):
		shapes := map[yaml.Kind]string{yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list", yaml.MappingNode: "a set of `key: value` lines"}
		d.fault(n, seeDocs, "%s has to be %s", what, shapes[kind])
	}
	return n.Kind == kind && !isNull(n)
}

func (d *decoder) text(n *yaml.Node, what string) string {
	if !d.is(n, yaml.ScalarNode, what) {
		return ""
	}
	return n.Value
}

func (d *decoder) items(n *yaml.Node, what string) []*yaml.Node {
	if !d.is(n, yaml.SequenceNode, what) {
		return nil
	}
	return n.Content
}

func (d *decoder) entries(n *yaml.Node, what string, each func(key, value *yaml.Node)) {
	if !d.is(n, yaml.MappingNode, what) {
		return
	}
	seen := map[string]bool{}
	for i := 0; i < len(n.Content); i += 2 {
		key := n.Content[i]
		if seen[key.Value] {
			d.fault(key, "remove one", "%s has the key %q twice", what, key.Value)
		}
		seen[key.Value] = true
		each(key, n.Content[i+1])
	}
}

// fields has a reader for each key that a mapping may have.
type fields map[string]func(value *yaml.Node)

func (d *decoder) fields(n *yaml.Node, what string, known fields) {
	d.entries(n, what, func(key, value *yaml.Node) {
		if read := known[key.Value]; read != nil {
			read(value)
			return
		}
		fix := "the keys are " + strings.Join(sets.Keys(known), ", ")
		if near := spelling.Nearest(key.Value, sets.Keys(known)); near != "" {
			fix = "did you mean " + near + "?"
		}
		d.fault(key, fix, "%s has the unknown key %q", what, key.Value)
	})
}
