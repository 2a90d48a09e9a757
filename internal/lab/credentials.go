package lab

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"

	"k8s.io/client-go/rest"

	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

// credentials outlast a wipe, so that a kubeconfig that was handed out stays good.
type credentials struct {
	ca *loopback.Authority
	// The tokens of the user, the controller manager and the pod runner.
	admin, manager, node string
}

// writeCredentials makes the cluster's keys and tokens, and the files that hold them.
func (c *cluster) writeCredentials() (err error) {
	c.admin, c.manager, c.node = rand.Text(), rand.Text(), rand.Text()
	if c.ca, err = loopback.NewAuthority("lab cluster CA"); err != nil {
		return err
	}
	cert, key, err := c.ca.Issue(c.rig.host.IP)
	if err != nil {
		return err
	}
	tokens := fmt.Appendf(nil, "%s,system:admin,1,system:masters\n%s,system:kube-controller-manager,2,system:masters\n%s,system:pod-runner,3,system:masters\n",
		c.admin, c.manager, c.node)

	err = os.Mkdir(c.rig.path("pki"), 0o700)
	for name, content := range map[string][]byte{
		"pki/ca.crt":             c.ca.PEM,
		"pki/server.crt":         cert,
		"pki/server.key":         key,
		"pki/tokens.csv":         tokens,
		"pki/manager.kubeconfig": c.kubeconfig(c.apiAddr, c.manager, "kube-system"),
		"kubeconfig":             c.kubeconfig(c.apiAddr, c.admin, "default"),
	} {
		err = errors.Join(err, os.WriteFile(c.rig.path(name), content, 0o600))
	}
	return err
}

func (c *cluster) kubeconfig(addr, token, namespace string) []byte {
	return fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: lab
contexts:
  - name: lab
    context: {cluster: lab, user: lab, namespace: %q}
clusters:
  - name: lab
    cluster:
      server: https://%s
      certificate-authority-data: %s
users:
  - name: lab
    user: {token: %q}
`, namespace, addr, base64.StdEncoding.EncodeToString(c.ca.PEM), token)
}

func (c *cluster) restConfig(token string) *rest.Config {
	return &rest.Config{
		Host:            "https://" + c.apiAddr,
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.ca.PEM},
		// Not the default, which is the test binary's name and could start with "pilotlight".
		UserAgent:      "lab",
		QPS:            -1,
		WarningHandler: rest.NoWarnings{},
	}
}
