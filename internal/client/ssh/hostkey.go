package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var (
	rsaAlgorithms   = []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA}
	ecdsaAlgorithms = []string{ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521}
	certAlgorithms  = []string{
		ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
		ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
	}
)

// Scan asks the host for its RSA, ECDSA and Ed25519 keys and returns them as
// known_hosts lines. Nothing vouches for the answer: have the user confirm its
// [Fingerprints]. alias is as in [Login].
func (h Host) Scan(ctx context.Context, alias Host) ([]byte, error) {
	r, err := gitRoute(Address{Host: cmp.Or(alias, h)})
	if err != nil {
		return nil, err
	}
	// A host shows one key a handshake, and has at most one of each family.
	families := [][]string{rsaAlgorithms, ecdsaAlgorithms, {ssh.KeyAlgoED25519}}
	lines := make([][]byte, len(families))
	var group errgroup.Group
	for i, algorithms := range families {
		group.Go(func() error {
			_, err := r.dialGit(ctx, &ssh.ClientConfig{
				HostKeyAlgorithms: algorithms,
				HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
					lines[i] = []byte(knownhosts.Line([]string{h.address()}, key) + "\n")
					return errors.New("the key is all that was wanted")
				},
			})
			if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); lines[i] != nil || ok && mismatch.What == "host key" {
				return nil
			}
			return err
		})
	}
	err = group.Wait()
	return slices.Concat(lines...), err
}

// algorithms puts those of the known keys first, so that the host shows a key
// that can be checked. The others follow, to tell what a changed host has now.
func (known knownKeys) algorithms() (preferred []string) {
	for _, k := range known {
		switch {
		case k.marker == markerRevoked:
		case k.marker == markerAuthority:
			preferred = append(preferred, certAlgorithms...)
		case k.key.Type() == ssh.KeyAlgoRSA:
			preferred = append(preferred, rsaAlgorithms...)
		default:
			preferred = append(preferred, k.key.Type())
		}
	}
	return slices.Concat(preferred, []string{ssh.KeyAlgoED25519}, ecdsaAlgorithms, rsaAlgorithms)
}

// verify decides whether the key that a host shows is the host's.
func (h Host) verify(known knownKeys, key ssh.PublicKey) error {
	if cert, ok := key.(*ssh.Certificate); ok {
		checker := ssh.CertChecker{IsHostAuthority: func(authority ssh.PublicKey, _ string) bool {
			return known.lists(markerAuthority, authority) && !known.lists(markerRevoked, authority)
		}}
		if key = cert.Key; checker.CheckHostKey(h.address(), nil, cert) == nil && !known.lists(markerRevoked, key) {
			return nil
		}
	}
	offered := fingerprint(key)
	switch {
	case known.lists(markerRevoked, key):
		return report.Errorf(report.Refused, "the host key of %s is marked as revoked", h).
			WithDetails("offered: " + offered).WithHint("ask whoever runs the host to replace it")
	case known.lists(markerNone, key):
		return nil
	case len(known.fingerprints()) == 0:
		return report.Errorf(report.Refused, "the host key of %s is not known", h).WithDetails("offered: "+offered).WithHint("%s", h.HowToTrust())
	}
	return h.changedKeyError(known, offered)
}

func (h Host) changedKeyError(known knownKeys, offered ...string) error {
	changed := report.Errorf(report.Refused, "the host key of %s has changed", h)
	for _, each := range known.fingerprints() {
		changed = changed.WithDetails("known:   " + each)
	}
	for _, each := range offered {
		changed = changed.WithDetails("offered: " + each)
	}
	return changed.WithHint("someone may be posing as the host; if it really has new keys, %s", h.HowToTrust())
}

// OtherKeys returns the lines of a scan whose types knownHosts lacks. A scan
// that contradicts knownHosts, or has no key in common with it, is refused.
func (h Host) OtherKeys(knownHosts, scanned []byte) (others []byte, err error) {
	known := h.known(knownHosts)
	if slices.ContainsFunc(known, func(k knownKey) bool { return k.marker == markerAuthority }) {
		return nil, nil // The authority vouches for every type.
	}
	vouched := len(known.fingerprints()) == 0
	for _, offered := range parseKnownHosts(scanned) {
		switch {
		case known.lists(markerRevoked, offered.key):
		case known.lists(markerNone, offered.key):
			vouched = true
		case slices.ContainsFunc(known, func(k knownKey) bool { return k.marker == markerNone && k.key.Type() == offered.key.Type() }):
			return nil, h.changedKeyError(known, Fingerprints(scanned)...)
		default:
			others = append(others, offered.line...)
		}
	}
	if !vouched {
		return nil, h.changedKeyError(known, Fingerprints(scanned)...)
	}
	return others, nil
}

// HowToTrust is the hint for a host whose keys are not known.
func (h Host) HowToTrust() string {
	return fmt.Sprintf("run \"ssh-keyscan -p %s %s > known_hosts\", compare the keys with those the host publishes, and pass --known-hosts-file known_hosts",
		h.port(), h.Name)
}
