package git

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Azure DevOps insists on multi_ack, which go-git hides by default. It changes
// nothing for a client that has no objects yet.
func init() { transport.UnsupportedCapabilities = []capability.Capability{capability.ThinPack} }

// service is one of the two programs that a git host runs for a client.
type service string

const (
	uploadPack  service = transport.UploadPackServiceName
	receivePack service = transport.ReceivePackServiceName
)

// remote is a repository on a host, and the way to it.
type remote struct {
	url      URL
	auth     Auth
	login    ssh.Login
	client   *http.Client
	appToken *appToken
	// readOnly bars the one service that takes a push.
	readOnly bool
}

func newRemote(u URL, auth Auth) (_ *remote, err error) {
	r := &remote{url: u, auth: auth.completedBy(u), client: &http.Client{}, appToken: &appToken{}}
	r.login = ssh.Login{Host: u.SSHHost(), Alias: u.dialled(), User: u.sshUser, KnownHosts: auth.KnownHosts}
	if !u.IsSSH() {
		r.client.Transport, err = newHTTPTransport(u, r.auth)
	} else if len(auth.PrivateKey) > 0 {
		r.login.Key, err = auth.sshKey()
	}
	return r, err
}

// BranchHead asks the host for the commit that a branch is at, without a clone.
// It gives "" if the repository can be read and has no such branch.
func BranchHead(ctx context.Context, u URL, auth Auth, branch string) (string, error) {
	r, err := newRemote(u, auth)
	if err != nil {
		return "", err
	}
	defer r.client.CloseIdleConnections()
	refs, err := r.list(ctx, uploadPack)
	if err != nil {
		return "", err
	}
	return hashText(refs.References[branchPrefix+branch]), nil
}

// Readable tests a credential, at the cost of listing the repository's refs.
func Readable(ctx context.Context, u URL, auth Auth) error {
	_, err := BranchHead(ctx, u, auth, defaultBranch)
	return err
}

// Public reports whether u can be read with no credential, which is never so
// by SSH. Of auth it uses only the CA.
func Public(ctx context.Context, u URL, auth Auth) (bool, error) {
	if u.IsSSH() {
		return false, nil
	}
	u.credential = nil
	err := Readable(ctx, u, Auth{CA: auth.CA})
	if TurnedDown(err) || errors.Is(err, errNotGit) {
		return false, nil
	}
	return err == nil, err
}

// session is a service that has listed its refs and waits for a request.
type session struct {
	transport.Session
	refs *packp.AdvRefs
}

// converse opens a service and hands it to talk, again if the failure may
// pass. The error that it returns is worded for the user.
func (r *remote) converse(ctx context.Context, svc service, talk func(session) error) error {
	if r.readOnly && svc == receivePack {
		return report.Errorf(report.Refused, "%s is open for reading only", r.url).WithHint("run the command without --rehearse")
	}
	err := withRetries(ctx, func() error {
		ctx, hangUp := context.WithCancel(ctx)
		defer hangUp()
		client := r.client
		if r.url.IsSSH() {
			overSSH := &sshTransport{remote: r, service: svc}
			defer overSSH.sayGoodbye()
			client = &http.Client{Transport: overSSH}
		}
		s, err := r.open(ctx, githttp.NewClient(client), svc)
		if err == nil {
			err = talk(s)
		}
		if opaque, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
			return opaque.Err // It has no Unwrap.
		}
		return err
	})
	return r.explain(ctx, err, svc)
}

func (r *remote) open(ctx context.Context, client transport.Transport, svc service) (s session, err error) {
	auth, err := r.httpAuth(ctx)
	if err != nil {
		return s, err
	}
	endpoint, err := transport.NewEndpoint(r.url.String())
	if err != nil {
		return s, err
	}
	if endpoint.Path = "/" + r.url.path; svc == uploadPack { // NewEndpoint undoes the escapes.
		s.Session, err = client.NewUploadPackSession(endpoint, auth)
	} else {
		s.Session, err = client.NewReceivePackSession(endpoint, auth)
	}
	if err != nil {
		return s, err
	}
	if s.refs, err = s.AdvertisedReferencesContext(ctx); errors.Is(err, transport.ErrEmptyRemoteRepository) {
		s.refs, err = packp.NewAdvRefs(), nil
	}
	return s, err
}

func (r *remote) list(ctx context.Context, svc service) (refs *packp.AdvRefs, err error) {
	err = r.converse(ctx, svc, func(s session) error {
		refs = s.refs
		return nil
	})
	return refs, err
}

// supported returns those of the wanted capabilities that the host has.
func (s session) supported(wanted ...capability.Capability) *capability.List {
	agreed := capability.NewList()
	for _, each := range wanted {
		if s.refs.Capabilities.Supports(each) {
			_ = agreed.Set(each) // It fails only for one that takes an argument.
		}
	}
	return agreed
}

// branchNames lists the branches among refs, in order.
func branchNames(refs *packp.AdvRefs) (names []string) {
	for ref := range refs.References {
		if name, isBranch := strings.CutPrefix(ref, branchPrefix); isBranch {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// hashText gives "" for the zero hash.
func hashText(hash plumbing.Hash) string {
	if hash.IsZero() {
		return ""
	}
	return hash.String()
}

// closeQuietly closes what can no longer lose anything by failing to.
func closeQuietly(c io.Closer) { _ = c.Close() }
