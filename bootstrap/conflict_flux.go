package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/repo/gotk"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// reconcileFluxOptions holds the options against the operator and the Flux
// that git defines.
func (u *up) reconcileFluxOptions(ctx context.Context) error {
	if !definesFlux(u.draft.Tree()) {
		return nil
	}
	operatorErr := u.settle(u.operatorConflicts)
	if u.upgradingLive() {
		// An operator can install only what it ships, so it moves first.
		u.draft.Split()
	}
	return errors.Join(operatorErr, u.settle(func() ([]conflict, error) { return u.instanceConflicts(ctx) }))
}

// upgradingLive reports whether a running Flux is to change its own version.
func (u *up) upgradingLive() bool {
	before, given := u.draft.Before(), u.instance.Spec.Distribution.Version
	_, fluxOwnsOperator := operatorRelease(before)
	return u.opts.Update && u.live.running() && before.Instance != nil && fluxOwnsOperator &&
		given != "" && !versions.Equal(given, fluxVersion(before))
}

func (u *up) operatorConflicts() ([]conflict, error) {
	release, found := operatorRelease(u.draft.Tree())
	if !found {
		return nil, nil
	}
	wanted := u.operatorChart
	if flux := u.instance.Spec.Distribution.Version; u.opts.Update && wanted.Version == "" && flux != "" &&
		versions.Less(release.Version, versions.Operator) && !versions.Less(versions.Flux, flux) &&
		(versions.Lacks(release.Version, flux) || versions.Less(versions.FluxFor(release.Version), flux)) {
		wanted.Version = versions.Operator
	}
	return u.chartConflicts("the Flux Operator", release, wanted), nil
}

func (u *up) chartConflicts(name string, release tree.Release, wanted manifests.Chart) []conflict {
	if release.Source == nil {
		if wanted.Version == "" || versions.Equal(wanted.Version, release.Version) {
			return nil
		}
		return []conflict{{what: name + "'s version", given: wanted.Version, inGit: release.Version, object: release.Object}}
	}
	address, sourceURL := release.URL, wanted.URL
	version := u.setField(name+"'s version", wanted.Version, release.Version, release.Source, []string{"spec", "ref", "tag"}, wanted.Version)
	if release.SourceRef.Kind != "OCIRepository" {
		address, sourceURL = strings.TrimRight(release.URL, "/")+"/"+release.Chart, strings.TrimSuffix(wanted.URL, "/"+path.Base(wanted.URL))
		version = u.setField(version.what, wanted.Version, release.Version, release.Object, []string{"spec", "chart", "spec", "version"}, wanted.Version)
	} else if release.Digest != "" || text(release.Source.Unstructured, "spec", "ref", "semver") != "" {
		// Either would win over a tag.
		version = u.setField(version.what, wanted.Version, release.Version, release.Source, []string{"spec", "ref"}, map[string]string{"tag": wanted.Version})
	}

	var conflicts []conflict
	if wanted.URL != "" && wanted.URL != address {
		conflicts = append(conflicts, u.setField(name+"'s chart", wanted.URL, address, release.Source, []string{"spec", "url"}, sourceURL))
		if !strings.HasPrefix(release.URL, "oci://") {
			conflicts[0].update = nil
		}
	}
	if wanted.Version != "" && !versions.Equal(wanted.Version, release.Version) {
		conflicts = append(conflicts, version)
	}
	return conflicts
}

// gitInstance is the Flux that git defines, and the place to change it.
type gitInstance struct {
	manifests.InstanceSpec
	object *tree.Object
	// prefix leads from the object to the spec.
	prefix []string
}

func (g gitInstance) field(names ...string) []string { return slices.Concat(g.prefix, names) }

func (u *up) gitInstance() gitInstance {
	t := u.draft.Tree()
	// In both cases, what cannot be described is nothing that an option sets.
	if t.Instance == nil {
		spec, _ := gotk.Spec(u.draft.FS(), t)
		return gitInstance{InstanceSpec: spec, object: t.Root.Definition}
	}
	spec, _ := specOf(t.Instance.Unstructured)
	found := gitInstance{InstanceSpec: spec, object: t.Instance.Source, prefix: []string{"spec"}}
	if found.object.GetKind() == kindHelmRelease {
		found.prefix = []string{"spec", "values", "instance"}
	}
	if len(found.Components) == 0 {
		found.Components = manifests.DefaultComponents()
	}
	return found
}

func (u *up) instanceConflicts(ctx context.Context) ([]conflict, error) {
	inGit := u.gitInstance()
	conflicts, err := u.syncConflicts(ctx, inGit)
	if err != nil {
		return nil, err
	}
	fields, err := u.fieldConflicts(inGit)
	if err != nil {
		return nil, err
	}
	conflicts = append(conflicts, fields...)

	components := u.instance.Spec.Components
	if len(components) == 0 {
		components = union(inGit.Components, u.opts.Flux.ComponentsExtra)
	} else {
		// One that the tree cannot do without is no disagreement.
		needed := slices.DeleteFunc(componentsFor(u.draft.Tree()), func(name string) bool { return !slices.Contains(inGit.Components, name) })
		components = union(components, needed)
	}
	if !slices.Equal(slices.Sorted(slices.Values(components)), slices.Sorted(slices.Values(inGit.Components))) {
		conflicts = append(conflicts, u.setField("Flux's components", strings.Join(components, ","), strings.Join(inGit.Components, ","),
			inGit.object, inGit.field("components"), components))
	}
	for _, patch := range missingPatches(inGit.InstanceSpec, u.instance.Spec) {
		conflicts = append(conflicts, conflict{
			what: "Flux's patches", given: "include those of the values file", inGit: "one of them is missing", object: inGit.object,
			update: func() error { return u.draft.Append(inGit.object, inGit.field("kustomize", "patches"), patch) },
		})
	}

	if u.draft.Tree().Instance == nil && len(conflicts) > 0 {
		var errs []error
		for _, each := range conflicts {
			errs = append(errs, each.refusal().WithHint("leave the option out; or move from `flux bootstrap` to the operator, with --migrate --update"))
		}
		return nil, errors.Join(errs...)
	}
	return conflicts, nil
}

// instanceDefaults are what the API gives the fields that git leaves out.
var instanceDefaults = map[string]any{
	"cluster.type":                        "kubernetes",
	"cluster.domain":                      "cluster.local",
	"cluster.networkPolicy":               true,
	"cluster.multitenant":                 false,
	"cluster.tenantDefaultServiceAccount": "default",
	"sync.provider":                       "generic",
	"sync.interval":                       "1m",
	"wait":                                true,
	"migrateResources":                    true,
}

// fieldConflicts compares each plain field that the user set.
func (u *up) fieldConflicts(inGit gitInstance) ([]conflict, error) {
	wanted := u.instance.Spec
	// These have comparisons of their own.
	wanted.Components, wanted.Kustomize = nil, manifests.Kustomize{}
	wanted.Sync.Kind, wanted.Sync.URL, wanted.Sync.Ref, wanted.Sync.Path = "", "", "", ""
	if versions.Equal(wanted.Distribution.Version, inGit.Distribution.Version) {
		wanted.Distribution.Version = ""
	}
	if registry := wanted.Distribution.Registry; registry != "" && registry != inGit.Distribution.Registry && inGit.Distribution.Variant == "" {
		withMirrorVariant(&wanted)
	}

	given, err := leaves(wanted)
	if err != nil {
		return nil, err
	}
	present, err := leaves(inGit.InstanceSpec)
	if err != nil {
		return nil, err
	}
	var conflicts []conflict
	for _, name := range sortedKeys(given) {
		value, shown := given[name].value, ""
		if leaf, found := present[name]; found {
			if shown = fmt.Sprint(leaf.value); reflect.DeepEqual(value, leaf.value) {
				continue
			}
		} else if reflect.DeepEqual(value, instanceDefaults[name]) {
			continue
		}
		conflicts = append(conflicts, u.setField("Flux's "+name, fmt.Sprint(value), shown, inGit.object, inGit.field(given[name].path...), value))
	}
	return conflicts, nil
}

type leaf struct {
	path  []string
	value any
}

// leaves lists the fields that a spec sets, by dotted name.
func leaves(spec manifests.InstanceSpec) (map[string]leaf, error) {
	var node yaml.Node
	var fields map[string]any
	if err := node.Encode(spec); err != nil {
		return nil, err
	}
	if err := node.Decode(&fields); err != nil {
		return nil, err
	}
	found := map[string]leaf{}
	var walk func(at []string, value any)
	walk = func(at []string, value any) {
		nested, ok := value.(map[string]any)
		if !ok {
			found[strings.Join(at, ".")] = leaf{at, value}
		}
		for name, inner := range nested {
			walk(append(slices.Clone(at), name), inner)
		}
	}
	walk(nil, fields)
	return found, nil
}

// contentOf parses a patch. What does not parse stays text.
func contentOf(patch manifests.Patch) any {
	var parsed any
	if yaml.Unmarshal([]byte(patch.Patch), &parsed) != nil {
		return patch.Patch
	}
	return parsed
}

// missingPatches lists the patches of wanted that present lacks, by meaning.
func missingPatches(present, wanted manifests.InstanceSpec) []manifests.Patch {
	return slices.DeleteFunc(slices.Clone(wanted.Kustomize.Patches), func(patch manifests.Patch) bool {
		return slices.ContainsFunc(present.Kustomize.Patches, func(other manifests.Patch) bool {
			return reflect.DeepEqual(patch.Target, other.Target) && reflect.DeepEqual(contentOf(patch), contentOf(other))
		})
	})
}

// syncConflicts checks that the Flux in git reads this very repository, branch
// and path, and is able to.
func (u *up) syncConflicts(ctx context.Context, inGit gitInstance) ([]conflict, error) {
	sync := inGit.Sync
	if root := u.draft.Tree().Root; sync.URL == "" && syncsItself(u.draft.Tree()) {
		if address := text(root.Source.Unstructured, "spec", "url"); u.followsGit() && !sameRepository(u.url, address) {
			return []conflict{u.setField("the repository that Flux follows", u.url.String(), printableURL(address), root.Source, []string{"spec", "url"}, u.url.String())}, nil
		}
		return nil, nil
	}
	if sync.URL == "" {
		err := u.completeSync(ctx, &sync)
		return []conflict{u.setField("what Flux follows", u.url.String(), "", inGit.object, inGit.field("sync"), sync)}, err
	}
	if !u.followsGit() {
		u.say(report.Info, "git tells Flux to read an %s, so what it applies is not compared with the branch's head", sync.Kind)
		return nil, nil
	}

	var conflicts []conflict
	differ := func(what, given, present, field string, value any) {
		conflicts = append(conflicts, u.setField(what, given, present, inGit.object, inGit.field("sync", field), value))
	}
	followed := u.followedInGit(u.draft.Tree())
	if !sameRepository(u.url, followed.url) {
		differ("the repository that Flux follows", u.url.String(), printableURL(followed.url), "url", u.url.String())
	}
	if branch := u.repo.Branch(); cmp.Or(followed.branch, branch) != branch {
		differ("the branch that Flux follows", branch, followed.branch, "ref", "refs/heads/"+branch)
	}
	if cleanPath(sync.Path) != u.path {
		differ("the path that Flux follows", u.path, cleanPath(sync.Path), "path", syncPath(u.path))
	}

	source := u.draft.Tree().Root.Source.Unstructured
	provider, hasSecret := text(source, "spec", "provider"), text(source, "spec", "secretRef", "name") != ""
	if !hasSecret && cmp.Or(provider, "generic") == "generic" {
		var err error
		if hasSecret, err = u.needsSecret(ctx, u.syncURL(followed.url)); err != nil {
			return nil, err
		} else if hasSecret {
			differ("the Secret that Flux needs to read the repository", manifests.DefaultNamespace, "", "pullSecret", manifests.DefaultNamespace)
		}
	}
	if hasSecret && u.target.fluxAuth.App != nil && provider != providerGitHub {
		differ("the provider that a GitHub App needs", providerGitHub, provider, "provider", providerGitHub)
	}
	return conflicts, nil
}
