package yamledit_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/saved"
	"github.com/pilotlight-sh/pilotlight/internal/repo/yamledit"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

type (
	edit   func([]byte) ([]byte, error)
	object = map[string]any
	list   = []any
)

var first yamledit.Selector

func split(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '.' })
}

func set(path string, value any) edit { return setIn(first, path, value) }

func setIn(doc yamledit.Selector, path string, value any) edit {
	return func(data []byte) ([]byte, error) { return yamledit.Set(data, doc, split(path), value) }
}

func del(path string) edit {
	return func(data []byte) ([]byte, error) { return yamledit.Delete(data, first, split(path)) }
}

func add(path string, item any) edit {
	return func(data []byte) ([]byte, error) { return yamledit.Append(data, first, split(path), item) }
}

func insert(path string, index int, item any) edit {
	return func(data []byte) ([]byte, error) { return yamledit.Insert(data, first, split(path), index, item) }
}

func drop(path, item string) edit {
	return func(data []byte) ([]byte, error) {
		return yamledit.RemoveItem(data, first, split(path), func(each any) bool { return each == item })
	}
}

var edits = []struct {
	name, before string
	edit         edit
	after        string
}{
	{"line comment stays", "a:   1.2.3  # renovate: x\nb: 2\n", set("a", "1.3.0"), "a:   1.3.0  # renovate: x\nb: 2\n"},
	{"double quotes stay", "a: \"x \\\" y\" # c\n", set("a", "z"), "a: \"z\" # c\n"},
	{"single quotes stay", "a: 'it''s' # c\n", set("a", "z's"), "a: 'z''s' # c\n"},
	{"no change", "a:   0x10\nb: [ 'x' ]\n", set("", object{"a": 16, "b": list{"x"}}), "a:   0x10\nb: [ 'x' ]\n"},
	{"text stays text", "a: 1\n", set("b", list{"1.10", "yes", "null", "a: b", "", "#x", "0o7", "<<", "2024-01-01"}),
		"a: 1\nb:\n  - \"1.10\"\n  - \"yes\"\n  - \"null\"\n  - \"a: b\"\n  - \"\"\n  - \"#x\"\n  - \"0o7\"\n  - \"<<\"\n  - \"2024-01-01\"\n"},
	{"number becomes text", "a: 2\n", set("a", "2"), "a: \"2\"\n"},
	{"wide characters", "é日: {ü: x, b: y} # ✓\n", set("é日.b", "z"), "é日: {ü: x, b: z} # ✓\n"},
	{"empty value", "a: # c\nb: 1\n", set("a", "x"), "a: x # c\nb: 1\n"},
	{"value on the next line", "a:\n  # c\n  x\nb: 1\n", set("a", "z"), "a:\n  # c\n  z\nb: 1\n"},
	{"folded plain text", "a: one\n  two # c\nb: 1\n", set("a", "z"), "a: z # c\nb: 1\n"},
	{"tag and unused anchor", "a: &x !!str 1 # c\n", set("a", 2), "a: 2 # c\n"},
	{"text block", "a: x # c\nb: 1\n", set("a", "p\n\n  q\n"), "a: | # c\n  p\n\n    q\nb: 1\n"},
	{"text block replaced", "a: >- # c\n  p\n  # q\n\nb: 1\n", set("a", "x"), "a: x # c\n\nb: 1\n"},
	{"text block would take in a comment", "a: x\n    # c\nb: 1\n", set("a", "p\nq"), "a: \"p\\nq\"\n    # c\nb: 1\n"},
	{"text that starts with a tab", "a: x\n", set("a", "\tp\nq"), "a: \"\\tp\\nq\"\n"},
	{"after a block that keeps blank lines", "a: |+\n  x\n\n", set("b", 1), "a: |+\n  x\n\nb: 1\n"},
	{"parents, in the file's indentation", "a:\n    b: 1\n\n# c\nz: 1\n", set("a.c.d", 2), "a:\n    b: 1\n    c:\n        d: 2\n\n# c\nz: 1\n"},
	{"null parent", "a: ~ # c\n", set("a.b", 1), "a: # c\n  b: 1\n"},
	{"empty map", "a: {}\n", set("a.b", 1), "a:\n  b: 1\n"},
	{"flow map", "a: { b: 1 }\n", set("a.c", "x,y"), "a: { b: 1, c: \"x,y\" }\n"},
	{"in a list item", "a:\n- b: 1\n- b: 2\n", set("a.0.c", list{3}), "a:\n- b: 1\n  c:\n  - 3\n- b: 2\n"},
	{"map becomes scalar", "a: # c\n  b: 1\nz: 1\n", set("a", 1), "a: 1 # c\nz: 1\n"},
	{"map entries keep comments", "a:\n  # B\n  b: 1 # one\n  c: 2\n", set("a", object{"b": 5, "d": 3}), "a:\n  # B\n  b: 5 # one\n  d: 3\n"},
	{"list items keep comments", "a:\n  - p # P\n  - q # Q\n  # R\n  - r\n", set("a", list{"o", "p", "r", "s"}), "a:\n  - o\n  - p # P\n  # R\n  - r\n  - s\n"},
	{"comments follow moved items", "a:\n  # P\n  - p # pp\n  - q # qq\n", set("a", list{"q", "p"}), "a:\n  - q # qq\n  # P\n  - p # pp\n"},
	{"changed item keeps comments", "a:\n  - tag: v1 # c\n", set("a", list{object{"tag": "v2"}}), "a:\n  - tag: v2 # c\n"},
	{"alias replaced", "a: &x 1\nb: *x\n", set("b", 2), "a: &x 1\nb: 2\n"},
	{"merged key overridden", "a: &x {k: 1}\nb:\n  <<: *x\n", set("b.k", 2), "a: &x {k: 1}\nb:\n  <<: *x\n  k: 2\n"},
	{"merged key as it is", "a: &x {k: 1}\nb: {<<: *x}\n", set("b.k", 1), "a: &x {k: 1}\nb: {<<: *x}\n"},
	{"re-encoded where no splice works", "z:   1 # c\nb: [x,   {k}]\n", set("b.1.k", 2), "z:   1 # c\nb: [x,   {k: 2}]\n"},
	{"odd flow style", "z:   1 # c\na: [k: 1,   x]\n", set("a.0.j", 2), "z:   1 # c\na: [{k: 1, j: 2},   x]\n"},
	{"document by name", "kind: A\n---\n# c\nkind: B\nmetadata: {name: x}\n...\n---\nkind: B\n",
		setIn(yamledit.Selector{Kind: "B", Name: "x", Namespace: "any"}, "v", 1), "kind: A\n---\n# c\nkind: B\nmetadata: {name: x}\nv: 1\n...\n---\nkind: B\n"},
	{"stated namespace wins", "metadata: {}\n---\nmetadata: {namespace: a}\n---\nmetadata: {namespace: b}\n",
		setIn(yamledit.Selector{Namespace: "b"}, "v", 1), "metadata: {}\n---\nmetadata: {namespace: a}\n---\nmetadata: {namespace: b}\nv: 1\n"},
	{"empty document passed over", "---\n# title\n---\na: 1\n", set("a", 2), "---\n# title\n---\na: 2\n"},

	{"append", "a:\n- 'x' # c\n\n# z\nz: 1\n", add("a", "w"), "a:\n- 'x' # c\n- 'w'\n\n# z\nz: 1\n"},
	{"append below an item's own comments", "a:\n  - b: 1\n    # c: 2\n", add("a", object{"b": 2, "c": 3}), "a:\n  - b: 1\n    # c: 2\n  - b: 2\n    c: 3\n"},
	{"append to []", "a: [] # c\n", add("a", "x"), "a: # c\n  - x\n"},
	{"append to brackets around a comment", "a: [\n  # p\n  ]\n", add("a", "x"), "a: [x\n  # p\n  ]\n"},
	{"append to null", "a:\nz: 1\n", add("a", "x"), "a:\n  - x\nz: 1\n"},
	{"append to nothing", "z: 1\n", add("a.b", "x"), "z: 1\na:\n  b:\n    - x\n"},
	{"append in flow", "a: [p,q] # c\n", add("a", object{"k": "v"}), "a: [p,q, {k: v}] # c\n"},
	{"append in tall flow", "a: [\n  p # c\n  ]\n", add("a", "q"), "a: [\n  p, # c\n  q\n  ]\n"},
	{"append after a trailing comma", "a: [\n  p, # c\n  ]\n", add("a", "q"), "a: [\n  p, # c\n  q,\n  ]\n"},
	{"insert above comments", "a:\n  # P\n  - p\n", insert("a", 0, "o"), "a:\n  - o\n  # P\n  - p\n"},
	{"insert between", "a:\n  - p\n  # Q\n  - q\n", insert("a", 1, "o"), "a:\n  - p\n  - o\n  # Q\n  - q\n"},
	{"insert in a nested list", "- - p\n", insert("0", 0, "o"), "- - o\n  - p\n"},
	{"insert in flow", "a: [p]\n", insert("a", 0, "o"), "a: [o, p]\n"},

	{"delete", "# A\na: # c\n  b: 1\n\nz: 1\n", del("a"), "# A\n\nz: 1\n"},
	{"delete the last key", "a: # c\n  b: 1\nz: 1\n", del("a.b"), "a: {} # c\nz: 1\n"},
	{"delete beside a dash", "- a: 1\n  b: 2\n", del("0.a"), "- b: 2\n"},
	{"delete what is not there", "a: 1\n", del("b.c"), "a: 1\n"},
	{"delete below a text block", "a: |\n  x\nb: 1\n  # c\n  # d\nz: 1\n", del("b"), "a: |\n  x\n# c\n  # d\nz: 1\n"},
	{"remove all that match", "a:\n  - x\n  - p # c\n  - x\n", drop("a", "x"), "a:\n  - p # c\n"},
	{"remove the last item", "a:\n- x\nz: 1\n", drop("a", "x"), "a: []\nz: 1\n"},
	{"remove in flow", "a: [x, p, x] # c\n", drop("a", "x"), "a: [p] # c\n"},
	{"remove in a nested list", "a:\n  b: [q, p]\n", drop("a.b", "q"), "a:\n  b: [p]\n"},
	{"remove in tall flow", "a: [\n  p, # c\n  x # d\n  ]\n", drop("a", "x"), "a: [\n  p # c\n  ]\n"},
}

func TestEdits(t *testing.T) {
	savedAs := map[string]func(string) string{
		"LF":       func(s string) string { return s },
		"CRLF+BOM": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
	}
	for _, tt := range edits {
		for form, save := range savedAs {
			got, err := tt.edit([]byte(save(tt.before)))
			if want := save(tt.after); err != nil || string(got) != want {
				t.Errorf("%s, %s:\n got %q, %v\nwant %q", tt.name, form, got, err, want)
			}
		}
	}
}

func TestEndOfFile(t *testing.T) {
	for _, tt := range []struct {
		before string
		edit   edit
		after  string
	}{
		{"", add("a", 1), "a:\n  - 1\n"},
		{"# c\n", set("a", 1), "# c\na: 1\n"},
		{"# c", set("a", 1), "# c\na: 1"},
		{"---\n# c\n", set("a", 1), "---\n# c\na: 1\n"},
		{"{}\n", set("a", 1), "a: 1\n"},
		{"a: 1", set("b", 2), "a: 1\nb: 2"},
		{"a: 1\nb: 2", del("b"), "a: 1"},
		{"a: 1", set("a", "p\nq\n"), "a: |\n  p\n  q\n"},
		{"a: |\n  p", set("b", 2), "a: |-\n  p\nb: 2"},
		{"a: |\n  p\nb: 2", del("b"), "a: |\n  p\n"},
	} {
		if got, err := tt.edit([]byte(tt.before)); err != nil || string(got) != tt.after {
			t.Errorf("%q:\n got %q, %v\nwant %q", tt.before, got, err, tt.after)
		}
	}
}

func TestRefusals(t *testing.T) {
	const shared = "a: &x\n  k: [hunter2]\nb: *x\nc:\n  <<: *x\n"
	for _, tt := range []struct {
		before string
		edit   edit
		code   report.Code
		want   string
	}{
		{shared, set("b.k", 1), report.Refused, "cannot edit b.k: it shares its value"},
		{shared, add("a.k", 1), report.Refused, "anchor or alias"},
		{shared, add("c.k", 1), report.Refused, "anchor or alias"},
		{shared, set("c.k.0", 1), report.Refused, "anchor or alias"},
		{shared, set("c", object{"j": 1}), report.Refused, "anchor or alias"},
		{shared, del("c.k"), report.Refused, "anchor or alias"},
		{shared, del("a"), report.Refused, "anchor or alias"},
		{"a: hunter2\n", set("a.b", 1), report.Refused, "a is not a map"},
		{"a: hunter2\n", set("\x88", 1), report.Refused, "is not text"},
		{"a: hunter2\n", add("a", 1), report.Refused, "a is not a list"},
		{"a: [hunter2]\n", set("a.1", 1), report.Refused, `has no item "1"`},
		{"a: [hunter2]\n", insert("a", 2, 1), report.Failed, "index 2"},
		{"a: 1\nb: hunter2: x\n", set("a", 2), report.Usage, "not valid YAML (line 2)"},
		{"hunter2: 1\nhunter2: 2\n", set("a", 2), report.Usage, "not valid YAML (line 2)"},
		{"a: *hunter2\n", set("a", 2), report.Usage, "not valid YAML"},
		{"a: &x [*x]\n", set("b", 2), report.Usage, "not valid YAML"},
		{strings.Repeat("[", 20000), set("b", 2), report.Usage, "not valid YAML"},
		{"a: caf\xe9\n", set("a", 2), report.Usage, "not UTF-8"},
		{saved.PowerShell("a: 1\n---\nb: 1\n"), set("a", 2), report.Usage, "not UTF-8"},
	} {
		got, err := tt.edit([]byte(tt.before))
		if got != nil || report.CodeOf(err) != tt.code || !strings.Contains(err.Error(), tt.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %q, %v; want exit %d with %q", tt.before, got, err, tt.code, tt.want)
		}
	}
}

func TestNoDocument(t *testing.T) {
	for _, data := range []string{"", "kind: B\n", "kind: A\nmetadata: {namespace: other}\n"} {
		_, err := setIn(yamledit.Selector{Kind: "A", Namespace: "apps"}, "v", 1)([]byte(data))
		if !errors.Is(err, yamledit.ErrNoDocument) {
			t.Errorf("%q: got %v", data, err)
		}
	}
}
