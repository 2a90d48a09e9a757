package backup

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	gossh "golang.org/x/crypto/ssh"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
)

// chosen takes options the way that the command does, and gives the values of the store's Secret.
func chosen(values options, inGit *store.Config) (map[string]string, error) {
	parsed := options{}
	for _, option := range New().Recipe().Options {
		if raw, isGiven := values[option.Name]; isGiven {
			value, err := addon.Parse(option, raw)
			if parsed[option.Name] = value; err != nil {
				return nil, err
			}
		}
	}
	g, err := readGiven(parsed, nil)
	if err != nil {
		return nil, err
	}
	c, err := g.choose(inGit, "generated")
	texts := map[string]string{}
	for key, value := range c.Data {
		texts[key] = string(value)
	}
	return texts, err
}

func TestAnEnvFileIsReadAsPeopleSaveIt(t *testing.T) {
	want := map[string]string{"RESTIC_REPOSITORY": bucket, "RESTIC_PASSWORD": "generated", "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "a/b+$c="}
	for _, text := range []string{
		"AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=a/b+$c=",
		"\ufeff# The bucket\r\n\r\nAWS_ACCESS_KEY_ID=id\r\nAWS_SECRET_ACCESS_KEY=a/b+$c=\r\n",
		"#!/bin/sh\nexport AWS_ACCESS_KEY_ID=\"id\" # mine\nexport AWS_SECRET_ACCESS_KEY='a/b+$c='\nexport RESTIC_REPOSITORY=" + bucket + "/\n",
		"  AWS_ACCESS_KEY_ID = id  \nAWS_SECRET_ACCESS_KEY = a/b+$c=\nAWS_SESSION_TOKEN=\"\"\n",
	} {
		if got, err := chosen(options{"repository": bucket, "repository-env": text}, nil); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}

func TestALoginInTheAddressIsASecret(t *testing.T) {
	const address = "rest:https://me:the%40password@nas:8000/home/"
	want := map[string]string{"RESTIC_REPOSITORY": "rest:https://nas:8000/home/", "RESTIC_PASSWORD": "generated", "RESTIC_REST_USERNAME": "me", "RESTIC_REST_PASSWORD": "the@password"}
	for _, given := range []options{{"repository": address}, {"repository-env": "RESTIC_REPOSITORY=" + address}} {
		if got, err := chosen(given, nil); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gives %q, %v", given, got, err)
		}
	}
}

func TestALoginFollowsAMoveOnlyOnItsOwnServer(t *testing.T) {
	inGit := &store.Config{Current: store.Store{Data: map[string][]byte{
		backup.RepositoryKey: []byte("rest:https://nas/a"), backup.PasswordKey: []byte("old"), "RESTIC_REST_PASSWORD": []byte("login"),
	}}}
	for address, follows := range map[string]bool{
		"rest:https://nas/b": true, "rest:https://nas.example.com/a": false, "rest:https://nas:8000/a": false, "rest:http://nas/a": false, "/mnt/nas": false,
	} {
		got, err := chosen(options{"repository": address}, inGit)
		if err != nil || (got["RESTIC_REST_PASSWORD"] != "") != follows || got[backup.PasswordKey] != "generated" {
			t.Errorf("%s gets %q, %v", address, got, err)
		}
	}
}

// sshKey gives a private key, and has the user know the hosts nas, [nas]:2222 and git.
func sshKey(t *testing.T) string {
	key, err := ssh.NewKey()
	signer, parseErr := gossh.ParsePrivateKey(key)
	if err := cmp.Or(err, parseErr); err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "known_hosts")
	t.Setenv("SSH_KNOWN_HOSTS", file)
	if err := os.WriteFile(file, fmt.Appendf(nil, "git %[1]snas %[1]s[nas]:2222 %[1]s", gossh.MarshalAuthorizedKey(signer.PublicKey())), 0o600); err != nil {
		t.Fatal(err)
	}
	return string(key)
}

func TestAnSFTPStoreGetsItsOwnHostsKeys(t *testing.T) {
	key := sshKey(t)
	for address, host := range map[string]string{"sftp:me@nas:/backup": "nas ", "sftp://me@nas:2222//backup": "[nas]:2222 "} {
		got, err := chosen(options{"repository": address, "repository-ssh-key": strings.ReplaceAll(key, "\n", "\r\n")}, nil)
		if known := got[backup.KnownHostsKey]; err != nil || got[backup.SSHKey] != key || !strings.HasPrefix(known, host) || strings.Count(known, "\n") != 1 {
			t.Errorf("%s gets the hosts %q, %v", address, known, err)
		}
	}
}

func TestBadOptionsAreExplained(t *testing.T) {
	key := sshKey(t)
	for want, given := range map[string]options{
		"needs --repository":                    {"repository-env": login},
		"not of a kind":                         {"repository": "backups"},
		"has a login in it":                     {"repository": "s3:https://id:the-password@s3.example.com/backups"},
		"put the login in the file":             {"repository": "rest:https://me:the-password/1@nas/"},
		"lacks AWS_SECRET_ACCESS_KEY":           {"repository": bucket, "repository-env": "AWS_ACCESS_KEY_ID=id"},
		"lacks B2_ACCOUNT_KEY":                  {"repository": "b2:bucket:home", "repository-env": "B2_ACCOUNT_ID=id"},
		"RESTIC_PASSWORD_FILE, which":           {"repository": bucket, "repository-env": login + "RESTIC_PASSWORD_FILE=/etc/restic"},
		"--repository-env-file: line 1 is":      {"repository": bucket, "repository-env": "My login, the-password\n" + login},
		"sets no variable":                      {"repository": bucket, "repository-env": "# to do"},
		"is not text":                           {"repository": bucket, "repository-env": "\xff\x00"},
		"different stores":                      {"repository": bucket, "repository-env": login + "RESTIC_REPOSITORY=rest:https://me:the-password@nas/"},
		"needs an SSH key":                      {"repository": "sftp:me@nas:/backup"},
		"not a private key":                     {"repository": "sftp:me@nas:/backup", "repository-ssh-key": "the-password"},
		"no host key of the SFTP server office": {"repository": "sftp:me@office:/backup", "repository-ssh-key": key},
		"not a certificate":                     {"repository": "rest:https://nas/", "repository-ca": key},
		"expected exactly 5 fields":             {"schedule": "nightly"},
		"no such day":                           {"schedule": "0 3 31 2 *"},
		"no time zone":                          {"schedule": "TZ=UTC"},
	} {
		_, err := chosen(given, nil)
		if report.CodeOf(err) != report.Usage {
			t.Fatalf("%s: got %v", want, err)
		}
		problem := report.Split(err)[0]
		if said := fmt.Sprint(problem, problem.Details, problem.Hint); problem.Hint == "" || !strings.Contains(said, want) || strings.Contains(said, "the-password") {
			t.Errorf("got %q, want %q", said, want)
		}
	}
}
