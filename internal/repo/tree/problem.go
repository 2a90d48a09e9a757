package tree

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// Blocks reports whether a problem of this kind stops Flux from applying the
// Kustomization.
func (k ProblemKind) Blocks() bool {
	return slices.Contains([]ProblemKind{MissingPath, BuildFailed, DuplicateObject, UnsetVariable, MissingSubstitution, Gone}, k)
}

// hidesObjects reports whether Flux may apply more than was rendered.
func (k ProblemKind) hidesObjects() bool {
	return slices.Contains([]ProblemKind{MissingPath, BuildFailed, DuplicateObject, RemoteBase, NotRendered, TooLarge, Gone}, k)
}

// fault is a Problem as an error. One without a File lies in the definition of
// the Kustomization, which a cached build does not know, at field of its spec.
type fault struct {
	Problem
	field []string
	// fix is set for one that is skipped.
	fix string
}

func faultf(kind ProblemKind, format string, args ...any) *fault {
	return &fault{Problem: Problem{Kind: kind, Message: fmt.Sprintf(format, args...)}}
}

func (p *Problem) Error() string { return p.Message }

// at places the fault in a file, unless it has a place already.
func (f *fault) at(file string, line int) *fault {
	if f.File == "" {
		f.File, f.Line = file, line
	}
	return f
}

func (f *fault) inSpec(field ...string) *fault {
	f.field = field
	return f
}

func (f *fault) about(ref Ref) *fault {
	f.Ref = ref
	return f
}

func (k *Kustomization) report(faults ...*fault) {
	for _, f := range faults {
		if f.Kind == skipped {
			k.Skipped = sets.Add(k.Skipped, Skip{f.File, f.Line, f.Message, f.fix})
			continue
		}
		problem := f.Problem
		if problem.File == "" {
			problem.File = k.Definition.File
			problem.Line = k.Definition.LineOf(append([]string{"spec"}, f.field...)...)
		}
		if !slices.Contains(k.Problems, problem) {
			k.Problems = append(k.Problems, problem)
		}
		k.Incomplete = k.Incomplete || problem.Kind.hidesObjects()
	}
}

// recoverAsError contains the panics of kustomize on malformed objects. The
// panic's value may quote one, so it is dropped.
func recoverAsError(err *error) {
	if recover() != nil {
		*err = errors.New("it is malformed in a way that crashes the parser")
	}
}

var (
	// quotesNames matches the causes that quote only names, paths and fields.
	quotesNames = regexp.MustCompile(strings.Join([]string{
		`no (?:resource )?matches (?:strategic merge patch|for Id) [^;:]+`,
		`(?:add|remove|replace|move|copy) operation does not apply: doc is missing [a-z ]+: \\*"?[^\s"\\:]+`,
		`testing value \S+ failed`,
		`unable to find (?:or create )?field \\*"[^"]+" in replacement target`,
		`nothing selected by \S+`,
		"fieldPath `[^`]+` is missing for replacement source [^:]+",
		`does not exist; cannot merge or replace`,
		`behavior must be merge or replace`,
		`unable to parse SM or JSON patch`,
		`external plugins disabled`,
		`must specify --enable-helm`,
		`illegally repeats the key`,
		`invalid literal source`,
		`unknown field "[\w.-]+"`,
		`mapping key "[\w./-]+" already defined`,
		`cannot unmarshal \w+ into Go struct field \S+ of type \S+`,
		`(?:could not find|did not find) expected (?:'.'|<[a-z -]+>|[a-z -]+)(?: or '.')?`,
	}, "|"))
	// breadcrumbs is how kustomize says where it was.
	breadcrumbs = regexp.MustCompile(`(?s)^.*(?:recursed (?:accumulation of|merging from) path '[^']*': |accumulateDirectory: \\*")`)
	yamlPrefix  = regexp.MustCompile(`^.*yaml: (?:unmarshal errors:\s+)?(?:line \d+: )?`)
	quotation   = regexp.MustCompile("(?s)[\n\"'`\\\\\\[{].*")
)

// cause gives the reason for an error of kustomize or of a parser. These quote
// patches, literals and whole objects, so it stops where a quotation starts.
func cause(err error) string {
	text := breadcrumbs.ReplaceAllString(err.Error(), "")
	if known := quotesNames.FindString(text); known != "" {
		return strings.NewReplacer(`\`, "", `"`, "").Replace(strings.Join(strings.Fields(known), " "))
	}
	text = yamlPrefix.ReplaceAllString(text, "")
	return strings.TrimRight(quotation.ReplaceAllString(text, ""), " :")
}
