package check

import (
	"regexp"
	"slices"
	"strings"
)

// groupProviders are the releases and the programs that bring an API group.
type groupProviders struct {
	// known are known to bring it, and likely are named after it.
	known, likely []*step
	// crdCharts hold CRDs that may be these. possible may bring them as well,
	// unless something else in git does.
	crdCharts, possible []*step
	// withheld are the releases that would bring it, but for their settings.
	withheld []*release
	// operator says that a program of its name has the right to create CRDs.
	operator bool
	// first says that a chart that may bring it goes in before Flux.
	first bool
}

// helperChart matches the charts that are named after a product which they only serve.
var helperChart = regexp.MustCompile(`exporter|webhook|adapter|issuer|dashboard`)

func (f *crdFinder) providers(group string) groupProviders {
	found, ok := f.byGroup[group]
	if ok {
		return found
	}
	target, familiar := id{kind: crd, name: group}, isFamiliar(group)
	var relatives []*step
	for _, r := range f.releases {
		ofCRDs := strings.Contains(r.chart, "crd")
		switch {
		case r.remote():
		case r.facts.has(group) && r.crdSwitch() != "":
			found.withheld = append(found.withheld, r)
		case r.facts.has(group):
			found.known, found.first = append(found.known, r.start), found.first || r.first
		case r.known, familiar && helperChart.MatchString(r.chart):
		case resembles(r.chart, group) && (ofCRDs || !familiar):
			found.likely, found.first = append(found.likely, r.start), found.first || r.first
		case resembles(r.chart, group):
			relatives, found.first = append(relatives, r.start), found.first || r.first
		case r.local, ofCRDs && r.clue().allows(target, true):
			found.crdCharts, found.first = append(found.crdCharts, r.start), found.first || r.first
		case r.clue().allows(target, false), r.bundles(group):
			found.possible, found.first = append(found.possible, r.start), found.first || r.first
		}
	}
	for _, o := range f.installers {
		// An administrator's account is for a person as often as for a program.
		named := clueOf(o.id.name).names(target)
		if named || !familiar && o.body().Get("rules") != nil {
			found.possible, found.operator = append(found.possible, o.created), found.operator || named
		}
	}
	found.possible = f.anyOf(found.possible)
	// Where the usual chart is absent, a fork or a former name of it does its job.
	if len(relatives) > 0 && len(found.known)+len(found.withheld) == 0 {
		found.likely, found.crdCharts = append(found.likely, relatives...), append(found.crdCharts, found.possible...)
	}
	f.byGroup[group] = found
	return found
}

// bundles says that the values configure a subchart which brings the group.
func (r *release) bundles(group string) bool {
	for key := range r.values.merged {
		if (charts[key].has(group) || resembles(key, group)) && r.values.merged.Get(key, "enabled") != false && key != "monitoring" {
			return true
		}
	}
	return r.values.mention(crd.Kind)
}

// resembles says that a chart is named after an API group, as most are.
func resembles(chart, group string) bool {
	name := strings.Join(slices.DeleteFunc(strings.Split(chart, "-"), func(word string) bool { return slices.Contains(commonWords, word) }), "")
	return len(name) >= 3 && slices.ContainsFunc(strings.Split(group, "."), func(label string) bool {
		bare := strings.ReplaceAll(label, "-", "")
		return !slices.Contains(commonWords, label) && (bare == name ||
			len(name) > 3 && strings.Contains(bare, name) || len(bare) > 3 && strings.Contains(name, bare))
	})
}
