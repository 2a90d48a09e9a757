package builtin

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const otherSource = `apiVersion: v1
kind: Namespace
metadata: {name: media}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: media}
spec: {url: https://charts.example.com}
`

func TestAlerts(t *testing.T) {
	received := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.URL.Path == "/mistyped" {
			http.NotFound(w, r)
		} else {
			received <- r.URL.Path + " " + string(body)
		}
	}))
	defer server.Close()
	s := start(t, nil, "")
	warns := func() bool {
		return slices.ContainsFunc(check.Run(s.tree(), check.Options{}), func(f check.Finding) bool { return f.Rule == check.RuleNoAlert })
	}

	for line, words := range map[string]string{
		"alerts":                                      "needs --to",
		"alerts to=slack":                             "needs an address",
		"alerts to=ntfy address=my-topic":             "does not hold a URL",
		"alerts to=telegram chat=1":                   "a bot's token and a chat",
		"alerts to=telegram chat=1 bot-token=a/../b":  "does not hold a bot's token",
		"alerts to=ntfy chat=1 address=" + server.URL: "are for Telegram",
	} {
		s.add(line).Refused(report.Usage, words)
	}
	mistyped := s.add("alerts to=ntfy address="+server.URL+"/mistyped").Failed(report.Refused, "404").NeverSaid("mistyped")
	s.equal("commits of a wrong address", mistyped.Commits, 0)

	s.addOnce("alerts to=ntfy address=" + server.URL + "/secret-topic").NeverSaid("secret-topic")
	s.equal("the test message", []any{<-received, len(received)}, []any{"/secret-topic pilotlight: failures of the cluster home will be reported here.", 0})
	pipelinetest.Contains(t, s.Cluster.Secret("flux-system", "alerts")["headers"], "X-Template")

	s.equal("a warning", warns(), false)
	s.Repo.Commit(t, "Add a namespace", files{"clusters/home/media.yaml": otherSource})
	s.equal("a warning of the new namespace", warns(), true)
	s.addOnce("alerts")
	s.equal("a warning after the second run", warns(), false)

	s.update("alerts to=discord").Refused(report.Usage, "needs an address")
	s.updateOnce("alerts to=discord address=" + server.URL + "/secret-hook")
	pipelinetest.Contains(t, <-received, `/secret-hook {"content":`)
	pipelinetest.Contains(t, s.read(addons+"alerts/app/alert.yaml"), "type: discord", "namespace: media")
	pipelinetest.Lacks(t, s.read(addons+"alerts/app/address.sops.yaml"), "headers")
	pipelinetest.Lacks(t, s.Repo.Objects(t), "secret-topic", "secret-hook")

	server.Close()
	s.update("alerts address=" + server.URL + "/inside").Succeeded().Said("the address is untried").NeverSaid("inside")
}
