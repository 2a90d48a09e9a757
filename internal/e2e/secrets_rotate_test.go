//go:build lab

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// startRotation starts a rotation whose writes pass through c. Requests to
// reconcile do not count: their number depends on the machine's speed, and Flux
// does without them.
func (w world) startRotation(c *cutter, command func(...string) *lab.Command) *lab.Running {
	c.cut = make(chan struct{})
	w.Git.Intercept(c.wrap)
	return command("--kubeconfig", w.Proxy(func(next http.Handler) http.Handler {
		counted := c.wrap(next)
		return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
			if strings.Contains(request.URL.Path, "fluxcd.") {
				next.ServeHTTP(response, request)
			} else {
				counted.ServeHTTP(response, request)
			}
		})
	})).Start()
}

// everyKustomizationDecrypts holds each Secret against the files of the commit
// that is applied, and of the head.
func (w world) everyKustomizationDecrypts() {
	w.t.Helper()
	const fields = `jsonpath={range .items[*]}{.metadata.namespace} {.spec.path} {.status.lastAppliedRevision}{"\n"}{end}`
	for line := range strings.Lines(w.Kubectl("get", "kustomizations", "-A", "-o", fields)) {
		field := strings.Fields(line)
		_, applied, _ := strings.Cut(field[2], ":")
		keys := w.keyringIn(field[0])
		for _, commit := range []string{applied, w.Repo.Head(w.t)} {
			// git grep fails if there is no such file.
			for _, file := range strings.Fields(w.Repo.Git(w.t, "grep", "-lF", "ENC[", commit, "--", field[1])) {
				if _, err := keys.Decrypt([]byte(w.Repo.Git(w.t, "show", file)), secrets.FormatOf(file)); err != nil {
					w.t.Errorf("%s/sops-age, with %s, does not open %s: %v", field[0], keys, file, err)
				}
			}
		}
	}
}

// TestInterruptedRotation kills one rotation after another at a write, which is
// either lost or carried out. Git defines one of the two key Secrets, and the
// user holds no old key. With SOAK=1 it tries every write, and otherwise a
// seeded sample.
func TestInterruptedRotation(t *testing.T) {
	w := start(t)
	first := w.newAgeKey()
	const keyInGit = "clusters/home/sops-age.yaml"
	w.Repo.Commit(t, "Add the applications", files{
		keyInGit:                   w.encrypt(first.recipient, secretYAML("flux-system", "sops-age", "age.agekey", first.text)),
		"clusters/home/media.yaml": namespaceYAML("media") + syncYAML("media", "media", "media", sopsDecryption),
		"media/kustomization.yaml": "namespace: media\nsecretGenerator:\n  - {name: login, envs: [login.env], options: {disableNameSuffixHash: true}}\n",
		"media/login.env":          w.Command("sops", "encrypt", "--age", first.recipient, w.file("login.env", "PIN=0042\n")).Expect(0).Stdout,
	})
	w.up("--age-key-file", first.file).Expect(0)

	dir, previous, round := t.TempDir(), first.file, 0
	rotateOnce := func(w world, c *cutter) {
		round++
		file, commits := filepath.Join(dir, fmt.Sprint(round)), len(w.Repo.Log(w.t))
		command := func(args ...string) *lab.Command {
			return w.secretsCommand("rotate", append(args, "--new-age-key-file", file)...)
		}
		running := w.startRotation(c, command)
		select {
		case <-c.cut:
			running.Kill()
			w.Git.Intercept(nil)
			// Flux must not take the new key out of the Secret that it applies.
			w.Kubectl("annotate", "--overwrite", "--field-manager=flux", "-n", "flux-system", "kustomization/flux-system", "reconcile.fluxcd.io/requestedAt="+file)
			w.await("flux-system", "kustomization/flux-system", ".status.lastHandledReconcileAt", file)
			w.everyKustomizationDecrypts()
			// This only saves the wait for a dead run's lock to lapse.
			w.Kubectl("delete", "--ignore-not-found", "-n", "kube-system", "lease/pilotlight")
			command().Expect(0)
		case <-running.Done():
			if result := running.Wait(); result.Code != 0 || c.at > 0 {
				w.t.Fatalf("the run ended, before any cut: %s", result)
			}
		}
		w.everyKustomizationDecrypts()
		w.equal("commits", len(w.Repo.Log(w.t)), commits+1)
		for _, namespace := range []string{"flux-system", "media"} {
			w.equal("sops-age", w.secret(namespace, "sops-age"), map[string]string{"age.agekey": w.read(file)})
		}
		w.contains(w.openWithSops(file, keyInGit).Stdout, privateKeyIn(w.read(file)))
		w.equal("whether the old key opens the new one", w.openWithSops(previous, keyInGit).Code == 0, false)
		w.equal("the generated Secret", w.secret("media", "login"), map[string]string{"PIN": "0042"})
		previous = file
	}

	counter := &cutter{}
	w.step("undisturbed", func(w world) { rotateOnce(w, counter) })
	cuts := rand.New(rand.NewPCG(2026, 5)).Perm(2 * counter.writes)
	if os.Getenv("SOAK") == "" {
		cuts = cuts[:2]
	}
	t.Logf("a rotation makes %d writes; trying %d of the %d cuts", counter.writes, len(cuts), 2*counter.writes)
	for _, cut := range cuts {
		c := &cutter{at: cut/2 + 1, lands: cut%2 == 1}
		w.step(fmt.Sprintf("cut at write %d, carried out: %t", c.at, c.lands), func(w world) { rotateOnce(w, c) })
	}

	w.step("by review, the old key stays until the merge is applied", func(w world) {
		old, next := w.keysHeld("media")[0], w.newAgeKey()
		rotate := func() *lab.Command {
			return w.secretsCommand("rotate", "--pull-request", "--new-age-key-file", next.file, "-o=json")
		}
		proposal := rotate().Expect(4)
		w.contains(proposal.Stderr, "back it up before you merge")
		w.equal("keys", w.keysHeld("media"), []string{old, next.recipient})
		w.untouched(rotate(), 4, "waits to be merged")

		w.Repo.Git(w.t, "update-ref", "refs/heads/main", w.outcome(proposal).Commit)
		w.everyKustomizationDecrypts()
		w.contains(rotate().Expect(0).Stdout, `"retired": true`)
		w.equal("keys", [][]string{w.keysHeld("flux-system"), w.keysHeld("media")}, [][]string{{next.recipient}, {next.recipient}})
	})
}
