package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const (
	certManager    = "cert-manager"
	tailscale      = "tailscale"
	privateIngress = "private-ingress"

	secretOption = "secret"
)

// addonEdit is one add-on on its way into the draft.
type addonEdit struct {
	manifests.Recipe
	*addRequest
	// present says that git has the add-on.
	present bool
	// inGit and values are what the templates read, before and after, by option.
	inGit, values map[string]string
	// needs are objects that a part needs from elsewhere in the tree, by its folder.
	needs map[string][]*tree.Object
	// without is the folder of a part that the repository has in its own way.
	without string
	// gate is what the private ingress has to wait for, on k3s.
	gate *manifests.Gate
}

// fact tells the templates something that no option changes.
func (e *addonEdit) fact(name, value string) { e.inGit[name], e.values[name] = value, value }

func (e *addonEdit) changes(option string) bool { return e.values[option] != e.inGit[option] }

// fitAddon does what data cannot: it fits an add-on to this repository and cluster.
func (u *up) fitAddon(ctx context.Context, e *addonEdit) error {
	switch e.Name {
	case certManager:
		return u.fitCertManager(ctx, e)
	case tailscale:
		return u.fitTailscale(ctx, e)
	case privateIngress:
		return u.fitPrivateIngress(ctx, e)
	}
	return nil
}

func (u *up) defineAddon(ctx context.Context, recipe manifests.Recipe, asked *addRequest) error {
	e, err := u.newAddonEdit(recipe, asked)
	if err != nil {
		return err
	}
	return u.settleBy(func() error { return u.applyAddonEdit(ctx, e) }, func() []conflict { return u.addonConflicts(e) })
}

// settleBy is settle for an edit that meets all the conflicts at once, and is
// also made when there are none.
func (u *up) settleBy(edit func() error, find func() []conflict) error {
	edited := false
	once := func() error {
		if edited {
			return nil
		}
		edited = true
		return edit()
	}
	if err := u.settle(func() ([]conflict, error) {
		conflicts := find()
		for i := range conflicts {
			conflicts[i].update = once
		}
		return conflicts, nil
	}); err != nil {
		return err
	}
	return once()
}

func (u *up) newAddonEdit(recipe manifests.Recipe, asked *addRequest) (*addonEdit, error) {
	e := &addonEdit{
		Recipe: recipe, addRequest: asked, present: len(addonParts(u.draft.Tree(), recipe.Name)) > 0,
		inGit: map[string]string{}, needs: map[string][]*tree.Object{},
	}
	chosen := map[string]string{}
	for _, option := range recipe.Options {
		value, holder := storedOption(u.draft.Tree(), recipe.Name, option)
		if holder == nil && option.Default != "" {
			// The object that keeps it is new, or not in use.
			value, _ = addon.Parse(option, option.Default) // A test parses each default.
		}
		if option.Type == secretOption {
			u.conceal(value)
		}
		if e.inGit[option.Name] = value; asked.given[option.Name] != "" && !sameValue(option, asked.given[option.Name], value) {
			chosen[option.Name] = asked.given[option.Name]
		}
	}
	e.values = maps.Clone(e.inGit)
	maps.Copy(e.values, chosen)
	return e, e.checkComplete()
}

func (e *addonEdit) checkComplete() error {
	var errs []error
	for _, option := range e.Options {
		if option.Required && !e.present && e.values[option.Name] == "" {
			errs = append(errs, report.Errorf(report.Usage, "%s needs --%s", e.Name, option.Flag()).WithHint("see `pilotlight add %s --help`", e.Name))
		}
		for _, needed := range e.Options {
			if e.given[option.Name] != "" && slices.Contains(option.Needs, needed.Name) && e.values[needed.Name] == "" {
				errs = append(errs, report.Errorf(report.Usage, "--%s needs --%s", option.Flag(), needed.Flag()).WithHint("give both, or neither"))
			}
		}
	}
	return errors.Join(errs...)
}

// addonObject finds an object of an add-on, in whichever namespace.
func addonObject(t *tree.Tree, addonName, kind, name string) *tree.Object {
	for _, part := range addonParts(t, addonName) {
		for _, object := range part.Objects {
			if object.GetKind() == kind && object.GetName() == name {
				return object
			}
		}
	}
	return nil
}

// storedOption gives an option's value in git, and the object that keeps it, or nil.
func storedOption(t *tree.Tree, addonName string, option manifests.Option) (string, *tree.Object) {
	if len(option.At) == 0 {
		return "", nil
	}
	holder := addonObject(t, addonName, option.At[0], option.At[1])
	switch {
	case holder == nil:
		return "", nil
	case holder.GetKind() == kindSecret:
		return valuesOf(holder.Unstructured)[option.At[2]], holder
	}
	return addon.Read(option, holder.Object), holder
}

// sameValue allows for a person's own spelling in git.
func sameValue(option manifests.Option, given, inGit string) bool {
	parsed, _ := addon.Parse(option, inGit) // What does not parse is compared as it is.
	return given == cmp.Or(parsed, inGit)
}

func (u *up) addonConflicts(e *addonEdit) (conflicts []conflict) {
	for _, option := range e.Options {
		given := e.given[option.Name]
		inGit, holder := storedOption(u.draft.Tree(), e.Name, option)
		if given == "" || holder == nil || sameValue(option, given, inGit) {
			continue
		}
		if option.Type == secretOption {
			given, inGit = secrets.Fingerprint([]byte(given)), secrets.Fingerprint([]byte(inGit))
		}
		conflicts = append(conflicts, conflict{what: "the " + option.Name + " of " + e.Name, given: given, inGit: inGit, object: holder})
	}
	return conflicts
}

func (u *up) applyAddonEdit(ctx context.Context, e *addonEdit) error {
	if !e.present {
		mention := regexp.MustCompile(`(?m)(chart: ["']?|charts/|` + regexp.QuoteMeta(manifests.AddonLabel) + `: )` + e.Name + `["']?\s*$`)
		if err := u.guardHiddenDefinition(mention); err != nil {
			return err
		}
	}
	if err := u.guardAddonBuilds(e.Name); err != nil {
		return err
	}
	if err := u.fitAddon(ctx, e); err != nil {
		return err
	}
	parts, err := e.Render(u.addonPlace(e.Name), e.values)
	if err != nil {
		return err
	}
	if !e.present {
		return u.writeAddon(e.Name, u.orderParts(e, addon.BehindGate(parts, e.gate))...)
	}
	before, err := e.Render(u.addonPlace(e.Name), e.inGit)
	if err != nil {
		return err
	}
	for i, part := range parts {
		if sync := addonPart(u.draft.Tree(), e.Name, part.Name); sync != nil {
			err = errors.Join(err, u.revise(sync, before[i].Files, part.Files))
		}
	}
	return err
}

// guardAddonBuilds refuses to read options from files that Flux cannot read either.
func (u *up) guardAddonBuilds(name string) error {
	for _, part := range addonParts(u.draft.Tree(), name) {
		for _, problem := range part.Problems {
			if problem.Kind.Blocks() {
				return report.Errorf(report.Refused, "the add-on %s does not build", name).WithDetails(problem.File + ": " + problem.Message).
					WithHint("mend that first; `pilotlight check` lists every fault")
			}
		}
	}
	return nil
}

func addonPart(t *tree.Tree, addonName, name string) *tree.Kustomization {
	for _, part := range addonParts(t, addonName) {
		if part.Name == name {
			return part
		}
	}
	return nil
}

// orderParts leaves out what the repository has already, and makes the rest wait for it.
func (u *up) orderParts(e *addonEdit, parts []manifests.Part) []manifests.Part {
	t := u.draft.Tree()
	parts = slices.DeleteFunc(parts, func(part manifests.Part) bool { return part.Folder == e.without })
	for i := range parts {
		part, needs := &parts[i], e.needs[parts[i].Folder]
		part.Files = slices.DeleteFunc(part.Files, func(file manifests.File) bool {
			if objects := objectsIn(file); len(objects) == 1 && objects[0].GetKind() == kindNamespace {
				needs = append(needs, t.Find("", kindNamespace, "", objects[0].GetName()))
				return needs[len(needs)-1] != nil
			}
			return false
		})
		for _, need := range needs {
			// The root applies the add-on itself, and may wait for it.
			if need != nil && need.Owner != t.Root {
				part.DependsOn = union(part.DependsOn, []string{need.Owner.Namespace + "/" + need.Owner.Name})
			}
		}
	}
	return parts
}
