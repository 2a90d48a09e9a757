// Package kubeconfig fetches the administrator's kubeconfig from a k3s server, and
// merges it into the user's as a context. Start at [Fetch] and [Target].
package kubeconfig

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const probeTimeout = 5 * time.Second

// Match these with errors.Is. Both also hold for a server that is still starting.
var (
	ErrNoFile    = errors.New("has no kubeconfig")
	ErrNoAddress = errors.New("cannot reach the Kubernetes API")
)

// Access is an administrator's way into a cluster from this machine.
type Access struct {
	// Server is the API's address.
	Server string
	// Content is a whole kubeconfig.
	Content []byte

	// serverName is a name in the server's certificate, if that lacks the address.
	serverName           string
	ca, certificate, key []byte
}

// Shell is the part of an *ssh.Conn that Fetch uses.
type Shell interface {
	Read(ctx context.Context, script string) ([]byte, error)
	String() string
	Name() string
	IP() netip.Addr
}

// Fetch takes only the certificates and the port from the server's file, so that
// a host cannot make this machine run a credential plug-in.
func Fetch(ctx context.Context, server Shell, events report.Sink) (*Access, error) {
	data, err := server.Read(ctx, "[ ! -e "+kube.K3sKubeconfig+" ] || cat "+kube.K3sKubeconfig)
	if err != nil {
		return nil, err
	}
	if len(data) == 0 {
		return nil, report.Errorf(report.Refused, "%s %w, so it is not a k3s server that has started", server, ErrNoFile).
			WithHint("name a server with --server; on a blank host, `pilotlight up --server %s` installs k3s", ssh.Quote(server.String()))
	}
	a, own := parse(data)
	if a == nil {
		return nil, report.Errorf(report.Refused, "%s on %s is not as k3s writes it", kube.K3sKubeconfig, server).
			WithHint("run `sudo systemctl restart k3s` there, which writes it again")
	}
	events.Conceal(base64.StdEncoding.EncodeToString(a.key))

	port := cmp.Or(own.Port(), "443")
	problem := report.Errorf(report.Failed, "%w of %s from this machine", ErrNoAddress, server).
		WithHint("check that k3s runs there, and that no firewall blocks its port %s", port)
	// A name outlasts a lease of DHCP, but kubectl cannot look up one that ends in .local.
	hosts := sets.Where([]string{server.Name()}, func(name string) bool { return !strings.HasSuffix(name, ".local") })
	if server.IP().IsValid() {
		hosts = sets.Add(hosts, server.IP().String())
	} else { // Behind a jump host, the user may have a tunnel.
		hosts = sets.Add(hosts, own.Hostname())
		problem = problem.WithHint("join its network or VPN; or keep `ssh -N -L %s:%s ssh://%s` running, and run the command again", port, own.Host, server)
	}
	for _, host := range hosts {
		a.Server = "https://" + net.JoinHostPort(host, port)
		if err := a.probe(ctx); err != nil {
			problem = problem.WithDetails(a.Server + ": " + err.Error())
			continue
		}
		a.Content, err = clientcmd.Write(a.config())
		return a, err
	}
	return nil, cmp.Or[error](ctx.Err(), problem)
}

// parse gives nil for a file that it cannot use. The parser's words may quote the key.
func parse(data []byte) (*Access, *url.URL) {
	config, err := clientcmd.Load(data)
	if err != nil || api.MinifyConfig(config) != nil {
		return nil, nil
	}
	current := config.Contexts[config.CurrentContext]
	cluster, user := config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo]
	if cluster == nil || user == nil || len(user.ClientKeyData) == 0 {
		return nil, nil
	}
	own, err := url.Parse(cluster.Server)
	if err != nil {
		return nil, nil
	}
	return &Access{ca: cluster.CertificateAuthorityData, certificate: user.ClientCertificateData, key: user.ClientKeyData}, own
}

// probe sends no credential. It passes if the answer comes with the cluster's certificate.
func (a *Access) probe(ctx context.Context) error {
	a.serverName = ""
	err := a.ping(ctx)
	if mismatch, ok := errors.AsType[x509.HostnameError](err); ok {
		// Every server of a cluster has these, so the context needs no tls-san.
		for _, name := range sets.Common([]string{"kubernetes", "localhost"}, mismatch.Certificate.DNSNames) {
			a.serverName = name
			if err = a.ping(ctx); err == nil {
				break
			}
		}
	}
	return errors.Unwrap(err)
}

func (a *Access) ping(ctx context.Context) error {
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM(a.ca)
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: authority, ServerName: a.serverName}, DisableKeepAlives: true}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.Server+"/ping", nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Transport: transport, Timeout: probeTimeout}).Do(request)
	if err == nil {
		_ = response.Body.Close() // Any answer will do.
	}
	return err
}

func (a *Access) config() api.Config {
	const name = "k3s"
	return api.Config{
		Clusters:       map[string]*api.Cluster{name: {Server: a.Server, TLSServerName: a.serverName, CertificateAuthorityData: a.ca}},
		AuthInfos:      map[string]*api.AuthInfo{name: {ClientCertificateData: a.certificate, ClientKeyData: a.key}},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}
