package k3s

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/lab/kubeapi"
	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

// ControlPlane is a real one, which serves one cluster at a time.
type ControlPlane interface {
	// Start gives an empty cluster with no Node, in place of whatever ran before.
	Start(context.Context) (*rest.Config, error)
	Stop()
	// RunPods runs the pods of a Node until stop is called.
	RunPods(Node) (stop func(), err error)
}

// Network has the clusters of hosts that can reach each other.
type Network struct {
	t     testing.TB
	plane ControlPlane
	ctx   context.Context
	stop  context.CancelFunc

	// mu guards the list, and each cluster's servers and members.
	mu       sync.Mutex
	clusters []*Cluster
}

// NewNetwork gives the first cluster the control plane, which may be nil. Any other
// cluster is a fake, whose methods fail t. Outside a test t is nil.
func NewNetwork(t testing.TB, plane ControlPlane) *Network {
	n := &Network{t: t, plane: plane}
	n.ctx, n.stop = context.WithCancel(context.Background())
	return n
}

// Stop ends all clusters.
func (n *Network) Stop() {
	n.stop()
	n.StopErased()
}

// StopErased ends the clusters whose data is gone from all their servers.
func (n *Network) StopErased() { n.Clusters() }

// Clusters lists, from the oldest, the clusters whose data still exists.
func (n *Network) Clusters() []*Cluster {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stopErased()
	return slices.Clone(n.clusters)
}

func (n *Network) stopErased() {
	n.clusters = slices.DeleteFunc(n.clusters, func(c *Cluster) bool {
		stored := slices.ContainsFunc(c.copies, func(at dataCopy) bool { return at.machine.ReadStored(at.file) == c.id })
		if n.ctx.Err() == nil && (stored || c.endpoint != "" || len(c.servers) > 0) {
			return false
		}
		c.cancel()
		c.stopAPI()
		return true
	})
}

// Cluster is what one datastore holds.
type Cluster struct {
	// API reaches it as its admin, whether or not a server runs.
	API *rest.Config
	// Fake is nil if the real control plane serves it.
	Fake *kubeapi.Server

	network *Network
	core    corev1client.CoreV1Interface
	ctx     context.Context
	cancel  context.CancelFunc
	stopAPI func()

	id                  string
	ca                  *loopback.Authority
	secret, agentSecret string
	// founding is the configuration of its first server.
	founding config
	// endpoint is that of an external datastore.
	endpoint string

	adminCert, adminKey []byte

	usesEtcd bool
	members  []string
	copies   []dataCopy
	servers  []*run
}

// dataCopy is a file that holds the cluster's ID for as long as a server has the cluster's data.
type dataCopy struct {
	machine *Machine
	file    string
}

// found starts a cluster. The caller holds mu.
func (n *Network) found(settings config, secret string) (c *Cluster, err error) {
	n.stopErased()
	if err := n.ctx.Err(); err != nil {
		return nil, err
	}
	c = &Cluster{network: n, id: rand.Text(), secret: secret, founding: settings, endpoint: settings.text("datastore-endpoint")}
	if c.ca, err = loopback.NewAuthority("k3s-server-ca@" + c.id); err != nil {
		return nil, err
	}
	if n.plane != nil && !slices.ContainsFunc(n.clusters, func(other *Cluster) bool { return other.Fake == nil }) {
		c.stopAPI = n.plane.Stop
		if c.API, err = n.plane.Start(n.ctx); err != nil {
			return nil, err
		}
	} else {
		c.Fake = kubeapi.New(n.t)
		server := httptest.NewServer(c.Fake)
		c.API = &rest.Config{Host: server.URL, QPS: -1}
		c.stopAPI = func() {
			_ = server.Config.Close() // A watch may still be open.
			server.Close()
		}
	}
	c.ctx, c.cancel = context.WithCancel(n.ctx)
	n.clusters = append(n.clusters, c)
	if c.core, err = corev1client.NewForConfig(c.API); err != nil {
		return nil, err
	}
	go c.watchNodes()
	return c, nil
}

// Members lists the nodes that are members of its etcd, if it has one.
func (c *Cluster) Members() []string {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if !c.usesEtcd {
		return nil
	}
	return sets.Map(c.members, nodeOfMember)
}

// newMember adds a suffix to a node's name, so that a re-flashed server differs from its former self.
func newMember(node string) string { return node + "-" + strings.ToLower(rand.Text()[:8]) }

func nodeOfMember(member string) string { return member[:len(member)-9] }

// hasQuorum says whether the API answers. The caller holds mu.
func (c *Cluster) hasQuorum() bool {
	if c.endpoint != "" {
		return len(c.servers) > 0
	}
	return c.livingMembers() > len(c.members)/2
}

func (c *Cluster) livingMembers() int {
	return len(sets.Where(c.servers, func(server *run) bool { return slices.Contains(c.members, server.member) }))
}

func (c *Cluster) answers() bool {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	return c.hasQuorum()
}

func (c *Cluster) caHash() string { return fmt.Sprintf("%x", sha256.Sum256(c.ca.PEM)) }

func (c *Cluster) token(user, secret string) string {
	return "K10" + c.caHash() + "::" + user + ":" + secret
}

// splitToken takes a token in its full or its short form.
func splitToken(token string) (caHash, secret string) {
	if rest, full := strings.CutPrefix(token, "K10"); full {
		caHash, login, _ := strings.Cut(rest, "::")
		_, secret, _ = strings.Cut(login, ":")
		return caHash, secret
	}
	return "", token
}

// checkToken accepts a token with one of the secrets.
func (c *Cluster) checkToken(token string, secrets ...string) error {
	switch caHash, secret := splitToken(token); {
	case caHash != "" && caHash != c.caHash():
		return fmt.Errorf("token CA hash does not match the Cluster CA certificate hash: %s != %s", caHash, c.caHash())
	case secret == "" || !slices.Contains(secrets, secret):
		return errors.New("failed to retrieve configuration from server: not authorized")
	}
	return nil
}
