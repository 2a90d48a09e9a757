//go:build lab

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/check/twins"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// What check calls an error, the real controllers fail on, for the same reason
// and for good; and they bring up each twin that check passes.
func TestCheckAgreesWithFlux(t *testing.T) {
	w := start(t)
	check := func(w world, command *lab.Command, code int) (result bootstrap.CheckResult) {
		if err := json.Unmarshal([]byte(w.untouched(command, code).Stdout), &result); err != nil {
			w.t.Fatal(err)
		}
		return result
	}
	command := func(w world) *lab.Command { return w.Command("pilotlight", "check", "-o", "json") }

	w.step("what up commits gives no finding", func(w world) {
		w.up().Env(w.netBirdKey()).Expect(0)
		w.equal("findings", check(w, command(w), 0).Findings, []bootstrap.Finding{})
		w.equal("findings without a key", check(w, command(w).Unset("SOPS_AGE_KEY_FILE"), 0).Findings, []bootstrap.Finding{})
	})

	key, err := secrets.ParseKeyring("the key", []byte(w.read(w.Getenv("SOPS_AGE_KEY_FILE"))))
	if err != nil {
		t.Fatal(err)
	}
	downloads := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(out, twins.Unrelated) }))
	defer downloads.Close()
	all, err := twins.All(twins.Setting{
		Path: "clusters/home", Recipient: key.Recipients()[0], Charts: strings.TrimSuffix(w.Registry.ChartURL(""), "/"), Downloads: downloads.URL,
	})
	if err != nil {
		t.Fatal(err)
	}
	late := sets.Where(all, func(twin twins.Twin) bool { return twin.Late })
	all = sets.Where(all, func(twin twins.Twin) bool { return !twin.Late })
	commitAndCheck := func(w world, added []twins.Twin, repository files) {
		w.commitTwins(added, repository)
		findings := check(w, command(w), 3).Findings
		for _, twin := range added {
			w.equal(twin.Name+" has a finding", slices.ContainsFunc(findings, func(f bootstrap.Finding) bool {
				return f.Rule == twin.Rule && strings.HasPrefix(f.File, twin.Dir()+"/")
			}), twin.Broken)
		}
	}

	w.step("check finds each fault", func(w world) { commitAndCheck(w, all, files{}) })
	w.step("the controllers agree", func(w world) {
		w.awaitTwins(all, "")
		w.contains(w.secret("default", "ciphertext-broken")["password"], "ENC[")
		w.equal("the decrypted password", w.secret("default", "ciphertext-fixed")["password"], twins.Password)
	})
	w.step("a retry mends nothing", func(w world) {
		for _, twin := range all {
			if parts := strings.Split(twin.Object, "/"); twin.Broken {
				w.requestReconcile(parts[1], parts[0]+"/"+parts[2])
			}
		}
		w.awaitTwins(all, reconcileToken)
	})
	w.step("they agree under a lockdown too", func(w world) {
		const instance = "clusters/home/flux-system/flux-instance.yaml"
		// A new cluster has no broken twins to keep its controllers busy.
		earlier := sets.Map(all, func(twin twins.Twin) string { return "clusters/home/" + twin.Name + ".yaml" })
		w.Repo.Remove(w.t, "Drop the twins", append(earlier, "cases")...)
		commitAndCheck(w, late, files{instance: w.Repo.Read(w.t, instance) + twins.Lockdown})
		w.Wipe()
		w.up("--wait=flux").Expect(0)
		w.awaitTwins(late, "")
	})
}

// commitTwins publishes the charts of twins, and commits their files with more.
func (w world) commitTwins(added []twins.Twin, more files) {
	for _, twin := range added {
		maps.Copy(more, twin.Files)
		for name, chart := range twin.Charts {
			if err := w.Registry.PushChart(name, twin.Version(), chart); err != nil {
				w.t.Fatal(err)
			}
		}
	}
	w.Repo.Commit(w.t, "Add twins", more)
	w.Kubectl("annotate", "--overwrite", "-n", "flux-system", "gitrepository/flux-system", "reconcile.fluxcd.io/requestedAt="+w.Repo.Head(w.t))
}

const reconcileToken = "again"

func (w world) requestReconcile(namespace, object string) {
	w.Kubectl("annotate", "--overwrite", "-n", namespace, object, "reconcile.fluxcd.io/requestedAt="+reconcileToken)
}

type fluxState struct{ ready, handled, message string }

// fluxStates is keyed as in "kustomization/flux-system/apps".
func (w world) fluxStates() map[string]fluxState {
	var list struct {
		Items []struct {
			Kind     string
			Metadata struct{ Namespace, Name string }
			Status   struct {
				LastHandledReconcileAt string
				Conditions             []struct{ Type, Status, Message string }
			}
		}
	}
	if err := json.Unmarshal([]byte(w.Kubectl("get", "kustomizations,helmreleases", "-A", "-o", "json")), &list); err != nil {
		w.t.Fatal(err)
	}
	states := map[string]fluxState{}
	for _, item := range list.Items {
		state := fluxState{handled: item.Status.LastHandledReconcileAt}
		for _, condition := range item.Status.Conditions {
			if condition.Type == "Ready" {
				state.ready, state.message = condition.Status, condition.Message
			}
		}
		states[strings.ToLower(item.Kind)+"/"+item.Metadata.Namespace+"/"+item.Metadata.Name] = state
	}
	return states
}

// awaitTwins judges each twin until it has once been as it should. A broken one
// does not stay so, since its state is unknown during each retry.
func (w world) awaitTwins(all []twins.Twin, token string) {
	// The controllers take few at a time, so the time limit is for each bit of progress.
	for pending := slices.Clone(all); len(pending) > 0; {
		w.Eventually("another twin to settle", func() error {
			var faults []error
			states := w.fluxStates()
			pending = slices.DeleteFunc(pending, func(twin twins.Twin) bool {
				err := judgeTwin(twin, states, token)
				faults = append(faults, err)
				return err == nil
			})
			if len(pending) < len(faults) {
				return nil
			}
			return errors.Join(faults...)
		})
	}
}

// judgeTwin wants all of a fixed twin to be Ready, and a broken one to fail in
// its own way, after it has handled the token if there is one.
func judgeTwin(twin twins.Twin, states map[string]fluxState, token string) error {
	if state := states[twin.Object]; twin.Broken && twin.Flux != "" {
		if state.ready != "False" || !strings.Contains(state.message, twin.Flux) || token != "" && state.handled != token {
			return fmt.Errorf("%s is %+v, want a failure with %q", twin.Object, state, twin.Flux)
		}
		return nil
	}
	own := sets.Where(sets.Keys(states), func(object string) bool { return strings.Contains(object, "/"+twin.Name) })
	for _, object := range append(own, twin.Object) {
		if states[object].ready != "True" {
			return fmt.Errorf("%s is %+v, want it Ready", object, states[object])
		}
	}
	return nil
}
