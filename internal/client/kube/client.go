// Package kube talks to the cluster: it reads objects, writes them by
// server-side apply and waits for them, through a transport that outlasts a
// slow or restarting API server. Its entry point is Connect.
package kube

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// FieldManager owns the fields that pilotlight writes. kustomize-controller
// absorbs managers whose name starts with "kubectl", so a field that is later
// removed from git leaves the cluster too.
const FieldManager = "kubectl-pilotlight"

// Config says which cluster to connect to.
type Config struct {
	// Kubeconfig is a file. If empty, KUBECONFIG, ~/.kube/config and k3s's own
	// file are tried in that order.
	Kubeconfig string
	// Content, if set, is a whole kubeconfig, which is used in place of any file.
	// Context is then only the name that messages give it.
	Content []byte
	// Blank, if set, is the version of a cluster that is yet to be made. Nothing is
	// contacted then: the Client finds nothing, and cannot write.
	Blank string
	// Context defaults to the kubeconfig's current context.
	Context string
	// UserAgent defaults to "pilotlight".
	UserAgent string
	Events    report.Sink
}

// Client is a connection to one cluster. It is safe for concurrent use.
type Client struct {
	kubeconfig
	version  *semver.Version
	greeting greeting
	api      client.WithWatch
	events   report.Sink

	discovered func() ([]*metav1.APIResourceList, error)
}

// silenceLibraries keeps the client libraries' process-wide loggers off the terminal.
var silenceLibraries = sync.OnceFunc(func() {
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
})

// Connect finds the kubeconfig and asks the server for its version. A server
// that cannot be reached fails at once; one that has answered is from then on
// given time to come back. The Client outlives ctx.
func Connect(ctx context.Context, cfg Config) (*Client, error) {
	client, err := connect(ctx, cfg, os.DirFS("/"))
	if err != nil {
		return nil, noCluster{err}
	}
	return client, nil
}

// connect looks for k3s on machine, to explain a server that does not answer.
func connect(ctx context.Context, cfg Config, machine fs.FS) (*Client, error) {
	silenceLibraries()
	loaded, err := loadKubeconfig(cfg, K3sKubeconfig)
	if err != nil {
		return nil, err
	}
	config := loaded.config
	config.UserAgent = cmp.Or(cfg.UserAgent, "pilotlight")
	config.QPS = -1 // the server's own flow control is enough
	config.WarningHandlerWithContext = debugWarnings(cfg.Events)
	config.Wrap(newRetrier(cfg.Events).wrap)

	c := &Client{kubeconfig: loaded, events: cfg.Events}
	c.discovered = sync.OnceValues(c.discover)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, report.Errorf(report.Usage, "cannot use the credentials of context %q: %w", c.context, err).
			WithHint("%s", copyKubeconfigHint)
	}
	if c.version, err = serverVersion(ctx, config, c.greeting.noting(httpClient)); err != nil {
		return nil, c.explainFirstContact(ctx, err, machine)
	}
	if c.api, err = client.NewWithWatch(config, client.Options{HTTPClient: httpClient}); err != nil {
		return nil, fmt.Errorf("cannot make a client for %s: %w", c.Server(), err)
	}
	return c, nil
}

func serverVersion(ctx context.Context, config *rest.Config, httpClient *http.Client) (*semver.Version, error) {
	server, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	body, err := server.RESTClient().Get().AbsPath("/version").MaxRetries(0).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var info version.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return nil, errNotKubernetes
	}
	full, err := semver.NewVersion(info.GitVersion)
	if err != nil {
		return nil, errNotKubernetes
	}
	return semver.New(full.Major(), full.Minor(), full.Patch(), "", ""), nil
}

// Context is the name of the kubeconfig context in use.
func (c *Client) Context() string { return c.context }

// Server is the API server's address.
func (c *Client) Server() string { return c.config.Host }

// Version is the server's Kubernetes version without a distribution's suffix,
// which a version range would take for a pre-release.
func (c *Client) Version() *semver.Version { return c.version }

// RESTConfig returns a copy of the configuration, retrying transport included.
func (c *Client) RESTConfig() *rest.Config { return rest.CopyConfig(c.config) }

// debugWarnings turns the API server's warnings into Debug messages.
type debugWarnings report.Sink

func (w debugWarnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	report.Sink(w).Send(report.Message{Level: report.Debug, Text: "the API server warns: " + text})
}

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
