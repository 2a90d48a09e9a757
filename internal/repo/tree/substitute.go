package tree

import (
	"bytes"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/envsubst"
	"github.com/fluxcd/pkg/envsubst/parse"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

// variables are the inputs of a Kustomization's post-build substitution.
type variables struct {
	Values map[string]string
	// Sealed gives, for a variable whose value is ciphertext, its source.
	Sealed map[string]Ref
	// Unread are the sources that may set more.
	Unread []Ref
	// Active is unset when Flux substitutes nothing, for want of any variable.
	Active bool
	Strict bool
}

// variablesOf gathers the variables of a Kustomization, or nil if it has no
// post-build step. It reports the sources that are missing.
func variablesOf(k *Kustomization, strict bool, find func(Ref) (content, bool)) *variables {
	postBuild := k.Spec.PostBuild
	if postBuild == nil {
		return nil
	}
	v := &variables{Values: map[string]string{}, Sealed: map[string]Ref{}, Strict: strict}
	set := func(name, value string) {
		v.Values[name] = strings.ReplaceAll(value, "\n", "")
		delete(v.Sealed, name)
	}
	for i, from := range postBuild.SubstituteFrom {
		ref := Ref{Kind: from.Kind, Namespace: k.Namespace, Name: from.Name}
		source, found := find(ref)
		if !found || source.sealed {
			v.Unread = append(v.Unread, ref)
		}
		if !found && !from.Optional {
			v.Active = true
			k.report(faultf(MissingSubstitution, "substituteFrom names %s, which is not in git", ref).
				about(ref).inSpec("postBuild", "substituteFrom", strconv.Itoa(i)))
		}
		for name, value := range source.values {
			set(name, value)
			if source.isSealed(name) {
				v.Values[name], v.Sealed[name] = placeholder(name), ref
			}
		}
	}
	for name, value := range postBuild.Substitute {
		set(name, value)
	}
	v.Active = v.Active || len(v.Values) > 0 || postBuild.SubstituteStrategy == kustomizev1.SubstituteStrategyAlways
	return v
}

func placeholder(name string) string { return "${" + name + "}" }

var variableName = regexp.MustCompile(`^[_[:alpha:]][_[:alpha:][:digit:]]*$`)

// invalid reports a name that makes every substitution fail.
func (v *variables) invalid() *fault {
	for _, name := range slices.Sorted(maps.Keys(v.Values)) {
		if !variableName.MatchString(name) {
			return faultf(BuildFailed, "%q cannot be a variable: a name has only letters, digits and underscores", name).inSpec("postBuild")
		}
	}
	return nil
}

// applies reports whether the object is subject to substitution.
func (v *variables) applies(o *Object) bool {
	const key = flux.KustomizeGroup + "/substitute"
	return v != nil && o.text("metadata", "labels", key) != "disabled" && o.text("metadata", "annotations", key) != "disabled"
}

// substitute replaces the variables in an object. If that fails, the object
// stays as it is.
func (v *variables) substitute(o *Object) []*fault {
	data, err := o.MarshalJSON()
	if err != nil || !bytes.Contains(data, []byte("$")) || !v.Active && len(v.Unread) == 0 {
		return nil
	}
	failed := func(kind ProblemKind, reason string) *fault {
		return faultf(kind, "cannot substitute variables in %s: %s", o.Ref(), reason).at(o.File, o.Line).about(o.Ref())
	}
	text, err := yaml.JSONToYAML(data)
	if err != nil {
		return []*fault{failed(BuildFailed, cause(err))}
	}
	if bytes.Count(text, []byte("${")) > maxReferences {
		return []*fault{failed(TooLarge, "it has too many")}
	}
	template, err := parse.Parse(string(text))
	switch {
	case err != nil && v.Active:
		return []*fault{failed(BuildFailed, cause(err)+"; write $${ for a literal ${")}
	case err != nil:
		return nil
	}

	values, faults := v.resolve(template.Root, o)
	o.Substituted = len(values) > 0
	o.Variables = slices.Sorted(maps.Keys(values))
	if !v.Active {
		return faults
	}
	if sizeOf(template.Root, values) > float64(len(text)+maxExpansion) {
		return append(faults, failed(TooLarge, "the values add more than "+strconv.Itoa(maxExpansion>>20)+" MiB"))
	}
	substituted, err := expand(string(text), values)
	if err == nil {
		data, err = yaml.YAMLToJSON([]byte(substituted))
	}
	if err == nil {
		err = o.decode(data)
	}
	if err != nil && len(faults) == 0 {
		// The parser's words could be part of a secret value.
		return []*fault{failed(BuildFailed, "the result is not a valid object; a value may need quotes")}
	}
	return faults
}

// resolve gives each variable in a template a value, and reports those that
// have none.
func (v *variables) resolve(template parse.Node, o *Object) (map[string]string, []*fault) {
	values := map[string]string{}
	var faults []*fault
	for name, hasDefault := range references(template) {
		value, set := v.Values[name]
		source, sealed := v.Sealed[name]
		var f *fault
		switch {
		case sealed:
			f = faultf(UnknownVariable, "the variable %s comes from %s, which is not decrypted", name, source)
		case set:
		case hasDefault:
			continue
		case len(v.Unread) > 0:
			value, f = placeholder(name), faultf(UnknownVariable, "the variable %s may be set by %s, which cannot be read", name, v.Unread[0])
		case v.Strict:
			value, f = placeholder(name), faultf(UnsetVariable, "the variable %s is not set, and has no default", name)
		default:
			f = faultf(EmptyVariable, "the variable %s is not set, and becomes empty", name)
		}
		values[name] = value
		if f != nil {
			line := max(o.origin.lineOfText("${"+name), o.Line)
			if o.Encrypted && line == o.Line {
				// What looks like a name may be part of a password.
				f.Message = strings.Replace(f.Message, "the variable "+name, "a variable in the encrypted "+o.Ref().String(), 1)
			}
			faults = append(faults, f.at(o.File, line).about(o.Ref()))
		}
	}
	return values, faults
}

// references yields the variables of a template, and whether each has a default.
func references(node parse.Node) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		for stack := []parse.Node{node}; len(stack) > 0; {
			var below []parse.Node
			switch node := stack[len(stack)-1].(type) {
			case *parse.ListNode:
				below = node.Nodes
			case *parse.FuncNode:
				below = node.Args
				if !yield(node.Param, slices.Contains([]string{"-", "+", "=", "?"}, strings.TrimPrefix(node.Name, ":"))) {
					return
				}
			}
			stack = stack[:len(stack)-1]
			for _, each := range slices.Backward(below) {
				stack = append(stack, each)
			}
		}
	}
}

// sizeOf is an upper bound on the length of a template's result.
func sizeOf(node parse.Node, values map[string]string) float64 {
	var size float64
	switch node := node.(type) {
	case *parse.TextNode:
		size = float64(len(node.Value))
	case *parse.ListNode:
		for _, each := range node.Nodes {
			size += sizeOf(each, values)
		}
	case *parse.FuncNode:
		size = sizeOf(&parse.ListNode{Nodes: node.Args}, values)
		if node.Name == "//" { // It may replace every character.
			size *= float64(len(values[node.Param]) + 1)
		}
		size += float64(len(values[node.Param]))
	}
	return size
}

func expand(text string, values map[string]string) (result string, err error) {
	defer recoverAsError(&err)
	return envsubst.Eval(text, func(name string) (string, bool) { return values[name], true })
}
