package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// upUntil runs `up`, and interrupts it at one of its writes to the cluster or to git:
// that write is made, and its answer lost. It also returns how many were tried.
func (s upScene) upUntil(last int32) (*pipelinetest.Outcome, int32) {
	ctx, interrupt := context.WithCancel(s.t.Context())
	defer interrupt()
	var writes atomic.Int32
	cut := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// What becomes of an abandoned Lease has tests of its own.
			if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") || strings.HasSuffix(r.URL.Path, "/git-upload-pack") || strings.Contains(r.URL.Path, "/leases") {
				next.ServeHTTP(w, r)
				return
			}
			switch n := writes.Add(1); {
			case n < last:
				next.ServeHTTP(w, r)
				return
			case n == last:
				next.ServeHTTP(httptest.NewRecorder(), r)
				interrupt()
			}
			panic(http.ErrAbortHandler)
		})
	}
	s.Git.Intercept(cut)
	s.Cluster.Intercept(cut)
	defer s.Git.Intercept(nil)
	defer s.Cluster.Intercept(nil)
	return s.pilotlightUntil(ctx, "up"), writes.Load()
}

// endState describes git and the cluster, without what differs from scene to scene.
func (s upScene) endState() texts {
	key := prepared(secrets.ParseKeyring(s.KeyFile, prepared(os.ReadFile(s.KeyFile))))
	own := strings.NewReplacer(string(key.Marshal()), "KEY", key.Recipients()[0], "RECIPIENT", s.Git.Token, "TOKEN", s.netBird.Token, "NETBIRD", string(s.Git.CA), "CA")
	state := texts{"commits": fmt.Sprint(len(s.Repo.Log(s.t)))}
	add := func(name string, value any) {
		state[name] = regexp.MustCompile(`127(\.\d+){3}:\d+`).ReplaceAllString(own.Replace(fmt.Sprint(value)), "ADDRESS")
	}
	for name, content := range s.Repo.Files(s.t) {
		if strings.HasSuffix(name, "-key.sops.yaml") {
			content = string(prepared(key.Decrypt([]byte(content), secrets.YAML)))
		}
		add(name, content)
	}
	for _, secret := range [][2]string{{"flux-system", "flux-system"}, {"flux-system", "sops-age"}, {"netbird", "netbird-mgmt-api-key"}} {
		add("Secret "+secret[1], s.Cluster.Secret(secret[0], secret[1]))
	}
	add("the operator", s.Cluster.Get("Deployment", "flux-system", "flux-operator").Object["spec"])
	add("the instance", s.Cluster.Get("FluxInstance", "flux-system", "flux").Object["spec"])
	return state
}

// TestAFirstRunThatIsInterruptedIsFinishedByTheNext tries every write with SOAK=1, and otherwise every third.
func TestAFirstRunThatIsInterruptedIsFinishedByTheNext(t *testing.T) {
	start := func(t *testing.T) upScene {
		s := startUpScene(t, pipelinetest.World{})
		t.Setenv("NB_API_KEY", s.netBird.Token)
		return s
	}
	undisturbed := start(t)
	outcome, writes := undisturbed.upUntil(1000)
	outcome.Succeeded()
	want, stride := undisturbed.endState(), int32(3)
	if os.Getenv("SOAK") == "1" {
		stride = 1
	}
	for last := int32(1); last <= writes; last += stride {
		t.Run(fmt.Sprintf("at write %d of %d", last, writes), func(t *testing.T) {
			s := start(t)
			interrupted, _ := s.upUntil(last)
			interrupted.Failed(report.Failed, "interrupted", "carries on")
			if finished := s.pilotlight("up").Succeeded(); finished.KeyFiles > 0 {
				t.Error("the generated key was not taken again")
			}
			s.pilotlight("up", "-o=json").WroteNothing()
			if diff := cmp.Diff(want, s.endState()); diff != "" {
				t.Errorf("the end state (-undisturbed +got):\n%s", diff)
			}
		})
	}
}
