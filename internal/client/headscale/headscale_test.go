package headscale

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab/headscaleapi"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestKeyLastsUntilItsExpiration(t *testing.T) {
	api := headscaleapi.New("guest", "home")
	server := httptest.NewServer(api)
	defer server.Close()
	client, now := Client{server.URL, api.APIKey}, time.Now()

	home, err := client.User(t.Context(), "home")
	if err != nil {
		t.Fatal(err)
	}
	created, err := client.createKey(plan.AllowWrites(t.Context()), home, now.Add(time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	key := created.Key
	for name, c := range map[string]struct {
		user  User
		key   string
		until time.Time
		want  bool
	}{
		"in time":      {home, key, now, true},
		"too late":     {home, key, now.Add(2 * time.Hour), false},
		"another user": {User{ID: "1"}, key, now, false},
		"unknown":      {home, "hskey-auth-unknown", now, false},
		"no key":       {home, "", now, false},
	} {
		if lasts, err := client.Lasts(t.Context(), c.user, c.key, c.until); err != nil || lasts != c.want {
			t.Errorf("%s: %v, %v", name, lasts, err)
		}
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	empty := headscaleapi.New()
	for _, c := range []struct {
		handler http.Handler
		code    report.Code
		want    string
	}{
		{empty, report.Refused, `no user "home"`},
		{headscaleapi.New("home"), report.Refused, "rejects the API key"},
		{http.NotFoundHandler(), report.Failed, "404"},
		{http.RedirectHandler("/elsewhere", http.StatusFound), report.Failed, "302"},
		{http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, r.Header) }), report.Failed, "does not speak"},
		{http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), report.Failed, "cannot reach"},
	} {
		server := httptest.NewServer(c.handler)
		_, err := Client{server.URL, empty.APIKey}.User(t.Context(), "home")
		server.Close()
		if report.CodeOf(err) != c.code || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), empty.APIKey) {
			t.Errorf("want status %d and %q, got %v", c.code, c.want, err)
		}
	}
}

func TestAnOrderWritesOnlyWhenAppliedAndCanBeWithdrawn(t *testing.T) {
	api := headscaleapi.New("home")
	server := httptest.NewServer(api)
	defer server.Close()
	ctx := t.Context()

	var order Order
	change := order.Plan(Client{server.URL, api.APIKey}, User{ID: "1", Name: "home"}, time.Now().Add(time.Hour))
	if written, err := order.Withdraw(plan.AllowWrites(ctx)); err != nil || len(written)+len(api.Keys()) > 0 {
		t.Fatalf("before it is applied: %v, %v, %d keys", written, err, len(api.Keys()))
	}
	if err := change.Apply(plan.AllowWrites(ctx)); err != nil || order.Key.Key != api.Keys()[0].Key {
		t.Fatalf("the order lacks the server's key: %v", err)
	}
	if written, err := order.Withdraw(plan.AllowWrites(ctx)); err != nil || len(written) != 1 || api.Keys()[0].Expiration.After(time.Now()) {
		t.Errorf("the key is still valid: %v, %v", written, err)
	}
	server.Close()
	if _, err := order.Withdraw(plan.AllowWrites(ctx)); err == nil || !strings.Contains(err.Error(), "still valid") || strings.Contains(err.Error(), order.Key.Key) {
		t.Errorf("with the server gone: %v", err)
	}
}
