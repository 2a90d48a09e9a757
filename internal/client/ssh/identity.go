package ssh

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/pilotlight-sh/pilotlight/internal/base/idle"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
)

var defaultKeyFiles = []string{"id_ed25519", "id_ecdsa", "id_rsa"}

// unlocker opens a key that has a passphrase.
type unlocker func(source string, key []byte) (ssh.Signer, error)

// keys lists the user's keys in ssh's order: the route's files, the agent's
// other keys, and with withDefaults the usual files. Those that need a
// passphrase come last, and only if unlock is set. The agent's sign until ctx ends.
func (r route) keys(ctx context.Context, withDefaults bool, unlock unlocker) []ssh.Signer {
	files := r.identityFiles
	if len(files) == 0 && withDefaults {
		files = sets.Map(defaultKeyFiles, userFile)
	}
	held := agentKeys(ctx, r.agentSocket)
	var ready, locked []ssh.Signer
	for _, file := range files {
		data, _ := os.ReadFile(file) // As in ssh, a missing file is passed over.
		public := publicHalf(file, data)
		if i := slices.IndexFunc(held, func(key ssh.Signer) bool { return public != nil && sameKey(key.PublicKey(), public) }); i >= 0 {
			ready, held = append(ready, held[i]), slices.Delete(held, i, i+1)
		} else if key, err := ParseKey(file, data, ""); err == nil {
			ready = append(ready, key)
		} else if errors.Is(err, ErrPassphrase) && public != nil && unlock != nil {
			locked = append(locked, lockedKey{public, func() (ssh.Signer, error) { return unlock(file, data) }})
		}
	}
	switch {
	case r.identitiesOnly:
		held = nil
	case len(r.identityFiles) == 0:
		ready, held = held, ready
	}
	return slices.Concat(ready, held, locked)
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

// publicHalf needs no passphrase. The file may be the public half itself, which names a key of the agent.
func publicHalf(file string, data []byte) ssh.PublicKey {
	key, err := ssh.ParsePrivateKey(textfile.Clean(data))
	if err == nil {
		return key.PublicKey()
	}
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok && locked.PublicKey != nil {
		return locked.PublicKey
	}
	beside, _ := os.ReadFile(strings.TrimSuffix(file, ".pub") + ".pub")
	public, _, _, _, _ := ssh.ParseAuthorizedKey(beside)
	return public
}

// lockedKey asks for its passphrase only when a host has said that it would take the key.
type lockedKey struct {
	public ssh.PublicKey
	open   func() (ssh.Signer, error)
}

func (k lockedKey) PublicKey() ssh.PublicKey { return k.public }

func (k lockedKey) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	return k.SignWithAlgorithm(random, data, "")
}

// SignWithAlgorithm lets an RSA key sign with SHA-2, which hosts insist on.
func (k lockedKey) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	key, err := k.open()
	if err != nil {
		return nil, err
	}
	return key.(ssh.AlgorithmSigner).SignWithAlgorithm(random, data, algorithm) // Every parsed key is one.
}

// agentKeys can sign until ctx ends. An agent that does not answer has no keys.
func agentKeys(ctx context.Context, socket string) []ssh.Signer {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	keys, _ := agent.NewClient(idle.Conn{Conn: conn}).Signers()
	return keys
}
