package git

import (
	"encoding/pem"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	cryptossh "golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/lab/githubapp"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var (
	overHTTPS = must(ParseURL("https://github.com/home/fleet"))
	overHTTP  = must(ParseURL("http://nas/home/fleet"))
	overSSH   = must(ParseURL("git@github.com:home/fleet"))

	someAppKey = sync.OnceValue(func() []byte { return must(githubapp.New(githubapp.Options{})).PrivateKey })
)

func someApp() *App { return &App{ID: "1", InstallationOwner: "home", PrivateKey: someAppKey()} }

func certificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func someCA() []byte {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return certificateOf(server)
}

func TestValidateAccepts(t *testing.T) {
	key := newSSHKey()
	for name, tt := range map[string]struct {
		auth Auth
		url  URL
	}{
		"nothing over plain HTTP":   {Auth{}, overHTTP},
		"allowed plain HTTP":        {Auth{Token: "t", AllowInsecureHTTP: true}, overHTTP},
		"a token with an SSH URL":   {Auth{Token: "t"}, overSSH},
		"a token and a key at once": {Auth{Token: "t", PrivateKey: key.pem}, overHTTPS},
		"an App":                    {Auth{App: someApp()}, overHTTPS},
		"a key with its passphrase": {Auth{PrivateKey: key.locked(t), Passphrase: passphrase}, overSSH},
		"files from Windows":        {Auth{PrivateKey: fromWindows(key.pem), CA: fromWindows(someCA()), KnownHosts: fromWindows([]byte(key.line("nas")))}, overSSH},
	} {
		if err := tt.auth.Validate(tt.url); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestValidateRefuses(t *testing.T) {
	key := newSSHKey()
	locked := key.locked(t)
	for name, tt := range map[string]struct {
		auth   Auth
		url    URL
		kind   error
		faults []string
	}{
		"App over SSH":       {Auth{App: someApp()}, overSSH, nil, []string{"--url https://github.com/home/fleet"}},
		"App, OpenSSH key":   {Auth{App: &App{ID: "1", InstallationOwner: "home", PrivateKey: key.pem}}, overHTTPS, nil, []string{"is an OpenSSH key"}},
		"empty App":          {Auth{App: &App{}}, overHTTPS, nil, []string{"--github-app-id", "--github-app-installation-owner", "--github-app-private-key-file is missing"}},
		"App, plain API":     {Auth{App: &App{ID: "1", InstallationOwner: "home", PrivateKey: someAppKey(), BaseURL: "http://nas/api/v3"}}, overHTTPS, nil, []string{"--allow-insecure-http"}},
		"two kinds":          {Auth{Token: "hunter2", App: someApp()}, overHTTPS, nil, []string{"given together"}},
		"plain HTTP":         {Auth{BearerToken: "hunter2"}, overHTTP, nil, []string{"--allow-insecure-http"}},
		"plain HTTP, in URL": {Auth{}, must(ParseURL("http://me:hunter2@nas/fleet")), nil, []string{"--allow-insecure-http"}},
		"public key":         {Auth{PrivateKey: cryptossh.MarshalAuthorizedKey(key.public)}, overSSH, nil, []string{"is a public key"}},
		"no passphrase":      {Auth{PrivateKey: locked}, overSSH, ssh.ErrPassphrase, []string{"protected by a passphrase"}},
		"wrong passphrase":   {Auth{PrivateKey: locked, Passphrase: "hunter2"}, overSSH, ssh.ErrPassphrase, []string{"does not open"}},
		"a key beside a CA":  {Auth{CA: slices.Concat(someCA(), key.pem)}, overHTTPS, nil, []string{"holds a private key"}},
		"all malformed": {
			Auth{Token: "title\nhunter2", PrivateKey: []byte("hunter2"), KnownHosts: []byte("hunter2"), CA: []byte("hunter2")}, overHTTPS, nil,
			[]string{"more than one line", "--private-key-file is not", "--known-hosts-file", "--ca-file"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			err := tt.auth.Validate(tt.url)
			wantError(t, err, report.Usage, tt.kind, tt.faults...)
			if len(report.Split(err)) != len(tt.faults) || strings.Contains(shown(err), "hunter2") {
				t.Errorf("want %d faults and no secret, got:\n%s", len(tt.faults), shown(err))
			}
		})
	}
}

func TestSecretData(t *testing.T) {
	key, ca, appKey := newSSHKey(), someCA(), string(someAppKey())
	locked, hosts := key.locked(t), key.line("github.com")
	everything := Auth{Token: "t", PrivateKey: fromWindows(key.pem), Passphrase: "unused", KnownHosts: []byte(hosts), CA: ca}
	type data = map[string]string
	for name, tt := range map[string]struct {
		auth Auth
		url  string
		want data
	}{
		"token":        {everything, "https://github.com/a/b", data{"username": "git", "password": "t", "ca.crt": string(ca)}},
		"key":          {everything, "git@github.com:a/b", data{"identity": string(key.pem), "known_hosts": hosts}},
		"locked key":   {Auth{PrivateKey: locked, Passphrase: passphrase, KnownHosts: []byte(hosts)}, "git@github.com:a/b", data{"identity": string(locked), "password": passphrase, "known_hosts": hosts}},
		"token in URL": {Auth{Username: "git"}, "https://me:t@nas/b", data{"username": "me", "password": "t"}},
		"bearer":       {Auth{Username: "git", BearerToken: "b"}, "https://me:t@nas/b", data{"bearerToken": "b"}},
		"App":          {Auth{App: someApp()}, "https://github.com/a/b", data{"githubAppID": "1", "githubAppInstallationOwner": "home", "githubAppPrivateKey": appKey}},
		"App, server":  {Auth{App: someApp()}, "https://nas:8443/a/b", data{"githubAppID": "1", "githubAppInstallationOwner": "home", "githubAppPrivateKey": appKey, "githubAppBaseURL": "https://nas:8443/api/v3"}},
		"App, cloud":   {Auth{App: &App{ID: "1", InstallationID: "2", PrivateKey: someAppKey()}}, "https://home.ghe.com/a/b", data{"githubAppID": "1", "githubAppInstallationID": "2", "githubAppPrivateKey": appKey, "githubAppBaseURL": "https://api.home.ghe.com"}},
	} {
		t.Run(name, func(t *testing.T) {
			u := must(ParseURL(tt.url))
			secret, got := must(tt.auth.SecretData(u)), data{}
			for key, value := range secret {
				if got[key] = string(value); slices.Contains(CredentialKeys, key) == (key == "ca.crt") {
					t.Errorf("CredentialKeys is wrong about %s", key)
				}
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Error(diff)
			}
			stored := AuthFromSecret(secret)
			if diff := cmp.Diff(secret, must(stored.SecretData(must(ParseURL(u.String()))))); diff != "" || stored.Validate(u) != nil {
				t.Errorf("a second run would change the Secret, or refuse it: %v\n%s", stored.Validate(u), diff)
			}
		})
	}
}

func TestSecretDataNeedsWhatSuitsTheURL(t *testing.T) {
	key := newSSHKey()
	_, err := Auth{Token: "t"}.SecretData(overSSH)
	wantError(t, err, report.Refused, ErrAuth, "--private-key-file")
	_, err = Auth{PrivateKey: key.pem, KnownHosts: []byte(key.line("gitlab.com"))}.SecretData(overSSH)
	wantError(t, err, report.Refused, nil, "--known-hosts-file")
	_, err = Auth{PrivateKey: key.pem}.SecretData(overHTTPS)
	wantError(t, err, report.Refused, ErrAuth, "--token-file")
	_, err = Auth{Token: "t"}.SecretData(overHTTP)
	wantError(t, err, report.Usage, nil, "--allow-insecure-http")
}

func TestAuthFromSecretChoosesAsFluxDoes(t *testing.T) {
	got := AuthFromSecret(map[string][]byte{"username": []byte("git"), "password": []byte("p"), "bearerToken": []byte("b"), "caFile": []byte("ca")})
	if diff := cmp.Diff(Auth{BearerToken: "b", CA: []byte("ca")}, got); diff != "" {
		t.Error(diff)
	}
}
