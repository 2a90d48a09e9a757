package git

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// App is a GitHub App that is installed on the repository.
type App struct {
	ID string
	// InstallationOwner is the organisation or user that installed the App.
	InstallationOwner string
	// InstallationID takes the owner's place in Secrets that other tools wrote.
	InstallationID string
	// PrivateKey is the PEM file that GitHub generated.
	PrivateKey []byte
	// BaseURL is the API of a GitHub Enterprise host. When it is empty, it is
	// derived from the repository's URL.
	BaseURL string
}

var (
	number      = regexp.MustCompile(`^[1-9]\d{0,17}$`)
	accountName = regexp.MustCompile(`^\w[\w-]*$`)
)

func (a *App) validate(u URL) error {
	var faults []error
	fault := func(message, hint string) {
		faults = append(faults, report.Errorf(report.Usage, "%s", message).WithHint("%s", hint))
	}
	if u.IsSSH() {
		fault("a GitHub App works only over HTTPS, and --url is an SSH address",
			fmt.Sprintf("use --url https://%s/%s", u.hostname, u.Path()))
	}
	if !number.MatchString(a.ID) {
		fault("--github-app-id is missing or not a number",
			"give the App ID from the App's settings page, not its Client ID or its name")
	}
	byOwner := accountName.MatchString(a.InstallationOwner) && a.InstallationID == ""
	byID := number.MatchString(a.InstallationID) && a.InstallationOwner == ""
	if !byOwner && !byID {
		fault("--github-app-installation-owner is missing or not an account's name",
			"give the organisation or user that installed the App, and no installation ID beside it")
	}
	if api, err := url.Parse(a.BaseURL); a.BaseURL != "" &&
		(err != nil || api.Host == "" || api.User != nil || api.Scheme != "https" && api.Scheme != "http") {
		fault("the GitHub App's API address is malformed", "give it as https://github.example.com/api/v3")
	}
	_, err := a.signingKey()
	return errors.Join(append(faults, err)...)
}

func (a *App) signingKey() (*rsa.PrivateKey, error) {
	key, err := jwt.ParseRSAPrivateKeyFromPEM(textfile.Clean(a.PrivateKey))
	fault := "is not an RSA private key in PEM form"
	switch {
	case err == nil:
		return key, nil
	case len(a.PrivateKey) == 0:
		fault = "is missing"
	case bytes.Contains(a.PrivateKey, []byte("OPENSSH PRIVATE KEY")):
		fault = "is an OpenSSH key, not the App's PEM key"
	case isPublicKey(a.PrivateKey):
		fault = "is a public key, not a private one"
	}
	return nil, report.Errorf(report.Usage, "--github-app-private-key-file %s", fault).
		WithHint("give the .pem file that GitHub generates under \"Private keys\" on the App's settings page")
}

// enterpriseAPI returns the API that serves u, or "" for that of github.com.
func (a *App) enterpriseAPI(u URL) string {
	switch {
	case a.BaseURL != "" || strings.TrimPrefix(u.hostname, "www.") == "github.com":
		return a.BaseURL
	case strings.HasSuffix(u.hostname, ".ghe.com"):
		return "https://api." + u.hostname
	}
	return u.scheme + "://" + u.Host() + "/api/v3"
}

// installationToken is the password that an App gives to git. It lasts an hour.
type installationToken struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

// appClient calls GitHub's API as the App itself.
type appClient struct {
	*App
	http *http.Client
	api  string
	jwt  string
}

func (a *App) newToken(ctx context.Context, client *http.Client, u URL) (installationToken, error) {
	var token installationToken
	key, err := a.signingKey()
	if err != nil {
		return token, err
	}
	// GitHub accepts at most ten minutes; the margins allow for clock drift.
	signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    a.ID,
		IssuedAt:  jwt.NewNumericDate(time.Now().Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(time.Now().Add(5 * time.Minute)),
	}).SignedString(key)
	if err != nil {
		return token, fmt.Errorf("sign as the GitHub App: %w", err)
	}
	api := strings.TrimSuffix(cmp.Or(a.enterpriseAPI(u), "https://api.github.com"), "/")
	c := appClient{App: a, http: client, api: api, jwt: signed}
	id, err := c.findInstallation(ctx)
	if err == nil {
		err = c.call(ctx, http.MethodPost, "/app/installations/"+url.PathEscape(id)+"/access_tokens", &token)
	}
	return token, c.explain(err)
}

func (c appClient) findInstallation(ctx context.Context) (string, error) {
	if c.InstallationID != "" {
		return c.InstallationID, nil
	}
	var installation struct {
		ID int64 `json:"id"`
	}
	path := url.PathEscape(c.InstallationOwner) + "/installation"
	err := c.call(ctx, http.MethodGet, "/orgs/"+path, &installation)
	if statusOf(err) == http.StatusNotFound {
		err = c.call(ctx, http.MethodGet, "/users/"+path, &installation)
	}
	return strconv.FormatInt(installation.ID, 10), err
}

func (c appClient) call(ctx context.Context, method, path string, result any) error {
	req, err := http.NewRequestWithContext(ctx, method, c.api+path, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+c.jwt)
	req.Header.Set("Accept", "application/vnd.github+json")
	resp, err := send(c.http, req)
	if err != nil {
		return err
	}
	defer closeQuietly(resp.Body)
	if err := json.NewDecoder(resp.Body).Decode(result); err != nil {
		return fmt.Errorf("%s does not answer as GitHub's API does: %w", c.api, err)
	}
	return nil
}

// explain words the API's refusals, and leaves other failures to remote.explain.
func (c appClient) explain(err error) error {
	status, ok := errors.AsType[*statusError](err)
	if !ok || status.transient() {
		return err
	}
	if status.code == http.StatusNotFound {
		return errorOf(ErrAuth, report.Refused, "%s knows no installation of GitHub App %s for %s",
			c.api, c.ID, cmp.Or(c.InstallationOwner, "ID "+c.InstallationID)).
			WithHint("install the App on the repository, and check --github-app-id and --github-app-installation-owner")
	}
	if !status.date.IsZero() && time.Since(status.date).Abs() > time.Minute {
		return report.Errorf(report.Refused, "%s rejected GitHub App %s, and its clock differs from this machine's", c.api, c.ID).
			WithDetails("time here:  "+formatTime(time.Now()), "time there: "+formatTime(status.date)).
			WithHint(timeSyncHint)
	}
	return errorOf(ErrAuth, report.Refused, "%s rejected GitHub App %s", c.api, c.ID).
		WithDetails(quoteRemote(status.message)...).
		WithHint("check that --github-app-private-key-file is a current key of this App, and that the installation is not suspended")
}
