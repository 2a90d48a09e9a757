package draft

import (
	"regexp"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// RefuseHidden refuses to define what a Kustomization that does not build seems
// to define already, going by a mention in its files: once it was mended, there
// would be two.
func (d *Draft) RefuseHidden(mention *regexp.Regexp) error {
	for _, broken := range d.before.Kustomizations {
		if broken.External || len(broken.Objects) > 0 || len(broken.Problems) == 0 {
			continue
		}
		for file, data := range tree.YAMLFiles(d.head, broken.Path) {
			if mention.Match(data) {
				problem := broken.Problems[0]
				return report.Errorf(report.Refused, "%s seems to define what pilotlight would add, but %s does not build", file, broken.Ref).
					WithDetails(problem.File + ": " + problem.Message).
					WithHint("mend that first; `pilotlight check` lists every fault")
			}
		}
	}
	return nil
}
