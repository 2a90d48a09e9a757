package install

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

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
func fieldConflicts(wanted manifests.InstanceSpec, inGit Instance) ([]conflict.Conflict, error) {
	// These have comparisons of their own.
	wanted.Components, wanted.Kustomize = nil, manifests.Kustomize{}
	wanted.Sync.Kind, wanted.Sync.URL, wanted.Sync.Ref, wanted.Sync.Path = "", "", "", ""
	if versions.Equal(wanted.Distribution.Version, inGit.Distribution.Version) {
		wanted.Distribution.Version = ""
	}
	if registry := wanted.Distribution.Registry; registry != "" && registry != inGit.Distribution.Registry && inGit.Distribution.Variant == "" {
		setMirrorVariant(&wanted)
	}
	given, err := leaves(wanted)
	if err != nil {
		return nil, err
	}
	present, err := leaves(inGit.InstanceSpec)
	if err != nil {
		return nil, err
	}

	var conflicts []conflict.Conflict
	for _, name := range sets.Keys(given) {
		value, shown := given[name].value, ""
		if leaf, found := present[name]; found {
			if shown = fmt.Sprint(leaf.value); reflect.DeepEqual(value, leaf.value) {
				continue
			}
		} else if reflect.DeepEqual(value, instanceDefaults[name]) {
			continue
		}
		conflicts = append(conflicts, inGit.Conflict("Flux's "+name, fmt.Sprint(value), shown, value, given[name].path...))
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
		mapping, ok := value.(map[string]any)
		if !ok {
			found[strings.Join(at, ".")] = leaf{at, value}
		}
		for name, inner := range mapping {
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
	return sets.Where(wanted.Kustomize.Patches, func(patch manifests.Patch) bool {
		return !slices.ContainsFunc(present.Kustomize.Patches, func(other manifests.Patch) bool {
			return reflect.DeepEqual(patch.Target, other.Target) && reflect.DeepEqual(contentOf(patch), contentOf(other))
		})
	})
}
