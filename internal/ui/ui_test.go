package ui

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// plainUI writes both streams to one buffer, at a standing clock.
func plainUI() (*UI, *bytes.Buffer) {
	var out bytes.Buffer
	u := New(Options{Stdin: strings.NewReader("y\n"), Stdout: &out, Stderr: &out})
	u.now = func() time.Time { return noon }
	return u, &out
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(strings.TrimPrefix(want, "\n"), got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func kustomization(name, parent string, health report.Health, message string) report.Object {
	o := report.Object{Ref: report.Ref{Kind: "Kustomization", Namespace: "flux-system", Name: name},
		Health: health, Ready: health == report.Healthy, Message: message, Since: noon.Add(-65 * time.Second)}
	if parent != "" {
		o.Parent = report.Ref{Kind: o.Kind, Namespace: o.Namespace, Name: parent}
	}
	return o
}

func broken(message string) report.Snapshot {
	db := kustomization("db", "infra", report.Failing, message)
	return report.Snapshot{
		Objects: []report.Object{
			kustomization("root", "", report.Healthy, "applied"),
			kustomization("infra", "root", report.Healthy, "applied"),
			db,
			kustomization("apps", "root", report.Waiting, "waits for db"),
			kustomization("old", "root", report.Suspended, "suspended"),
		},
		Causes: []report.Cause{{Ref: db.Ref, Health: db.Health, Message: message, File: "infra/db.yaml", Hint: "mend it", Waiting: 1}},
	}
}

// showEverywhere puts text through each way of printing.
func showEverywhere(t *testing.T, u *UI, text string) string {
	t.Helper()
	err := report.Errorf(report.Failed, "%s", text).WithDetails(text).WithHint("%s", text)
	u.Event(report.Task{Title: text, Detail: text})
	u.Event(report.Message{Level: report.Warning, Text: text, Hint: text})
	u.Event(report.Finding{File: text, Message: text, Fix: text})
	u.Event(broken(text))
	frame := strings.Join(u.frame(500, 24), "\n")
	u.Event(report.Task{Title: text, State: report.Done, Detail: text})
	u.Plan([]report.Change{{Ref: report.Ref{Name: text}, Diff: text}}, true)
	u.Println(text)
	u.Status(broken(text))
	u.Error(err)
	if err := u.JSON(broken(text)); err != nil {
		t.Fatal(err)
	}
	return frame + u.ErrorText(err)
}

func TestSecretsAreMasked(t *testing.T) {
	const secret = `hunter2/+ "<&>?~~~ sesame`
	b64 := base64.StdEncoding.EncodeToString
	for _, form := range []string{
		secret, fmt.Sprintf("%q", secret), url.QueryEscape(secret), url.UserPassword("git", secret).String(),
		b64([]byte(secret)), b64([]byte("git:" + secret)), b64([]byte("user:" + secret)), base64.RawURLEncoding.EncodeToString([]byte(secret)),
		secret[:5] + "\x1b[0m" + secret[5:],
	} {
		u, out := plainUI()
		u.Event(report.Secret{Value: secret + "\n"})
		all := showEverywhere(t, u, "said "+form+" back") + out.String()
		if strings.Contains(all, "sesame") || strings.Contains(all, form[10:18]) || !strings.Contains(all, masked) {
			t.Errorf("%q shows in:\n%s", form, all)
		}
	}
}

func TestMasking(t *testing.T) {
	var f filter
	for _, secret := range []string{"short", "token-1", "token-1-and-more", "-----BEGIN-----\nMC4CAQAwBQYDK2VwBCIEIJ\n-----END-----"} {
		f.add(secret)
	}
	expect(t, f.text("short token-1-and-more, line MC4CAQAwBQYDK2VwBCIEIJ"), "short ***, line ***")
}

func TestJSONKeepsItsShape(t *testing.T) {
	u, out := plainUI()
	u.Event(report.Secret{Value: "message"})
	if err := u.JSON(map[string]any{"message": "a \"message\": <here>\nand\\", "list": []string{}}); err != nil {
		t.Fatal(err)
	}
	var got map[string]any
	if err := json.Unmarshal(out.Bytes(), &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]any{"message": "a \"***\": <here>\nand\\", "list": []any{}}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func FuzzNothingActsOnTheTerminal(f *testing.F) {
	for _, seed := range []string{"\x1b[2J", "\x1b]0;title\a", "a\rb\bc", "\u009b31m", "\x9b31m", "\u202egnp.exe", "\x1b", "\x1b\x1b[0m[2J", "\x1bPü"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		u, out := plainUI()
		if all := showEverywhere(t, u, text) + out.String(); strings.ContainsFunc(all, actsOnTerminal) || !utf8.ValidString(all) {
			t.Errorf("%q gave %q", text, all)
		}
	})
}

func TestPlainProgress(t *testing.T) {
	u, out := plainUI()
	u.Event(report.Task{Title: "tree"})
	u.Event(report.Task{Title: "tree"})
	u.Event(report.Message{Level: report.Debug, Text: "only with --verbose"})
	for port := range 50 { // retries
		s := broken(fmt.Sprintf("read udp 10.0.0.1:%d: timeout", 4000+port))
		u.Event(s)
		s = broken("reconciling")
		s.Objects[2].Health, s.Causes = report.Progressing, nil
		u.Event(s)
	}
	mended := broken("")
	mended.Objects[2].Health, mended.Causes = report.Healthy, nil
	for i := range 200 {
		mended.Objects = append(mended.Objects, kustomization(fmt.Sprint("app-", i), "root", report.Progressing, "building"))
	}
	u.Event(mended)
	u.now = func() time.Time { return noon.Add(72 * time.Second) }
	u.Event(report.Task{Title: "tree", State: report.Done, Detail: "ready"})
	expect(t, out.String(), `
… tree
  - Kustomization flux-system/old: suspended
  · Kustomization flux-system/apps: waits for db
  ✗ Kustomization flux-system/db: read udp 10.0.0.1:4000: timeout
  … Kustomization flux-system/db: reconciling
  ✓ Kustomization flux-system/db
  … 200 more objects progressing (3 of 205 ready, 200 progressing, 1 waiting, 1 suspended)
✓ tree: ready (1m12s)
`)
}

func TestResults(t *testing.T) {
	u, out := plainUI()
	u.Status(broken("no such table"))
	u.Plan([]report.Change{{Verb: report.Update, Ref: report.Ref{Kind: "File", Name: "a.yaml"}, Diff: "-a\n+b\n"}}, true)
	u.Event(report.Finding{Rule: "path", Severity: report.SeverityError, File: "a.yaml", Line: 3, Message: "no such folder", Fix: "make it"})
	u.Error(errors.Join(report.Errorf(report.Refused, "wrong key").WithDetails("is: a").WithHint("pass another"), errors.New("two\nlines")))
	expect(t, out.String(), `
✗ Kustomization flux-system/db (1 waiting on it)
  no such table
  file: infra/db.yaml
  hint: mend it

✓ Kustomization flux-system/root
├ ✓ Kustomization flux-system/infra
│ └ ✗ Kustomization flux-system/db  no such table
├ · Kustomization flux-system/apps  waits for db
└ - Kustomization flux-system/old  suspended

The cluster is not ready: 2 of 5 ready, 1 failed, 1 waiting, 1 suspended.
update File a.yaml
    -a
    +b
error: a.yaml:3: no such folder [path]
  fix: make it
error: wrong key
  is: a
hint: pass another
error: two
  lines
`)
}

func TestFrameFitsTheWindow(t *testing.T) {
	s := broken(strings.Repeat("a long 長い message ", 30))
	for i := range 200 {
		health := []report.Health{report.Healthy, report.Waiting, report.Healthy}[i%3]
		s.Objects = append(s.Objects, kustomization(fmt.Sprint("app-", i), "root", health, "waits for db"))
	}
	s.Objects = append(s.Objects, kustomization("last", "root", report.Progressing, "building"))
	u, _ := plainUI()
	u.err.coloured = true
	u.Event(report.Task{Title: "tree"})
	u.Event(s)
	for width := 1; width < 100; width += 7 {
		for height := range 30 {
			frame := u.frame(width, height)
			for _, line := range frame {
				if ansi.StringWidth(line) > width || strings.Contains(line, "\n") || len(frame) > height {
					t.Fatalf("%d lines with %q do not fit %dx%d", len(frame), line, width, height)
				}
			}
		}
	}
	frame := ansi.Strip(strings.Join(u.frame(79, 23), "\n"))
	for _, want := range []string{"135 of 206 ready", "db (1 waiting on it)", "│ └ ✗ Kustomization db", "Kustomization last  building  1m05s", "not shown: "} {
		if !strings.Contains(frame, want) {
			t.Errorf("no %q in:\n%s", want, frame)
		}
	}
}

func TestNoQuestionWithoutTerminal(t *testing.T) {
	u, _ := plainUI()
	if yes, err := u.Confirm(t.Context(), "Go on?"); yes || report.CodeOf(err) != report.Usage {
		t.Errorf("got %v, %v", yes, err)
	}
}

func TestStatusNamesTheCommitAndWhatIsLeftOut(t *testing.T) {
	u, out := plainUI()
	u.Status(report.Snapshot{
		AppliedCommit: "aaaaaaaaaaaa", Head: "bbbbbbbbbbbb",
		Warnings:       []report.Cause{{Ref: report.Ref{Kind: "Deployment", Namespace: "tv", Name: "tuner"}, Message: "it keeps crashing", Hint: "plug it in"}},
		OrphanedClaims: []report.Ref{{Kind: "PersistentVolumeClaim", Namespace: "db", Name: "data"}},
	})
	expect(t, out.String(), `
warning: the optional Deployment tv/tuner is not up: it keeps crashing
hint: plug it in

Git no longer has these claims. They keep their data until you delete them:
  PersistentVolumeClaim db/data

Flux has applied commit aaaaaaaa. The branch is ahead, at bbbbbbbb.
The cluster is not ready: 0 of 0 ready.
`)
}
