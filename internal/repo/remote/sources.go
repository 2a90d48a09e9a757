package remote

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/registry"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// otherHostTimeout keeps a host that perhaps only the cluster reaches from holding up a recovery.
const otherHostTimeout = time.Minute

// Content is what one of Flux's sources holds.
type Content struct {
	Files fs.FS
	// Name is for the user, such as "the tag v1.2.0".
	Name string
	// Commit is empty for an OCI artifact.
	Commit string
}

// SecretData gives the values of a Secret, or nil.
type SecretData = func(report.Ref) map[string]string

// Read fetches what source-controller would for a GitRepository or an OCIRepository.
func (c *Clone) Read(ctx context.Context, source *tree.Object, data SecretData) (Content, error) {
	secret := func(field string) map[string]string {
		if name := nested.Text(source.Unstructured, "spec", field, "name"); name != "" {
			return data(report.SecretRef(source.GetNamespace(), name))
		}
		return nil
	}
	login, address := secret("secretRef"), flux.SourceURL(source.Unstructured)
	c.Target.events.Conceal(login["password"], login["bearerToken"])
	if !c.URL.Is(address) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, otherHostTimeout)
		defer cancel()
	}

	switch source.GetKind() {
	case flux.GitRepository:
		return c.readGit(ctx, address, flux.RevisionOf(source.Unstructured), login)
	case flux.OCIRepository:
		artifact, err := registry.Pull(ctx, registry.SourceOf(source.Unstructured, login, secret("certSecretRef")), nil)
		if err != nil {
			return Content{}, err
		}
		return Content{Files: artifact.Files, Name: "the artifact " + cmp.Or(artifact.Tag, artifact.Digest)}, nil
	}
	return Content{}, fmt.Errorf("pilotlight reads no %s", source.GetKind())
}

// readGit offers the clone's own credential to the clone's own host alone.
func (c *Clone) readGit(ctx context.Context, address string, revision flux.Revision, login map[string]string) (Content, error) {
	url, err := git.ParseURL(address)
	if err != nil {
		return Content{}, err
	}
	values := map[string][]byte{}
	for key, value := range login {
		values[key] = []byte(value)
	}
	auth, own := git.AuthFromSecret(values), c.Target.CloneURL()
	switch {
	case c.URL.Same(url):
		url, auth = own, c.Auth
	case login == nil && own.Host() == url.Host() && own.IsSSH() == url.IsSSH():
		auth = c.Auth
	}

	found, err := git.CheckOut(ctx, url, auth, revision)
	name := strings.NewReplacer("refs/tags/", "the tag ", "refs/heads/", "the branch ").Replace(found.Ref)
	if found.Ref == "" {
		name = fmt.Sprintf("the commit %.8s", found.Commit)
	}
	return Content{Files: found.Files, Name: name, Commit: found.Commit}, err
}

// Fetcher reads each source once for all renderings, and warns of one that cannot be read.
func (c *Clone) Fetcher(ctx context.Context) tree.Fetcher {
	var results sync.Map
	return func(source *tree.Object, data SecretData) (fs.FS, error) {
		login := report.SecretRef(source.GetNamespace(), flux.AccessOf(source.Unstructured).PullSecret)
		key := fmt.Sprint(source.GetKind(), source.Object["spec"], login.Name != "" && data(login) != nil)
		read, _ := results.LoadOrStore(key, sync.OnceValues(func() (fs.FS, error) {
			content, err := c.Read(ctx, source, data)
			if err != nil {
				c.Target.events.Warn(fmt.Sprintf("the plan leaves out what %s holds: %v", source.Ref(), err),
					"if the cluster cannot read it either, correct it in "+source.File)
			}
			return content.Files, err
		}))
		return read.(func() (fs.FS, error))()
	}
}
