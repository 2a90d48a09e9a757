package k3s

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// The first two files hold the ID of the cluster whose data they play.
const (
	sqliteFile = "server/db/state.db"
	etcdFile   = "server/db/etcd/member/snap/db"
	memberFile = "server/db/etcd/name"
)

// openDatastore decides which cluster a server belongs to. Data on its disk counts
// first, then the flag `server`, and only then does it start a new cluster.
func (r *run) openDatastore() error {
	token, err := r.secret("token")
	agentToken, agentErr := r.secret("agent-token")
	if err = cmp.Or(err, agentErr); err != nil {
		return err
	}
	n := r.Network
	n.mu.Lock()
	defer n.mu.Unlock()

	c, err := r.storedCluster()
	joins := r.config.text("server") != "" && r.config.text("datastore-endpoint") == ""
	switch _, secret := splitToken(cmp.Or(token, r.read(r.config.data("server/token")))); {
	case err != nil:
	case c != nil && joins && !c.usesEtcd:
		err = errors.New("/" + relative(r.config.data("server/tls/server-ca.crt")) + " newer than datastore and could cause a cluster outage")
	case c != nil && secret != c.secret:
		err = errors.New("bootstrap data already found and encrypted with different token")
	case c != nil:
	case joins:
		c, err = r.joinEtcd(token)
	case strings.HasPrefix(token, "K10"):
		// A new cluster has a new CA, which no existing token can name.
		err = errors.New("token CA hash does not match the Cluster CA certificate hash")
	default:
		c, err = n.found(r.config, cmp.Or(secret, rand.Text()))
	}
	if err != nil {
		return err
	}

	if r.member == "" {
		r.member = newMember(r.name)
		c.members = append(c.members, r.member)
	}
	c.usesEtcd = c.usesEtcd || r.config.isOn("cluster-init") && c.endpoint == ""
	_, c.agentSecret = splitToken(cmp.Or(agentToken, c.agentSecret))
	r.cluster, c.servers = c, append(c.servers, r)
	r.closers = append(r.closers, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		c.servers = sets.Without(c.servers, []*run{r})
	})
	return r.writeServerFiles()
}

// storedCluster returns nil if the server has no data. It sets r.member. The caller holds mu.
func (r *run) storedCluster() (*Cluster, error) {
	endpoint, id := r.config.text("datastore-endpoint"), cmp.Or(r.read(r.config.data(etcdFile)), r.read(r.config.data(sqliteFile)))
	c, _ := sets.Find(r.Network.clusters, func(c *Cluster) bool { return c.endpoint == endpoint && (endpoint != "" || c.id == id) })
	switch member := r.read(r.config.data(memberFile)); {
	case c == nil, endpoint != "":
	case !c.usesEtcd:
		r.member = c.members[0]
	case slices.Contains(c.members, member):
		r.member = member
	default:
		r.log("info", "tombstone file has been detected, removing data dir to rejoin the cluster")
		return nil, r.Root.RemoveAll(relative(r.config.data("server/db")))
	}
	return c, nil
}

// joinEtcd checks that a server may become a member. The caller holds mu.
func (r *run) joinEtcd(token string) (*Cluster, error) {
	if token == "" {
		return nil, errors.New("token is required to join a cluster")
	}
	c, err := r.Network.clusterAt(r.config.text("server"))
	if err != nil {
		return nil, err
	}
	if err := c.checkToken(token, c.secret); err != nil {
		return nil, err
	}
	for _, flag := range criticalFlags {
		if r.config.text(flag) != c.founding.text(flag) {
			r.log("warning", "critical configuration mismatched: "+flag)
			return nil, errors.New("failed to validate server configuration: critical configuration value mismatch between servers")
		}
	}
	switch {
	case !c.usesEtcd:
		return nil, errors.New("failed to get bootstrap data: etcd disabled")
	case slices.Contains(sets.Map(c.members, nodeOfMember), r.name):
		return nil, errors.New("etcd cluster join failed: duplicate node name found, please use a unique name for this node")
	case c.livingMembers() < len(c.members):
		return nil, errors.New("etcd cluster join failed: etcdserver: unhealthy cluster")
	}
	return c, nil
}

// clusterAt finds the cluster that answers at a URL. The caller holds mu.
func (n *Network) clusterAt(address string) (*Cluster, error) {
	target, err := url.Parse(address)
	if err != nil || target.Scheme != "https" {
		return nil, fmt.Errorf("only https:// URLs are supported, invalid scheme: %s", address)
	}
	for _, c := range n.clusters {
		for _, server := range c.servers {
			if c.hasQuorum() && target.Port() == server.config.text("https-listen-port") && slices.Contains([]string{server.IP, server.Hostname}, target.Hostname()) {
				return c, nil
			}
		}
	}
	return nil, fmt.Errorf("failed to get CA certs: Get \"%s/cacerts\": connect: connection refused", address)
}

// writeServerFiles also moves data from SQLite to etcd. The caller holds mu.
func (r *run) writeServerFiles() error {
	c := r.cluster
	token := c.token("server", c.secret) + "\n"
	files := map[string]string{"server/token": token, "server/node-token": token, "server/agent-token": token, "server/tls/server-ca.crt": string(c.ca.PEM)}
	if c.agentSecret != "" {
		files["server/agent-token"] = c.token("node", c.agentSecret) + "\n"
	}
	if r.config.isOn("secrets-encryption") {
		files["server/cred/encryption-config.json"] = `{"kind":"EncryptionConfiguration"}`
	}
	stored := sqliteFile
	if c.usesEtcd {
		stored, files[memberFile] = etcdFile, r.member
		_ = r.Root.Rename(relative(r.config.data(sqliteFile)), relative(r.config.data(sqliteFile+".migrated"))) // There may be none.
	}
	if c.endpoint == "" {
		files[stored] = c.id
		c.copies = sets.Add(c.copies, dataCopy{r.Machine, r.config.data(stored)})
	}
	return r.writeData(files)
}

func (r *run) awaitQuorum() error {
	if !r.cluster.answers() {
		return waiting("Failed to test etcd connection: context deadline exceeded")
	}
	return nil
}

// removeMember takes a node out of etcd, which never loses its last member. It reports whether the node is none now.
func (c *Cluster) removeMember(node string) bool {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	others := sets.Where(c.members, func(member string) bool { return nodeOfMember(member) != node })
	if !c.usesEtcd || len(others) == 0 || !c.hasQuorum() {
		return false
	}
	c.members = others
	for _, server := range c.servers {
		if !slices.Contains(others, server.member) {
			server.exit(errors.New("this node has been removed from the cluster"))
		}
	}
	return true
}

// ResetCluster is `k3s server --cluster-reset`: a stopped server becomes the only member of its etcd.
func (m *Machine) ResetCluster(args []string) (err error) {
	r := &run{Machine: m, Process: Process{Log: func(string) {}}}
	if r.config, err = readConfig(m.Root.FS(), args[1:], nil); err != nil {
		return err
	}
	m.Network.mu.Lock()
	defer m.Network.mu.Unlock()
	c, err := r.storedCluster()
	switch {
	case err != nil:
		return err
	case r.config.text("server") != "":
		return errors.New("cannot perform cluster-reset while server URL is set - remove server from configuration before resetting")
	case c == nil || !c.usesEtcd:
		return errors.New("this server has no etcd data")
	case slices.ContainsFunc(c.servers, func(server *run) bool { return server.Machine == m }):
		return errors.New("listen tcp 127.0.0.1:6444: bind: address already in use")
	}
	c.members = []string{r.member}
	return nil
}
