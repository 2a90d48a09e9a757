package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"

	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// ScanHostKeys is [ssh.Host.Scan] for u's host, with git's retries and errors.
func ScanHostKeys(ctx context.Context, u URL) (knownHosts []byte, err error) {
	err = withRetries(ctx, func() (err error) {
		knownHosts, err = u.SSHHost().Scan(ctx, u.dialled())
		return err
	})
	if err != nil {
		return nil, (&remote{url: u}).explain(ctx, err, uploadPack)
	}
	if len(knownHosts) == 0 {
		return nil, report.Errorf(report.Refused, "%s has no RSA, ECDSA or Ed25519 host key", u.Host()).
			WithHint("generate them on the host with ssh-keygen -A, or use an https:// address")
	}
	return knownHosts, nil
}

// sshTransport carries the two messages of go-git's HTTP client over SSH, where
// git sends the same ones. go-git's own SSH transport cannot be interrupted
// during the handshake, waits for ever on a silent host, and keeps only the
// first line of a refusal, which may not be the one that names the cause.
type sshTransport struct {
	*remote
	service service
	process *ssh.Process
}

func (t *sshTransport) RoundTrip(req *http.Request) (_ *http.Response, err error) {
	var answer io.Reader
	if req.Method == http.MethodGet {
		var refs []byte
		refs, err = t.start(req.Context())
		answer = bytes.NewReader(refs)
	} else {
		_, _ = io.Copy(t.process.Stdin, req.Body) // If the host has hung up, reading says why.
		closeQuietly(t.process.Stdin)
		var end lastBytes
		if answer, err = spool(io.TeeReader(t.process, &end)); bytes.Equal(end, pktline.FlushPkt) {
			err = nil // The answer is whole, however the command ended.
		}
	}
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(answer)}, nil
}

// start runs the service and returns its list of refs.
func (t *sshTransport) start(ctx context.Context) (_ []byte, err error) {
	path, _ := url.PathUnescape(t.url.path) // ParseURL has checked the escapes.
	t.process, err = t.login.Start(ctx, fmt.Sprintf("%s '/%s'", t.service, strings.ReplaceAll(path, `'`, `'\''`)))
	if rejected, ok := errors.AsType[*ssh.RejectedError](err); ok {
		return nil, t.rejectedKeyError(rejected.Tried)
	} else if err != nil {
		return nil, err
	}
	var refs bytes.Buffer
	lines := pktline.NewScanner(io.TeeReader(t.process, &refs))
	for lines.Scan() {
		if len(lines.Bytes()) == 0 {
			return refs.Bytes(), nil
		}
	}
	return nil, cmp.Or(lines.Err(), io.EOF)
}

// sayGoodbye tells a service that still waits that nothing is wanted.
func (t *sshTransport) sayGoodbye() {
	if t.process != nil {
		_, _ = t.process.Stdin.Write(pktline.FlushPkt)
	}
}

func (t *sshTransport) rejectedKeyError(tried []string) error {
	if len(tried) == 0 {
		return errorOf(ErrAuth, report.Refused, "%s needs an SSH key, and there is none in --private-key-file, ssh-agent or ~/.ssh", t.url).
			WithHint("pass --private-key-file, or load a key with ssh-add")
	}
	what := "the SSH key"
	if t.login.Key == nil {
		what = "every key of ssh-agent and ~/.ssh"
	}
	err := errorOf(ErrAuth, report.Refused, "%s rejected %s", t.url.Host(), what).
		WithHint("add the public key to the repository's deploy keys, or pass another with --private-key-file")
	for _, key := range tried {
		err = err.WithDetails("tried: " + key)
	}
	return err
}
