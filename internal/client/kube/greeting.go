package kube

import (
	"crypto/x509"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

// greeting is what the server's first answer tells besides its body.
type greeting struct {
	// date is the server's time, and received is the time here at that moment.
	date, received time.Time
	certificates   []*x509.Certificate
}

// noting returns a client that fills g in from its answer.
func (g *greeting) noting(client *http.Client) *http.Client {
	noting := *client
	noting.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := client.Transport.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		g.received = time.Now()
		g.date, _ = http.ParseTime(resp.Header.Get("Date")) // A proxy may drop it.
		if resp.TLS != nil && len(resp.TLS.VerifiedChains) > 0 {
			g.certificates = resp.TLS.VerifiedChains[0]
		}
		return resp, nil
	})
	return &noting
}

// outOfDate returns a certificate that is not valid by the server's clock, or nil.
func (g *greeting) outOfDate(chain []*x509.Certificate) *x509.Certificate {
	for _, each := range chain {
		if !g.date.IsZero() && (g.date.Before(each.NotBefore) || g.date.After(each.NotAfter)) {
			return each
		}
	}
	return nil
}

// Clocks gives the server's time and the time here, at first contact. The
// server's is zero if it did not tell.
func (c *Client) Clocks() (server, here time.Time) { return c.greeting.date, c.greeting.received }

// Certificates are the two chains of a connection, leaf first. Either may be empty.
type Certificates struct{ Server, Client []*x509.Certificate }

// Certificates gives those that the server showed and those of the kubeconfig's user.
func (c *Client) Certificates() Certificates {
	config := c.RESTConfig()
	_ = rest.LoadTLSFiles(config)                 // Connect has read these files.
	own, _ := cert.ParseCertsPEM(config.CertData) // A user with a token has none.
	return Certificates{Server: c.greeting.certificates, Client: own}
}
