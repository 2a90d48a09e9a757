package check_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestBadInputHidesNothingElse(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"broken YAML":        {files{"a/a.yaml": "kind: [unclosed"}, "error build-failed: a/a.yaml"},
		"a binary file":      {files{"a/a.yaml": "\x7fELF\x00\x01\xff\xfe"}, "error build-failed: a/a.yaml"},
		"a title line":       {files{"a/a.yaml": "My settings\n" + settings}, "error build-failed: a/a.yaml"},
		"a path out":         {files{"a/kustomization.yaml": "resources: [../../../etc/passwd]"}, "error: a/kustomization.yaml"},
		"a folder in itself": {files{"a/kustomization.yaml": "resources: [../a]"}, "error build-failed: a/kustomization.yaml"},
		"an alias bomb":      {files{"a/a.yaml": settings + bomb}, "warning too-large: a/a.yaml"},
		"deep nesting":       {files{"a/a.yaml": settings + "data: " + strings.Repeat("[", 5000) + strings.Repeat("]", 5000)}, ": a/a.yaml"},
		"a file of 17 MiB":   {files{"a/a.yaml": strings.Repeat("#", 17<<20)}, "warning too-large: larger than 16 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			repository := installed().with(c.files).with(files{top: syncOf("a") + syncOf("b"), "b/b.yaml": oldSource})
			findings := check.Run(repository.render(false), check.Options{})
			head, words, _ := strings.Cut(c.want, ": ")
			own := slices.IndexFunc(findings, func(f check.Finding) bool {
				return strings.HasPrefix(string(f.Severity)+" "+f.Rule, head) && strings.Contains(f.File+f.Message, words)
			})
			if own < 0 {
				t.Fatalf("no %q among %v", c.want, findings)
			}
			expect(t, slices.Delete(findings, own, own+1), "error removed-api: b/b.yaml")
		})
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	clean := syncOf("a", "dependsOn: [{name: b}]") + inMedia + "# pilotlight:ignore missing-namespace by hand\n"
	run := func(content string) []check.Finding {
		return check.Run(installed().with(files{top: content, "a/a.yaml": settings}).render(false), check.Options{})
	}
	want := run(clean)
	expect(t, want, "error missing-dependency: top.yaml:9", "note missing-namespace: (waived: by hand)")
	for _, saved := range []string{strings.ReplaceAll(clean, "\n", "\r\n"), "\uFEFF" + clean, strings.TrimSpace(clean), clean + "\n\n---\n"} {
		if got := run(saved); !slices.Equal(got, want) {
			t.Errorf("%q gives %v, want %v", saved, got, want)
		}
	}
}

// A naive player of the cold start agrees on whether a random tree comes up.
func TestSimulationAgainstNaivePlayer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	outcomes := map[bool]int{}
	for range 150 {
		type unit struct {
			parent, dependency, uses int // indexes; -1 for none
			wait                     bool
		}
		units := make([]unit, 2+random.IntN(5))
		sometimes := func() int { return max(random.IntN(3*len(units))-2*len(units), -1) }
		repository := installed()
		for i := range units {
			u := unit{random.IntN(i+1) - 1, sometimes(), sometimes(), random.IntN(2) == 0}
			units[i] = u
			name, spec, file := fmt.Sprint("k", i), []string{fmt.Sprint("wait: ", u.wait)}, top
			if u.dependency >= 0 {
				spec = append(spec, fmt.Sprintf("dependsOn: [{name: k%d}]", u.dependency))
			}
			if u.parent >= 0 {
				file = fmt.Sprintf("k%d/all.yaml", u.parent)
			}
			repository[file] += syncOf(name, spec...)
			repository[name+"/all.yaml"] = objectOf("v1 Namespace " + name)
			if u.uses >= 0 {
				repository[name+"/all.yaml"] += objectOf(fmt.Sprintf("v1 ConfigMap k%d/%s", u.uses, name))
			}
		}

		started, applied, ready := map[int]bool{-1: true}, map[int]bool{-1: true}, map[int]bool{-1: true}
		comesUp := false
		for range 4 * len(units) {
			comesUp = true
			for i, u := range units {
				started[i] = applied[u.parent] && ready[u.dependency]
				applied[i] = started[i] && started[u.uses]
				ready[i] = applied[i]
				for child := range units {
					ready[i] = ready[i] && (!u.wait || units[child].parent != i || ready[child])
				}
				comesUp = comesUp && ready[i]
			}
		}
		outcomes[comesUp]++
		findings := check.Run(repository.render(false), check.Options{})
		if fails := len(findings) > 0 && findings[0].Severity == report.SeverityError; fails == comesUp {
			t.Fatalf("%+v: comes up: %t, but the findings are %v", units, comesUp, findings)
		}
	}
	if outcomes[true] < 20 || outcomes[false] < 20 {
		t.Errorf("the sample is lopsided: %v", outcomes)
	}
}

// Whatever type a field has, the rules come to an end.
func TestMistypedFields(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	strays := []any{nil, "", "${X}", int64(1), true, []any{nil, "x"}, map[string]any{}, []any{map[string]any{}}}
	var spoil func(value any) any
	spoil = func(value any) any {
		if random.IntN(12) == 0 {
			return strays[random.IntN(len(strays))]
		}
		switch value := value.(type) {
		case map[string]any:
			spoilt := map[string]any{}
			for _, key := range slices.Sorted(maps.Keys(value)) {
				spoilt[key] = spoil(value[key])
			}
			return spoilt
		case []any:
			return append([]any{spoil(nil)}, value...)
		}
		return value
	}
	for _, twin := range allTwins() {
		repository := installed().with(twin.Files)
		for _, name := range slices.Sorted(maps.Keys(repository)) {
			var documents []string
			for document := range strings.SplitSeq(repository[name], "---\n") {
				var object map[string]any
				if yaml.Unmarshal([]byte(document), &object) == nil && object["spec"] != nil {
					object["spec"] = spoil(object["spec"])
					document = string(must(yaml.Marshal(object)))
				}
				documents = append(documents, document)
			}
			repository[name] = strings.Join(documents, "---\n")
		}
		assertSound(t, repository.render(true))
	}
}

func FuzzRun(f *testing.F) {
	for _, seed := range []string{certManager + issuer, syncOf("a", "dependsOn: [{name: a}]", "wait: true"), reader("{name: none}"), elsewhere + inMedia} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, root, child string) {
		assertSound(t, files{top: root, "a/a.yaml": child}.render(false))
	})
}

func assertSound(t *testing.T, rendered *tree.Tree) {
	t.Helper()
	findings := check.Run(rendered, check.Options{})
	for _, f := range findings {
		if f.Rule == "" || f.Message == "" || f.Severity == report.SeverityError && f.Fix == "" {
			t.Errorf("a finding lacks a part: %+v", f)
		}
	}
	if !strings.HasPrefix(check.Graph(rendered, findings), "flowchart") {
		t.Error("there is no graph")
	}
}
