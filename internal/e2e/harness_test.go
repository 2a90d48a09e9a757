//go:build lab

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

type files = map[string]string

// world is a lab with the assertions that scenarios share.
type world struct {
	*lab.Lab
	t *testing.T
}

// start gives a test a lab of its own, beside those of other tests.
func start(t *testing.T) world {
	t.Parallel()
	return world{lab.Start(t), t}
}

// step runs the next part of a scenario. Parts build on each other, so a
// failure ends the scenario.
func (w world) step(name string, part func(w world)) {
	w.t.Helper()
	if !w.t.Run(name, func(t *testing.T) { part(world{w.For(t), t}) }) {
		w.t.FailNow()
	}
}

// scenario is a journey that starts from an empty cluster and an empty repository.
type scenario struct {
	name string
	run  func(w world)
}

// inTurn gives one lab to each of the scenarios, and empties it between them.
func inTurn(t *testing.T, scenarios ...scenario) {
	shared, used := start(t), false
	for _, each := range scenarios {
		t.Run(each.name, func(t *testing.T) {
			w := world{shared.For(t), t}
			if used {
				w.startOver()
			}
			used = true
			each.run(w)
		})
	}
}

func (w world) startOver() {
	w.Wipe()
	w.Git.Intercept(nil)
	w.Registry.Intercept(nil)
	w.succeeds(errors.Join(os.RemoveAll(w.Repo.Dir), os.RemoveAll(w.Getenv("SOPS_AGE_KEY_FILE"))))
	w.Repo = w.Git.NewRepo(w.t, "home/fleet")
}

func (w world) succeeds(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// up prepares `pilotlight up`, with a limit that ends a stuck scenario.
func (w world) up(args ...string) *lab.Command {
	return w.Command("pilotlight", append([]string{"up", "--timeout=5m"}, args...)...)
}

// recoverCommand prepares `up` with only the repository, its token and the age key.
func (w world) recoverCommand(args ...string) *lab.Command {
	return w.up(args...).Unset("PILOTLIGHT_OPERATOR_CHART", "PILOTLIGHT_NETBIRD_CHART", "PILOTLIGHT_NETBIRD_MANAGEMENT_URL")
}

func (w world) netBirdKey() string { return "NB_API_KEY=" + w.Getenv("LAB_NETBIRD_API_KEY") }

// untouched runs a command that must exit with code and write nothing, to the
// cluster or to git.
func (w world) untouched(command *lab.Command, code int, wanted ...string) lab.Result {
	w.t.Helper()
	var result lab.Result
	commits := len(w.Repo.Log(w.t))
	if writes := w.WritesDuring(func() { result = command.Expect(code) }); len(writes) > 0 {
		w.t.Errorf("%s wrote to the cluster: %v\n%s", command, writes, result)
	}
	if now := len(w.Repo.Log(w.t)); now != commits {
		w.t.Errorf("%s made %d commits\n%s", command, now-commits, result)
	}
	w.contains(result.Stdout+result.Stderr, wanted...)
	return result
}

func (w world) contains(text string, wanted ...string) {
	w.t.Helper()
	for _, each := range wanted {
		if !strings.Contains(text, each) {
			w.t.Errorf("%q is missing from:\n%s", each, text)
		}
	}
}

func (w world) lacks(text string, unwanted ...string) {
	w.t.Helper()
	for _, each := range unwanted {
		if strings.Contains(text, each) {
			w.t.Errorf("%q must not be in:\n%s", each, text)
		}
	}
}

func (w world) equal(what string, got, want any) {
	w.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// get reads a JSONPath, such as .metadata.uid, of an object such as
// deployment/web. A missing object gives "".
func (w world) get(namespace, object, path string) string {
	w.t.Helper()
	return w.Kubectl("get", "--ignore-not-found", "-n", namespace, object, "-o", "jsonpath={"+path+"}")
}

// await waits until get gives want.
func (w world) await(namespace, object, path, want string) {
	w.t.Helper()
	w.Eventually(fmt.Sprintf("%s of %s to be %q", path, object, want), func() error {
		result := w.Command("kubectl", "get", "--ignore-not-found", "-n", namespace, object, "-o", "jsonpath={"+path+"}").Run()
		if result.Code != 0 || result.Stdout != want {
			return fmt.Errorf("it is %q %s", result.Stdout, result.Stderr)
		}
		return nil
	})
}

const readyStatus = `.status.conditions[?(@.type=="Ready")].status`

// secret reads a Secret's values, or nil if there is none.
func (w world) secret(namespace, name string) map[string]string {
	w.t.Helper()
	text := w.Kubectl("get", "--ignore-not-found", "-n", namespace, "secret", name, "-o", "json")
	if text == "" {
		return nil
	}
	var secret struct{ Data map[string][]byte }
	if err := json.Unmarshal([]byte(text), &secret); err != nil {
		w.t.Fatal(err)
	}
	values := map[string]string{}
	for key, value := range secret.Data {
		values[key] = string(value)
	}
	return values
}

// uids lists the Deployments and Pods of some namespaces, each with its UID.
func (w world) uids(namespaces ...string) string {
	w.t.Helper()
	var all string
	for _, namespace := range namespaces {
		all += w.Kubectl("get", "deployments,pods", "-n", namespace, "-o", `jsonpath={range .items[*]}{.kind}/{.metadata.name} {.metadata.uid}{"\n"}{end}`)
	}
	if all == "" {
		w.t.Fatalf("there is no workload in %v", namespaces)
	}
	return all
}

// file writes a file for a flag to name.
func (w world) file(name, content string) string {
	w.t.Helper()
	path := filepath.Join(w.t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		w.t.Fatal(err)
	}
	return path
}

func (w world) read(path string) string {
	w.t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		w.t.Fatal(err)
	}
	return string(content)
}

// encrypt has the real sops program encrypt a Secret.
func (w world) encrypt(recipient, manifest string) string {
	w.t.Helper()
	return w.Command("sops", "encrypt", "--age", recipient, "--encrypted-regex", "^(data|stringData)$", w.file("secret.yaml", manifest)).Expect(0).Stdout
}

// outcome is the JSON of a command that writes.
type outcome struct {
	bootstrap.Result
	Error string `json:"error"`
}

func (w world) outcome(result lab.Result) outcome {
	w.t.Helper()
	var parsed outcome
	if err := json.Unmarshal([]byte(result.Stdout), &parsed); err != nil {
		w.t.Fatalf("%v in %s", err, result)
	}
	return parsed
}

// summary gives each change as "verb Kind namespace/name".
func (o outcome) summary() []string {
	lines := []string{}
	for _, change := range o.Changes {
		lines = append(lines, string(change.Verb)+" "+change.String())
	}
	return lines
}
