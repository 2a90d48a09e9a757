package addon

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Edit is one add-on on its way into the draft.
type Edit struct {
	Editor
	manifests.Recipe
	Role Role
	// Subject is that of the commit, if the command is about an add-on.
	Subject string
	// Given are the values that the user chose, by option.
	Given map[string]string
	// Changes are planned together with the commit.
	Changes plan.Plan

	// The rest is for the fit function of FromTemplates.

	// Present says that git has the add-on.
	Present bool
	// InGit and Values are what the templates read, before and after, by option.
	InGit, Values map[string]string
	// Needs are objects that a part needs from elsewhere in the tree, by its folder.
	Needs map[string][]*tree.Object
	// Arrange, if set, changes the parts of an add-on that is new to git.
	Arrange func([]manifests.Part) []manifests.Part
}

// Fact tells the templates something that no option changes.
func (e *Edit) Fact(name, value string) { e.InGit[name], e.Values[name] = value, value }

// Differs reports whether an option gets another value than git has.
func (e *Edit) Differs(option string) bool { return e.Values[option] != e.InGit[option] }

// FromTemplates commits an add-on that is asked for. Of one that git has, it
// changes only what the options change. fit does what data cannot: it fits the
// add-on to this repository and cluster, before it is rendered. It may be nil.
func (e *Edit) FromTemplates(ctx context.Context, fit func(context.Context, *Edit) error) error {
	if e.Role == Unasked {
		return nil
	}
	e.Draft.Because(e.Subject)
	e.readValues()
	if err := e.checkComplete(); err != nil {
		return err
	}
	return conflict.SettleByOneEdit(e.Draft, e.Update, func() error { return e.render(ctx, fit) }, e.conflicts)
}

func (e *Edit) readValues() {
	e.Present, e.InGit, e.Needs = len(Parts(e.Tree(), e.Name)) > 0, map[string]string{}, map[string][]*tree.Object{}
	chosen := map[string]string{}
	for _, option := range e.Options {
		value, holder := e.stored(option)
		if holder == nil && option.Default != "" {
			// The object that keeps it is new, or not in use.
			value, _ = Parse(option, option.Default) // A test parses each default.
		}
		if option.IsSecret() {
			e.Conceal(value)
		}
		if e.InGit[option.Name] = value; e.Given[option.Name] != "" && !sameValue(option, e.Given[option.Name], value) {
			chosen[option.Name] = e.Given[option.Name]
		}
	}
	e.Values = maps.Clone(e.InGit)
	maps.Copy(e.Values, chosen)
}

func (e *Edit) checkComplete() error {
	var errs []error
	for _, option := range e.Options {
		if option.Required && !e.Present && e.Values[option.Name] == "" {
			errs = append(errs, report.Errorf(report.Usage, "%s needs --%s", e.Name, option.Flag()).WithHint("see `pilotlight add %s --help`", e.Name))
		}
		for _, needed := range e.Options {
			if e.Given[option.Name] != "" && slices.Contains(option.Needs, needed.Name) && e.Values[needed.Name] == "" {
				errs = append(errs, report.Errorf(report.Usage, "--%s needs --%s", option.Flag(), needed.Flag()).WithHint("give both, or neither"))
			}
		}
	}
	return errors.Join(errs...)
}

// stored gives an option's value in git, and the object that keeps it, or nil.
func (e *Edit) stored(option manifests.Option) (string, *tree.Object) {
	if len(option.At) == 0 {
		return "", nil
	}
	holder := Object(e.Tree(), e.Name, option.At[0], option.At[1])
	switch {
	case holder == nil:
		return "", nil
	case holder.GetKind() == flux.Secret:
		return nested.Data(holder.Unstructured)[option.At[2]], holder
	}
	return Read(option, holder.Object), holder
}

// sameValue allows for a person's own spelling in git.
func sameValue(option manifests.Option, given, inGit string) bool {
	parsed, _ := Parse(option, inGit) // What does not parse is compared as it is.
	return given == cmp.Or(parsed, inGit)
}

func (e *Edit) conflicts() (conflicts []conflict.Conflict) {
	for _, option := range e.Options {
		given := e.Given[option.Name]
		inGit, holder := e.stored(option)
		if given == "" || holder == nil || sameValue(option, given, inGit) {
			continue
		}
		if option.IsSecret() {
			given, inGit = secrets.Fingerprint([]byte(given)), secrets.Fingerprint([]byte(inGit))
		}
		conflicts = append(conflicts, conflict.Conflict{What: "the " + option.Name + " of " + e.Name, Given: given, InGit: inGit, Object: holder})
	}
	return conflicts
}

func (e *Edit) render(ctx context.Context, fit func(context.Context, *Edit) error) error {
	if !e.Present {
		mention := regexp.MustCompile(`(?m)(chart: ["']?|charts/|` + regexp.QuoteMeta(manifests.AddonLabel) + `: )` + e.Name + `["']?\s*$`)
		if err := e.Draft.RefuseHidden(mention); err != nil {
			return err
		}
	}
	if err := e.CheckBuilds(e.Name); err != nil {
		return err
	}
	if fit != nil {
		if err := fit(ctx, e); err != nil {
			return err
		}
	}
	if !e.Present {
		return e.Create(e.Values)
	}

	before, beforeErr := e.Render(e.Place(e.Name), e.InGit)
	after, err := e.Render(e.Place(e.Name), e.Values)
	if err = cmp.Or(err, beforeErr); err != nil {
		return err
	}
	for i, part := range after {
		if owner := Part(e.Tree(), e.Name, part.Name); owner != nil {
			err = errors.Join(err, e.Revise(owner, before[i].Files, part.Files))
		}
	}
	return err
}

// Create renders an add-on that git does not have. It leaves out a Namespace
// that the repository has already, and makes each part wait for what it needs.
func (e *Edit) Create(values map[string]string) error {
	parts, err := e.Render(e.Place(e.Name), values)
	if err != nil {
		return err
	}
	if e.Arrange != nil {
		parts = e.Arrange(parts)
	}
	t := e.Tree()
	for i := range parts {
		part, needs := &parts[i], e.Needs[parts[i].Folder]
		part.Files = slices.DeleteFunc(part.Files, func(file manifests.File) bool {
			if objects := ObjectsIn(file); len(objects) == 1 && objects[0].GetKind() == flux.Namespace {
				needs = append(needs, t.Counterpart(objects[0]))
				return needs[len(needs)-1] != nil
			}
			return false
		})
		for _, need := range needs {
			// The root applies the add-on itself, and may wait for it.
			if need != nil && need.Owner != t.Root {
				part.DependsOn = sets.Add(part.DependsOn, need.Owner.Namespace+"/"+need.Owner.Name)
			}
		}
	}
	return e.Write(e.Name, parts...)
}
