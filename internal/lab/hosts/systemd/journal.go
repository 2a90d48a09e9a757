package systemd

import (
	"fmt"
	"strings"
	"time"
)

// journalLines keeps the output of journalctl within what a stand-in's script can hold.
const journalLines = 300

type entry struct {
	time                            time.Time
	unit, invocation, program, line string
}

// log adds to the journal. The caller holds mu.
func (m *Manager) log(u *unit, program, line string) {
	m.journal = append(m.journal[max(0, len(m.journal)-journalLines):], entry{time.Now(), u.name, u.invocation, program, line})
}

// note logs a line of systemd's own, with the unit's name in place of %s.
func (m *Manager) note(u *unit, line string) {
	m.log(u, "systemd", strings.ReplaceAll(line, "%s", u.name))
}

// Journalctl runs that command.
func (m *Manager) Journalctl(args []string) Result {
	flags := newFlags()
	unit, count, format := flags.StringP("unit", "u", "", ""), flags.IntP("lines", "n", journalLines, ""), flags.StringP("output", "o", "short", "")
	quiet := flags.BoolP("quiet", "q", false, "")
	flags.BoolP("boot", "b", false, "")
	flags.StringP("since", "S", "", "")
	err := flags.Parse(args)
	invocation, matches := strings.CutPrefix(flags.Arg(0), "_SYSTEMD_INVOCATION_ID=")
	if err != nil || flags.NArg() > 1 || flags.NArg() == 1 && !matches {
		return Unknown("journalctl " + strings.Join(args, " "))
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	var lines []string
	for _, e := range m.journal {
		switch {
		case *unit != "" && e.unit != unitName(*unit), matches && (e.invocation != invocation || e.program == "systemd"):
		case *format == "cat":
			lines = append(lines, e.line+"\n")
		default:
			lines = append(lines, fmt.Sprintf("%s %s %s[1]: %s\n", e.time.Format(time.Stamp), m.hostname, e.program, e.line))
		}
	}
	if len(lines) == 0 && !*quiet && *format != "cat" {
		return Result{Stdout: "-- No entries --\n"}
	}
	return Result{Stdout: strings.Join(lines[max(0, len(lines)-*count):], "")}
}
