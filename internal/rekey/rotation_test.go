package rekey

import (
	"encoding/base64"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/draft"
	"github.com/pilotlight-sh/pilotlight/internal/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// fixture is a repository whose keys go by the names OLD, NEW, BACKUP and LAB.
type fixture struct {
	*testing.T
	keys            map[string]secrets.Keyring
	spell, shorten  *strings.Replacer
	files           fstest.MapFS
	home, neighbour []string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, keys: map[string]secrets.Keyring{}, files: fstest.MapFS{}}
	var forth, back []string
	for _, name := range []string{"OLD", "NEW", "BACKUP", "LAB"} {
		f.keys[name] = must(secrets.Generate())
		recipient := f.keys[name].Recipients()[0]
		forth, back = append(forth, name, recipient), append(back, recipient, name)
	}
	f.spell, f.shorten = strings.NewReplacer(forth...), strings.NewReplacer(back...)
	return f
}

func (f *fixture) encrypt(name string, format secrets.Format, plain, to string) {
	f.files[name] = &fstest.MapFile{Data: must(secrets.Encrypt([]byte(plain), format, secrets.Rule{Recipients: strings.Fields(f.spell.Replace(to))}))}
}

func (f *fixture) write(name, text string) {
	f.files[name] = &fstest.MapFile{Data: []byte(f.spell.Replace(text))}
}

// rotate also checks that a second rotation changes nothing.
func (f *fixture) rotate() (result fs.FS, left []string) {
	r := Rotation{Old: f.keys["OLD"], New: f.keys["NEW"], Keys: f.keys["OLD"].Merge(f.keys["NEW"]), Cluster: Cluster{"clusters/home", f.home}}
	if f.neighbour != nil {
		r.Others = []Cluster{{"clusters/lab", f.neighbour}}
	}
	result = f.files
	for round := range 2 {
		d := draft.New(result, tree.Options{Path: "clusters/home"})
		left = nil
		for _, each := range must(r.Apply(d)) {
			left = append(left, each.File)
		}
		if err := r.ReplaceCopies(d); err != nil || round == 1 && len(d.Commits()) > 0 {
			f.Fatalf("round %d: %v, %v", round, err, d.Commits())
		}
		result = d.FS()
	}
	return result, left
}

func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		f.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (f *fixture) recipients(fsys fs.FS) map[string]string {
	all := map[string]string{}
	for _, file := range Find(fsys) {
		all[file.Name] = f.shorten.Replace(strings.Join(file.Recipients, " "))
	}
	return all
}

func TestRotationKeepsEveryFormat(t *testing.T) {
	f := newFixture(t)
	cases := map[string]struct {
		format secrets.Format
		plain  string
	}{
		"a.yaml": {secrets.YAML, "# note\na: \"01\"\n---\nb: 2\n"}, "a.json": {secrets.JSON, `{"a": 1}`},
		"a.env": {secrets.Dotenv, "A=1\n"}, "a.ini": {secrets.INI, "[s]\na = 1\n"}, "a.bin": {secrets.Binary, "\x00\xff\n"},
		"env.encrypted": {secrets.Dotenv, "A=1\n"}, "values.yaml.enc": {secrets.YAML, "a: 1\n"}, "blob.yaml": {secrets.Binary, "a: 1\n"},
	}
	for name, c := range cases {
		f.encrypt(name, c.format, c.plain, "OLD BACKUP")
	}
	result, left := f.rotate()
	f.equal("left", left, []string(nil))
	for name, c := range cases {
		before, after := f.files[name].Data, must(fs.ReadFile(result, name))
		f.equal("recipients of "+name, f.recipients(result)[name], "NEW BACKUP")
		f.equal(name, must(f.keys["NEW"].Decrypt(after, c.format)), must(f.keys["OLD"].Decrypt(before, c.format)))
	}
}

func TestRotationListsWhatItCannotMove(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"edited.yaml", "merged.yaml"} {
		f.encrypt(name, secrets.YAML, "a: 1\nb_unencrypted: one\n", "OLD")
	}
	f.write("edited.yaml", strings.Replace(string(f.files["edited.yaml"].Data), ": one", ": two", 1))
	f.write("merged.yaml", "<<<<<<< ours\n"+string(f.files["merged.yaml"].Data))
	f.encrypt("other.yaml", secrets.YAML, "a: 1\n", "LAB")
	result, left := f.rotate()
	f.equal("left", left, []string{"edited.yaml", "merged.yaml"})
	f.equal("recipients", f.recipients(result), f.recipients(f.files))
}

func TestRotationReplacesCopiesOfTheKey(t *testing.T) {
	f := newFixture(t)
	holding := func(key string) string {
		return "data:\n  a.agekey: " + base64.StdEncoding.EncodeToString(f.keys[key].Marshal()) + "\n"
	}
	f.neighbour = []string{"clusters/lab/key.yaml"}
	f.encrypt("key.yaml", secrets.YAML, holding("OLD"), "OLD")
	f.encrypt("keys.txt", secrets.Binary, string(f.keys["OLD"].Marshal()), "OLD")
	f.encrypt("clusters/lab/key.yaml", secrets.YAML, holding("OLD"), "OLD NEW")
	result, _ := f.rotate()
	open := func(name string) string {
		return string(must(f.keys["NEW"].Decrypt(must(fs.ReadFile(result, name)), secrets.FormatOf(name))))
	}
	f.equal("a Secret", open("key.yaml"), holding("NEW"))
	f.equal("a key file", open("keys.txt"), string(f.keys["NEW"].Marshal()))
	f.equal("a file that the old key opens", open("clusters/lab/key.yaml"), holding("OLD"))
}

func TestRotationOfRules(t *testing.T) {
	const rules = "creation_rules:\n"
	for name, c := range map[string]struct{ before, after string }{
		"anchors": {
			"keys:\n  - &home OLD # the Pi\n" + rules + "  - key_groups:\n      - age: [*home, BACKUP]\n",
			"keys:\n  - &home NEW # the Pi\n" + rules + "  - key_groups:\n      - age: [*home, BACKUP]\n",
		},
		"a folded list and CRLF": {rules + "  - age: >-\r\n      OLD,\r\n      BACKUP\r\n", rules + "  - age: >-\r\n      NEW,\r\n      BACKUP\r\n"},
		"both keys in a string":  {rules + "  - age: OLD,BACKUP,NEW # all\n", rules + "  - age: NEW,BACKUP # all\n"},
		"both keys in a list":    {rules + "  - age: [OLD, NEW]\n", rules + "  - age: [NEW]\n"},
		"both keys in a group":   {rules + "  - key_groups:\n      - age: [NEW, OLD]\n", rules + "  - key_groups:\n      - age: [NEW]\n"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.write(".sops.yaml", c.before)
			f.write("apps/.sops.yaml", c.before)
			result, _ := f.rotate()
			for _, config := range []string{".sops.yaml", "apps/.sops.yaml"} {
				f.equal(config, f.shorten.Replace(string(must(fs.ReadFile(result, config)))), c.after)
			}
		})
	}
}

func TestRotationBesideAnotherCluster(t *testing.T) {
	const home, lab, shared = "clusters/home/a.yaml", "clusters/lab/a.yaml", "apps/a.yaml"
	for name, c := range map[string]struct {
		config, lab, shared string
		// want is for both the files and their rules, but for labRule.
		want    map[string]string
		labRule string
		left    []string
	}{
		"with its own key": {
			config: "[{path_regex: home, age: OLD}, {path_regex: lab, age: LAB}, {age: 'OLD,LAB'}]", lab: "LAB", shared: "OLD LAB", labRule: "LAB",
			want: map[string]string{home: "NEW", lab: "LAB", shared: "NEW LAB"},
		},
		"with the same key and rule": {
			config: "\n  - age: OLD", lab: "OLD", shared: "OLD", labRule: "OLD NEW",
			want: map[string]string{home: "NEW", lab: "OLD", shared: "OLD NEW"}, left: []string{shared, lab},
		},
		"with the same key and its own rule": {
			config: "[{path_regex: home, age: OLD}, {path_regex: lab, age: OLD}, {age: OLD}]", lab: "OLD", shared: "OLD", labRule: "OLD",
			want: map[string]string{home: "NEW", lab: "OLD", shared: "OLD NEW"}, left: []string{shared, lab},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.home, f.neighbour = []string{home, shared}, []string{lab, shared}
			f.write(".sops.yaml", "creation_rules: "+c.config+"\n")
			for file, to := range map[string]string{home: "OLD", lab: c.lab, shared: c.shared} {
				f.encrypt(file, secrets.YAML, "a: 1\n", to)
			}
			result, left := f.rotate()
			f.equal("left", left, c.left)
			f.equal("recipients", f.recipients(result), c.want)
			c.want[lab] = c.labRule
			for file, want := range c.want {
				f.equal("the rule of "+file, f.shorten.Replace(strings.Join(must(RuleFor(result, file)).Recipients, " ")), want)
			}
		})
	}
}
