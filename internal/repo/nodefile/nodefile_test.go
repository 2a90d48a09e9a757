package nodefile

import (
	"fmt"
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const (
	home  = "clusters/home"
	plain = `# My Pis.
version: v1.36.1+k3s1 # raised by Renovate
config:
  disable: [traefik]
  write-kubeconfig-mode: 0644
  kubelet-arg: max-pods=60
nodes:
  # In the cupboard.
  - name: one
    address: pi@one.local
    role: server
  - {name: two, address: "pi@two.local", role: agent, labels: {disk: ssd}, taints: ["a=b:NoSchedule"], disks: [/mnt/ssd/]}
`
)

func mustParse(t *testing.T, text string) *File {
	t.Helper()
	file, faults := Parse("nodes.yaml", []byte(text))
	if len(faults) > 0 {
		t.Fatal(faults)
	}
	return file
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	want := mustParse(t, plain)
	if got := fmt.Sprint(want.SettingsOf(want.Nodes[0]).Config, want.SettingsOf(want.Nodes[1]).Config, want.Nodes[1].Disks); got !=
		"map[disable:[traefik] kubelet-arg:max-pods=60 write-kubeconfig-mode:0644] map[kubelet-arg:max-pods=60] [/mnt/ssd]" {
		t.Errorf("it says %s", got)
	}
	utf16 := "\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00"
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(plain, "\n", "\r\n"), "BOM": "\ufeff" + plain, "UTF-16": utf16,
		"blank lines": strings.ReplaceAll(plain, "\n", "\n\n"), "document marks": "---\n" + plain + "---\n", "no last line break": strings.TrimSpace(plain),
	} {
		if got := mustParse(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v", name, got)
		}
	}
}

func TestFaults(t *testing.T) {
	for _, row := range []struct{ old, changed, says string }{
		{"nodes:", "node:", `7: the file has the unknown key "node"; did you mean nodes?`},
		{"    role: server", "    roll: server", `11: a node has the unknown key "roll"; did you mean role?`},
		{"role: server", "role: master", `unknown role "master"`},
		{"role: server", "role: agent", "lists no server"},
		{"v1.36.1+k3s1", "1.36", "2: the file names no version"},
		{"# My Pis.", "My Pis", "not YAML"},
		{"nodes:", "---\nnodes:", "several YAML documents"},
		{"name: two", "name: one", "two nodes are named one"},
		{"two.local", "one.local", "two nodes have the address"},
		{"name: one", "name: $(reboot)", "cannot be the name of a node"},
		{"    address: pi@one.local\n", "", "needs a name, an address and a role"},
		{"disk: ssd", "disk: 'a; reboot'", `the label "disk"`},
		{"a=b:NoSchedule", "a=b", "not a taint"},
		{"/mnt/ssd/", "/dev/sda1", "not a mount point"},
		{"disable:", "--disable:", "not a key of k3s"},
		{"disable:", "node-label:", "use the node's labels"},
		{"disable: [traefik]", "datastore-endpoint: postgres://k3s:hunter2@db", "4: datastore-endpoint is a secret"},
		{"disable: [traefik]", "token: [hunter2]", "token has to be a single value"},
		{"disable: [traefik]", "kubelet-arg: a", `the key "kubelet-arg" twice`},
		{"disable: [traefik]", "a: &list [b]\n  c: *list", "YAML alias"},
		{"config:", "env: {HTTPS_PROXY: 'http://me:hunter2@proxy'}\nconfig:", "HTTPS_PROXY is a secret"},
		{"config:", "env: {LD_PRELOAD: x}\nconfig:", "does not pass on"},
		{"config:", "checksums: {v1.36.1+k3s1: {arm64: abc}}\nconfig:", "64 hexadecimal digits"},
		{"# My Pis.", strings.Repeat("#\n", maxSize), "larger than 256 KiB"},
	} {
		file, faults := Parse("nodes.yaml", []byte(strings.Replace(plain, row.old, row.changed, 1)))
		said := ""
		for _, fault := range faults {
			said += fmt.Sprintf("%d: %s; %s\n", fault.Line, fault.Message, fault.Fix)
		}
		if file != nil || !strings.Contains(said, row.says) || strings.Contains(said, "hunter2") {
			t.Errorf("with %.40q, wanted %q, got %s", row.changed, row.says, said)
		}
	}
}

func write(t *testing.T, files fs.FS, key secrets.Keyring, wanted *File) *draft.Draft {
	t.Helper()
	d := draft.New(files, tree.Options{Path: home, Keys: key})
	if err := Write(d, home, wanted, key, func(string) (secrets.Rule, error) { return secrets.Rule{Recipients: key.Recipients()}, nil }); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestWriteKeepsTheRestAndHidesSecrets(t *testing.T) {
	key, _ := secrets.Generate()
	wanted := mustParse(t, plain).Clone()
	wanted.Version, wanted.Checksums["v1.36.3+k3s1"] = "v1.36.3+k3s1", map[string]string{"arm64": strings.Repeat("0", 64)}
	wanted.Config["datastore-endpoint"], wanted.Nodes[1].Env["HTTPS_PROXY"] = "postgres://k3s:hunter2@db", "http://me:hunter2@proxy"
	wanted.Nodes = append(wanted.Nodes, Node{Name: "123", Address: "pi@[::1]:22", Role: Agent})

	for name, files := range map[string]fstest.MapFS{"new": {}, "edited": {Path(home): {Data: []byte(plain)}}} {
		d := write(t, files, key, wanted)
		got, err := Open(d.FS(), home, key)
		if err != nil || !reflect.DeepEqual(got, wanted.Clone()) {
			t.Errorf("%s: read back %+v, %v", name, got, err)
		}
		for _, edit := range d.Commits()[0].Edits {
			if strings.Contains(string(edit.Content), "hunter2") {
				t.Errorf("%s: %s has the password", name, edit.Path)
			}
		}
		if after := d.Tree(); len(after.Root.Problems) > 0 || len(after.Objects()) > 0 || len(after.Ciphertext()) != 1 || fmt.Sprint(tree.Clusters(d.FS())) != "["+home+"]" {
			t.Errorf("%s: Flux meets %v and %v; the encrypted files are %v", name, after.Root.Problems, after.Objects(), after.Ciphertext())
		}
		if again := write(t, d.FS(), key, wanted).Commits(); len(again) > 0 {
			t.Errorf("%s: a second write edits %v", name, again[0].Files)
		}
		text, _ := fs.ReadFile(d.FS(), Path(home))
		for line := range strings.Lines(strings.Replace(plain, "v1.36.1", "v1.36.3", 1)) {
			if name == "edited" && !strings.Contains(string(text), line) {
				t.Errorf("%q is lost from\n%s", line, text)
			}
		}
	}
}

func TestHoistChangesNoNodesSettings(t *testing.T) {
	own := func(role Role, config map[string]any) Node {
		return Node{Role: role, Settings: Settings{Config: config}}
	}
	file := &File{Nodes: []Node{
		own(Server, map[string]any{"disable": []string{"traefik"}, "debug": true, "node-ip": "a", "kubelet-arg": "x"}),
		own(Server, map[string]any{"disable": []string{"traefik"}, "debug": true, "node-ip": "b", "kubelet-arg": "x"}),
		own(Agent, map[string]any{"debug": true}),
	}}
	before := file.Clone()
	file.Hoist()
	if got := fmt.Sprint(file.Config); got != "map[debug:true disable:[traefik]]" {
		t.Errorf("they share %s", got)
	}
	for i, node := range file.Nodes {
		if got := file.SettingsOf(node); !reflect.DeepEqual(got, before.Nodes[i].Settings) {
			t.Errorf("node %d now has %v", i, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(plain))
	f.Add([]byte("nodes: [[], ~, {? [a]: b}]\nconfig: {<<: {}}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, faults := Parse("nodes.yaml", data)
		if (file == nil) == (len(faults) == 0) {
			t.Fatalf("it gives %v and %v", file, faults)
		}
		if file != nil {
			if same, err := rewrite("nodes.yaml", data, file); err != nil || string(same) != string(data) {
				t.Errorf("writing it back gives %q, %v", same, err)
			}
		}
	})
}
