package git

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-github/v82/github"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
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
	case ssh.IsPublicKey(a.PrivateKey):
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

// appToken is the password that an App gives to git. It lasts an hour.
type appToken struct {
	sync.Mutex
	token *github.InstallationToken
}

// newToken does not use Flux's client for Apps, which brings a transport of its
// own: that has no time limit, and signs a request that was redirected to any host.
func (a *App) newToken(ctx context.Context, client *http.Client, u URL) (*github.InstallationToken, error) {
	key, err := a.signingKey()
	if err != nil {
		return nil, err
	}
	// GitHub accepts at most ten minutes; the margins allow for clock drift.
	signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    a.ID,
		IssuedAt:  jwt.NewNumericDate(time.Now().Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(time.Now().Add(5 * time.Minute)),
	}).SignedString(key)
	if err != nil {
		return nil, fmt.Errorf("sign as the GitHub App: %w", err)
	}
	address := strings.TrimSuffix(cmp.Or(a.enterpriseAPI(u), "https://api.github.com"), "/")
	api := github.NewClient(client).WithAuthToken(signed)
	if api.BaseURL, err = url.Parse(address + "/"); err != nil {
		return nil, err
	}
	id, err := a.installation(ctx, api.Apps)
	if err != nil {
		return nil, a.explain(address, err)
	}
	token, _, err := api.Apps.CreateInstallationToken(ctx, id, nil)
	return token, a.explain(address, err)
}

func (a *App) installation(ctx context.Context, apps *github.AppsService) (int64, error) {
	if a.InstallationID != "" {
		id, _ := strconv.ParseInt(a.InstallationID, 10, 64) // The API knows no installation 0.
		return id, nil
	}
	owner := url.PathEscape(a.InstallationOwner)
	found, _, err := apps.FindOrganizationInstallation(ctx, owner)
	if status, ok := errors.AsType[*statusError](err); ok && status.code == http.StatusNotFound {
		found, _, err = apps.FindUserInstallation(ctx, owner)
	}
	return found.GetID(), err
}

// explain words the API's refusals, and leaves other failures to remote.explain.
func (a *App) explain(api string, err error) error {
	_, fromTransport := errors.AsType[*url.Error](err)
	status, answered := errors.AsType[*statusError](err)
	switch {
	case err != nil && !fromTransport:
		return fmt.Errorf("%s does not answer as GitHub's API does: %w", api, err)
	case !answered || status.transient():
		return err
	case status.code == http.StatusNotFound:
		return errorOf(ErrAuth, report.Refused, "%s knows no installation of GitHub App %s for %s",
			api, a.ID, cmp.Or(a.InstallationOwner, "ID "+a.InstallationID)).
			WithHint("install the App on the repository, and check --github-app-id and --github-app-installation-owner")
	case !status.date.IsZero() && time.Since(status.date).Abs() > time.Minute:
		return report.Errorf(report.Refused, "%s rejected GitHub App %s, and its clock differs from this machine's", api, a.ID).
			WithDetails("time here:  "+formatTime(time.Now()), "time there: "+formatTime(status.date)).
			WithHint(timeSyncHint)
	}
	return errorOf(ErrAuth, report.Refused, "%s rejected GitHub App %s", api, a.ID).
		WithDetails(quoteRemote(status.message)...).
		WithHint("check that --github-app-private-key-file is a current key of this App, and that the installation is not suspended")
}
