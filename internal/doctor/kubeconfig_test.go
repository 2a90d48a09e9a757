package doctor

import (
	"os"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestANodeWithNoKubeconfigIsToldWhy(t *testing.T) {
	missing := report.Errorf(report.Usage, "%w", kube.ErrNoKubeconfig)
	for want, c := range map[string]struct {
		root     files
		severity report.Severity
	}{
		"k3s is not installed": {piCard, report.SeverityError},
		"journalctl -u k3s":    {k3sCard, report.SeverityError},
		"is a k3s agent":       {k3sCard.with(files{"etc/systemd/system/k3s-agent.service": ""}), report.SeverityNote},
	} {
		outcomes := checkContact(missing, &Host{files: os.DirFS(c.root.write(t))})
		wantOutcome(t, outcomes, kubeconfig.name, c.severity, want)
		wantOutcome(t, outcomes, apiServer.name, unjudged)
	}
}
