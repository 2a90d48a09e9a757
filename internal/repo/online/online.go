// Package online reads what a repository takes from other hosts: charts, remote
// bases, sources and images. Start with New.
//
// It uses only the logins that Flux would have, each for its own host. An error
// matches download.ErrGone only if a host said so to one who would be told.
package online

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pilotlight-sh/pilotlight/internal/base/mask"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/client/helm"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// Reader asks for each thing once, however many clusters use it. It is safe for concurrent use.
type Reader struct {
	// ctx is kept because the tree, which calls the Reader, has none.
	ctx    context.Context
	cache  *download.Cache
	charts helm.Puller

	answers sync.Map
	// unreachable has the error of each host that could not be dialled.
	unreachable  sync.Map
	read, unread atomic.Int64
}

// New returns a Reader that works until ctx ends. The cache may be nil.
func New(ctx context.Context, cache *download.Cache) *Reader {
	return &Reader{ctx: ctx, cache: cache, charts: helm.Puller{Cache: cache}}
}

// Tally counts the questions that a host has answered, if only with "gone", and the others.
func (r *Reader) Tally() (read, unread int) { return int(r.read.Load()), int(r.unread.Load()) }

var errConfidential = errors.New("its address holds a decrypted value, which is sent to no host")

// question is something to ask of a host.
type question struct {
	address string
	// about tells it from other questions to the same address.
	about any
	access
	confidential bool
}

func ask[T any](r *Reader, q question, get func(context.Context) (T, error)) (T, error) {
	once, _ := r.answers.LoadOrStore(fmt.Sprintf("%T %#v", get, q), sync.OnceValues(func() (answer T, err error) {
		host := hostOf(q.address)
		if earlier, down := r.unreachable.Load(host); q.confidential {
			err = errConfidential
		} else if down {
			err = fmt.Errorf("cannot reach %s: %w", host, earlier.(error))
		} else {
			ctx, cancel := context.WithTimeout(r.ctx, download.Timeout)
			defer cancel()
			answer, err = get(ctx)
		}
		if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
			r.unreachable.Store(host, dial)
		}
		if err = q.qualify(err); err == nil || errors.Is(err, download.ErrGone) {
			r.read.Add(1)
		} else {
			r.unread.Add(1)
		}
		return answer, err
	}))
	return once.(func() (T, error))()
}

func hostOf(address string) string {
	if parsed, err := url.Parse(address); err == nil && parsed.Host != "" {
		return parsed.Host
	}
	return address
}

// access is the data of the Secrets that a source names.
type access struct {
	login, trust map[string]string
	// lacking says that the cluster has a way in that is not at hand.
	lacking bool
}

func accessOf(source *tree.Object, data func(tree.Ref) map[string]string) (a access) {
	spec := nested.Fields(source.Object).Map("spec")
	read := func(field string) map[string]string {
		name := spec.Text(field, "name")
		if name == "" {
			return nil
		}
		values := data(tree.Ref{Kind: flux.Secret, Namespace: source.GetNamespace(), Name: name})
		for _, value := range values {
			if strings.Contains(value, "${") { // A variable that is not known.
				values = nil
			}
		}
		a.lacking = a.lacking || values == nil
		return values
	}
	a.login, a.trust = read("secretRef"), read("certSecretRef")
	if provider := spec.Text("provider"); provider != "" && provider != "generic" || spec.Text("serviceAccountName") != "" || spec.Get("proxySecretRef") != nil {
		a.lacking = true
	}
	return a
}

// qualify takes back a "gone" that may be a host hiding something from a stranger, and masks what a host repeats of the login.
func (a access) qualify(err error) error {
	if err == nil {
		return nil
	}
	text, _, _ := strings.Cut(err.Error(), "\n")
	text = mask.Of(a.login["password"], a.login["bearerToken"]).Text(text)
	switch gone := errors.Is(err, download.ErrGone); {
	case gone && a.lacking:
		return errors.New(text + ", as far as one can tell without its login")
	case gone:
		return download.Errorf(download.ErrGone, "%s", text)
	}
	return errors.New(text)
}

func dataOf(t *tree.Tree) func(tree.Ref) map[string]string {
	return func(ref tree.Ref) map[string]string {
		values, _ := t.Data(ref) // They are nil for one that is missing or sealed.
		return values
	}
}

func isVague(texts ...string) bool {
	all := strings.Join(texts, " ")
	return strings.Contains(all, "${") || strings.Contains(all, "ENC[")
}
