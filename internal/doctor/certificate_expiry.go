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
	// sessionLife marks a certificate that a login tool renews all the time.
	sessionLife = 2 * day
)

func checkCertificateExpiry(c *cluster) (findings []report.Finding, _ error) {
	for _, expiry := range CertificateExpiries(c.client) {
		if expiry.IsNear(time.Now()) {
			findings = append(findings, warnf("%s expires at %s", expiry.What, stamp(expiry.At)).fix("%s", expiry.Hint))
		}
	}
	return findings, nil
}

// CertificateExpiries gives the ends of the certificates between the kubeconfig and the API server.
func CertificateExpiries(client *kube.Client) (expiries []report.Expiry) {
	examine := func(chain []*x509.Certificate, owner, renew string) {
		for i, each := range chain {
			if each.NotAfter.Sub(each.NotBefore) < sessionLife {
				continue
			}
			what, hint := "the certificate of "+owner, renew
			if i > 0 {
				what, hint = "the authority behind "+what, "replace it with `k3s certificate rotate-ca`; a restart does not renew an authority"
			}
			expiries = append(expiries, report.Expiry{What: what, At: each.NotAfter, Hint: hint})
		}
	}
	const restart = "run `sudo systemctl restart k3s` on the server, which renews it"
	chains := client.Certificates()
	examine(chains.Server, "the API server", restart)
	examine(chains.Client, "this kubeconfig's user", restart+", and copy "+kube.K3sKubeconfig+" again")
	return expiries
}
