package git

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	connectTimeout = 20 * time.Second
	// Git sends a keep-alive every five seconds while it packs or runs a hook.
	silenceTimeout = time.Minute
	// maxMessage bounds how much is kept of what a host says when it refuses.
	maxMessage = 8 << 10
)

// service is one of the two programs that a git host runs for a client.
type service string

const (
	uploadPack  service = "git-upload-pack"
	receivePack service = "git-receive-pack"
)

// transport starts a service on the host, by HTTP or by SSH.
type transport interface {
	open(ctx context.Context, svc service) (stream, error)
	closeIdle()
}

// stream is a conversation with a service: read its refs, send at most one
// request, read the answer.
type stream interface {
	io.Reader
	send(ctx context.Context, request []byte) error
	close()
}

// remote is a repository on a host, and the way to it.
type remote struct {
	url       URL
	auth      Auth
	transport transport
	// readOnly bars the one service that takes a push.
	readOnly bool
}

func newRemote(u URL, auth Auth) (_ *remote, err error) {
	r := &remote{url: u, auth: auth.completedBy(u)}
	if u.IsSSH() {
		r.transport, err = newSSHTransport(u, r.auth)
	} else {
		r.transport, err = newHTTPTransport(u, r.auth)
	}
	return r, err
}

// Readable tests a credential, at the cost of listing the repository's refs.
func Readable(ctx context.Context, u URL, auth Auth) error {
	r, err := newRemote(u, auth)
	if err != nil {
		return err
	}
	defer r.transport.closeIdle()
	_, err = r.list(ctx, uploadPack)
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
	if errors.Is(err, ErrAuth) || errors.Is(err, ErrNotFound) || errors.Is(err, errNotGit) {
		return false, nil
	}
	return err == nil, err
}

// session is a service that has listed its refs and waits for a request.
type session struct {
	stream
	refs *packp.AdvRefs
}

// converse opens a service and hands it to talk, again if the failure may
// pass. The error that it returns is worded for the user.
func (r *remote) converse(ctx context.Context, svc service, talk func(session) error) error {
	if r.readOnly && svc == receivePack {
		return report.Errorf(report.Refused, "%s is open for reading only", r.url).WithHint("run the command without --rehearse")
	}
	err := retry(ctx, func() error {
		opened, err := r.transport.open(ctx, svc)
		if err != nil {
			return err
		}
		defer opened.close()
		watched := &watchedStream{stream: opened}
		refs := packp.NewAdvRefs()
		if err = refs.Decode(watched); err == nil || errors.Is(err, packp.ErrEmptyAdvRefs) {
			err = talk(session{stream: watched, refs: refs})
		}
		return watched.causeOf(err)
	})
	return r.explain(ctx, err, svc)
}

func (r *remote) list(ctx context.Context, svc service) (refs *packp.AdvRefs, err error) {
	err = r.converse(ctx, svc, func(s session) error {
		refs = s.refs
		return nil
	})
	return refs, err
}

// request sends the parts of one message.
func (s session) request(ctx context.Context, parts ...func(io.Writer) error) error {
	var message bytes.Buffer
	for _, encode := range parts {
		if err := encode(&message); err != nil {
			return err
		}
	}
	return s.send(ctx, message.Bytes())
}

// agree returns those of the wanted capabilities that the host has.
func (s session) agree(wanted ...capability.Capability) *capability.List {
	agreed := capability.NewList()
	for _, each := range wanted {
		if s.refs.Capabilities.Supports(each) {
			_ = agreed.Set(each) // fails only for one that takes an argument
		}
	}
	return agreed
}

// demultiplex splits an answer into its data and the host's remarks.
func demultiplex(answer io.Reader, agreed *capability.List, remarks io.Writer) io.Reader {
	if !agreed.Supports(capability.Sideband64k) {
		return answer
	}
	data := sideband.NewDemuxer(sideband.Sideband64k, answer)
	data.Progress = remarks
	return data
}

// branchNames lists the branches among refs, in order.
func branchNames(refs *packp.AdvRefs) []string {
	var names []string
	for ref := range refs.References {
		if name := plumbing.ReferenceName(ref); name.IsBranch() {
			names = append(names, ref[len(branchPrefix):])
		}
	}
	slices.Sort(names)
	return names
}

// watchedStream remembers how reading ended, because go-git's decoders reduce
// that to text or to a complaint about the data.
type watchedStream struct {
	stream
	ended error
}

func (s *watchedStream) Read(p []byte) (int, error) {
	n, err := s.stream.Read(p)
	if n == 0 && s.ended == nil {
		s.ended = err
	}
	return n, err
}

// causeOf returns the broken read behind err, if there was one.
func (s *watchedStream) causeOf(err error) error {
	if err == nil || s.ended == nil || isWorded(err) {
		return err
	}
	return s.ended
}

// watchedConn fails once the peer has been silent for too long. A limit on the
// whole transfer would not do: a large repository on a slow line is fine.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silenceTimeout)) // if it fails, so does Read
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silenceTimeout))
	return c.Conn.Write(p)
}

// closeQuietly closes what can no longer lose anything by failing to.
func closeQuietly(c io.Closer) { _ = c.Close() }
