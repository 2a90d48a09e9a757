package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// appTemplate is the chart that most homelab applications are written in. Its
// values spell out the pods, so they can be judged without the chart.
const appTemplate = "app-template"

// spellsOutPods is false before version 3, which has other values and defaults.
func (r *release) spellsOutPods() bool {
	return r.chart == appTemplate && !r.rendered && !r.local && !r.Encrypted && reaches(r.version(), "3.0.0")
}

// enabledIn names the entries of a mapping that are not turned off.
func enabledIn(entries nested.Fields) []string {
	return slices.DeleteFunc(sets.Keys(entries), func(name string) bool {
		enabled := entries.Get(name, "enabled")
		return entries.Map(name) == nil || enabled != nil && enabled != true
	})
}

func (r *release) appMonitors() []chartUse {
	names := enabledIn(r.spec().Map("values", "serviceMonitor"))
	if !r.spellsOutPods() || len(names) == 0 {
		return nil
	}
	return []chartUse{serviceMonitor().unlessOff("serviceMonitor." + names[0] + ".enabled")}
}

// appUses are what the pods of such a release cannot start without.
func appUses(c *cluster, r *release) (uses []use) {
	// Values from a Secret are not to be quoted.
	values := r.spec().Map("values")
	add := func(k kind, name, entry string, lasting bool) {
		if name == "" || strings.Contains(name, "{{") || r.appMayCreate(id{k, r.target, name}) {
			return
		}
		u := use{by: r.object, step: podsOf(c, r), target: id{k, r.target, name}, verb: "runs pods that read", pod: true, entry: entry}
		if !lasting {
			u.step, u.doubt = c.aside(r.object), "its jobs fail when they are due"
		} else if !r.known {
			u.doubt = "unless the chart creates it"
		}
		uses = append(uses, u)
	}

	anyLasting := false
	for _, name := range enabledIn(values.Map("controllers")) {
		controller := values.Map("controllers", name)
		if fmt.Sprint(controller.Get("replicas")) == "0" {
			continue
		}
		lasting := controller.Text("type") != "cronjob"
		anyLasting = anyLasting || lasting
		for _, containers := range []nested.Fields{controller.Map("initContainers"), controller.Map("containers")} {
			for _, name := range enabledIn(containers) {
				walk("", map[string]any(containers.Map(name)), func(key string, value any) {
					ref, _ := value.(map[string]any)
					if k, isRef := envSources[key]; isRef && ref["optional"] != true {
						add(k, nested.Text(ref, "name"), nested.Text(ref, "key"), lasting)
					}
				})
			}
		}
	}
	for _, name := range enabledIn(values.Map("persistence")) {
		volume := values.Map("persistence", name)
		if k, isRef := envSources[volume.Text("type")+"Ref"]; isRef && anyLasting {
			add(k, volume.Text("name"), "", true)
		} else if anyLasting {
			add(claim, volume.Text("existingClaim"), "", true)
		}
	}
	return uses
}

var envSources = map[string]kind{"secretKeyRef": secret, "secretRef": secret, "configMapKeyRef": configMap, "configMapRef": configMap}

// appMayCreate says that the values define such an object, which may get that name.
func (r *release) appMayCreate(target id) bool {
	if target.kind == serviceAccount {
		return r.isNamedIn(target.name) || r.values.mention(target.name)
	}
	entries := r.values.merged.Map(map[kind]string{secret: "secrets", configMap: "configMaps", claim: "persistence"}[target.kind])
	if target.kind == configMap && r.values.get("configMapsFromFolder") != nil {
		return true
	}
	return r.values.partial && r.isNamedIn(target.name) || slices.ContainsFunc(sets.Keys(entries), func(name string) bool {
		entry := entries.Map(name)
		defines := target.kind != claim || entry.Get("existingClaim") == nil && entry.Get("size") != nil
		return defines && (r.isNamedIn(target.name) || entry.Text("forceRename") == target.name || entry.Text("nameOverride") == target.name)
	})
}
