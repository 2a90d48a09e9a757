package git

import (
	"errors"
	"maps"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	"github.com/fluxcd/pkg/runtime/secrets"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// CredentialKeys lists every key of Flux's git Secret that belongs to a kind of
// credential. Flux picks the kind by the keys that are present, so those that
// SecretData does not return must be removed.
var CredentialKeys = []string{
	sourcesecret.UsernameSecretKey,
	sourcesecret.PasswordSecretKey,
	sourcesecret.BearerTokenKey,
	sourcesecret.PrivateKeySecretKey,
	sourcesecret.PublicKeySecretKey,
	sourcesecret.KnownHostsSecretKey,
	secrets.KeyGitHubAppID,
	secrets.KeyGitHubAppInstallationOwner,
	secrets.KeyGitHubAppInstallationID,
	secrets.KeyGitHubAppPrivateKey,
	secrets.KeyGitHubAppBaseURL,
}

// SecretData returns the data of the Secret with which Flux reads syncURL. It
// leaves out whatever that URL has no use for. KnownHosts goes in whole, so
// narrow a user's own file with [ssh.Host.KnownLines] first.
func (a Auth) SecretData(syncURL URL) (map[string][]byte, error) {
	build := a.completedBy(syncURL).httpSecretData
	if syncURL.IsSSH() {
		build = a.sshSecretData
	}
	data, err := build(syncURL)
	maps.DeleteFunc(data, func(_ string, value []byte) bool { return len(value) == 0 })
	return data, err
}

func (a Auth) sshSecretData(u URL) (map[string][]byte, error) {
	if len(a.PrivateKey) == 0 {
		return nil, errorOf(ErrAuth, report.Refused, "Flux reads %s by SSH and has no key for it", u).
			WithHint("pass a key with --private-key-file, or have one made with `pilotlight up --deploy-key`: the cluster can use neither a token for SSH nor your ssh-agent")
	}
	if len(u.SSHHost().KnownLines(a.KnownHosts)) == 0 {
		return nil, report.Errorf(report.Refused, "Flux reads %s by SSH and has no host key to trust", u).
			WithHint("%s", u.SSHHost().HowToTrust())
	}
	data := map[string][]byte{
		sourcesecret.PrivateKeySecretKey: textfile.Clean(a.PrivateKey),
		sourcesecret.KnownHostsSecretKey: textfile.Clean(a.KnownHosts),
	}
	if needsPassphrase(a.PrivateKey) {
		if a.Passphrase == "" {
			return nil, ssh.PassphraseError("--private-key-file", "")
		}
		data[sourcesecret.PasswordSecretKey] = []byte(a.Passphrase)
	}
	return data, nil
}

func (a Auth) httpSecretData(u URL) (map[string][]byte, error) {
	if err := a.checkEncrypted(u); err != nil {
		return nil, err
	}
	data := map[string][]byte{}
	switch {
	case a.App != nil:
		data[secrets.KeyGitHubAppID] = []byte(a.App.ID)
		data[secrets.KeyGitHubAppInstallationOwner] = []byte(a.App.InstallationOwner)
		data[secrets.KeyGitHubAppInstallationID] = []byte(a.App.InstallationID)
		data[secrets.KeyGitHubAppPrivateKey] = textfile.Clean(a.App.PrivateKey)
		data[secrets.KeyGitHubAppBaseURL] = []byte(a.App.enterpriseAPI(u))
	case a.BearerToken != "":
		data[sourcesecret.BearerTokenKey] = []byte(a.BearerToken)
	case a.Token != "":
		data[sourcesecret.UsernameSecretKey] = []byte(a.Username)
		data[sourcesecret.PasswordSecretKey] = []byte(a.Token)
	default:
		return nil, errorOf(ErrAuth, report.Refused, "Flux reads %s and has no token for it", u).
			WithHint("pass one with --token-file, or a GitHub App with --github-app-id; an SSH key works only with an ssh:// address")
	}
	if !u.IsInsecure() {
		data[sourcesecret.CACrtSecretKey] = textfile.Clean(a.CA)
	}
	return data, nil
}

// AuthFromSecret returns the credential in the data of Flux's git Secret. Of
// several kinds for HTTPS, it keeps the one that Flux would use.
func AuthFromSecret(data map[string][]byte) Auth {
	a := Auth{
		PrivateKey: data[sourcesecret.PrivateKeySecretKey],
		KnownHosts: data[sourcesecret.KnownHostsSecretKey],
		CA:         data[sourcesecret.CACrtSecretKey],
	}
	if len(a.CA) == 0 {
		a.CA = data[secrets.LegacyKeyCACert]
	}
	password := string(data[sourcesecret.PasswordSecretKey])
	if needsPassphrase(a.PrivateKey) {
		a.Passphrase, password = password, ""
	}
	switch {
	case len(data[secrets.KeyGitHubAppID]) > 0:
		a.App = &App{
			ID:                string(data[secrets.KeyGitHubAppID]),
			InstallationOwner: string(data[secrets.KeyGitHubAppInstallationOwner]),
			InstallationID:    string(data[secrets.KeyGitHubAppInstallationID]),
			PrivateKey:        data[secrets.KeyGitHubAppPrivateKey],
			BaseURL:           string(data[secrets.KeyGitHubAppBaseURL]),
		}
	case len(data[sourcesecret.BearerTokenKey]) > 0:
		a.BearerToken = string(data[sourcesecret.BearerTokenKey])
	default:
		a.Username, a.Token = string(data[sourcesecret.UsernameSecretKey]), password
	}
	return a
}

func needsPassphrase(key []byte) bool {
	_, err := ssh.ParseKey("", key, "")
	return errors.Is(err, ssh.ErrPassphrase)
}
