package rekey

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

func TestUnreadPart(t *testing.T) {
	const submodules = "recurseSubmodules: true"
	for name, c := range map[string]struct {
		source, listing, want string
		left                  []Leftover
	}{
		"all is in this repository":             {listing: "resources: [a.yaml]"},
		"a submodule that is listed":            {source: submodules, listing: "resources: [../vendor]", want: "may read vendor"},
		"a submodule that it does not read":     {source: submodules, listing: "resources: [a.yaml]"},
		"an include below a scanned folder":     {source: "include: [{repository: {name: x}, toPath: apps/more/x}]", want: "may read apps/more/x"},
		"an include that is listed":             {source: "include: [{repository: {name: x}}]", listing: "resources: [../x]", want: "may read x"},
		"a remote base":                         {listing: "resources: ['https://example.com/base']", want: "example.com/base"},
		"a build that fails":                    {listing: "resources: [missing.yaml]", want: "missing.yaml"},
		"a part that is not rendered":           {listing: "resources: ['${NAME}.yaml']"},
		"the same, beside a file that was left": {listing: "resources: ['${NAME}.yaml']", left: []Leftover{{File: "b.yaml"}}, want: "depends on a variable"},
	} {
		f := newFixture(t)
		f.write(".gitmodules", "[submodule \"vendor\"]\n\tpath = vendor\n")
		f.write("apps/a.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: a}}\n")
		if c.listing != "" {
			f.write("apps/kustomization.yaml", c.listing)
		}
		var source unstructured.Unstructured
		if err := yaml.Unmarshal([]byte("spec: {"+c.source+"}"), &source.Object); err != nil {
			t.Fatal(err)
		}
		rendered := tree.Render(f.files, tree.Options{Path: "apps"})
		if got := UnreadPart(rendered.Root, rendered.ForeignFolders(&source), c.left); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
