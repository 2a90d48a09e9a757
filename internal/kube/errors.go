package kube

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var errNotKubernetes = errors.New("its answer is not that of a Kubernetes API server")

// explainFirstContact names the usual reasons why a kubeconfig does not work.
func (c *Client) explainFirstContact(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("stopped while contacting the cluster at %s: %w", c.Server(), context.Cause(ctx))
	}
	if explained, ok := errors.AsType[*report.Error](err); ok {
		return explained
	}
	if problem := c.explainCertificate(err); problem != nil {
		return problem
	}
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return report.Errorf(report.Refused, "the cluster at %s does not accept the credentials of context %q", c.Server(), c.context).
			WithHint("%s", copyKubeconfigHint)
	}
	if apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) {
		err = errNotKubernetes
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	problem := report.Errorf(report.Failed, "cannot reach the cluster at %s (context %q): %w", c.Server(), c.context, err)
	if isLoopback(c.Server()) {
		return problem.WithHint("if this kubeconfig was copied from the server, replace 127.0.0.1 in it with the server's address; on the server itself, see `systemctl status k3s`")
	}
	return problem.WithHint("check that the server is on, that this address is still its own, and that k3s runs there: `systemctl status k3s`")
}

func (c *Client) explainCertificate(err error) error {
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		names := slices.Clone(wrong.Certificate.DNSNames)
		for _, ip := range wrong.Certificate.IPAddresses {
			names = append(names, ip.String())
		}
		return report.Errorf(report.Refused, "the certificate of the cluster at %s does not name %s", c.Server(), wrong.Host).
			WithDetails("it names: "+strings.Join(names, ", ")).
			WithHint("use one of those in the kubeconfig, or restart k3s with --tls-san %s", wrong.Host)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		now := time.Now()
		if now.Before(invalid.Cert.NotBefore) {
			return report.Errorf(report.Refused, "the certificate of the cluster at %s is not yet valid", c.Server()).
				WithDetails("valid from: "+stamp(invalid.Cert.NotBefore), "time here:  "+stamp(now)).
				WithHint("a clock is wrong: turn on time sync here and on the server (`timedatectl set-ntp true`), and run again once it has synced")
		}
		return report.Errorf(report.Refused, "the certificate of the cluster at %s has expired", c.Server()).
			WithDetails("valid until: "+stamp(invalid.Cert.NotAfter), "time here:   "+stamp(now)).
			WithHint("check time sync here and on the server (`timedatectl`), then restart k3s, which renews its certificates")
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return report.Errorf(report.Refused, "the certificate of the cluster at %s is not signed by the authority in context %q", c.Server(), c.context).
			WithHint("%s", copyKubeconfigHint)
	}
	return nil
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func isLoopback(server string) bool {
	address, err := url.Parse(server)
	return err == nil && (address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback())
}

// failure says that the action on subject failed, and what to do about it.
// The API's error stays in the chain.
func failure(action string, subject any, err error) error {
	if explained, ok := errors.AsType[*report.Error](err); ok {
		return fmt.Errorf("cannot %s %v: %w", action, subject, explained)
	}
	problem := report.Errorf(report.Failed, "cannot %s %v: %w", action, subject, err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return problem.WithHint("the time ran out; run the command again, with a longer --timeout if the cluster is slow")
	case strings.Contains(err.Error(), webhookDown):
		return problem.WithHint("bring that webhook's pods back or delete its configuration, then run the command again")
	case apierrors.IsUnauthorized(err):
		return problem.WithHint("%s", copyKubeconfigHint)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), `User "`):
		return problem.WithHint("%s", adminHint)
	}
	return problem
}

// withoutValues removes from the answer to a Secret's write whatever could
// quote the Secret: the words of an admission policy, and of a decoder.
// Kubernetes' own validation redacts values.
func withoutValues(err error) error {
	answer, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err
	}
	status := answer.Status()
	if who, _, denied := strings.Cut(status.Message, " denied "); denied {
		status.Message = who + " denied the request"
	} else if status.Code == http.StatusBadRequest || isMalformed(status.Message) {
		status.Message = "the API server cannot read it as a Secret"
	}
	return &apierrors.StatusError{ErrStatus: status}
}
