package doctor

import (
	"crypto/x509"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var certificateExpiry = rule[*cluster]{"certificate-expiry", checkCertificateExpiry}

const (
	day = 24 * time.Hour
	// expiryNotice lies inside the window in which a restart of k3s renews.
	expiryNotice = 30 * day
	// sessionLife marks a certificate that a login tool renews all the time.
	sessionLife = 2 * day
)

func checkCertificateExpiry(c *cluster) ([]report.Finding, error) {
	var findings []report.Finding
	examine := func(chain []*x509.Certificate, owner, renew string) {
		for i, each := range chain {
			if time.Until(each.NotAfter) > expiryNotice || each.NotAfter.Sub(each.NotBefore) < sessionLife {
				continue
			}
			what, fix := "the certificate of "+owner, renew
			if i > 0 {
				what, fix = "the authority behind "+what, "replace it with `k3s certificate rotate-ca`; a restart does not renew an authority"
			}
			findings = append(findings, warnf("%s expires at %s", what, stamp(each.NotAfter)).fix("%s", fix))
		}
	}
	const restart = "run `sudo systemctl restart k3s` on the server, which renews it"
	chains := c.client.Certificates()
	examine(chains.Server, "the API server", restart)
	examine(chains.Client, "this kubeconfig's user", restart+", and copy "+kube.K3sKubeconfig+" again")
	return findings, nil
}
