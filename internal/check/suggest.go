package check

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// suggestion says where the author may have meant a missing object to come from.
func suggestion(c *cluster, n *need) string {
	if n.target.kind == crd {
		return ""
	}
	files := unappliedFiles(c, n.target)
	if i := slices.IndexFunc(files, func(file string) bool { return tree.Within(path.Dir(n.at.File), file) }); i >= 0 {
		return "; " + files[i] + " has it, but is not applied"
	}
	if near, ok := nearest(c, n.target, n.at.id); ok {
		return "; did you mean " + near.String() + "?"
	}
	return ""
}

var (
	kindLine = regexp.MustCompile(`(?m)^kind:\s*(\w+)`)
	nameLine = regexp.MustCompile(`(?ms)^metadata:.*?[\s{]name:\s*["']?([\w.-]+)`)
)

func isYAML(name string) bool { return path.Ext(name) == ".yaml" || path.Ext(name) == ".yml" }

// unappliedFiles lists the files that seem to define the target, and give the
// tree no object. It goes by their text, since they may not parse.
func unappliedFiles(c *cluster, target id) []string {
	if c.unapplied == nil {
		c.unapplied = map[report.Ref][]string{}
		applied := map[string]bool{}
		for _, o := range c.tree.Objects() {
			applied[o.File] = true
		}
		for _, file := range c.tree.Files(func(name string) bool { return !applied[name] && isYAML(name) }) {
			for document := range strings.SplitSeq(string(c.tree.ReadFile(file)), "\n---") {
				if kind, name := kindLine.FindStringSubmatch(document), nameLine.FindStringSubmatch(document); kind != nil && name != nil {
					ref := report.Ref{Kind: strings.Clone(kind[1]), Name: strings.Clone(name[1])}
					c.unapplied[ref] = append(c.unapplied[ref], file)
				}
			}
		}
	}
	return c.unapplied[report.Ref{Kind: target.Kind, Name: target.name}]
}

// nearest finds the object that by probably meant to name in place of target.
func nearest(c *cluster, target, by id) (near id, ok bool) {
	best := 0
	consider := func(other id) {
		score := likeness(other.name, target.name)
		if other.namespace != target.namespace && other.name != target.name {
			return
		}
		if score > best && other.kind == target.kind && other != target && other != by && !other.vague() {
			near, best = other, score
		}
	}
	consider(sourceOf(c.tree.Root))
	for _, o := range c.byKind[target.kind] {
		consider(o.id)
	}
	return near, best > 0
}

// likeness is zero unless one name is the other with a slip, or with more at
// one end. Equal names score above all others.
func likeness(a, b string) int {
	if a == b {
		return 1 << 16
	}
	shorter := min(len(a), len(b))
	head, tail := 0, 0
	for head < shorter && a[head] == b[head] {
		head++
	}
	for head+tail < shorter && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	shared := head + tail
	if shared < 3 || shared < shorter && shared < max(len(a), len(b))-2 {
		return 0
	}
	return 400 * shared / (len(a) + len(b))
}
