package backup

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Keys of a store's Secret. Its other keys are restic's variables for a login.
const (
	RepositoryKey = "RESTIC_REPOSITORY"
	PasswordKey   = "RESTIC_PASSWORD"
	SSHKey        = "SSH_PRIVATE_KEY"
	KnownHostsKey = "SSH_KNOWN_HOSTS"
	CAKey         = "CA_CERTIFICATE"
)

// Store is a restic repository. Its methods make the Jobs that talk to it.
type Store struct {
	// Image defaults to the constant of that name.
	Image string
	// Values is the data of its Secret.
	Values map[string][]byte
	// Patience is how long a store that does not answer is tried. It defaults to a minute.
	Patience time.Duration
}

// Address is where the store is. It holds no login.
func (s Store) Address() string { return string(s.Values[RepositoryKey]) }

// Folder gives the path of a store that is a folder of the nodes.
func Folder(address string) (folder string, ok bool) {
	if !strings.HasPrefix(address, "/") {
		return "", false
	}
	return address, true
}

// NFS gives the server and the exported folder of an address nfs://SERVER/FOLDER.
func NFS(address string) (server, folder string, ok bool) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "nfs" || parsed.Host == "" || parsed.Port() != "" || parsed.User != nil || parsed.Path == "" {
		return "", "", false
	}
	return parsed.Hostname(), parsed.Path, true
}

const addressHint = "give s3:https://HOST/BUCKET, b2:BUCKET:FOLDER, sftp:USER@HOST:/FOLDER, rest:https://HOST/, nfs://HOST/FOLDER, " +
	"or a /FOLDER where every node has mounted a NAS"

var (
	remoteAddress = regexp.MustCompile(`^(s3:\S+/\S+|b2:[\w-]+(:.*)?|rest:https?://\S+|sftp://[^\s/-][^\s/]*/.+|sftp:[^\s:/-][^\s:/]*:.+)$`)
	withLogin     = regexp.MustCompile(`^(s3|rest|nfs):(\w+:)?(//)?[^/]*@|^rest:\w+://[^/]*:[^@]*@|^sftp:(//)?[^/@]*:[^/@]*@`)
	loginKey      = regexp.MustCompile(`^((AWS|B2|RESTIC_REST)_[A-Z0-9_]+|RESTIC_(COMPRESSION|PACK_SIZE)|` + SSHKey + `|` + KnownHostsKey + `|` + CAKey + `)$`)
)

// CheckAddress refuses an address that the scripts cannot use, or that holds a
// password. Its errors do not repeat the address.
func CheckAddress(address string) error {
	_, _, isNFS := NFS(address)
	folder, isFolder := Folder(address)
	switch {
	case withLogin.MatchString(address):
		return report.BadUsage("the store's address has a login in it, which git would show in the clear",
			"put the login in the file of --repository-env-file; a REST server's is RESTIC_REST_USERNAME and RESTIC_REST_PASSWORD")
	case isFolder && (path.Clean(folder) == "/" || slices.Contains(strings.Split(folder, "/"), "..")):
		return report.BadUsage("the store's folder is / or has .. in it", "give the whole path of a folder that holds nothing else")
	case strings.ContainsAny(address, "\r\n\x00"), !isFolder && !isNFS && !remoteAddress.MatchString(address):
		return report.BadUsage("the store's address is not of a kind that pilotlight knows", addressHint)
	}
	return nil
}

// StoreValues checks a store's address and login, and gives the data of its Secret.
func StoreValues(address, password string, login map[string][]byte) (map[string][]byte, error) {
	if err := CheckAddress(address); err != nil {
		return nil, err
	}
	values := map[string][]byte{RepositoryKey: []byte(address), PasswordKey: []byte(password)}
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(login)) {
		value := login[key]
		switch given, isGiven := values[key]; {
		case isGiven && !bytes.Equal(given, value):
			errs = append(errs, report.BadUsage("the login sets another "+key, "take that line out of the file"))
		case isGiven:
		case !loginKey.MatchString(key):
			errs = append(errs, report.BadUsage("the login sets "+key+", which the backup does not read",
				"keep the variables that start with AWS_, B2_ or RESTIC_REST_, and "+SSHKey+", "+KnownHostsKey+" and "+CAKey))
		case key == SSHKey || key == KnownHostsKey:
			// OpenSSH takes a key only with plain line ends, and one at the end.
			values[key] = []byte(strings.ReplaceAll(strings.TrimSpace(string(value)), "\r\n", "\n") + "\n")
		default:
			values[key] = value
		}
	}
	kind, _, _ := strings.Cut(address, ":")
	for _, key := range neededKeys[kind] {
		if len(bytes.TrimSpace(values[key])) == 0 {
			errs = append(errs, report.BadUsage("the store's login lacks "+key, "set "+strings.Join(neededKeys[kind], " and ")+" in the file of --repository-env-file"))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return values, nil
}

var neededKeys = map[string][]string{
	"s3":   {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"},
	"b2":   {"B2_ACCOUNT_ID", "B2_ACCOUNT_KEY"},
	"sftp": {SSHKey, KnownHostsKey},
}

// VolumeYAML is the source of the volume that holds a store, as a line of YAML.
// It is empty for a store that restic reaches by itself.
func VolumeYAML(address string) string {
	if folder, ok := Folder(address); ok {
		return fmt.Sprintf("hostPath: {path: %q, type: DirectoryOrCreate}", folder)
	}
	if server, folder, ok := NFS(address); ok {
		return fmt.Sprintf("nfs: {server: %q, path: %q}", server, folder)
	}
	return ""
}
