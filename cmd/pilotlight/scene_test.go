package main

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/live"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// scene runs command lines in this process, against a git server and a fake cluster.
type scene struct {
	*pipelinetest.Scene
	t *testing.T
}

func startScene(t *testing.T, world pipelinetest.World) scene {
	t.Helper()
	isolate(t)
	s := scene{world.Start(t), t}
	for name, value := range map[string]string{
		"KUBECONFIG": s.Kubeconfig, "PILOTLIGHT_URL": s.Repo.URL, "PILOTLIGHT_GIT_TOKEN": s.Git.Token, "PILOTLIGHT_CA_FILE": s.file(string(s.Git.CA)),
	} {
		t.Setenv(name, value)
	}
	return s
}

// file writes a file for a flag to name.
func (s scene) file(content string) string {
	s.t.Helper()
	name := filepath.Join(s.t.TempDir(), "file")
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return name
}

func (s scene) keyFile(keys secrets.Keyring) string { return s.file(string(keys.Marshal())) }

// exits runs a command line, and gives as the Text all that it has printed.
func (s scene) exits(code int, stdin, line string) *pipelinetest.Outcome {
	s.t.Helper()
	var stdout, stderr strings.Builder
	outcome := s.Observe(func(report.Sink) ([]report.Change, error) {
		if got := run(s.t.Context(), strings.Fields(line), strings.NewReader(stdin), &stdout, &stderr); got != code {
			s.t.Fatalf("%s: got the exit status %d, want %d:\n%s%s", line, got, code, &stdout, &stderr)
		}
		return nil, nil
	})
	outcome.Text = strings.Join(strings.Fields(stdout.String()+stderr.String()), " ")
	return outcome
}

func TestEveryCommandExplainsAClusterThatItCannotUse(t *testing.T) {
	s := startScene(t, pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t)})
	server := httptest.NewUnstartedServer(s.Cluster)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	misnamed := " --kubeconfig " + s.file(fmt.Sprintf(`{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}], users: [{name: a, user: {token: a}}],
  clusters: [{name: a, cluster: {server: %q, tls-server-name: pi.test, certificate-authority-data: %s}}]}`, server.URL, ca))

	commands := []string{"up", "status", "down --yes", "add cert-manager", "secrets export-key keys.txt"}
	for _, line := range commands {
		s.exits(3, "", line+misnamed).Untouched().Said("does not name", "tls-san").NeverSaid("insecure", "skip")
	}
	server.Close()
	for _, line := range commands {
		s.exits(1, "", line+misnamed).Untouched().Said("this machine", "connection refused")
	}
	s.exits(3, "", "doctor"+misnamed).Said("connection refused")

	s.Cluster.Put("{apiVersion: v1, kind: ConfigMap, metadata: {name: " + live.RehearsalName + ", namespace: kube-system}}")
	for _, line := range []string{"up", "down", "add cert-manager", "secrets set a/b c", "secrets rotate --new-age-key-file new.txt"} {
		s.exits(3, "value", line).Untouched().Said("belongs to a rehearsal")
	}
	s.exits(2, "", "up --ref=next").Untouched().Said("add --rehearse")
}
