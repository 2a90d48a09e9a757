package git

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const timeSyncHint = "wait for this machine's clock to be set, or turn time sync on with `sudo timedatectl set-ntp true`; a Pi has no battery for its clock"

// Over SSH a host has no status codes, only words.
var (
	saysNotFound = regexp.MustCompile(`(?i)not found|not be found|cannot find|not exist|no such repo|not appear to be a git repo`)
	saysDenied   = regexp.MustCompile(`(?i)denied|unauthori[sz]ed|not authori[sz]ed|not allowed|forbidden|permission|read.?only|write access`)
)

// explain gives a failure of svc its cause, in the user's terms, and a next step.
func (r *remote) explain(ctx context.Context, err error, svc service) error {
	if worded, ok := errors.AsType[*report.Error](err); ok {
		return worded
	}
	host := r.url.Host()
	if request, ok := errors.AsType[*url.Error](err); ok {
		// The request may have been for a GitHub App's API.
		if target, invalid := url.Parse(request.URL); invalid == nil {
			host = target.Host
		}
		err = request.Err
	}
	if status, ok := errors.AsType[*statusError](err); ok {
		return r.explainStatus(status, svc).WithDetails(r.quote(status.message)...)
	}
	if line, ok := errors.AsType[*pktline.ErrorLine](err); ok {
		err = &ssh.ExitError{Stderr: line.Text}
	}
	if said, ok := errors.AsType[*ssh.ExitError](err); ok {
		return r.explainWords(said.Stderr, svc).WithDetails(r.quote(said.Stderr)...)
	}
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return explainCertificate(host, failure)
	}
	if data, ok := errors.AsType[*packp.ErrUnexpectedData](err); ok && bytes.Contains(data.Data, []byte("object-format=sha256")) {
		return report.Errorf(report.Refused, "%s uses SHA-256 object names, which neither pilotlight nor Flux can read", r.url).
			WithHint("create the repository with the object format SHA-1")
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.Canceled):
		return errorOf(ctx.Err(), report.Failed, "interrupted while talking to %s", host).WithHint("run the command again")
	case ctx.Err() != nil:
		return errorOf(ctx.Err(), report.Failed, "time ran out while waiting for %s", host).
			WithHint("check that the host is up and can be reached from here, or raise --timeout")
	}
	return r.explainNetwork(host, err)
}

func (r *remote) explainStatus(status *statusError, svc service) *report.Error {
	denied := status.code == http.StatusUnauthorized || status.code == http.StatusForbidden
	switch {
	case status.transient():
		return report.Errorf(report.Failed, "%s keeps answering %v", r.url.Host(), status).
			WithHint("the host is down or limits requests; run the command again in a few minutes")
	case denied || status.code == http.StatusNotFound && svc == receivePack:
		return r.denied(svc)
	case status.code == http.StatusNotFound:
		return r.notFound()
	}
	return report.Errorf(report.Failed, "%s answered %v", r.url, status).
		WithHint("check --url, and any proxy between here and the host")
}

func (r *remote) explainWords(message string, svc service) *report.Error {
	missing := saysNotFound.MatchString(message)
	switch {
	case missing && svc == uploadPack:
		return r.notFound()
	case missing || saysDenied.MatchString(message):
		return r.denied(svc)
	}
	return report.Errorf(report.Failed, "%s could not serve %s", r.url.Host(), r.url.Path()).
		WithHint("run the command again; if it fails the same way, look at the git host's log")
}

func (r *remote) notFound() *report.Error {
	return errorOf(ErrNotFound, report.Refused, "repository %s was not found", r.url).
		WithHint("check --url and that the repository exists; a host also says this of a private one that the credential may not see")
}

func (r *remote) denied(svc service) *report.Error {
	verb := "reading"
	if svc == receivePack {
		verb = "pushing to"
	}
	name, next := "the token", "it may have expired, or lack that right: make a new one at the git host, and pass it with --token-file"
	switch {
	case r.url.IsSSH():
		name, next = "the SSH key", "give the key that right on the host, or pass another with --private-key-file"
	case r.auth.App != nil:
		name, next = "the GitHub App", "give the App's installation this repository, and the Contents permission: read to clone, write to push"
	case len(r.auth.httpKinds()) == 0:
		return errorOf(ErrAuth, report.Refused, "%s %s needs a credential, and none was given", verb, r.url).
			WithHint("pass a token with --token-file or PILOTLIGHT_GIT_TOKEN, or store one in git's credential helper; if the repository is public, check its address")
	}
	return errorOf(ErrAuth, report.Refused, "%s was rejected for %s %s", name, verb, r.url).WithHint("%s", next)
}

func explainCertificate(host string, failure *tls.CertificateVerificationError) *report.Error {
	now := time.Now()
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](failure); ok && invalid.Reason == x509.Expired {
		if now.Before(invalid.Cert.NotBefore) {
			return report.Errorf(report.Refused, "the certificate of %s is not valid yet, so this machine's clock is probably behind", host).
				WithDetails("time here:  "+formatTime(now), "valid from: "+formatTime(invalid.Cert.NotBefore)).
				WithHint(timeSyncHint)
		}
		return report.Errorf(report.Refused, "the certificate of %s has expired", host).
			WithDetails("time here:   "+formatTime(now), "valid until: "+formatTime(invalid.Cert.NotAfter)).
			WithHint("renew it on the host; if the time here is wrong, turn time sync on")
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](failure); ok {
		return errorOf(ErrUnknownAuthority, report.Refused, "the certificate of %s is signed by an unknown authority", host).
			WithDetails("issuer: " + printable(failure.UnverifiedCertificates[0].Issuer.String())).
			WithHint("pass that authority's certificate with --ca-file")
	}
	return report.Errorf(report.Refused, "the certificate of %s cannot be trusted", host).
		WithDetails(printable(failure.Err.Error())).
		WithHint("use the name that the certificate is for in --url, or issue a new certificate")
}

func (r *remote) explainNetwork(host string, err error) *report.Error {
	reachHint := "check the address in --url, that the host is up, and HTTPS_PROXY if you need a proxy"
	if r.url.IsSSH() {
		reachHint = "check the address in --url and that the host is up; where SSH is blocked, use its https:// address"
	}
	cause := printable(r.redact(err.Error()))
	operation, _ := errors.AsType[*net.OpError](err)
	lookup, _ := errors.AsType[*net.DNSError](err)
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case operation != nil && operation.Op == "proxyconnect":
		return report.Errorf(report.Failed, "cannot reach the proxy for %s: %v", host, operation.Err).
			WithHint("check HTTPS_PROXY and HTTP_PROXY, or list the host in NO_PROXY")
	case lookup != nil && strings.HasSuffix(lookup.Name, ".local"):
		return report.Errorf(report.Failed, "cannot look up %s: %s", lookup.Name, lookup.Err).
			WithHint("a name that ends in .local is announced by mDNS, which neither Flux nor pilotlight on Linux asks; put the host's IP address, or a name that DNS knows, in --url")
	case lookup != nil:
		return report.Errorf(report.Failed, "cannot look up %s: %s", lookup.Name, lookup.Err).
			WithHint("check the host's name in --url and this machine's DNS")
	case timeout != nil && timeout.Timeout():
		return report.Errorf(report.Failed, "%s does not answer", host).WithHint("%s", reachHint)
	case isHangUp(err):
		return report.Errorf(report.Failed, "%s keeps closing the connection", host).WithHint("%s", reachHint)
	case operation != nil:
		return report.Errorf(report.Failed, "cannot reach %s: %v", host, operation.Err).WithHint("%s", reachHint)
	}
	return report.Errorf(report.Failed, "the exchange with the git host %s failed: %s", host, cause).
		WithHint("check the scheme and the port of the repository's address, and any proxy in HTTPS_PROXY or ALL_PROXY")
}

func (r *remote) redact(text string) string {
	return redact(text, r.auth.Token, r.auth.BearerToken)
}

func (r *remote) quote(message string) []string { return quoteRemote(r.redact(message)) }

func formatTime(t time.Time) string { return t.UTC().Format(time.DateTime + " MST") }
