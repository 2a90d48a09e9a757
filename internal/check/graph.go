package check

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Graph draws the start-up order as a Mermaid flowchart. A dotted arrow leads
// from a Kustomization to what it applies, and a solid one from a dependency to
// what waits for it. The subjects of errors are outlined in red.
func Graph(t *tree.Tree, findings []Finding) string {
	var nodes, edges strings.Builder
	ids := map[report.Ref]string{}
	node := func(ref report.Ref) string {
		if ids[ref] == "" {
			ids[ref] = fmt.Sprintf("n%d", len(ids))
			shape := "  %s[\"%s\"]\n"
			if ref.Kind == helmRelease.Kind {
				shape = "  %s([\"%s\"])\n"
			}
			fmt.Fprintf(&nodes, shape, ids[ref], mermaidText(withoutCiphertext(ref.Namespace+"/"+ref.Name)))
		}
		return ids[ref]
	}
	draw := func(o *tree.Object, parent *tree.Kustomization) {
		ref := report.Ref{Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
		self := node(ref)
		if parent != nil {
			fmt.Fprintf(&edges, "  %s -.-> %s\n", node(parent.Ref), self)
		}
		for _, dependency := range nested.Fields(o.Object).Maps("spec", "dependsOn") {
			first := report.Ref{Kind: ref.Kind, Namespace: cmp.Or(dependency.Text("namespace"), ref.Namespace), Name: dependency.Text("name")}
			fmt.Fprintf(&edges, "  %s --> %s\n", node(first), self)
		}
	}
	for _, k := range t.Kustomizations {
		draw(k.Definition, k.Parent)
		for _, o := range k.Objects {
			if o.GroupVersionKind().GroupKind() == helmRelease {
				draw(o, k)
			}
		}
	}
	for _, f := range findings {
		if f.Severity == failure && ids[f.Subject] != "" {
			fmt.Fprintf(&edges, "  style %s stroke:red,stroke-width:3px\n", ids[f.Subject])
			delete(ids, f.Subject)
		}
	}
	return "flowchart LR\n" + nodes.String() + edges.String()
}

// mermaidText writes all but the characters of a valid name as entities.
func mermaidText(text string) string {
	var out strings.Builder
	for _, r := range text {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("-./_", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return out.String()
}
