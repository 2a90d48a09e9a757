package certmanager

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"
	"time"
)

func TestAuthorityCanSign(t *testing.T) {
	now := time.Now()
	certificate, key, err := newAuthority(strings.Repeat("long", 30), now)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		t.Fatal(err)
	}
	ca := pair.Leaf
	if err := ca.CheckSignatureFrom(ca); err != nil || ca.KeyUsage&x509.KeyUsageCertSign == 0 || len(ca.Subject.CommonName) > 64 || ca.NotAfter.Before(now.AddDate(9, 0, 0)) {
		t.Errorf("%s, until %s, is no lasting CA: %v", ca.Subject, ca.NotAfter, err)
	}
}
