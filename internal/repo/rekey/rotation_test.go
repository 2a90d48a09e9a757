package rekey

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// fixture is a repository whose keys go by the names OLD, NEW, BACKUP, LAB and ALICE.
type fixture struct {
	*testing.T
	keys            map[string]secrets.Keyring
	spell, shorten  *strings.Replacer
	files           fstest.MapFS
	home, neighbour []string
	rotation        Rotation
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
	for _, name := range []string{"OLD", "NEW", "BACKUP", "LAB", "ALICE"} {
		f.keys[name] = must(secrets.Generate())
		recipient := f.keys[name].Recipients()[0]
		forth, back = append(forth, name, recipient), append(back, recipient, name)
	}
	f.spell, f.shorten = strings.NewReplacer(forth...), strings.NewReplacer(back...)
	f.rotation = Rotation{Old: f.keys["OLD"], New: f.keys["NEW"], Keys: f.keys["OLD"].Merge(f.keys["NEW"])}
	return f
}

func (f *fixture) encrypt(name string, format secrets.Format, plain, to string) {
	f.files[name] = &fstest.MapFile{Data: must(secrets.Encrypt([]byte(plain), format, secrets.Rule{Recipients: strings.Fields(f.spell.Replace(to))}))}
}

func (f *fixture) write(name, text string) {
	f.files[name] = &fstest.MapFile{Data: []byte(f.spell.Replace(text))}
}

func (f *fixture) prepared() Rotation {
	r := f.rotation
	r.Cluster = Cluster{"clusters/home", f.home}
	if f.neighbour != nil {
		r.Others = []Cluster{{"clusters/lab", f.neighbour}}
	}
	return r
}

// rotate also checks that a second rotation changes nothing.
func (f *fixture) rotate() (result fs.FS, left []string) {
	r := f.prepared()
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

func TestRotationFollowsRules(t *testing.T) {
	const home, lab, shared, loose = "clusters/home/a.yaml", "clusters/lab/a.yaml", "apps/a.yaml", "attic/a.yaml"
	type names = map[string]string
	for name, c := range map[string]struct {
		config, removed, backup, lost, tenants string
		keepsKey, neighbour                    bool
		files, want                            names
		// wantConfig is "" if only the key is replaced.
		wantConfig, refusal string
		left                []string
	}{
		"somebody was taken out of the rule, and a backup key put in": {
			config: "[{age: 'OLD,BACKUP'}]", files: names{home: "OLD ALICE", loose: "ALICE OLD"}, want: names{home: "NEW BACKUP", loose: "NEW BACKUP"},
		},
		"a file that was moved to the new key by hand": {config: "[{age: NEW}]", files: names{home: "NEW ALICE"}, want: names{home: "NEW"}},
		"no rule, or one for another key": {
			config: "[{path_regex: attic, age: LAB}]", files: names{home: "OLD ALICE", loose: "OLD BACKUP"}, want: names{home: "NEW ALICE", loose: "NEW BACKUP"},
		},
		"a tenant's key stays, and its own files get none of ours": {
			config: "[{age: OLD}]", tenants: "LAB", files: names{home: "OLD LAB ALICE", shared: "LAB"}, want: names{home: "NEW LAB", shared: "LAB"},
		},
		"another cluster's key stays on a file that it reads": {
			config: "[{path_regex: lab, age: LAB}, {age: OLD}]", neighbour: true,
			files: names{shared: "OLD LAB ALICE", lab: "LAB ALICE"}, want: names{shared: "NEW LAB", lab: "LAB ALICE"},
		},
		"a retired key that another cluster still has is not put back": {
			config: "[{path_regex: home, age: OLD}, {age: 'LAB,OLD'}]", neighbour: true,
			files: names{loose: "OLD", lab: "LAB"}, want: names{loose: "NEW", lab: "LAB"},
			wantConfig: "[{path_regex: home, age: NEW}, {age: 'LAB,OLD,NEW'}]",
		},
		"a removal, with and without a rule": {
			config: "[{path_regex: home, age: [ALICE, OLD, BACKUP]}]", removed: "ALICE", wantConfig: "[{path_regex: home, age: [NEW, BACKUP]}]",
			files: names{home: "ALICE OLD BACKUP", loose: "OLD ALICE", "own.yaml": "ALICE"}, want: names{home: "NEW BACKUP", loose: "NEW", "own.yaml": "ALICE"},
			left: []string{"own.yaml"},
		},
		"a removal that keeps the key": {
			config: "[{path_regex: lab, age: 'LAB,ALICE'}, {age: 'NEW,ALICE'}]", removed: "ALICE", keepsKey: true, neighbour: true,
			wantConfig: "[{path_regex: lab, age: 'LAB,ALICE'}, {age: 'NEW'}]",
			files:      names{home: "NEW ALICE", lab: "LAB ALICE"}, want: names{home: "NEW", lab: "LAB ALICE"}, left: []string{lab},
		},
		"a removal of another cluster's key": {
			config: "[{path_regex: lab, age: LAB}, {age: OLD}]", removed: "LAB", neighbour: true, files: names{shared: "OLD LAB"}, refusal: "clusters/lab may need LAB",
		},
		"a removal from a merged group": {
			config: "[{key_groups: [{age: [OLD], merge: [{age: [ALICE]}]}]}]", removed: "ALICE", refusal: "rule 1 takes recipients from another place",
		},
		"a rebuild with the backup key": {
			config: "[{path_regex: lab, age: 'LAB,OLD'}, {age: 'ALICE,OLD'}]", backup: "OLD", lost: "ALICE", neighbour: true,
			wantConfig: "[{path_regex: lab, age: 'LAB,OLD'}, {age: 'NEW,OLD'}]",
			files:      names{home: "ALICE OLD", shared: "OLD", loose: "ALICE OLD", lab: "LAB OLD"},
			want:       names{home: "NEW OLD", shared: "NEW OLD", loose: "NEW OLD", lab: "LAB OLD"},
		},
		"the same, told by options": {
			config: "[{age: 'BACKUP,ALICE,OLD'}]", backup: "OLD", removed: "ALICE", wantConfig: "[{age: 'NEW,BACKUP,OLD'}]",
			files: names{home: "BACKUP ALICE OLD", loose: "ALICE OLD"}, want: names{home: "NEW BACKUP OLD", loose: "NEW BACKUP OLD"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			list := func(names string) []string { return strings.Fields(f.spell.Replace(names)) }
			f.home, f.rotation.Removed, f.rotation.Tenants = []string{home, shared}, list(c.removed), list(c.tenants)
			f.rotation.Backup, f.rotation.Lost = list(c.backup), list(c.lost)
			if c.keepsKey {
				f.rotation.Old = secrets.Keyring{}
			}
			if c.neighbour {
				f.neighbour = []string{lab, shared}
			}
			f.write(".sops.yaml", "creation_rules: "+c.config+"\n")
			for file, to := range c.files {
				f.encrypt(file, secrets.YAML, "a: 1\n", to)
			}
			if c.refusal != "" {
				_, err := f.prepared().Apply(draft.New(f.files, tree.Options{Path: "clusters/home"}))
				if err == nil || !strings.Contains(f.shorten.Replace(err.Error()), c.refusal) {
					t.Errorf("got %v, want %q", err, c.refusal)
				}
				return
			}
			result, left := f.rotate()
			f.equal("left", left, c.left)
			f.equal("recipients", f.recipients(result), c.want)
			if c.wantConfig == "" {
				c.wantConfig = strings.ReplaceAll(c.config, "OLD", "NEW")
			}
			f.equal("rules", must(secrets.Rules(must(fs.ReadFile(result, ".sops.yaml")))), must(secrets.Rules([]byte(f.spell.Replace("creation_rules: "+c.wantConfig)))))
		})
	}
}

func TestRotationFindsHiddenUsesOfTheKey(t *testing.T) {
	f := newFixture(t)
	f.encrypt("old", secrets.YAML, "a: 1\n", "OLD")
	f.encrypt("lab", secrets.YAML, "a: 1\n", "LAB")
	f.write("joined.yaml", string(f.files["lab"].Data)+"---\n"+string(f.files["old"].Data))
	for _, padding := range []string{"", "#\n", "##\n", "###\n"} {
		f.write(fmt.Sprint("embeds", len(padding)), "data:\n  a.yaml: "+base64.StdEncoding.EncodeToString(append([]byte(padding), f.files["old"].Data...))+"\n")
	}
	for _, key := range []string{"OLD", "LAB"} {
		var file bytes.Buffer
		if err := must(age.Encrypt(&file, must(age.ParseX25519Recipient(f.spell.Replace(key))))).Close(); err != nil {
			t.Fatal(err)
		}
		f.files[key+".age"] = &fstest.MapFile{Data: file.Bytes()}
	}
	_, left := f.rotate()
	f.equal("left", left, []string{"OLD.age", "embeds0", "embeds2", "embeds3", "embeds4", "joined.yaml"})
}

func TestRotationWritesNothingReadable(t *testing.T) {
	const broken = "^(data | stringData)$"
	f := newFixture(t)
	f.neighbour = []string{}
	f.write(".sops.yaml", "creation_rules:\n  - {age: OLD, encrypted_regex: '"+broken+"'}\n")
	oldKey, newKey := string(privateKey.Find(f.keys["OLD"].Marshal())), string(privateKey.Find(f.keys["NEW"].Marshal()))
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
	for name, c := range map[string]struct{ plain, regex string }{
		"a.yaml":       {secret + "stringData: {password: hunter2, age.agekey: " + oldKey + "}\n", broken},
		"a.env":        {"PIN=hunter2\n", "^(data|stringData)$"},
		"in-part.yaml": {secret + "stringData: {password: hunter2, age.agekey: " + oldKey + "}\n", "^password$"},
	} {
		f.files[name] = &fstest.MapFile{Data: must(secrets.Encrypt([]byte(c.plain), secrets.FormatOf(name), secrets.Rule{Recipients: f.keys["OLD"].Recipients(), EncryptedRegex: c.regex}))}
	}
	result, _ := f.rotate()
	for _, file := range Find(result) {
		if bytes.Contains(file.Data, []byte("hunter2")) || bytes.Contains(file.Data, []byte(newKey)) {
			t.Errorf("%s is readable:\n%s", file.Name, file.Data)
		}
		f.equal("whether the value is kept in "+file.Name, bytes.Contains(must(f.keys["NEW"].Decrypt(file.Data, file.Format)), []byte("hunter2")), true)
	}
	f.equal("the cluster's new rule", must(RuleFor(result, SampleFile("clusters/home"))).EncryptedRegex, "^(data|stringData)$")
}

func TestFileWithKey(t *testing.T) {
	f := newFixture(t)
	f.encrypt("key.yaml", secrets.YAML, "a: "+base64.StdEncoding.EncodeToString(f.keys["OLD"].Marshal())+"\n", "OLD ALICE")
	f.encrypt("other.yaml", secrets.YAML, "a: 1\n", "OLD LAB")
	for recipient, want := range map[string]string{"ALICE": "key.yaml", "LAB": ""} {
		f.equal(recipient, FileWithKey(f.files, f.keys["OLD"], f.keys["OLD"], f.keys[recipient].Recipients()), want)
	}
}
