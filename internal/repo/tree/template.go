package tree

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"text/template/parse"

	"github.com/Masterminds/sprig/v3"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"
)

var errTemplateLimit = fmt.Errorf("it passes the limit of %d input sets, %d steps or %d MiB", maxBuildSize, maxTemplateSteps, maxExpansion>>20)

// pureFunctions are the functions of sprig that depend on their arguments alone,
// and take no count that could make the result huge.
const pureFunctions = `add add1 adler32sum all any append atoi b32dec b32enc b64dec b64enc base cat
	clean coalesce compact contains default dict dig dir div empty ext fail first float64 fromJson get has
	hasKey hasPrefix hasSuffix initial int int64 join keys kindIs kindOf last list lower max min mod mul
	omit pick pluck prepend quote regexFind regexFindAll regexMatch regexQuoteMeta regexReplaceAll
	regexReplaceAllLiteral regexSplit replace rest reverse sha1sum sha256sum slice sortAlpha split splitList
	splitn squote sub substr ternary title toJson toPrettyJson toRawJson toString toStrings trim trimAll
	trimPrefix trimSuffix trunc typeIs typeOf uniq upper values without`

var templateFunctions = sync.OnceValue(func() template.FuncMap {
	indent := func(width int, text string) string {
		padding := strings.Repeat(" ", min(max(width, 0), maxDepth))
		return padding + strings.ReplaceAll(text, "\n", "\n"+padding)
	}
	toYAML := func(value any) (string, error) {
		text, err := yaml.Marshal(value)
		return strings.TrimSuffix(string(text), "\n"), err
	}
	functions := template.FuncMap{
		"indent":  indent,
		"nindent": func(width int, text string) string { return "\n" + indent(width, text) },
		"toYaml":  toYAML, "mustToYaml": toYAML,
		"bool": func(value any) (bool, error) { return strconv.ParseBool(fmt.Sprint(value)) },
		"slugify": func(text string) string {
			slug := joinWords(text, "-")
			return strings.TrimRight(slug[:min(len(slug), 63)], "-")
		},
		"print": fmt.Sprint, "printf": fmt.Sprintf, "println": fmt.Sprintln,
	}
	all := sprig.TxtFuncMap()
	for _, name := range strings.Fields(pureFunctions) {
		functions[name] = all[name]
	}
	return functions
})

// templateEngine runs the templates of one ResourceSet, within one budget.
type templateEngine struct {
	parsed    map[string]*template.Template
	functions template.FuncMap
	inputs    inputSet
	output    bytes.Buffer
	steps     int
	written   int
}

func newTemplateEngine() *templateEngine {
	e := &templateEngine{parsed: map[string]*template.Template{}}
	e.functions = template.FuncMap{"inputs": func() inputSet { return e.inputs }}
	for name, function := range templateFunctions() {
		e.functions[name] = e.metered(reflect.ValueOf(function)).Interface()
	}
	return e
}

// metered counts what a function returns against the budget. text/template
// turns the panic into an error.
func (e *templateEngine) metered(function reflect.Value) reflect.Value {
	call := function.Call
	if function.Type().IsVariadic() {
		call = function.CallSlice
	}
	return reflect.MakeFunc(function.Type(), func(arguments []reflect.Value) []reflect.Value {
		if productOfLengths(arguments) > maxExpansion*64 {
			panic(errTemplateLimit)
		}
		results := call(arguments)
		if e.spend(results[0]); e.steps > maxTemplateSteps {
			panic(errTemplateLimit)
		}
		return results
	})
}

// productOfLengths bounds the result of a function that puts one argument
// between the parts of another, as replace and join do.
func productOfLengths(arguments []reflect.Value) int64 {
	lengths := []int64{1, 1}
	for _, argument := range arguments {
		if argument.Kind() == reflect.Interface {
			argument = argument.Elem()
		}
		if argument.Kind() == reflect.String || argument.Kind() == reflect.Slice {
			lengths = append(lengths, int64(argument.Len()))
		}
	}
	slices.Sort(lengths)
	return lengths[len(lengths)-1] * lengths[len(lengths)-2]
}

// spend takes a step for each value, and for each 16 bytes of text.
func (e *templateEngine) spend(value reflect.Value) {
	if e.steps++; e.steps > maxTemplateSteps {
		return
	}
	switch value.Kind() {
	case reflect.String:
		e.steps += value.Len() / 16
	case reflect.Interface:
		e.spend(value.Elem())
	case reflect.Slice, reflect.Map:
		for _, element := range value.Seq2() {
			e.spend(element)
		}
	}
}

func (e *templateEngine) Write(text []byte) (int, error) {
	e.steps++
	if e.written += len(text); e.steps > maxTemplateSteps || e.written > maxExpansion {
		return 0, errTemplateLimit
	}
	return e.output.Write(text)
}

// countSteps starts each block with an empty text, so that a loop or a
// recursion that writes nothing still passes through Write.
func countSteps(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		}
		countSteps(branch.List)
		countSteps(branch.ElseList)
	}
	list.Nodes = append([]parse.Node{&parse.TextNode{NodeType: parse.NodeText}}, list.Nodes...)
}

// templateCause matches the errors that quote no input.
var templateCause = regexp.MustCompile(`function "\w+" not defined|map has no entry for key "[\w.-]+"`)

// objects runs a template with one input set.
func (e *templateEngine) objects(text string, inputs inputSet) ([]*Object, error) {
	e.inputs = inputs
	e.output.Reset()
	if err := e.execute(text); errors.Is(err, errTemplateLimit) {
		return nil, errTemplateLimit
	} else if err != nil {
		return nil, errors.New(cmp.Or(templateCause.FindString(err.Error()), "a template fails"))
	}

	documents, f := parseManifests("", e.output.Bytes())
	if f != nil {
		return nil, fmt.Errorf("the result of a template is %w", f)
	}
	objects := make([]*Object, len(documents))
	for i, doc := range documents {
		objects[i] = &Object{}
		if data, err := safely((*kyaml.RNode).MarshalJSON, doc.node); err != nil || objects[i].decode(data) != nil {
			return nil, errors.New("the result of a template is not valid YAML")
		}
	}
	return objects, nil
}

func (e *templateEngine) execute(text string) error {
	if e.parsed[text] == nil {
		parsed, err := template.New("").Delims("<<", ">>").Option("missingkey=error").Funcs(e.functions).Parse(text)
		if err != nil {
			return err
		}
		for _, each := range parsed.Templates() {
			countSteps(each.Root)
		}
		e.parsed[text] = parsed
	}
	return e.parsed[text].Execute(e, nil)
}
