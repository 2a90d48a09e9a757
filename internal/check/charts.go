package check

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// chartFacts is what a chart is known to do. A chart that is listed creates no
// CRD or namespace beyond these facts, and none of Flux's objects.
type chartFacts struct {
	// groups are the API groups whose CRDs it brings. One that starts with a
	// dot stands for all that end so.
	groups string
	// formerGroups are more of them, each with the first version that lacks it.
	formerGroups map[string]string
	// crdsWhen, if set, lists the values of which one must be true for that.
	// With crdsOptIn, none is by default.
	crdsWhen  []string
	crdsOptIn bool
	// crdFolder says that they lie in crds/, which a release can skip.
	crdFolder bool
	// registers says that its program creates them, and not the chart.
	registers bool
	// namespaces are those that it creates besides its own.
	namespaces string
	// uses are the custom kinds that it renders.
	uses []chartUse
	// sparesMonitors says that it renders no monitor where the CRD is missing.
	sparesMonitors bool
	// secretValue is the value that names a Secret which its pods read, and
	// secretDefault that value's default.
	secretValue, secretDefault string
	// copiesSecrets marks a chart that copies Secrets between namespaces.
	copiesSecrets bool
}

// at gives the facts of the chart that a version or a range selects.
func (f chartFacts) at(version string) chartFacts {
	for group, droppedIn := range f.formerGroups {
		if !reaches(version, droppedIn) {
			f.groups += " " + group
		}
	}
	return f
}

var versionInRange = regexp.MustCompile(`\d+(\.\d+){0,2}`)

// reaches says that a version or a range admits the release or a later one. Of
// a range, Helm takes the newest.
func reaches(version, release string) bool {
	first := semver.MustParse(release)
	if exact, err := semver.StrictNewVersion(version); err == nil {
		return !exact.LessThan(first)
	}
	admits, err := semver.NewConstraint(version)
	if err != nil {
		return false
	}
	candidates := []semver.Version{*first}
	for _, bound := range versionInRange.FindAllString(version, -1) {
		if named, err := semver.NewVersion(bound); err == nil {
			candidates = append(candidates, *named, named.IncPatch(), named.IncMinor(), named.IncMajor())
		}
	}
	return slices.ContainsFunc(candidates, func(v semver.Version) bool { return !v.LessThan(first) && admits.Check(&v) })
}

// has says whether the chart's CRDs cover the group.
func (f chartFacts) has(group string) bool {
	return slices.ContainsFunc(strings.Fields(f.groups), func(own string) bool {
		return own == group || own[0] == '.' && strings.HasSuffix(group, own)
	})
}

// isFamiliar says that it is known which charts bring the group.
func isFamiliar(group string) bool {
	for _, facts := range charts {
		if facts.has(group) {
			return true
		}
	}
	return false
}

// chartHint names the charts that bring a group, as the end of a fix.
func chartHint(group string) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(charts)) {
		if facts := charts[name]; facts.has(group) && facts.crdsOptIn {
			names = append(names, name+" with "+facts.crdsWhen[0]+": true")
		} else if facts.has(group) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return ", such as chart " + strings.Join(names, " or ")
}
