package k3s

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"
)

// Role is what a node does.
type Role string

// The roles are k3s's two commands.
const (
	Server Role = "server"
	Agent  Role = "agent"
)

// Where k3s has its things unless it is told otherwise.
const (
	Program        = "/usr/local/bin/k3s"
	ConfigFile     = "/etc/rancher/k3s/config.yaml"
	DefaultDataDir = "/var/lib/rancher/k3s"
)

// Units are the names that install.sh and the Ansible roles give k3s's service.
var Units = []string{"k3s", "k3s-agent", "k3s-node"}

// Installation is the k3s that a host has. The zero value is none.
type Installation struct {
	// Version and SHA256 are those of the program.
	Version, SHA256 string
	// Unit is the name of its service, and State what `systemctl is-active` says of that.
	Unit, State string
	Enabled     bool
	Role        Role
	// Args are the unit's arguments, without the role, and Env is its environment.
	Args []string
	Env  map[string]string
	// ConfigFiles are config.yaml and its drop-ins, by their absolute paths.
	ConfigFiles map[string][]byte
	// Token lets a node join. Only a server has it.
	Token string
	// Datastore is "etcd" or "sqlite" on a server that has one on its disk.
	Datastore string
	// ServerCA is a hash that all nodes of one cluster share. It is empty until the node has joined one.
	ServerCA string
	// PlannedDataDir, if set, is where to look on a host without k3s. A data disk outlives a re-flash.
	PlannedDataDir string

	envFiles []string
	// opaque says that the unit starts k3s in a way that hides its arguments.
	opaque bool
}

// Running says that k3s has started, and has not stopped.
func (i Installation) Running() bool { return i.State == "active" }

// DataDir is the folder of k3s's state.
func (i Installation) DataDir() string {
	config, _ := i.Config() // What it could read is the best guess.
	if i.Unit == "" && config["data-dir"] == nil {
		return path.Join("/", cmp.Or(i.PlannedDataDir, DefaultDataDir))
	}
	return path.Join("/", cmp.Or(config.Text("data-dir"), DefaultDataDir))
}

func (i Installation) configFile() string {
	return path.Join("/", cmp.Or(i.Env["K3S_CONFIG_FILE"], Config{}.withArgs(i.Args).Text("config"), ConfigFile))
}

// Needs lists what Read looks at: the files whose content counts, the folders
// whose files do, and what only has to exist. One file may name the next, so the
// lists can grow with each Read.
func (i Installation) Needs() (files, folders, marks []string) {
	data := i.DataDir()
	files = append([]string{i.configFile(), data + "/server/token", data + "/server/tls/server-ca.crt", data + "/agent/server-ca.crt"}, i.envFiles...)
	return files, []string{i.configFile() + ".d"}, []string{data + "/server/db/etcd", data + "/server/db/state.db"}
}

// Read fills in what the text of the unit, with its drop-ins, and the host's files say.
func (i Installation) Read(unit string, root fs.FS) Installation {
	content := func(name string) []byte {
		data, _ := fs.ReadFile(root, strings.TrimPrefix(path.Clean(name), "/")) // Each of them is optional.
		return data
	}
	exists := func(name string) bool {
		_, err := fs.Stat(root, name[1:])
		return err == nil
	}
	i.readUnit(unit, content)

	i.ConfigFiles = map[string][]byte{}
	dropIns, _ := fs.ReadDir(root, i.configFile()[1:]+".d")
	for _, entry := range dropIns {
		if name := i.configFile() + ".d/" + entry.Name(); slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(path.Ext(name))) {
			i.ConfigFiles[name] = content(name)
		}
	}
	if exists(i.configFile()) {
		i.ConfigFiles[i.configFile()] = content(i.configFile())
	}

	data := i.DataDir()
	i.Token = strings.TrimSpace(string(content(data + "/server/token")))
	if ca := cmp.Or(string(content(data+"/agent/server-ca.crt")), string(content(data+"/server/tls/server-ca.crt"))); ca != "" {
		i.ServerCA = fmt.Sprintf("%x", sha256.Sum256([]byte(strings.TrimSpace(ca))))
	}
	// k3s makes etcd's folder whichever datastore it uses, and renames state.db when it moves to etcd.
	switch config, _ := i.Config(); {
	case config["datastore-endpoint"] != nil:
	case exists(data + "/server/db/state.db"):
		i.Datastore = "sqlite"
	case exists(data + "/server/db/etcd"):
		i.Datastore = "etcd"
	}
	return i
}

var (
	comment        = regexp.MustCompile(`(?m)^[ \t]*[#;].*\n?`)
	setting        = regexp.MustCompile(`(?m)^[ \t]*(?:export )?(\w+)[ \t]*=(.*)$`)
	bracedVariable = regexp.MustCompile(`\$\{\w+\}|\$\$`)
	loneVariable   = regexp.MustCompile(`^\$\w+$`)
)

// settings gives the NAME=value lines of a unit or an environment file.
func settings(text string) (pairs [][2]string) {
	text = comment.ReplaceAllString(strings.ReplaceAll(text, "\r\n", "\n"), "")
	for _, line := range setting.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", " "), -1) {
		pairs = append(pairs, [2]string{line[1], strings.TrimSpace(line[2])})
	}
	return pairs
}

// readUnit follows systemd.exec(5): an empty value clears a list, and files win over Environment.
func (i *Installation) readUnit(unit string, content func(string) []byte) {
	specifiers := strings.NewReplacer("%%", "%", "%N", i.Unit, "%n", i.Unit+".service")
	var command string
	i.Env, i.envFiles, i.Args = map[string]string{}, nil, nil
	for _, pair := range settings(unit) {
		switch key, value := pair[0], specifiers.Replace(pair[1]); {
		case key == "ExecStart":
			command = value
		case key == "EnvironmentFile" && value == "":
			i.envFiles = nil
		case key == "EnvironmentFile":
			i.envFiles = append(i.envFiles, path.Join("/", strings.TrimPrefix(value, "-")))
		case key == "Environment" && value == "":
			clear(i.Env)
		case key == "Environment":
			words, _ := shlex.Split(value) // systemd too ignores what is malformed.
			for _, word := range words {
				name, text, _ := strings.Cut(word, "=")
				i.Env[name] = text
			}
		}
	}
	for _, file := range i.envFiles {
		for _, pair := range settings(string(content(file))) {
			i.Env[pair[0]] = pair[1]
			if words, err := shlex.Split(pair[1]); err == nil && len(words) == 1 && strings.ContainsAny(pair[1][:1], `"'`) {
				i.Env[pair[0]] = words[0]
			}
		}
	}
	if i.Unit != "" {
		i.readCommand(command)
	}
}

func (i *Installation) readCommand(command string) {
	words, _ := shlex.Split(command) // One that is malformed has no role.
	var args []string
	for _, word := range words[min(1, len(words)):] {
		if loneVariable.MatchString(word) {
			more, _ := shlex.Split(i.Env[word[1:]])
			args = append(args, more...)
			continue
		}
		args = append(args, bracedVariable.ReplaceAllStringFunc(word, func(variable string) string {
			if variable == "$$" {
				return "$"
			}
			return i.Env[strings.Trim(variable, "${}")]
		}))
	}
	at := slices.IndexFunc(args, func(arg string) bool { return Role(arg) == Server || Role(arg) == Agent })
	if i.opaque = at < 0; !i.opaque {
		i.Role = Role(args[at])
		i.Args = slices.Delete(args, at, at+1)
	} else if i.Role = Agent; i.Unit == "k3s" {
		i.Role = Server
	}
}
