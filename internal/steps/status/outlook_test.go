package status

import (
	"io"
	"log"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
	"github.com/pilotlight-sh/pilotlight/internal/lab/netbirdapi"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/builtin"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
)

func look(t *testing.T, s *pipelinetest.Scene, causes ...report.Cause) report.Snapshot {
	status := report.Snapshot{Head: s.Repo.Head(t), Causes: causes}
	addOutlook(t.Context(), s.Connect(), &status, builtin.All(netbird.Wanted{}), nil)
	return status
}

func TestEachFaultGetsItsCommit(t *testing.T) {
	s := pipelinetest.World{Flux: pipelinetest.FluxUp}.Start(t)
	good := s.Repo.Commit(t, "Add two apps", map[string]string{"wiki/a": "1", "photos/a": "1"})
	for _, step := range []struct{ subject, file string }{{"Tidy", "notes"}, {"Break the wiki", "wiki/a"}, {"Upgrade photos", "photos/a"}, {"Try again", "wiki/b"}} {
		s.Repo.Commit(t, step.subject+"\n\nBecause.", map[string]string{step.file: "2"})
	}
	status := look(t, s,
		report.Cause{Folder: "wiki", LastGoodCommit: good}, report.Cause{Folder: "photos"},
		report.Cause{Folder: "wiki", LastGoodCommit: strings.Repeat("0", 40)}, report.Cause{})
	got := sets.Map(status.Causes, func(c report.Cause) string {
		if c.Commit == nil {
			return ""
		}
		return c.Commit.Subject
	})
	if diff := cmp.Diff([]string{"Break the wiki", "Upgrade photos", "", ""}, got); diff != "" {
		t.Error(diff)
	}
}

func TestANewerFluxIsMentioned(t *testing.T) {
	s := pipelinetest.World{Flux: pipelinetest.FluxUp}.Start(t)
	if upgrade := look(t, s).Upgrade; upgrade != nil {
		t.Errorf("the newest Flux gets %+v", upgrade)
	}
	s.Cluster.Put("{apiVersion: fluxcd.controlplane.io/v1, kind: FluxInstance, metadata: {name: flux, namespace: flux-system}, status: {lastAppliedRevision: 'v2.8.8@sha256:0'}}")
	if upgrade := look(t, s).Upgrade; upgrade == nil || upgrade.Running != "2.8.8" || !strings.Contains(upgrade.Hint, "--update --version "+versions.Flux) {
		t.Errorf("an old Flux gets %+v", upgrade)
	}
}

func TestACredentialIsMentionedNearItsEnd(t *testing.T) {
	s := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t)}.Start(t)
	account, err := netbirdapi.Serve(loopback.NewHost(), s.PublicAuthority(), log.New(io.Discard, "", 0))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(account.Stop)
	wanted, err := netbird.Parse(netbird.Options{APIKey: account.Token, ManagementURL: account.URL()}, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	key := agekey.New(s.Keys)
	s.Run(addon.Context{Key: key}.Restore(builtin.All(wanted)), key.Settle(), (&publish.Publisher{}).Step()).Succeeded()

	now := time.Now()
	for days, want := range map[int]string{90: "", 10: "the NetBird API key expires on " + now.AddDate(0, 0, 10).UTC().Format(time.DateOnly), -1: "the NetBird API key has expired or was revoked"} {
		account.ExpireAt(account.Token, now.AddDate(0, 0, days))
		described := sets.Map(look(t, s).Expiring, func(e report.Expiry) string { return e.Describe(now) })
		if got := strings.Join(sets.Where(described, func(text string) bool { return strings.Contains(text, "NetBird") }), ""); got != want {
			t.Errorf("in %d days: got %q", days, got)
		}
	}
}
