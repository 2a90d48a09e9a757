package bundle

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// maxObjects is several times what the largest operators ship.
const maxObjects = 2000

var (
	separator = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	// startsYAML matches what can open a file of objects, whose keys start in lower case.
	startsYAML = regexp.MustCompile(`^\s*([-{\[%]|["']?[a-z]\w*["']?\s*:(\s|$))`)
	parserLine = regexp.MustCompile(`line (\d+): (.*)`)
	// harmless matches the parser's messages that quote nothing, since a line may hold a secret.
	harmless = regexp.MustCompile(`^(did not find|could not find|found (character|unexpected|a tab|unknown escape)|mapping (values|keys) are|block sequence)`)
)

// Source is a bundle as it was read.
type Source struct {
	name    string
	objects []*Object
	notes   []Note
}

// document is a piece of the file, and the number of its first line.
type document struct {
	line  int
	lines []string
}

func isBlank(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || strings.HasPrefix(line, "#")
}

// parse reads a file of YAML or JSON documents, and reports each that is broken.
// name stands for the file in messages.
func parse(name string, data []byte) (*Source, error) {
	s := &Source{name: name}
	lines := strings.Split(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n")
	s.skipTitle(lines)

	var errs []error
	for _, doc := range split(lines) {
		errs = append(errs, s.read(doc))
		if len(s.objects) > maxObjects {
			return nil, report.Errorf(report.Usage, "%s has more than %d objects", name, maxObjects).WithHint("split it into several add-ons")
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if len(s.objects) == 0 {
		return nil, report.Errorf(report.Usage, "%s holds no Kubernetes object", name).WithHint("give the file that you would pass to kubectl apply -f")
	}
	return s, nil
}

// skipTitle blanks a first line that is not YAML, as a copy from a web page has.
func (s *Source) skipTitle(lines []string) {
	for i, line := range lines {
		if isBlank(line) {
			continue
		}
		if !startsYAML.MatchString(line) {
			lines[i] = ""
			s.notes = append(s.notes, Note{Line: i + 1, Text: "skipped this line, which is a title and not YAML"})
		}
		return
	}
}

// split cuts at document markers, which YAML allows nowhere else at the start of a line.
func split(lines []string) []document {
	var docs []document
	open := false
	for i, line := range lines {
		if separator.MatchString(line) {
			open, line = false, line[3:]
		}
		if !open && (isBlank(line) || strings.HasPrefix(line, "%")) {
			continue
		}
		if !open {
			docs, open = append(docs, document{line: i + 1}), true
		}
		docs[len(docs)-1].lines = append(docs[len(docs)-1].lines, line)
	}
	return docs
}

func (s *Source) read(doc document) error {
	var content any
	// The last line of the file has lost no newline, but a block scalar there means one.
	text := strings.TrimSuffix(strings.Join(doc.lines, "\n"), "\n") + "\n"
	encoded, err := yaml.YAMLToJSONStrict([]byte(text))
	if err == nil {
		err = json.Unmarshal(encoded, &content)
	}
	if err != nil {
		return s.syntaxError(doc, text, err)
	}
	return s.add(doc.line, content)
}

func (s *Source) syntaxError(doc document, text string, err error) error {
	line, cause, hint := doc.line, "this document is not valid YAML", "mend it, or download the bundle again"
	if parts := parserLine.FindStringSubmatch(err.Error()); parts != nil {
		within, _ := strconv.Atoi(parts[1]) // The pattern has only digits.
		line += max(within, 1) - 1
		switch {
		case harmless.MatchString(parts[2]):
			cause += ": " + parts[2]
		case strings.HasSuffix(parts[2], "already set in map"):
			cause, hint = "a key is given twice", "remove one; or, if a new object starts here, put a line --- before it"
		}
	}
	if strings.Contains(text, "{{") {
		hint += "; a Helm template has to be rendered first"
	}
	return s.fault(report.Usage, line, "%s", cause).WithHint("%s", hint)
}

func (s *Source) add(line int, content any) error {
	if content == nil {
		return nil
	}
	fields, _ := content.(map[string]any)
	object := &Object{Unstructured: &unstructured.Unstructured{Object: fields}, Line: line}
	if object.IsList() && strings.HasSuffix(object.GetKind(), "List") {
		var errs []error
		for _, item := range nested.Value[[]any](fields, "items") {
			errs = append(errs, s.add(line, item))
		}
		return errors.Join(errs...)
	}
	switch kind := object.GroupVersionKind(); {
	case kind.Version == "" || kind.Kind == "":
		return s.fault(report.Usage, line, "this document is not a Kubernetes object: it lacks an apiVersion or a kind").WithHint("mend it or take it out")
	case kind.Group == "kustomize.config.k8s.io":
		return s.fault(report.Usage, line, "this is an input of kustomize, not a bundle").WithHint("give the output of `kustomize build`")
	case object.GetName() == "":
		return s.fault(report.Usage, line, "this %s has no metadata.name, and Flux needs one", kind.Kind).WithHint("give it a name")
	case fields["sops"] != nil:
		return s.fault(report.Usage, line, "%s is already encrypted", object).WithHint("pipe in the output of `sops decrypt`; Secrets are encrypted anew")
	}
	s.objects = append(s.objects, object)
	return nil
}

// Place names a line of the file.
func (s *Source) Place(line int) string { return fmt.Sprintf("%s:%d", s.name, line) }

func (s *Source) fault(code report.Code, line int, format string, args ...any) *report.Error {
	return report.Errorf(code, "%s: %s", s.Place(line), fmt.Sprintf(format, args...))
}
