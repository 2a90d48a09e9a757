// Package helm pulls a chart and installs it as helm-controller would, so that
// Flux can take the release over without restarting anything. It is the only
// importer of Helm. Its entry points are Pull and New.
package helm

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"sync"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Release is a chart with everything that decides what it renders.
type Release struct {
	Name      string
	Namespace string
	// StorageNamespace holds the history. It defaults to Namespace.
	StorageNamespace string
	Chart            *Chart
	Values           map[string]any
	// Owner is the HelmRelease that will take the release over, if any.
	Owner report.Ref
	// PostRenderers are the HelmRelease's spec.postRenderers.
	PostRenderers []any
	// CommonLabels and CommonAnnotations are its spec.commonMetadata.
	CommonLabels, CommonAnnotations map[string]string
	SkipHooks, SkipCRDs             bool
	// ComingKinds count as served when the chart asks what the cluster has.
	ComingKinds []schema.GroupVersionKind
	// LeaveOut are kinds whose objects are not installed, although the chart renders them.
	LeaveOut []schema.GroupVersionKind
}

// Client works on the Helm releases of one cluster.
type Client struct{ cluster *kube.Client }

// silenceHelm stops the warnings, values included, that Helm prints through
// the standard logger.
var silenceHelm = sync.OnceFunc(func() { log.SetOutput(io.Discard) })

// New returns a Client. It sends no request.
func New(cluster *kube.Client) *Client {
	silenceHelm()
	return &Client{cluster: cluster}
}

// restConfig binds every request to ctx. Helm's actions take no context, or
// return on its end while they go on writing in the background.
func (c *Client) restConfig(ctx context.Context) *rest.Config {
	config := c.cluster.RESTConfig()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return boundTransport{ctx, next} })
	return config
}

type boundTransport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t boundTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.next.RoundTrip(req.WithContext(t.ctx))
}

// configuration has neither storage nor a way to write.
func (c *Client) configuration(ctx context.Context) (*action.Configuration, *connection, error) {
	config := c.restConfig(ctx)
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot make a client for %s: %w", c.cluster.Server(), err)
	}
	cached := memory.NewMemCacheClient(server)
	conn := &connection{config, cached, restmapper.NewDeferredDiscoveryRESTMapper(cached)}
	capabilities, err := capabilitiesOf(cached)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot find out what the cluster at %s serves: %w", c.cluster.Server(), err)
	}
	return &action.Configuration{
		RESTClientGetter: conn,
		Capabilities:     capabilities,
		Log:              func(string, ...any) {},
		HookOutputFunc:   func(_, _, _ string) io.Writer { return io.Discard },
	}, conn, nil
}

func capabilitiesOf(server discovery.DiscoveryInterface) (*chartutil.Capabilities, error) {
	version, err := server.ServerVersion()
	if err != nil {
		return nil, err
	}
	kinds, err := action.GetVersionSet(server)
	return &chartutil.Capabilities{
		KubeVersion: chartutil.KubeVersion{Version: version.GitVersion, Major: version.Major, Minor: version.Minor},
		APIVersions: kinds,
		HelmVersion: chartutil.DefaultCapabilities.HelmVersion,
	}, err
}

// connection gives Helm the cluster without a kubeconfig or a cache on disk.
type connection struct {
	config    *rest.Config
	discovery discovery.CachedDiscoveryInterface
	mapper    meta.RESTMapper
}

func (c *connection) ToRESTConfig() (*rest.Config, error)    { return rest.CopyConfig(c.config), nil }
func (c *connection) ToRESTMapper() (meta.RESTMapper, error) { return c.mapper, nil }

func (c *connection) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return c.discovery, nil
}

func (c *connection) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(*clientcmdapi.NewConfig(), nil)
}
