package draft_test

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func namespace(name string) string {
	return "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: " + name + "\n"
}

func draftOf(files map[string]string) *draft.Draft {
	head := fstest.MapFS{}
	for name, content := range files {
		head[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return draft.New(head, tree.Options{Path: "home"})
}

func explained(err error) string {
	var text string
	for _, problem := range report.Split(err) {
		text += problem.Error() + strings.Join(problem.Details, "\n")
	}
	return text
}

func TestANewFileReachesFlux(t *testing.T) {
	for name, test := range map[string]struct {
		files         map[string]string
		add           string
		listing, want string
	}{
		"a scanned folder needs no list": {files: map[string]string{"home/a.yaml": namespace("a")}, add: "home/more/new.yaml"},
		"the nearest list gets it": {
			files: map[string]string{"home/kustomization.yaml": "resources: [sub]\n", "home/sub/kustomization.yml": "resources:\n- a.yaml # first\n", "home/sub/a.yaml": namespace("a")},
			add:   "home/sub/more/new.yaml", listing: "home/sub/kustomization.yml", want: "resources:\n- a.yaml # first\n- more/new.yaml\n",
		},
		"an entry is not listed twice": {
			files: map[string]string{"home/kustomization.yaml": "resources:\n- ./new.yaml\n"},
			add:   "home/new.yaml", listing: "home/kustomization.yaml", want: "resources:\n- ./new.yaml\n",
		},
		"a folder outside is reached from the cluster's": {
			files: map[string]string{"home/kustomization.yaml": "resources:\n- a.yaml\n", "home/a.yaml": namespace("a")},
			add:   "addons/new.yaml", listing: "home/kustomization.yaml", want: "resources:\n- a.yaml\n- ../addons/new.yaml\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := draftOf(test.files)
			for _, err := range []error{d.Create(test.add, []byte(namespace("new"))), d.Include(test.add), d.Verify()} {
				if err != nil {
					t.Fatal(explained(err))
				}
			}
			if got, _ := fs.ReadFile(d.FS(), test.listing); string(got) != test.want {
				t.Errorf("the list is %q, want %q", got, test.want)
			}
		})
	}
}

func TestVerifyRefuses(t *testing.T) {
	for want, test := range map[string]struct {
		files        map[string]string
		add, content string
	}{
		"would not apply the files":  {map[string]string{".sourceignore": "hidden/\n", "home/a.yaml": namespace("a")}, "home/hidden/new.yaml", namespace("new")},
		"Namespace a in home/a.yaml": {map[string]string{"home/a.yaml": namespace("a"), "home/b.yaml": namespace("b")}, "home/kustomization.yaml", "resources: [b.yaml]\n"},
	} {
		d := draftOf(test.files)
		if err := d.Create(test.add, []byte(test.content)); err != nil {
			t.Fatal(err)
		}
		if err := d.Verify(); report.CodeOf(err) != report.Refused || !strings.Contains(explained(err), want) {
			t.Errorf("got %q, want a refusal with %q", explained(err), want)
		}
	}
}

func TestCreateNeverReplacesAFile(t *testing.T) {
	d := draftOf(map[string]string{"home/a.yaml": namespace("a")})
	if err := d.Create("home/a.yaml", []byte(namespace("b"))); report.CodeOf(err) != report.Refused || len(d.Commits()) > 0 {
		t.Errorf("got %v and %d commits", err, len(d.Commits()))
	}
}

func TestEachCommitDescribesItsOwnEdits(t *testing.T) {
	d := draftOf(map[string]string{"home/a.yaml": namespace("a")})
	for _, value := range []string{"one", "two"} {
		d.Because("Set it\nto " + value)
		if err := d.Set(d.Tree().Find("", "Namespace", "", "a"), []string{"metadata", "labels", "step"}, value); err != nil {
			t.Fatal(err)
		}
		d.Split()
	}
	commits := d.Commits()
	if len(commits) != 2 || commits[1].Message != "Set it to two\n" || !strings.Contains(commits[1].Files[0].Diff, "-    step: one\n+    step: two\n") {
		t.Errorf("got %+v", commits)
	}
}
