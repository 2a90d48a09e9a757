package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// values are a release's, with valuesFrom merged in. They may hold secrets.
type values struct {
	merged nested.Fields
	// partial says that some of them cannot be read.
	partial bool
	words   map[string]bool
}

// get takes a path with dots.
func (v *values) get(name string) any { return v.merged.Get(strings.Split(name, ".")...) }

// flag reads a switch, and says whether that is the last word on it.
func (v *values) flag(name string, byDefault bool) (on, sure bool) {
	switch value := v.get(name).(type) {
	case nil:
		return byDefault, !v.partial
	case bool:
		return value, true
	default:
		return true, false
	}
}

// mention says whether name is a key or a string among the values.
func (v *values) mention(name string) bool {
	if v.words == nil {
		v.words = map[string]bool{}
		collectWords(v.words, v.merged)
	}
	return v.words[name]
}

// name says whether the values give an object of the target's kind its name,
// other than as one that exists already.
func (v *values) name(target id) (named bool) {
	word := map[kind]string{secret: "secret", configMap: "config", claim: "claim", serviceAccount: "account"}[target.kind]
	walk("", map[string]any(v.merged), func(key string, value any) {
		field := strings.ToLower(key)
		named = named || key == target.name ||
			value == any(target.name) && (key == "name" || strings.Contains(field, word)) && !strings.Contains(field, "existing")
	})
	return named
}

// chartUse is a custom kind that a chart renders.
type chartUse struct {
	product, apiVersion, kind string
	// when lists the values, off by default, that must all be on for that.
	when []string
	// unless lists the ways to leave it out, the usual one first.
	unless []switches
	// doubt, if set, says why the chart may not render it after all.
	doubt string
}

func certificateUnless(ways ...switches) []chartUse {
	return []chartUse{{product: "cert-manager", apiVersion: "cert-manager.io/v1", kind: "Certificate", unless: ways}}
}

func certificateWhen(when string, unless ...switches) chartUse {
	use := certificateUnless(unless...)[0]
	use.when = []string{when}
	return use
}

const monitoringGroup = "monitoring.coreos.com"

func monitoring(kind string, when ...string) chartUse {
	return chartUse{product: "the Prometheus operator", apiVersion: monitoringGroup + "/v1", kind: kind, when: when}
}

func serviceMonitor(when ...string) chartUse { return monitoring("ServiceMonitor", when...) }
func podMonitor(when ...string) chartUse     { return monitoring("PodMonitor", when...) }
func alertRules(when ...string) chartUse     { return monitoring("PrometheusRule", when...) }

// unlessOff adds a value, on by default, that the use needs too.
func (u chartUse) unlessOff(name string) chartUse {
	u.unless = append(u.unless, switches{name: false})
	return u
}

// switches are values, each set to the opposite of its default.
type switches map[string]bool

func (s switches) String() string {
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		settings = append(settings, fmt.Sprintf("%s to %t", name, s[name]))
	}
	return strings.Join(settings, " and ")
}

// renderedWith says whether the values leave the kind in, and whether that is certain.
func (u chartUse) renderedWith(v *values) (rendered, sure bool) {
	sure = true
	for _, name := range u.when {
		on, known := v.flag(name, false)
		if !on {
			return false, known
		}
		sure = sure && known
	}
	for _, way := range u.unless {
		taken, possible := true, true
		for name, wanted := range way {
			on, known := v.flag(name, !wanted)
			taken, possible = taken && known && on == wanted, possible && (!known || on == wanted)
		}
		if taken {
			return false, true
		}
		sure = sure && !possible
	}
	return true, sure
}

// uses are the custom kinds that a chart which was not rendered may need.
func (r *release) uses() []chartUse {
	if r.rendered || r.remote() {
		return nil
	}
	uses := slices.Concat(r.facts.uses, r.appMonitors())
	if !r.facts.has(monitoringGroup) && !r.facts.sparesMonitors && !slices.ContainsFunc(uses, func(u chartUse) bool { return strings.HasPrefix(u.apiVersion, monitoringGroup) }) {
		uses = append(uses, guessMonitors("", r.values.merged)...)
	}
	return uses
}

// guessMonitors goes by the names that most charts have for these values.
func guessMonitors(prefix string, values nested.Fields) (uses []chartUse) {
	kinds := map[string]string{"servicemonitor": "ServiceMonitor", "podmonitor": "PodMonitor", "prometheusrule": "PrometheusRule"}
	for _, key := range sets.Keys(values) {
		below := values.Map(key)
		if kind := kinds[strings.ToLower(key)]; kind != "" && below.Bool("enabled") {
			use := monitoring(kind, prefix+key+".enabled")
			use.doubt = "unless the chart leaves it out where the CRD is missing"
			uses = append(uses, use)
		} else if below.Get("enabled") != false {
			uses = append(uses, guessMonitors(prefix+key+".", below)...)
		}
	}
	return uses
}

// addUse makes a release need a kind that its chart renders.
func (f *crdFinder) addUse(r *release, use chartUse) {
	on, sure := use.renderedWith(&r.values)
	if !on {
		return
	}
	k := schema.FromAPIVersionAndKind(use.apiVersion, use.kind).GroupKind()
	claim, off := fmt.Sprintf("%s installs chart %s, which needs %s", r, r.chart, use.product), use.unless
	if len(use.when) > 0 {
		off = []switches{{use.when[len(use.when)-1]: false}}
	}
	if len(use.when) > 0 || k.Group == monitoringGroup {
		claim = fmt.Sprintf("%s has values that turn on a %s, and so needs the CRD for %s", r, use.kind, k)
	}
	n := f.needKind(k, r.object, claim)
	if n == nil {
		return
	}
	n.present = func() bool { return f.opts.Serves != nil && f.opts.Serves(use.apiVersion, use.kind) }
	if n.absence == "" {
		n.fix = fmt.Sprintf("install %s, or set %s in the values", use.product, off[0])
	}
	n.loopFix = fmt.Sprintf("install %s first, or set %s in the values", use.product, off[0])
	if !sure {
		n.doubt = "unless values that cannot be read turn it off"
	}
	n.doubt = cmp.Or(use.doubt, n.doubt)
	r.start.need(n)
}
