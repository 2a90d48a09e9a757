package check

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// A waiver is "RULE[,RULE] REASON", after this comment or in this annotation.
const (
	waiverComment    = "pilotlight:ignore"
	waiverAnnotation = "pilotlight.sh/ignore"
)

var waiverSyntax = regexp.MustCompile(`^\s*([a-z-]+(?:\s*,\s*[a-z-]+)*)[\s:]*(.*?)\s*$`)

// waive turns f into a note if its object, that object's Kustomization or its
// file has a waiver with a reason.
func waive(c *cluster, f *Finding, d draft) {
	var waivers []string
	if d.at != nil {
		waivers = waiversOn(c, d.at)
		if d.at.Owner != nil {
			waivers = slices.Concat(waivers, waiversOn(c, d.at.Owner.Definition))
		}
	}
	if d.at == nil || d.at.File != f.File {
		waivers = slices.Concat(waivers, waiversIn(c.tree.Comments(f.File)))
	}
	lacksReason := false
	for _, waiver := range waivers {
		parts := waiverSyntax.FindStringSubmatch(waiver)
		if parts == nil || !slices.Contains(strings.Fields(strings.ReplaceAll(parts[1], ",", " ")), f.Rule) {
			continue
		}
		if reason := parts[2]; reason != "" {
			f.Severity, f.Fix = note, ""
			f.Message += " (waived: " + reason + ")"
			return
		}
		lacksReason = true
	}
	if lacksReason {
		f.Message += " (its waiver does not count without a reason)"
	}
}

func waiversOn(c *cluster, o *tree.Object) []string {
	waivers, ok := c.waivers[o]
	if !ok {
		annotation := nested.Fields(o.Object).Text("metadata", "annotations", waiverAnnotation)
		waivers = append(waiversIn(o.Comments()), strings.Split(annotation, "\n")...)
		c.waivers[o] = waivers
	}
	return waivers
}

func waiversIn(comments []tree.Comment) []string {
	var waivers []string
	for _, comment := range comments {
		if waiver, ok := strings.CutPrefix(comment.Text, waiverComment); ok {
			waivers = append(waivers, waiver)
		}
	}
	return waivers
}
