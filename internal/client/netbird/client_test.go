package netbird

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/lab/netbirdapi"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func init() { retries.FirstPause = time.Microsecond }

func clientFor(t *testing.T, handler http.Handler, key string) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return NewClient(server.URL+"/", key)
}

func wantError(t *testing.T, err error, code report.Code, text string) {
	t.Helper()
	if err == nil || report.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (status %d), want %q (status %d)", err, report.CodeOf(err), text, code)
	}
}

func TestCheckForm(t *testing.T) {
	good := netbirdapi.New().Token
	if err := CheckForm(good); err != nil {
		t.Error(err)
	}
	for key, want := range map[string]string{
		"6F1B2C3D-0000-4ABC-9DEF-0123456789AB": "setup key",
		good[:39]:                              "not an API token",
		"Token " + good:                        "not an API token",
		"nbp_z" + good[5:]:                     "checksum",
	} {
		err := CheckForm(key)
		wantError(t, err, report.Usage, want)
		if err != nil && strings.Contains(err.Error(), key) {
			t.Errorf("%v quotes the key", err)
		}
	}
}

func TestVerifyTellsWhenThisKeyExpires(t *testing.T) {
	api := netbirdapi.New()
	for day := range 3 {
		key, want := api.NewToken(netbirdapi.Admin), time.Now().AddDate(0, 0, 10+day)
		api.ExpireAt(key, want)
		if got, err := clientFor(t, api.Handler(), key).Verify(t.Context()); err != nil || !got.Equal(want) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
}

func TestVerifyRejects(t *testing.T) {
	api := netbirdapi.New()
	expired := api.NewToken(netbirdapi.Admin)
	api.ExpireAt(expired, time.Now().Add(-time.Hour))
	for key, want := range map[string]string{
		expired:                          "401",
		netbirdapi.New().Token:           "401",
		api.NewToken(netbirdapi.User):    `role "user"`,
		api.NewToken(netbirdapi.Auditor): `role "auditor"`,
	} {
		client := clientFor(t, api.Handler(), key)
		_, err := client.Verify(t.Context())
		wantError(t, err, report.Refused, want)
		wantError(t, err, report.Refused, client.server)
		if !errors.Is(err, ErrRejected) {
			t.Errorf("%v is not ErrRejected", err)
		}
	}
}

func TestForbidden(t *testing.T) {
	api := netbirdapi.New()
	_, err := clientFor(t, api.Handler(), api.NewToken(netbirdapi.User)).Read(t.Context())
	wantError(t, err, report.Refused, "403")

	changes, err := read(t, clientFor(t, api.Handler(), api.NewToken(netbirdapi.Auditor))).PlanAccess(home("All"))
	if err != nil {
		t.Fatal(err)
	}
	_, err = changes.Run(plan.AllowWrites(t.Context()), nil)
	wantError(t, err, report.Refused, "403")
}

func TestRateLimit(t *testing.T) {
	api := netbirdapi.New()
	client := clientFor(t, api.Handler(), api.Token)
	api.Throttle(int(retries.Attempts) - 1)
	if _, err := client.Verify(t.Context()); err != nil {
		t.Errorf("a passing limit: %v", err)
	}
	api.Throttle(int(retries.Attempts))
	if _, err := client.Verify(t.Context()); !errors.Is(err, ErrNoAnswer) || !strings.Contains(err.Error(), "429") {
		t.Errorf("a lasting limit: %v", err)
	}
}

func TestNoVerdict(t *testing.T) {
	elsewhere := netbirdapi.New()
	other := httptest.NewServer(elsewhere.Handler())
	defer other.Close()
	for want, handler := range map[string]http.HandlerFunc{
		"502":            func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
		"404":            http.NotFound,
		"does not speak": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") },
		"307": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, other.URL+r.URL.Path, http.StatusTemporaryRedirect)
		},
	} {
		if _, err := clientFor(t, handler, elsewhere.Token).Verify(t.Context()); !errors.Is(err, ErrNoAnswer) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want no answer with %q", err, want)
		}
	}
	if got := elsewhere.Requests(); len(got) > 0 {
		t.Errorf("the key followed a redirect: %v", got)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	silent := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if _, err := clientFor(t, silent, "key").Verify(ctx); !errors.Is(err, ErrNoAnswer) || !strings.Contains(err.Error(), "too long") {
		t.Errorf("a silent server: %v", err)
	}
}

func TestEmptyLists(t *testing.T) {
	for _, body := range []string{"[]", "null"} {
		client := clientFor(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }), "key")
		if expires, err := client.Verify(t.Context()); err != nil || !expires.IsZero() {
			t.Errorf("%s: got %v, %v", body, expires, err)
		}
		if left := leftovers(t, client, InUse{}); len(left.Removal) > 0 {
			t.Errorf("%s: found %v", body, left.Removal.Writes())
		}
		_, err := read(t, client).PlanAccess(home("All"))
		wantError(t, err, report.Refused, `no group "All"`)
	}
}

func TestAServerWithoutZonesIsCalledOld(t *testing.T) {
	api := netbirdapi.New()
	older := http.NewServeMux()
	older.Handle("/", api.Handler())
	older.HandleFunc("/api/dns/zones", http.NotFound)
	_, err := clientFor(t, older, api.Token).Read(t.Context())
	wantError(t, err, report.Refused, "too old for DNS zones")
	if errors.Is(err, ErrNoAnswer) {
		t.Errorf("%v counts as no answer", err)
	}
}
