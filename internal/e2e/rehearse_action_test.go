//go:build lab

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

// kindStandIn hands out the lab's cluster, since kind needs containers.
const kindStandIn = `#!/bin/sh
set -e
echo "$1" >>"$RUNNER_TEMP/kind.log"
[ "$1" = create ] || exit 0
cp "$KUBECONFIG" "$6"
kubectl --kubeconfig "$6" config rename-context "$(kubectl config current-context)" "kind-$4"
`

var actionInput = regexp.MustCompile(`^\$\{\{ inputs\.([a-z-]+) \}\}$`)

// actionStep prepares the last step of action.yml as a runner would.
func (w world) actionStep(temp string, inputs map[string]string) *lab.Command {
	w.t.Helper()
	var action struct {
		Inputs map[string]struct{ Default string }
		Runs   struct {
			Steps []struct {
				Run string
				Env map[string]string
			}
		}
	}
	checkout, err := filepath.Abs("../..")
	if err == nil {
		err = yaml.Unmarshal([]byte(w.read(filepath.Join(checkout, "action.yml"))), &action)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(temp, "kind"), []byte(kindStandIn), 0o700)
	}
	if err != nil {
		w.t.Fatal(err)
	}
	step := action.Runs.Steps[len(action.Runs.Steps)-1]
	command := w.Command("bash", "-c", step.Run).Unset("PILOTLIGHT_URL", "PILOTLIGHT_GIT_TOKEN", "PILOTLIGHT_OPERATOR_CHART").
		Env("GITHUB_ACTION_PATH="+checkout, "RUNNER_TEMP="+temp, "GITHUB_STEP_SUMMARY="+temp+"/summary", "PATH="+temp+":"+w.Getenv("PATH"))
	for variable, expression := range step.Env {
		name := actionInput.FindStringSubmatch(expression)[1]
		value, given := inputs[name]
		if !given {
			value = action.Inputs[name].Default
		}
		command.Env(variable + "=" + value)
	}
	return command
}

// TestRehearsalAction has only a token for HTTPS, as a workflow does, and a
// repository whose Flux reads by SSH.
func TestRehearsalAction(t *testing.T) {
	w := start(t)
	w.EnforceNetworkPolicies()
	key := w.newAgeKey()
	w.up("--wait=none", "--age-key-file="+key.file, "--url="+w.Getenv("LAB_GIT_SSH_URL"),
		"--private-key-file="+w.Getenv("LAB_GIT_SSH_KEY_FILE"), "--known-hosts-file="+w.Getenv("LAB_GIT_KNOWN_HOSTS_FILE")).Expect(0)
	w.Wipe()
	commit := w.Repo.Commit(t, "Add the applications", files{
		"clusters/home/apps.yaml": hold(syncYAML("flux-system", "a", "a", decrypts)) + hold(syncYAML("flux-system", "b", "b")),
		"a/web.yaml":              workloadYAML("a"),
		"a/env.sops.yaml":         w.encrypt(key.recipient, secretYAML("a", "env", "token", realValue)),
		"b/web.yaml":              workloadYAML("b"),
	})
	workspace, temp := filepath.Join(t.TempDir(), "my fleet"), t.TempDir()
	w.Command("git", "clone", "--quiet", w.Repo.Dir, workspace).Expect(0)
	inputs := map[string]string{
		"url": w.Repo.URL, "token": w.Getenv("PILOTLIGHT_GIT_TOKEN"), "ref": "nxet", "age-key": w.newAgeKey().text,
		"include": "Kustomization/flux-system/a\r\nKustomization/flux-system/b\n",
	}
	w.untouched(w.actionStep(temp, inputs).Dir(workspace), 3, "::error", "wrong-key")

	inputs["age-key"] = ""
	w.untouched(w.actionStep(temp, inputs).Dir(workspace), 3, `no branch, tag or ref "nxet"`)

	inputs["age-key"], inputs["ref"] = key.text, commit
	w.actionStep(temp, inputs).Dir(workspace).Expect(0)
	w.contains(w.read(temp+"/summary"), "    The rehearsal of "+commit[:8]+" passed", "0 held, 1 not proven", "so it read "+w.Repo.URL, "opens 1 encrypted file")
	w.equal("the calls of kind", strings.Fields(w.read(temp+"/kind.log")), []string{"create", "delete", "create", "delete"})
	w.holdsNoSecret(realValue, "AGE-SECRET-KEY")
}
