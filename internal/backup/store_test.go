package backup

import (
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func TestCheckAddress(t *testing.T) {
	for address, want := range map[string]string{
		"s3:https://s3.example.com/backups/home": "",
		"s3:s3.amazonaws.com/backups":            "",
		"b2:backups:home":                        "",
		"b2:backups":                             "",
		"sftp:pi@nas:/srv/backups":               "",
		"sftp://pi@nas:2222//srv/backups":        "",
		"sftp:pi@nas:backups/a@b":                "",
		"rest:https://nas:8000/home/":            "",
		"rest:https://pi:hunter2/x@nas/":         "login",
		"nfs://nas/volume1/backups":              "",
		"/mnt/nas/my backups":                    "",
		"rest:https://pi:hunter2@nas/":           "login",
		"s3:https://key:hunter2@nas/backups":     "login",
		"sftp://pi:hunter2@nas/backups":          "login",
		"/":                                      "is /",
		"/mnt/../etc":                            "has ..",
		"":                                       "kind",
		"backups":                                "kind",
		"https://s3.example.com/backups":         "kind",
		"rclone:drive:backups":                   "kind",
		"nfs://nas":                              "kind",
		"sftp:-oProxyCommand=x:/a":               "kind",
		"/mnt/nas\n":                             "kind",
	} {
		err := CheckAddress(address)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || report.CodeOf(err) != report.Usage) {
			t.Errorf("%q: got %v, want %q", address, err, want)
		}
	}
}

func TestStoreValues(t *testing.T) {
	for name, c := range map[string]struct {
		address string
		login   map[string]string
		want    string
	}{
		"S3":               {"s3:nas/b", map[string]string{"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", PasswordKey: "pw"}, ""},
		"half a login":     {"s3:nas/b", map[string]string{"AWS_ACCESS_KEY_ID": "a"}, "lacks AWS_SECRET_ACCESS_KEY"},
		"no known hosts":   {"sftp:nas:/b", map[string]string{SSHKey: "key", KnownHostsKey: " "}, "lacks SSH_KNOWN_HOSTS"},
		"another password": {"/nas", map[string]string{PasswordKey: "other"}, "another RESTIC_PASSWORD"},
		"a command":        {"/nas", map[string]string{"RESTIC_PASSWORD_COMMAND": "x"}, "does not read"},
	} {
		login := map[string][]byte{}
		for key, value := range c.login {
			login[key] = []byte(value)
		}
		if _, err := StoreValues(c.address, "pw", login); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
	values, err := StoreValues("sftp:nas:/b", "pw", map[string][]byte{SSHKey: []byte("a\r\nb"), KnownHostsKey: []byte("nas key\n")})
	if err != nil || string(values[SSHKey]) != "a\nb\n" {
		t.Errorf("a key from Windows: %q, %v", values[SSHKey], err)
	}
}

func TestEachScriptIsUsed(t *testing.T) {
	entries, err := fs.ReadDir(scripts, "scripts")
	must(t, err)
	tasks := []string{"list.sh", "probe.sh", "restore.sh", "secrets.sh", "verify.sh"}
	for _, entry := range entries {
		if slices.Contains(scheduled, entry.Name()) == slices.Contains(tasks, entry.Name()) {
			t.Errorf("%s must be either in the ConfigMap or a task", entry.Name())
		}
	}
	for name, text := range *decode[map[string]string](t, ScriptsYAML()) {
		if text != script(name) {
			t.Errorf("YAML changes %s", name)
		}
	}
	// The kubelet would rewrite these in a pod's command.
	rewritten := regexp.MustCompile(`\$\$|\$\([A-Z_]+\)|\$scripts/`)
	for _, name := range tasks {
		if found := rewritten.FindString(inline(name)); found != "" {
			t.Errorf("%s has %s", name, found)
		}
	}
}

func TestEachCauseAndReasonOfTheScriptsHasWords(t *testing.T) {
	entries, err := fs.ReadDir(scripts, "scripts")
	must(t, err)
	named := regexp.MustCompile(`(?m)(?:(?:^|\|\| |\t|\(|\{ )(?:fail|problem) |cause=|reason=|reason: "|cause: ")([a-z-]+)`)
	found := map[string]bool{}
	for _, entry := range entries {
		for _, match := range named.FindAllStringSubmatch(script(entry.Name()), -1) {
			if found[match[1]] = true; Reason(match[1]).String() == match[1] {
				t.Errorf("%s says %q, which has no words", entry.Name(), match[1])
			}
		}
	}
	for cause := range causes {
		if !found[string(cause)] {
			t.Errorf("no script says %q", cause)
		}
	}
}

func TestALogThatEndsEarlyIsNoSuccess(t *testing.T) {
	lines := []string{`{"touched":true}`, `{"progress":{"stage":"restoring","done":1,"total":2}}`, "Killed"}
	restored, err := ReadRestore(lines)
	if problem, ok := errors.AsType[*report.Error](err); !ok || !restored.Touched || CauseOf(err) != "" || !slices.Equal(problem.Details, []string{"Killed"}) {
		t.Errorf("restore: %+v, %v", restored, err)
	}
	if _, err := ReadCatalog(nil); err == nil {
		t.Error("an empty log reads as an empty store")
	}
	if _, err := ReadProbe(nil); err == nil {
		t.Error("an empty log reads as no repository")
	}
	if _, err := ReadReport([]string{`{"report":{"run":"a"}}`}); err == nil {
		t.Error("the report of a start reads as that of an end")
	}
	if err := ReadVerify(append(lines, `{"failure":{"cause":"damaged"}}`)); CauseOf(err) != Damaged {
		t.Errorf("verify: %v", err)
	}
}
