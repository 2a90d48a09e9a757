//go:build unix

package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
)

const loginFile = "clusters/home/db/login.sops.yaml"

func secretYAML(name, values string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: default}\n%s\n", name, values)
}

// startSecrets has no cluster, until a test sets KUBECONFIG again.
func startSecrets(t *testing.T) scene {
	key := pipelinetest.NewKey(t)
	world := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: key, Files: map[string]string{
		"clusters/home/db/kustomization.yaml": "resources:\n  - login.sops.yaml\n  - spare.sops.yaml # for later\n  - pair.sops.yaml\n  - db.yaml\n",
		loginFile:                             pipelinetest.Encrypt(t, key, secretYAML("login", "stringData:\n  password: hunter2\n  user: admin\n  old: gone\ndata:\n  raw: /wAB")),
		"clusters/home/db/spare.sops.yaml":    pipelinetest.Encrypt(t, key, secretYAML("spare", "stringData: {a: b}")),
		"clusters/home/db/pair.sops.yaml":     pipelinetest.Encrypt(t, key, secretYAML("one", "stringData: {a: b}")+"---\n"+secretYAML("two", "stringData: {a: c}")),
		"clusters/home/db/db.yaml": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: db, namespace: default}, spec: {template: {spec: {containers: [
  {name: db, image: db, env: [{name: P, valueFrom: {secretKeyRef: {name: login, key: password}}}]}]}}}}`,
	}}
	s := startScene(t, world)
	s.giveKey(world)
	t.Setenv("KUBECONFIG", "missing")
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("VISUAL", "")
	return s
}

func (s scene) value(args string) string {
	s.t.Helper()
	var stdout, stderr strings.Builder
	if code := run(s.t.Context(), strings.Fields("secrets get "+args), nil, &stdout, &stderr); code != 0 {
		s.t.Fatalf("get %s: exit status %d:\n%s", args, code, &stderr)
	}
	return stdout.String()
}

func (s scene) wantValue(args, want string) {
	s.t.Helper()
	if got := s.value(args); got != want {
		s.t.Errorf("%s is %q, want %q", args, got, want)
	}
}

func TestSecretsGet(t *testing.T) {
	s := startSecrets(t)
	s.wantValue("default/login password", "hunter2")
	s.wantValue("default/login raw", "\xff\x00\x01")
	s.wantValue("default/login", "old: gone\npassword: hunter2\n\"raw\": !!binary /wAB\nuser: admin\n")
	pipelinetest.Contains(t, s.value("default/login user -o json"), `"user": "YWRtaW4="`, loginFile)
	s.exits(3, "", "secrets get default/login pasword").Said("old, password, raw, user").NeverSaid("hunter2")
	s.exits(3, "", "secrets get default/logn -o json").Said("did you mean default/login?", `"data": {}`)

	t.Setenv("KUBECONFIG", s.Kubeconfig)
	s.exits(3, "", "secrets get default/login --age-key-file "+s.keyFile(pipelinetest.NewKey(t))).Said("does not open", "after a rotation", "export-key")
	t.Setenv("SOPS_AGE_KEY_FILE", s.KeyFile)
	s.wantValue("default/login password", "hunter2")
}

func TestSecretsUnset(t *testing.T) {
	s := startSecrets(t)
	s.exits(3, "", "secrets unset default/login password").Untouched().Said("still in use", "Deployment default/db")
	s.exits(3, "", "secrets unset default/login").Untouched().Said("still in use", "clusters/home/db/db.yaml")
	s.exits(0, "", "secrets unset default/login old --dry-run").Untouched().Said("update File " + loginFile)
	for _, args := range []string{"default/login old raw", "default/spare", "default/one"} {
		s.exits(0, "", "secrets unset "+args).Said("Pushed")
		s.exits(0, "", "secrets unset "+args).Untouched().Said("git has no", "Nothing to commit")
	}
	s.wantValue("default/login", "password: hunter2\nuser: admin\n")
	s.wantValue("default/two a", "c")
	files := s.Repo.Files(t)
	if _, left := files["clusters/home/db/spare.sops.yaml"]; left || strings.Contains(files["clusters/home/db/kustomization.yaml"], "spare") {
		t.Errorf("the Secret spare is still in git:\n%s", files["clusters/home/db/kustomization.yaml"])
	}

	t.Setenv("KUBECONFIG", s.Kubeconfig)
	s.Cluster.Put("{apiVersion: v1, kind: Pod, metadata: {name: chart, namespace: default}, spec: {containers: [{name: a, envFrom: [{secretRef: {name: two}}]}]}}")
	s.exits(3, "", "secrets unset default/two --wait=none").Untouched().Said("Pod default/chart runs with it")
}

func TestSecretsEdit(t *testing.T) {
	s := startSecrets(t)
	edit := func(code int, args, script string) *pipelinetest.Outcome {
		t.Helper()
		seen := s.file("")
		t.Setenv("EDITOR", "sh "+s.file(`set -e; dirname "$1" > `+seen+`; cp "$1" "$1~"; change() { sed "$1" "$f~" > "$f"; }; f=$1; `+script))
		outcome := s.exits(code, "", "secrets edit default/login "+args).NeverSaid("hunter2", "swordfish")
		folder, _ := os.ReadFile(seen)
		if _, err := os.Stat(strings.TrimSpace(string(folder))); len(folder) == 0 || err == nil {
			t.Errorf("the editor did not run, or its folder %s is still there", folder)
		}
		return outcome
	}
	kept := func(outcome *pipelinetest.Outcome) string {
		t.Helper()
		file := regexp.MustCompile("--resume (\\S+)`").FindStringSubmatch(outcome.Said("--resume").Text)[1]
		text, _ := os.ReadFile(file)
		pipelinetest.Lacks(t, string(text), "swordfish")
		return file
	}

	edit(0, "", `test -z "$(find "$(dirname "$f")" -prune -perm -004)"; echo '# a note' >> "$f"`).Untouched().Said("Nothing to commit")
	edit(2, "", `: > "$f"`).Untouched().Said("the text is empty")
	edit(1, "", "exit 1").Untouched().NeverSaid("--resume")
	edit(3, "", "change /^password/d").Untouched().Said("still in use")
	for _, signal := range []string{"TERM", "INT", "HUP"} {
		kept(edit(1, "", "change s/hunter2/swordfish/; kill -"+signal+" $PPID; exec sleep 60").Untouched().Said("interrupted"))
	}

	bad := kept(edit(2, "", "change 's/hunter2/[swordfish/; /^old/d'").Untouched().Said("not valid YAML"))
	edit(0, "user", `echo root > "$f"`).Said("Pushed")
	edit(0, "--resume "+bad, `change 's/\[//'; echo 'pin: 007$' >> "$f"`).Said("Pushed")
	s.wantValue("default/login", "password: swordfish\npin: 007$\n\"raw\": !!binary /wAB\nuser: root\n")
	pipelinetest.Lacks(t, s.Repo.Objects(t), "swordfish")

	partner := edit(3, "user", `echo mine > "$f"; printf theirs | pilotlight secrets set default/login user`).Said("has changed in git")
	s.wantValue("default/login user", "theirs")
	kept(partner)
}

func TestALineThatWasDeletedByHand(t *testing.T) {
	s := startSecrets(t)
	sound := s.Repo.Read(t, loginFile)
	s.Repo.Commit(t, "Drop a key", map[string]string{loginFile: regexp.MustCompile(`(?m)^ +old: .*\n`).ReplaceAllString(sound, "")})
	const mend = "secrets mend " + loginFile
	s.exits(0, "", "check").Said("edited-by-hand", mend)
	s.exits(3, "new", "secrets set default/login user").Untouched().Said(mend)
	s.wantValue("default/login user", "admin")
	s.exits(2, "", "secrets mend clusters/home/db/db.yaml").Untouched()
	s.exits(0, "", mend).Said("Pushed")
	s.exits(0, "", mend).Untouched()
	s.exits(0, "", "check").NeverSaid("edited-by-hand")
	s.exits(0, "new", "secrets set default/login user").Said("Pushed")

	s.Repo.Commit(t, "Rename a key", map[string]string{loginFile: strings.Replace(sound, " old: ", " new: ", 1)})
	s.exits(3, "", "check").Said("although the key is right")
	s.exits(3, "", mend).Untouched().Said("restore it")
}
