package kube

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var errNotKubernetes = errors.New("its answer is not that of a Kubernetes API server")

// ErrNoCluster matches every error of Connect.
var ErrNoCluster = errors.New("there is no cluster to use")

type noCluster struct{ error }

func (n noCluster) Unwrap() error      { return n.error }
func (noCluster) Is(target error) bool { return target == ErrNoCluster }

// explainFirstContact names the usual reasons why a kubeconfig does not work.
func (c *Client) explainFirstContact(ctx context.Context, err error, machine fs.FS) error {
	if ctx.Err() != nil {
		return fmt.Errorf("stopped while contacting the cluster at %s: %w", c.Server(), context.Cause(ctx))
	}
	if explained, ok := errors.AsType[*report.Error](err); ok {
		return explained
	}
	if plugin := c.config.ExecProvider; plugin != nil && (strings.Contains(err.Error(), "getting credentials") || apierrors.IsUnauthorized(err)) {
		if request, ok := errors.AsType[*url.Error](err); ok {
			err = request.Err
		}
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return report.Errorf(report.Refused, "context %q logs in through the program %s, which gave no login that works", c.context, plugin.Command).
			WithDetails(cause).WithHint("see that the program is installed and that you are logged in to it: `kubectl --context %s version` shows what it says", c.context)
	}
	// k3s writes 127.0.0.1 into its kubeconfig, which is right only on the server.
	mayBeCopied := isLoopback(c.Server()) && !K3sInstalled(machine)
	if problem := c.explainCertificate(err); problem != nil {
		if _, stranger := errors.AsType[x509.UnknownAuthorityError](err); stranger && mayBeCopied {
			problem = problem.WithDetails(c.serverFile + " points at this machine, where k3s is not installed: another cluster may be answering")
		}
		return problem
	}
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return c.explainRejection()
	}
	if apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) {
		err = errNotKubernetes
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	unreachable := func(why error) *report.Error {
		return report.Errorf(report.Failed, "cannot reach the cluster at %s (context %q): %w", c.Server(), c.context, why)
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && strings.HasSuffix(lookup.Name, ".local") {
		return unreachable(fmt.Errorf("DNS does not know %s", lookup.Name)).
			WithDetails("a name that ends in .local is announced by mDNS, which pilotlight cannot ask on Linux, although ssh and ping can").
			WithHint("replace %[1]s in %[2]s with the server's IP address, which `ping %[1]s` shows; k3s's certificate already names that address", lookup.Name, c.serverFile)
	}
	switch _, nothingListens := errors.AsType[*net.OpError](err); {
	case nothingListens && mayBeCopied:
		return unreachable(errors.New("the kubeconfig points at this machine, where k3s is not installed")).WithDetails(err.Error()).
			WithHint("if %s was copied from the server, replace 127.0.0.1 in it with the server's address; if it is for a local cluster or a tunnel, start that", c.serverFile)
	case nothingListens && isLoopback(c.Server()):
		return unreachable(errors.New("k3s is installed on this machine, but does not answer")).WithDetails(err.Error()).
			WithHint("start it with `sudo systemctl start k3s`; if it stops again, `journalctl -u k3s` and `pilotlight doctor` say why")
	}
	return unreachable(err).WithHint("check that the server is on, that this address is still its own, and that k3s runs there: `systemctl status k3s`")
}

// explainRejection looks at the client's certificate, since the server never says why.
func (c *Client) explainRejection() error {
	if own := c.greeting.outOfDate(c.Certificates().Client); own != nil {
		return report.Errorf(report.Refused, "the client certificate of context %q is not valid at the cluster's time", c.context).
			WithDetails("valid:      "+stamp(own.NotBefore)+" to "+stamp(own.NotAfter), "time there: "+stamp(c.greeting.date)).
			WithHint("if that time is wrong, turn on time sync on the server (`timedatectl set-ntp true`); if it is right, restart k3s and copy %s again", K3sKubeconfig)
	}
	return report.Errorf(report.Refused, "the cluster at %s does not accept the credentials of context %q", c.Server(), c.context).
		WithHint("%s", copyKubeconfigHint)
}

func (c *Client) explainCertificate(err error) *report.Error {
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		names := slices.Concat(wrong.Certificate.DNSNames, sets.Map(wrong.Certificate.IPAddresses, net.IP.String))
		return report.Errorf(report.Refused, "the certificate of the cluster at %s does not name %s", c.Server(), wrong.Host).
			WithDetails("it names: "+strings.Join(names, ", ")).
			WithHint("use one of those in %[1]s; or add `tls-san: [%[2]q]` to /etc/rancher/k3s/config.yaml on the server (the flag is --tls-san %[2]s) and restart k3s", c.serverFile, wrong.Host)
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
