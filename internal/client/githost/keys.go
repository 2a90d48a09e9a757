package githost

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/fluxcd/go-git-providers/gitprovider"
	"golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

var rightToKeys = rights{
	GitHub: "the permission Administration: write on the repository, or the scope repo",
	GitLab: "the scope api and the role Maintainer",
	Gitea:  "the scope write:repository, and a user who administers the repository",
}

// DeployKey is an SSH key that opens one repository.
type DeployKey struct {
	Title string
	// Key is the public key, as in authorized_keys.
	Key string
}

// NewDeployKey titles key with the label of its holder. The title ends with a
// part of the fingerprint, since Gitea takes no title twice and an old key goes
// only once the new one is in use.
func NewDeployKey(label string, key ssh.PublicKey) DeployKey {
	return DeployKey{
		Title: fmt.Sprintf("%s (%.15s)", label, ssh.FingerprintSHA256(key)),
		Key:   strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))),
	}
}

// Labelled reports whether NewDeployKey titled k with label.
func (k DeployKey) Labelled(label string) bool { return strings.HasPrefix(k.Title, label+" (SHA256:") }

// Is reports whether k is key, which may be nil.
func (k DeployKey) Is(key ssh.PublicKey) bool {
	parsed, _, _, _, err := ssh.ParseAuthorizedKey([]byte(k.Key))
	return err == nil && key != nil && bytes.Equal(parsed.Marshal(), key.Marshal())
}

func deployKeyOf(listed gitprovider.DeployKey) DeployKey {
	return DeployKey{Title: listed.Get().Name, Key: string(listed.Get().Key)}
}

// DeployKeyGoesWith reports whether the host deletes a key that auth adds once
// that token is deleted. GitHub does so for all tokens but those of an App.
func (h Host) DeployKeyGoesWith(auth git.Auth) bool {
	token := cmp.Or(auth.Token, auth.BearerToken)
	return h.Kind == GitHub && auth.App == nil && !strings.HasPrefix(token, "ghs_") && !strings.HasPrefix(token, "ghu_")
}

// DeployKeys lists the repository's keys.
func (c *Client) DeployKeys(ctx context.Context) (keys []DeployKey, err error) {
	err = c.withRepository(ctx, func(repo gitprovider.UserRepository) error {
		listed, err := repo.DeployKeys().List(ctx)
		keys = sets.Map(listed, deployKeyOf)
		return err
	})
	return keys, c.explain(err, rightToKeys, "list the deploy keys of %s", c.host.Name)
}

// AddDeployKey lets key read the repository, and not write to it.
func (c *Client) AddDeployKey(ctx plan.WriteContext, key DeployKey) error {
	err := c.withRepository(ctx, func(repo gitprovider.UserRepository) error {
		_, err := repo.DeployKeys().Create(ctx, gitprovider.DeployKeyInfo{Name: key.Title, Key: []byte(key.Key), ReadOnly: new(true)})
		return err
	})
	return c.explain(err, rightToKeys, "add a deploy key to %s", c.host.Name)
}

// RemoveDeployKey removes a key that DeployKeys listed, if it is still there.
func (c *Client) RemoveDeployKey(ctx plan.WriteContext, key DeployKey) error {
	err := c.withRepository(ctx, func(repo gitprovider.UserRepository) error {
		listed, err := repo.DeployKeys().List(ctx)
		for _, each := range listed {
			if deployKeyOf(each) == key {
				return each.Delete(ctx)
			}
		}
		return err
	})
	if hasStatus(err, http.StatusNotFound) {
		return nil
	}
	return c.explain(err, rightToKeys, "remove a deploy key from %s", c.host.Name)
}
