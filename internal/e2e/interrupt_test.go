//go:build lab

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

// cutter counts a run's writes, to the cluster and to git, and cuts the run off
// at one of them.
type cutter struct {
	// at is the write to cut at, from 1; 0 only counts. If lands is set, the
	// server carries that write out and only its answer is lost.
	at    int
	lands bool

	mu     sync.Mutex
	writes int
	cut    chan struct{}
}

func (c *cutter) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		// How often the Lease is renewed depends on the machine's speed.
		renewal := request.Method == http.MethodPatch && strings.Contains(request.URL.Path, "/leases/")
		ours := isWrite(request) && !renewal
		c.mu.Lock()
		if ours {
			c.writes++
		}
		reached, here := c.at > 0 && c.writes >= c.at, ours && c.writes == c.at
		c.mu.Unlock()

		if here {
			if c.lands {
				next.ServeHTTP(httptest.NewRecorder(), request)
			}
			close(c.cut)
		}
		if reached && isWrite(request) {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(response, request)
	})
}

// startFirstRun starts a first run, with NetBird, whose writes pass through c.
func (w world) startFirstRun(c *cutter, args ...string) *lab.Running {
	c.cut = make(chan struct{})
	w.Git.Intercept(c.wrap)
	return w.up(append(args, "--kubeconfig", w.Proxy(c.wrap))...).Env(w.netBirdKey()).Start()
}

// TestInterruptedFirstRun stops a first run at each of its writes and by signals,
// and holds what one more run reaches against an undisturbed run. The quick tier
// does the same against a fake cluster.
func TestInterruptedFirstRun(t *testing.T) {
	if os.Getenv("SOAK") != "1" {
		t.Skip("this sweep starts a cluster for each write, so it runs only with SOAK=1")
	}
	t.Parallel()
	counter := &cutter{}
	var undisturbed map[string]string
	if !t.Run("undisturbed", func(t *testing.T) {
		w := world{lab.Start(t), t}
		// What comes after the plan only asks Flux to hurry.
		if result := w.startFirstRun(counter, "--wait=none").Wait(); result.Code != 0 {
			t.Fatal(result)
		}
		w.up().Expect(0)
		undisturbed = w.endState()
	}) {
		return
	}
	resume := func(w world) {
		w.Git.Intercept(nil)
		saved, _ := os.ReadFile(w.Getenv("SOPS_AGE_KEY_FILE"))
		w.up().Env(w.netBirdKey()).Expect(0)
		if key := w.read(w.Getenv("SOPS_AGE_KEY_FILE")); saved != nil && key != string(saved) {
			w.t.Error("the generated key was replaced")
		}
		w.equal("the end state", w.endState(), undisturbed)
	}

	for index := range counter.writes {
		// A write that is lost is much like a lost answer to the one before it.
		c := &cutter{at: index + 1, lands: index != counter.writes-1}
		t.Run(fmt.Sprintf("cut at write %d", c.at), func(t *testing.T) {
			w := start(t)
			running := w.startFirstRun(c)
			select {
			case <-c.cut:
				running.Kill()
			case <-running.Done():
				t.Fatalf("the run ended before the cut: %s", running.Wait())
			}
			resume(w)
		})
	}
	for i, moment := range []string{"Apply the FluxInstance", "Push the commit", "Save a new age key", "Install the Flux Operator", "HelmRelease"} {
		signal := []syscall.Signal{syscall.SIGKILL, syscall.SIGINT}[i%2]
		t.Run(fmt.Sprintf("%s at %s", signal, moment), func(t *testing.T) {
			w := start(t)
			running := w.startFirstRun(&cutter{})
			for !strings.Contains(running.Stderr(), moment) {
				select {
				case <-running.Done():
					t.Fatalf("the run ended before that moment: %s", running.Wait())
				case <-time.After(2 * time.Millisecond):
				}
			}
			running.Signal(signal)
			if result := running.Wait(); signal == syscall.SIGINT {
				w.equal("exit status", result.Code, 1)
				w.contains(result.Stderr, "interrupted", "carries on")
			}
			resume(w)
		})
	}
}

// endState describes git and the cluster, without what differs from lab to lab.
// The key file must open all that is encrypted.
func (w world) endState() map[string]string {
	w.t.Helper()
	key := w.read(w.Getenv("SOPS_AGE_KEY_FILE"))
	own := strings.NewReplacer(
		privateKeyIn(key), "KEY", regexp.MustCompile(`age1\w+`).FindString(key), "RECIPIENT",
		w.Getenv("PILOTLIGHT_GIT_TOKEN"), "TOKEN", w.Getenv("LAB_NETBIRD_API_KEY"), "NETBIRD", w.read(w.Getenv("PILOTLIGHT_CA_FILE")), "CA",
	)
	addresses := regexp.MustCompile(`127(\.\d+){3}(:\d+)?`)
	state := map[string]string{"commits": fmt.Sprint(len(w.Repo.Log(w.t)))}
	add := func(name, text string) { state[name] = addresses.ReplaceAllString(own.Replace(text), "ADDRESS") }

	for name, content := range w.Repo.Files(w.t) {
		if strings.HasSuffix(name, "-key.sops.yaml") {
			content = w.Command("sops", "decrypt", w.file("secret.yaml", content)).Expect(0).Stdout
		}
		add(name, content)
	}
	for _, secret := range [][2]string{{"flux-system", "flux-system"}, {"flux-system", "sops-age"}, {"netbird", "netbird-mgmt-api-key"}} {
		add("values of "+secret[1], fmt.Sprint(w.secret(secret[0], secret[1])))
	}
	var list struct {
		Items []struct {
			Kind     string
			Metadata struct {
				Namespace, Name string
				Labels          map[string]string
			}
			Spec json.RawMessage
		}
	}
	const kinds = "namespaces,secrets,serviceaccounts,services,deployments,clusterrolebindings,networkpolicies," +
		"fluxinstances,gitrepositories,ocirepositories,kustomizations,helmreleases"
	if err := json.Unmarshal([]byte(w.Kubectl("get", kinds, "-A", "-l", "owner!=helm", "-o", "json")), &list); err != nil {
		w.t.Fatal(err)
	}
	for _, item := range list.Items {
		add(item.Kind+" "+item.Metadata.Namespace+"/"+item.Metadata.Name, fmt.Sprint(item.Metadata.Labels)+string(item.Spec))
	}
	delete(state, "Service default/kubernetes") // It has the port of this lab's API server.
	add("CRDs", w.Kubectl("get", "crds", "-o", "name"))
	add("Lease", w.get("kube-system", "lease/pilotlight", ".metadata.name"))
	return state
}
