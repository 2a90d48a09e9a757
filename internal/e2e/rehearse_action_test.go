//go:build lab

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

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

// rehearseByAction has only a token for HTTPS, as a workflow does, for a
// repository whose Flux reads by SSH and that has one encrypted file.
func (w world) rehearseByAction(include string) {
	workspace, temp, commit := filepath.Join(w.t.TempDir(), "my fleet"), w.t.TempDir(), w.Repo.Head(w.t)
	w.Command("git", "clone", "--quiet", w.Repo.Dir, workspace).Expect(0)
	inputs := map[string]string{"url": w.Repo.URL, "token": w.Getenv("PILOTLIGHT_GIT_TOKEN"), "ref": "nxet", "age-key": w.newAgeKey().text, "include": include}
	run := func() *lab.Command { return w.actionStep(temp, inputs).Dir(workspace).Unset("SOPS_AGE_KEY_FILE") }
	w.untouched(run(), 3, "::error", "wrong-key")

	inputs["age-key"] = ""
	w.untouched(run(), 3, `no branch, tag or ref "nxet"`)

	inputs["age-key"], inputs["ref"] = w.read(w.Getenv("SOPS_AGE_KEY_FILE")), commit
	run().Expect(0)
	w.contains(w.read(temp+"/summary"), "    The rehearsal of "+commit[:8]+" passed", "so it read "+w.Repo.URL, "opens 1 encrypted file")
	w.equal("the calls of kind", strings.Fields(w.read(temp+"/kind.log")), []string{"create", "delete", "create", "delete"})
	w.holdsNoSecret("AGE-SECRET-KEY")
}
