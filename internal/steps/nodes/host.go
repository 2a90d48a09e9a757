package nodes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/steps/kubeconfig"
)

// What pilotlight keeps on a host, beside k3s's own files.
const (
	dropInFile = "/etc/rancher/k3s/config.yaml.d/pilotlight.yaml"
	tokenFile  = "/etc/rancher/k3s/pilotlight-token"
	// unfinishedFile is there from the first change until the node was seen to run
	// with it. Files alone would not show that a restart is still missing.
	unfinishedFile = "/etc/rancher/k3s/pilotlight-unfinished"
)

// host is a listed machine, and what it has said.
type host struct {
	nodefile.Node
	// settings are those that git has for it.
	settings nodefile.Settings
	// lost says why it did not answer. All below is set if it did.
	lost  error
	conn  *ssh.Conn
	facts *machine.Facts
	// present is the config that its k3s has now.
	present k3s.Config
	// encrypts says that its datastore encrypts Secrets.
	unfinished, encrypts bool

	// serves and access are set for a server whose API answers, and silent for one that runs and does not.
	serves *glimpse
	access *kubeconfig.Access
	silent error
}

func (h *host) answers() bool  { return h.facts != nil }
func (h *host) isServer() bool { return h.Role == nodefile.Server }

// isStarted is also for a k3s that is not ready. A server's API may answer even so.
func (h *host) isStarted() bool { return h.facts.K3s.Running() || h.facts.K3s.State == "activating" }

func (h *host) unit() string {
	if h.isServer() {
		return "k3s"
	}
	return "k3s-agent"
}

func (h *host) dataDir() string { return h.settings.DataDir() }

// lookAt returns no error for a host that is merely lost.
func (f *Fleet) lookAt(ctx context.Context, h *host) error {
	err := h.readFacts(ctx, f.dialer)
	if errors.Is(err, ssh.ErrUnreachable) && ctx.Err() == nil {
		h.lost, h.facts = err, nil
		return nil
	}
	if err == nil && h.isServer() && h.isStarted() {
		h.silent = f.reach(ctx, h)
	}
	return err
}

func (h *host) readFacts(ctx context.Context, dialer *ssh.Dialer) (err error) {
	if h.conn, err = dial(ctx, dialer, h.Node); err != nil {
		return err
	}
	// A disk with the data folder outlives a re-flash, and with it the host's place in a cluster.
	if h.facts, err = machine.LookWithData(ctx, h.conn, h.dataDir()); err != nil {
		return err
	}
	if h.present, err = h.facts.K3s.Config(); err != nil {
		return fmt.Errorf("%s: %w", h.Address, err)
	}
	signs, err := h.conn.Read(ctx, fmt.Sprintf("[ ! -e %s ] || echo unfinished\n[ ! -s %s ] || echo encrypts",
		unfinishedFile, ssh.Quote(h.dataDir()+"/server/cred/encryption-config.json")))
	h.unfinished, h.encrypts = bytes.Contains(signs, []byte("unfinished")), bytes.Contains(signs, []byte("encrypts"))
	return err
}

func (h *host) asServer() server {
	if !h.answers() {
		return server{name: h.Name}
	}
	present := h.facts.K3s
	toldToStartOne := present.Role != "" && h.present.Text("server") == "" && h.present.Text("datastore-endpoint") == ""
	return server{
		name: h.Name, reachable: true, cluster: present.ServerCA, hasDatastore: present.Datastore != "",
		founding: toldToStartOne && (h.unfinished || present.ServerCA == ""),
		started:  h.isStarted(), serving: h.serves != nil,
	}
}

// isAt reports whether a Node has this host's IP address.
func (h *host) isAt(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Address == h.ip() })
}

// ip is the address at which the other nodes reach it. They cannot resolve a name that ends in .local.
func (h *host) ip() string {
	named, _, _ := strings.Cut(strings.Join(k3s.Config(h.settings.Config).List("node-ip"), ","), ",")
	return cmp.Or(named, h.facts.IP.String())
}

// url is where the other nodes join a server.
func (h *host) url() string {
	return "https://" + net.JoinHostPort(h.ip(), cmp.Or(k3s.Config(h.settings.Config).Text("https-listen-port"), "6443"))
}

func ownerLine(cluster string) string {
	return fmt.Sprintf("# pilotlight writes this file from the nodes of %q.\n", cluster)
}

func (h *host) wasSetUpFor(cluster string) bool {
	return bytes.HasPrefix(h.facts.K3s.ConfigFiles[dropInFile], []byte(ownerLine(cluster)))
}
