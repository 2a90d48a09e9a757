//go:build lab

package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
)

// TestWhatIsWritten looks at first runs up to their last write. Flux never has
// to start, so one lab serves many.
func TestWhatIsWritten(t *testing.T) {
	w := start(t)
	// fresh gives a step an empty cluster and a repository of its own.
	fresh := func(w world, name string) (*gitserver.Repo, string) {
		w.Wipe()
		repo := w.Git.NewRepo(w.t, "home/"+name)
		return repo, "--url=" + repo.URL
	}

	w.step("a public repository never gets the token", func(w world) {
		repo, url := fresh(w, "public")
		repo.SetPublic(true)
		repo.Git(w.t, "symbolic-ref", "HEAD", "refs/heads/master")
		repo.Commit(w.t, "Start", files{"README.md": "fleet\n"})

		w.contains(w.up(url, "--dry-run").Expect(0).Stdout, "create Secret flux-system/flux-system\n    +ca.crt: ***\ncreate")

		trusted := w.file("roots.pem", w.read(w.Getenv("SSL_CERT_FILE"))+w.read(w.Getenv("PILOTLIGHT_CA_FILE")))
		w.up(url, "--wait=none").Env("SSL_CERT_FILE=" + trusted).Expect(0)
		w.equal("git Secret", w.secret("flux-system", "flux-system"), map[string]string(nil))
		w.lacks(repo.Read(w.t, instanceFile), "pullSecret")
		w.contains(repo.Read(w.t, instanceFile), "ref: refs/heads/master")

		// Git says which branch counts, even if it is not the default one.
		w.Wipe()
		repo.Commit(w.t, "Follow live", files{instanceFile: strings.Replace(repo.Read(w.t, instanceFile), "heads/master", "heads/live", 1)})
		repo.Git(w.t, "branch", "live", "master")
		plan := w.up(url, "--dry-run").Env("SSL_CERT_FILE=" + trusted).Unset("PILOTLIGHT_GIT_TOKEN").Expect(0)
		w.contains(plan.Stderr, "follow the branch live")
		w.lacks(plan.Stdout, "Commit")
	})

	w.step("a protected branch leaves the cluster untouched, and there is a way round", func(w world) {
		repo, url := fresh(w, "protected")
		head := repo.Commit(w.t, "Start", files{"clusters/home/shop.yaml": workloadYAML("shop")})
		repo.SetHook(w.t, "pre-receive", "#!/bin/sh\necho 'main needs a review' >&2\nexit 1\n")
		w.contains(w.up(url).Expect(3).Stderr, "main needs a review", "--no-commit")
		w.equal("namespace", w.get("", "namespace/flux-system", ".metadata.name"), "")

		w.up(url, "--no-commit", "--wait=none").Expect(0)
		w.equal("instance and head", []string{w.get("flux-system", "fluxinstance/flux", ".spec.sync.path"), repo.Head(w.t)}, []string{"./clusters/home", head})
	})

	w.step("a push that loses a race is replayed on the new head", func(w world) {
		repo, url := fresh(w, "busy")
		const listing = "# By hand\r\nresources:\r\n- shop.yaml # the shop\r\n"
		repo.Commit(w.t, "Start", files{"clusters/home/kustomization.yaml": listing, "clusters/home/shop.yaml": workloadYAML("shop")})
		var race sync.Once
		w.Git.Intercept(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
				if strings.HasSuffix(request.URL.Path, "/git-receive-pack") {
					race.Do(func() {
						repo.Commit(w.t, "Win the race", files{"clusters/home/kustomization.yaml": listing + "- blog.yaml\r\n", "clusters/home/blog.yaml": workloadYAML("blog")})
					})
				}
				next.ServeHTTP(response, request)
			})
		})
		defer w.Git.Intercept(nil)
		w.up(url, "--wait=none").Env(w.netBirdKey()).Expect(0)
		w.equal("the commit before pilotlight's", repo.Log(w.t)[1].Subject, "Win the race")
		w.equal("the user's list", repo.Read(w.t, "clusters/home/kustomization.yaml"), listing+"- blog.yaml\r\n- flux-system\r\n- addons/netbird\r\n")

		w.step("a second cluster gets a key of its own", func(w world) {
			w.Wipe()
			firstKey := w.read(w.Getenv("SOPS_AGE_KEY_FILE"))
			w.up(url, "--wait=none", "--path=clusters/lab").Expect(0)
			w.lacks(w.secret("flux-system", "sops-age")["age.agekey"], privateKeyIn(firstKey))
			w.equal("the first key's file", w.read(w.Getenv("SOPS_AGE_KEY_FILE")), firstKey)
			second := w.read(filepath.Join(w.Dir, "pilotlight-clusters-lab.agekey"))
			w.contains(repo.Read(w.t, ".sops.yaml"), regexp.MustCompile(`age1\w+`).FindString(second))

			w.Wipe()
			w.untouched(w.up(url), 2, "several clusters", "clusters/home", "clusters/lab")
			repo.Commit(w.t, "Share a folder", files{"clusters/lab/shared.yaml": syncYAML("flux-system", "shared", "shared"), "shared/shop.yaml": workloadYAML("shop")})
			w.untouched(w.up(url, "--path=shared/third"), 3, "the cluster at clusters/lab would apply", "shared/third/flux-system/flux-instance.yaml")
			w.contains(w.up(url, "--path=clusters/lab", "--dry-run").Expect(0).Stdout, "create Secret flux-system/sops-age")
		})
	})

	w.step("a tree whose root cannot apply is refused", func(w world) {
		repo, url := fresh(w, "broken")
		if err := os.Remove(w.Getenv("SOPS_AGE_KEY_FILE")); err != nil {
			w.t.Fatal(err)
		}
		repo.Commit(w.t, "Start", files{"clusters/home/media.yaml": syncYAML("nowhere", "media", "media"), "media/web.yaml": workloadYAML("media")})
		w.untouched(w.up(url), 3, "clusters/home/media.yaml", "missing-namespace")
		w.Kubectl("create", "namespace", "nowhere")
		w.untouched(w.up(url, "--dry-run"), 0, "create FluxInstance")
		w.equal("commits", len(repo.Log(w.t)), 1)
	})

	w.step("a GitHub App goes into the cluster in place of the token", func(w world) {
		repo, url := fresh(w, "app")
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		if err != nil {
			w.t.Fatal(err)
		}
		pemKey := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
		w.up(url, "--wait=none", "--github-app-id=7", "--github-app-installation-owner=home", "--github-app-private-key-file", w.file("app.pem", pemKey)).Expect(0)
		stored := w.secret("flux-system", "flux-system")
		w.equal("entries", slices.Sorted(maps.Keys(stored)), []string{"ca.crt", "githubAppBaseURL", "githubAppID", "githubAppInstallationOwner", "githubAppPrivateKey"})
		w.equal("key", stored["githubAppPrivateKey"], pemKey)
		w.equal("provider", w.get("flux-system", "fluxinstance/flux", ".spec.sync.provider"), "github")
		w.lacks(repo.Objects(w.t), "PRIVATE KEY")
	})
}
