package ssh

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/kevinburke/ssh_config"

	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// maxJumps ends a ProxyJump that leads to itself.
const maxJumps = 8

// route is an address with all that ~/.ssh/config says about it.
type route struct {
	typed Address
	// Address is where to connect, and as whom. Its User is empty if nobody named one.
	Address
	// keyHost is the name of the host in known_hosts.
	keyHost       Host
	identityFiles []string
	// identitiesOnly leaves out the agent's keys that are in none of the files.
	identitiesOnly bool
	agentSocket    string
	proxyCommand   bool
	// jump is the host through which this one is reached, if any.
	jump *route
}

// Resolve applies the HostName, User and Port of ~/.ssh/config to an address.
func Resolve(a Address) Address {
	config, _ := readConfig() // One that cannot be read says nothing.
	return config.settings(a).Address
}

type userConfig struct{ *ssh_config.Config }

func userFile(name string) string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".ssh", name)
}

// readConfig gives an empty configuration together with any error.
func readConfig() (userConfig, error) {
	empty := userConfig{&ssh_config.Config{}}
	data, err := os.ReadFile(userFile("config"))
	if errors.Is(err, fs.ErrNotExist) {
		return empty, nil
	} else if err != nil {
		return empty, err
	}
	parsed, err := ssh_config.Decode(strings.NewReader(structureLine.ReplaceAllStringFunc(string(textfile.Clean(data)), simplify)))
	if err != nil {
		return empty, err
	}
	return userConfig{parsed}, nil
}

var structureLine = regexp.MustCompile(`(?im)^[ \t]*(host|match|include)[ \t=]+([^#\n]*)`)

// simplify rewrites a line that the parser would refuse or misread. A Match
// that asks about more than the host's name matches nothing.
func simplify(line string) string {
	parts := structureLine.FindStringSubmatch(line)
	keyword, value := strings.ToLower(parts[1]), strings.ReplaceAll(parts[2], `"`, "")
	if keyword == "include" {
		files := strings.Fields(value)
		for i, file := range files {
			if files[i] = expandHome(file); !filepath.IsAbs(files[i]) {
				files[i] = userFile(file)
			}
		}
		return "Include " + strings.Join(files, " ")
	}
	switch words := strings.Fields(strings.ToLower(value)); {
	case keyword == "host":
		return "Host " + strings.Join(words, " ")
	case len(words) == 1 && words[0] == "all":
		return "Host *"
	case len(words) == 2 && (words[0] == "host" || words[0] == "originalhost"):
		return "Host " + strings.ReplaceAll(words[1], ",", " ")
	}
	return "Host !*"
}

func expandHome(file string) string {
	if rest, found := strings.CutPrefix(file, "~/"); found {
		return userFile(filepath.Join("..", rest))
	}
	return file
}

func (c userConfig) get(a Address, key string) string {
	value, _ := c.Get(a.Name, key) // It fails only for a Match, and none is left.
	return strings.Trim(value, `" `)
}

// settings is the route without its jump.
func (c userConfig) settings(a Address) route {
	r := route{typed: a, Address: a, identitiesOnly: strings.EqualFold(c.get(a, "IdentitiesOnly"), "yes")}
	r.Name = strings.ToLower(strings.ReplaceAll(cmp.Or(c.get(a, "HostName"), a.Name), "%h", a.Name))
	r.User, r.Port = cmp.Or(a.User, c.get(a, "User")), cmp.Or(a.Port, c.get(a, "Port"))
	if r.keyHost = r.Host; c.get(a, "HostKeyAlias") != "" {
		r.keyHost = Host{Name: strings.ToLower(c.get(a, "HostKeyAlias"))}
	}
	r.proxyCommand = cmp.Or(c.get(a, "ProxyCommand"), "none") != "none"

	tokens := strings.NewReplacer("%%", "%", "%d", "~", "%h", r.Name, "%n", a.Name, "%p", r.port(), "%r", r.User)
	files, _ := c.GetAll(a.Name, "IdentityFile")
	for _, file := range files {
		r.identityFiles = append(r.identityFiles, expandHome(tokens.Replace(strings.Trim(file, `" `))))
	}
	if r.agentSocket = expandHome(os.ExpandEnv(tokens.Replace(c.get(a, "IdentityAgent")))); r.agentSocket == "" || r.agentSocket == "SSH_AUTH_SOCK" {
		r.agentSocket = os.Getenv("SSH_AUTH_SOCK")
	}
	return r
}

func (c userConfig) route(a Address) (route, error) { return c.routeAfter(a, 0) }

// routeAfter follows ProxyJump. As in ssh, only the first of a list of jump
// hosts may have jump hosts of its own.
func (c userConfig) routeAfter(a Address, jumps int) (route, error) {
	r, list := c.settings(a), c.get(a, "ProxyJump")
	if list == "" || strings.EqualFold(list, "none") {
		return r, nil
	}
	if jumps == maxJumps {
		return r, report.Errorf(report.Usage, "the ProxyJump of %s in ~/.ssh/config leads in a circle", a.Name).
			WithHint("give the jump host `ProxyJump none`, above the lines that match it too")
	}
	for text := range strings.SplitSeq(list, ",") {
		address, err := ParseAddress(text)
		if err != nil {
			return r, report.Errorf(report.Usage, "cannot use the ProxyJump of %s in ~/.ssh/config: %w", a.Name, err).WithHint("write each jump host as [USER@]HOST[:PORT]")
		}
		next := c.settings(address)
		if next.jump = r.jump; r.jump == nil {
			if next, err = c.routeAfter(address, jumps+1); err != nil {
				return r, err
			}
		}
		r.jump = &next
	}
	return r, nil
}

// login is the user to log in as, who by default has the name of this one.
func (r route) login() string {
	if r.User != "" {
		return r.User
	}
	here, err := user.Current()
	if err != nil {
		return os.Getenv("USER")
	}
	return here.Username[strings.LastIndex(here.Username, `\`)+1:] // Windows puts the domain first.
}

// id tells apart the routes that need connections of their own.
func (r route) id() string {
	if r.jump == nil {
		return r.typed.String()
	}
	return r.jump.id() + "," + r.typed.String()
}
