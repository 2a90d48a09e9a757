package backup

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/base/envfile"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// given is what the options say of a store. Any part of it may be empty.
type given struct {
	address, password string
	// login has an empty value for a variable that is to go.
	login map[string][]byte
}

// fileKeys are the keys of the store's Secret that an option of their own can set.
var fileKeys = map[string]string{"repository-ssh-key": backup.SSHKey, "repository-known-hosts": backup.KnownHostsKey, "repository-ca": backup.CAKey}

func readGiven(options map[string]string, events report.Sink) (given, error) {
	login, err := envfile.Read(options["repository-env"])
	if err != nil {
		return given{}, fmt.Errorf("--repository-env-file: %w", err)
	}
	if options["repository-env"] != "" && len(login) == 0 {
		return given{}, report.BadUsage("--repository-env-file sets no variable", "write the store's login into it, as KEY=value lines")
	}
	for option, key := range fileKeys {
		if text := options[option]; text != "" {
			login[key] = []byte(text + "\n")
		}
	}

	g := given{login: login, password: string(login[backup.PasswordKey])}
	inFile, inFlag := g.takeLoginFrom(string(login[backup.RepositoryKey])), g.takeLoginFrom(options["repository"])
	store.Store{Data: login}.Conceal(events)
	delete(login, backup.PasswordKey)
	delete(login, backup.RepositoryKey)

	if g.address = cmp.Or(inFlag, inFile); g.address != "" {
		err = errors.Join(checkAddress(inFlag), checkAddress(inFile))
	}
	switch {
	case err != nil:
		return g, err
	case inFile != "" && !isSame(inFile, g.address):
		return g, report.Errorf(report.Usage, "--repository and the env file name different stores").
			WithDetails("given:       "+inFlag, "in the file: "+inFile).WithHint("take %s out of the file, or leave the flag out", backup.RepositoryKey)
	case inFlag != options["repository"]:
		events.Warn("the store's password was on the command line, so your shell's history may keep it",
			"git gets it encrypted; next time, put RESTIC_REST_USERNAME and RESTIC_REST_PASSWORD in the file of --repository-env-file")
	}
	return g, g.checkFiles()
}

func checkAddress(address string) error {
	if address == "" {
		return nil
	}
	return backup.CheckAddress(address)
}

// takeLoginFrom moves the login in a REST server's address among the variables.
func (g given) takeLoginFrom(address string) string {
	rest, isREST := strings.CutPrefix(address, "rest:")
	server, err := url.Parse(rest)
	if !isREST || err != nil || server.User == nil {
		return address
	}
	password, _ := server.User.Password()
	g.login["RESTIC_REST_USERNAME"], g.login["RESTIC_REST_PASSWORD"] = []byte(server.User.Username()), []byte(password)
	server.User = nil
	return "rest:" + server.String()
}

func (g given) checkFiles() error {
	if ca := g.login[backup.CAKey]; len(ca) > 0 && !x509.NewCertPool().AppendCertsFromPEM(ca) {
		return report.BadUsage("the store's CA is not a certificate", "give a file that starts with -----BEGIN CERTIFICATE-----")
	}
	if len(g.login[backup.SSHKey]) == 0 {
		return nil
	}
	_, err := ssh.ParseKey("the store's SSH key", g.login[backup.SSHKey], "")
	if errors.Is(err, ssh.ErrPassphrase) {
		return report.BadUsage("the store's SSH key has a passphrase, which nobody is there to type at night",
			"make a key for the backups alone, with `ssh-keygen -t ed25519 -N '' -f backup-key`")
	}
	return err
}

// completeSFTP keeps, of all known hosts, those of an SFTP store's server. Without any, it takes the user's.
func completeSFTP(address string, login map[string][]byte) error {
	rest, isSFTP := strings.CutPrefix(address, "sftp:")
	if !isSFTP {
		return nil
	}
	if !strings.HasPrefix(rest, "//") {
		userAndHost, _, _ := strings.Cut(rest, ":")
		rest = "//" + userAndHost
	}
	server, err := url.Parse(rest)
	if err != nil {
		return report.BadUsage("the SFTP address names no host", "give it as sftp:USER@HOST:/FOLDER, or as sftp://USER@HOST:PORT//FOLDER")
	}
	var errs []error
	if len(login[backup.SSHKey]) == 0 {
		errs = append(errs, report.BadUsage("an SFTP store needs an SSH key", "give a private key that the server accepts, with --repository-ssh-key-file"))
	}
	host, known := ssh.Host{Name: strings.ToLower(server.Hostname()), Port: server.Port()}, login[backup.KnownHostsKey]
	if len(known) == 0 {
		known = ssh.UserKnownHosts()
	}
	if login[backup.KnownHostsKey] = bytes.TrimSpace(host.KnownLines(known)); !ssh.HasHostKeys(login[backup.KnownHostsKey]) {
		errs = append(errs, report.Errorf(report.Usage, "no host key of the SFTP server %s is known", host).
			WithHint("log in to it once with ssh, under that very name, or give its keys with --repository-known-hosts-file"))
	}
	return errors.Join(errs...)
}
