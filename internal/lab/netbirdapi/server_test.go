package netbirdapi

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
)

func TestTokenChecksum(t *testing.T) {
	// The CRC-32 of "123456789" is its published check value, 0xCBF43926.
	if got, want := tokenFor("123456789"), "nbp_1234567893jZRME"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUsers(t *testing.T) {
	ca, err := loopback.NewAuthority("test")
	if err != nil {
		t.Fatal(err)
	}
	server, err := Serve(loopback.NewHost(), ca, log.New(io.Discard, "", 0))
	if err != nil {
		t.Fatal(err)
	}
	defer server.Stop()
	revoked := server.NewToken(Admin)
	server.Revoke(revoked)

	for i, c := range []struct {
		token, want string
		status      int
	}{
		{server.Token, `"role":"admin","status":"active","auto_groups":[],"is_current":true`, http.StatusOK},
		{server.NewToken(User), `"role":"user"`, http.StatusOK},
		{revoked, `{"message":"token invalid","code":401}`, http.StatusUnauthorized},
	} {
		request, response := httptest.NewRequest(http.MethodGet, "/api/users", nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Token "+c.token)
		server.authenticate(response, request)
		if response.Code != c.status || !strings.Contains(response.Body.String(), c.want) {
			t.Errorf("want %d with %s, got %d with %s", c.status, c.want, response.Code, response.Body)
		}
		if got := server.Requests()[i]; len(c.token) != 40 || got != (Request{http.MethodGet, "/api/users", c.token}) {
			t.Errorf("the token %s was recorded as %v", c.token, got)
		}
	}
}
