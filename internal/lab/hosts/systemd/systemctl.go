package systemd

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// Result is what a command prints, and its exit status.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Unknown is the result of a command that the lab cannot stand in for.
func Unknown(command string) Result {
	return failure(1, "the lab's stand-in does not know `%s`", command)
}

func failure(status int, format string, args ...any) Result {
	return Result{Stderr: fmt.Sprintf(format+"\n", args...), Status: status}
}

func newFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Bool("no-pager", false, "")
	return flags
}

func unitName(argument string) string {
	return strings.TrimSuffix(path.Base(argument), ".service") + ".service"
}

type options struct {
	noBlock, now, quiet, value bool
	properties                 []string
}

var (
	readingVerbs = []string{"is-active", "is-enabled", "is-failed", "cat", "show", "status"}
	writingVerbs = []string{"start", "stop", "restart", "enable", "disable", "reset-failed", "daemon-reload"}
)

// Systemctl runs that command. A start returns when the service is ready or has exited, which may be never.
func (m *Manager) Systemctl(args []string, asRoot bool) (result Result) {
	var o options
	flags := newFlags()
	flags.BoolVar(&o.noBlock, "no-block", false, "")
	flags.BoolVar(&o.now, "now", false, "")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "")
	flags.BoolVar(&o.value, "value", false, "")
	flags.StringSliceVarP(&o.properties, "property", "p", nil, "")
	err := flags.Parse(args)
	verb := flags.Arg(0)
	writes := slices.Contains(writingVerbs, verb)
	switch {
	case err != nil, !writes && !slices.Contains(readingVerbs, verb):
		return Unknown("systemctl " + strings.Join(args, " "))
	case writes && !asRoot:
		return failure(1, "Failed to %s: Interactive authentication required.", verb)
	case verb == "daemon-reload":
		m.reload()
	}
	for _, name := range sets.Map(flags.Args()[1:], unitName) {
		do := m.describe
		if writes {
			do = m.change
		}
		one := do(verb, name, o)
		result = Result{result.Stdout + one.Stdout, result.Stderr + one.Stderr, cmp.Or(result.Status, one.Status)}
	}
	if o.quiet {
		result.Stdout = ""
	}
	return result
}

func (m *Manager) reload() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, u := range m.units {
		u.definition = readDefinition(m.root.FS(), name)
	}
}

func (m *Manager) change(verb, name string, o options) Result {
	var known bool
	m.locked(func() { known = m.load(name).files != nil || m.units[name].job != nil })
	if !known {
		return failure(5, "Failed to %s %s: Unit %[2]s not found.", verb, name)
	}
	if verb == "enable" || verb == "disable" {
		if err := m.setEnabled(name, verb == "enable"); err != nil {
			return failure(1, "Failed to %s unit: %v", verb, err)
		}
	}
	if verb == "stop" || verb == "restart" || verb == "disable" && o.now {
		m.stop(name)
	}
	if verb == "start" || verb == "restart" || verb == "enable" && o.now {
		j := m.start(name)
		if j != nil && o.noBlock {
			return Result{}
		}
		if j != nil {
			<-j.settled
		}
		if j == nil || !j.succeeded && m.describe("is-active", name, o).Status != 0 {
			return failure(1, "Job for %s failed because the control process exited with error code.\nSee \"journalctl -xeu %[1]s\" for details.", name)
		}
	}
	return Result{}
}

// setEnabled also reloads, as systemctl does.
func (m *Manager) setEnabled(name string, wanted bool) error {
	defer m.reload()
	switch {
	case wanted == m.enabled(name):
		return nil
	case wanted:
		return m.root.Symlink("/"+unitFolder+name, wantsFolder+name)
	}
	return m.root.Remove(wantsFolder + name)
}

func (m *Manager) describe(verb, name string, o options) Result {
	m.mu.Lock()
	defer m.mu.Unlock()
	u := m.load(name)
	properties := m.properties(u)
	answer := func(text string, yes bool, otherwise int) Result {
		if yes {
			otherwise = 0
		}
		return Result{Stdout: text + "\n", Status: otherwise}
	}
	switch verb {
	case "is-active":
		return answer(u.active, u.active == "active", 3)
	case "is-failed":
		return answer(u.active, false, 1) // A unit with Restart=always never stays failed.
	case "is-enabled":
		return answer(cmp.Or(properties["UnitFileState"], "not-found"), m.enabled(name), 1)
	case "show":
		var lines []string
		for _, key := range order {
			if o.properties == nil || slices.Contains(o.properties, key) {
				lines = append(lines, choose(o.value, "", key+"=")+properties[key])
			}
		}
		if unknown := sets.Without(o.properties, order); len(unknown) > 0 {
			return Unknown("systemctl show -p " + unknown[0])
		}
		return answer(strings.Join(lines, "\n"), true, 0)
	}
	if u.files == nil {
		return failure(4, "Unit %s could not be found.", name)
	}
	if verb == "cat" {
		return Result{Stdout: readDefinition(m.root.FS(), name).text}
	}
	return answer(fmt.Sprintf("%s\n     Active: %s (%s)", name, u.active, u.sub), u.active == "active", 3)
}

// order is that in which systemd prints the properties, whatever the order in which they were asked for.
var order = strings.Fields(`Type Result NRestarts ExecMainStartTimestamp ExecMainStatus ExecStart Environment EnvironmentFiles
	Id LoadState ActiveState SubState FragmentPath DropInPaths UnitFileState ActiveEnterTimestamp NeedDaemonReload InvocationID`)

func (m *Manager) properties(u *unit) map[string]string {
	stamp := func(t time.Time) string { return choose(t.IsZero(), "", t.UTC().Format("Mon 2006-01-02 15:04:05 MST")) }
	p := map[string]string{
		"Id": u.name, "LoadState": "not-found", "ActiveState": u.active, "SubState": u.sub, "Result": u.result,
		"NRestarts": fmt.Sprint(u.restarts), "ExecMainStatus": fmt.Sprint(u.status), "InvocationID": u.invocation,
		"ExecMainStartTimestamp": stamp(u.started), "ActiveEnterTimestamp": stamp(u.ready),
		"NeedDaemonReload": choose(readDefinition(m.root.FS(), u.name).text == u.text, "no", "yes"),
	}
	if len(u.command) > 0 {
		p["LoadState"], p["UnitFileState"] = "loaded", choose(m.enabled(u.name), "enabled", "disabled")
		p["Type"] = choose(u.notifies, "notify", "exec")
		p["FragmentPath"], p["DropInPaths"] = u.files[0], strings.Join(u.files[1:], " ")
		p["ExecStart"] = fmt.Sprintf("{ path=%s ; argv[]=%s ; ignore_errors=no }", u.command[0], strings.Join(u.command, " "))
		p["Environment"] = strings.Join(u.environment, " ")
		p["EnvironmentFiles"] = strings.Join(sets.Map(u.environmentFiles, func(file string) string {
			return strings.TrimPrefix(file, "-") + " (ignore_errors=yes)"
		}), "\nEnvironmentFiles=")
	}
	return p
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
