package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	markerRevoked   = "revoked"
	markerAuthority = "cert-authority"
)

var (
	rsaAlgorithms   = []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA}
	ecdsaAlgorithms = []string{ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521}
	certAlgorithms  = []string{
		ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
		ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
	}
	// A host shows one key a handshake, and has at most one of each family.
	hostKeyFamilies = [][]string{rsaAlgorithms, ecdsaAlgorithms, {ssh.KeyAlgoED25519}}
)

// ScanHostKeys asks u's host for its RSA, ECDSA and Ed25519 keys and returns
// them as known_hosts lines. Nothing vouches for the answer: have the user
// confirm its HostKeyFingerprints.
func ScanHostKeys(ctx context.Context, u URL) (knownHosts []byte, err error) {
	lines := make([][]byte, len(hostKeyFamilies))
	var group errgroup.Group
	for i, algorithms := range hostKeyFamilies {
		group.Go(func() error {
			return retry(ctx, func() (err error) {
				lines[i], err = scanHostKey(ctx, u, algorithms)
				return err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, (&remote{url: u}).explain(ctx, err, uploadPack)
	}
	if knownHosts = slices.Concat(lines...); len(knownHosts) == 0 {
		return nil, report.Errorf(report.Refused, "%s has no RSA, ECDSA or Ed25519 host key", u.Host()).
			WithHint("generate them on the host with ssh-keygen -A, or use an https:// address")
	}
	return knownHosts, nil
}

// scanHostKey returns no line when the host has no key for the algorithms.
func scanHostKey(ctx context.Context, u URL, algorithms []string) ([]byte, error) {
	var line []byte
	_, err := dialSSH(ctx, u, &ssh.ClientConfig{
		HostKeyAlgorithms: algorithms,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			line = append([]byte(u.knownHostName()+" "), ssh.MarshalAuthorizedKey(key)...)
			return errors.New("the key is all that was wanted")
		},
	})
	if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); line != nil || ok && mismatch.What == "host key" {
		return line, nil
	}
	return nil, err
}

// hostTrust decides whether a host is the one that the user means.
type hostTrust struct {
	url   URL
	known []knownHost
}

// algorithms puts those of the known keys first, so that the host shows a key
// that can be checked. The others follow, to tell what a changed host has now.
func (t hostTrust) algorithms() []string {
	var preferred []string
	for _, host := range t.known {
		switch {
		case host.marker == markerRevoked:
		case host.marker == markerAuthority:
			preferred = append(preferred, certAlgorithms...)
		case host.key.Type() == ssh.KeyAlgoRSA:
			preferred = append(preferred, rsaAlgorithms...)
		default:
			preferred = append(preferred, host.key.Type())
		}
	}
	return slices.Concat(preferred, []string{ssh.KeyAlgoED25519}, ecdsaAlgorithms, rsaAlgorithms)
}

func (t hostTrust) lists(marker string, key ssh.PublicKey) bool {
	return slices.ContainsFunc(t.known, func(host knownHost) bool {
		return host.marker == marker && bytes.Equal(host.key.Marshal(), key.Marshal())
	})
}

// check is an ssh.HostKeyCallback.
func (t hostTrust) check(address string, peer net.Addr, key ssh.PublicKey) error {
	if cert, ok := key.(*ssh.Certificate); ok {
		checker := ssh.CertChecker{IsHostAuthority: func(authority ssh.PublicKey, _ string) bool {
			return t.lists(markerAuthority, authority) && !t.lists(markerRevoked, authority)
		}}
		if key = cert.Key; checker.CheckHostKey(address, peer, cert) == nil && !t.lists(markerRevoked, key) {
			return nil
		}
	}
	host, offered, trusted := t.url.Host(), "offered: "+fingerprint(key), fingerprints(t.known)
	switch {
	case t.lists(markerRevoked, key):
		return report.Errorf(report.Refused, "the host key of %s is marked as revoked", host).
			WithDetails(offered).WithHint("ask whoever runs the host to replace it")
	case t.lists("", key):
		return nil
	case len(trusted) == 0:
		return errorOf(ErrUnknownHost, report.Refused, "the host key of %s is not known", host).
			WithDetails(offered).WithHint("%s", trustHostHint(t.url))
	}
	return t.changed(fingerprint(key))
}

func (t hostTrust) changed(offered ...string) error {
	changed := report.Errorf(report.Refused, "the host key of %s has changed", t.url.Host())
	for _, each := range fingerprints(t.known) {
		changed = changed.WithDetails("known:   " + each)
	}
	for _, each := range offered {
		changed = changed.WithDetails("offered: " + each)
	}
	return changed.WithHint("someone may be posing as the host; if it really has new keys, %s", trustHostHint(t.url))
}

// OtherHostKeys returns the lines of a scan whose types knownHosts lacks. A
// scan that contradicts knownHosts, or has no key in common with it, is refused.
func OtherHostKeys(u URL, knownHosts, scanned []byte) ([]byte, error) {
	t := hostTrust{url: u, known: knownHostsOf(u, knownHosts)}
	if slices.ContainsFunc(t.known, func(h knownHost) bool { return h.marker == markerAuthority }) {
		return nil, nil // The authority vouches for every type.
	}
	var others []byte
	vouched := len(fingerprints(t.known)) == 0
	for _, offered := range parseKnownHosts(scanned) {
		switch {
		case t.lists(markerRevoked, offered.key):
		case t.lists("", offered.key):
			vouched = true
		case slices.ContainsFunc(t.known, func(h knownHost) bool { return h.marker == "" && h.key.Type() == offered.key.Type() }):
			return nil, t.changed(HostKeyFingerprints(scanned)...)
		default:
			others = append(append(others, offered.line...), '\n')
		}
	}
	if !vouched {
		return nil, t.changed(HostKeyFingerprints(scanned)...)
	}
	return others, nil
}

func trustHostHint(u URL) string {
	return fmt.Sprintf("run \"ssh-keyscan -p %s %s > known_hosts\", compare the keys with those the host publishes, and pass --known-hosts-file known_hosts",
		u.portOrDefault(), u.hostname)
}
