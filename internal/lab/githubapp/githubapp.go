// Package githubapp stands in for the part of GitHub's REST API that trades an
// App's signature for an installation token. Make one with New and serve it at
// /api/v3/, as GitHub Enterprise does.
package githubapp

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// The App and its one installation.
const (
	AppID          = "1234"
	InstallationID = 5678
)

// Options describe the installation.
type Options struct {
	// Owner is the account that installed the App: an organisation, unless
	// OwnerIsUser is set.
	Owner       string
	OwnerIsUser bool
	// Token is handed out as the installation token. Give one that the git
	// server takes as the password of the user "x-access-token".
	Token string
	// Lifetime is how long a token is said to last; an hour if zero.
	Lifetime time.Duration
	// ClockSkew sets the API's clock ahead of this machine's.
	ClockSkew time.Duration
}

// API is an http.Handler.
type API struct {
	// PrivateKey is the App's key, as GitHub offers it for download.
	PrivateKey []byte

	options Options
	key     *rsa.PublicKey
	routes  *http.ServeMux
	issued  atomic.Int64
}

// New registers an App with a fresh key.
func New(options Options) (*API, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, fmt.Errorf("generate the App's key: %w", err)
	}
	if options.Lifetime == 0 {
		options.Lifetime = time.Hour
	}
	a := &API{
		PrivateKey: pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
		options:    options,
		key:        &key.PublicKey,
		routes:     http.NewServeMux(),
	}
	accounts := "orgs"
	if options.OwnerIsUser {
		accounts = "users"
	}
	a.routes.HandleFunc("GET /api/v3/"+accounts+"/{owner}/installation", a.findInstallation)
	a.routes.HandleFunc("POST /api/v3/app/installations/{id}/access_tokens", a.issueToken)
	a.routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fail(w, http.StatusNotFound, "Not Found") })
	return a, nil
}

// Issued returns how many tokens have been handed out.
func (a *API) Issued() int { return int(a.issued.Load()) }

func (a *API) now() time.Time { return time.Now().Add(a.options.ClockSkew).UTC() }

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Date", a.now().Format(http.TimeFormat))
	if r.UserAgent() == "" {
		fail(w, http.StatusForbidden, "A User-Agent header is required")
	} else if err := a.verify(r.Header.Get("Authorization")); err != nil {
		fail(w, http.StatusUnauthorized, err.Error())
	} else {
		a.routes.ServeHTTP(w, r)
	}
}

// verify holds a JSON web token to GitHub's rules: RS256, issued by the App,
// not in the future, and expiring within ten minutes.
func (a *API) verify(authorization string) error {
	signed, ok := strings.CutPrefix(authorization, "Bearer ")
	if !ok {
		return errors.New("a JSON web token is required")
	}
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(signed, &claims, func(*jwt.Token) (any, error) { return a.key, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodRS256.Alg()}), jwt.WithIssuer(AppID),
		jwt.WithIssuedAt(), jwt.WithExpirationRequired(), jwt.WithTimeFunc(a.now))
	switch {
	case err != nil:
		return err
	case claims.IssuedAt == nil:
		return errors.New("the iat claim is required")
	case claims.ExpiresAt.After(a.now().Add(10 * time.Minute)):
		return errors.New("the exp claim is too far in the future")
	}
	return nil
}

func (a *API) findInstallation(w http.ResponseWriter, r *http.Request) {
	if !strings.EqualFold(r.PathValue("owner"), a.options.Owner) {
		fail(w, http.StatusNotFound, "Not Found")
		return
	}
	type account struct {
		Login string `json:"login"`
	}
	reply(w, http.StatusOK, struct {
		ID      int     `json:"id"`
		Account account `json:"account"`
	}{InstallationID, account{a.options.Owner}})
}

func (a *API) issueToken(w http.ResponseWriter, r *http.Request) {
	if r.PathValue("id") != strconv.Itoa(InstallationID) {
		fail(w, http.StatusNotFound, "Not Found")
		return
	}
	a.issued.Add(1)
	reply(w, http.StatusCreated, struct {
		Token     string    `json:"token"`
		ExpiresAt time.Time `json:"expires_at"`
	}{a.options.Token, a.now().Add(a.options.Lifetime).Truncate(time.Second)})
}

func fail(w http.ResponseWriter, status int, message string) {
	reply(w, status, struct {
		Message string `json:"message"`
		Status  string `json:"status"`
	}{message, strconv.Itoa(status)})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}
