package kube

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/pilotlight-sh/pilotlight/internal/lab/kubeapi"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pipes is a listener without sockets, which would keep synctest's clock from moving.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p pipes) Close() error   { close(p); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	p <- far
	return near, nil
}

func clientOf(t *testing.T, cluster http.Handler) *Client {
	listener, server := make(pipes), &http.Server{Handler: cluster}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	transport := newRetrier(nil).wrap(&http.Transport{DialContext: listener.dial})
	api, err := client.NewWithWatch(&rest.Config{Host: "http://cluster.invalid", QPS: -1, Transport: transport}, client.Options{})
	must(t, err)
	return &Client{api: api}
}

func wantNoLease(t *testing.T, c *Client) {
	t.Helper()
	if lease, err := c.Get(t.Context(), leaseVersion, leaseRef); lease != nil || err != nil {
		t.Errorf("the Lease is %v, %v", lease, err)
	}
}

// The holder has a disk on which a write takes as long as the Lease lasts, and loses the answer to its create.
func TestASlowRunKeepsItsLock(t *testing.T) {
	cluster := kubeapi.Start(t)
	synctest.Test(t, func(t *testing.T) {
		var created atomic.Bool
		slow := clientOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodPatch:
				time.Sleep(leaseDuration)
			case r.Method == http.MethodPost && !created.Swap(true):
				time.Sleep(leaseDuration)
				cluster.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			}
			cluster.ServeHTTP(w, r)
		}))
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		unlock, err := slow.Lock(plan.AllowWrites(ctx))
		must(t, err)

		other := clientOf(t, cluster)
		for range 3 {
			_, err = other.Lock(plan.AllowWrites(t.Context()))
			wantProblem(t, err, report.Refused, "another pilotlight command", "held by process")
			time.Sleep(leaseDuration)
		}

		interrupt()
		unlock()
		time.Sleep(leaseDuration) // The last renewals land, and must not bring it back.
		wantNoLease(t, other)
	})
}

func TestTheLockOfAKilledRunIsWaitedOutByTheLocalClock(t *testing.T) {
	for name, test := range map[string]struct {
		spec string
		wait time.Duration
	}{
		"renewed long ago":      {`renewTime: "1970-01-01T00:00:00.000000Z"`, leaseDuration},
		"renewed in the future": {`renewTime: "2999-01-01T00:00:00.000000Z"`, leaseDuration},
		"a short one":           {`leaseDurationSeconds: 3`, 3 * time.Second},
		"one that lasts a day":  {`leaseDurationSeconds: 86400`, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := kubeapi.Start(t)
			synctest.Test(t, func(t *testing.T) {
				cluster.Put(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: pilotlight, namespace: kube-system}, spec: {holderIdentity: killed, ` + test.spec + `}}`)
				c, start := clientOf(t, cluster), time.Now()
				unlock, err := c.Lock(plan.AllowWrites(t.Context()))
				must(t, err)
				if waited := time.Since(start); waited != test.wait {
					t.Errorf("the lock was taken after %s, want %s", waited, test.wait)
				}
				unlock()
				wantNoLease(t, c)
			})
		})
	}
}
