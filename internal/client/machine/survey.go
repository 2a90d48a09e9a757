package machine

import (
	"context"
	"crypto/rand"
	_ "embed" // for look.sh
	"fmt"
	"io/fs"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing/fstest"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/k3s"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

//go:embed look.sh
var firstLook string

// functions print records, each under a line that starts with a word which no
// file can know. Whatever a host lacks is an empty record, or none.
const functions = `cd /
set +e
exec 2>/dev/null
heading() { printf '\n%s %s %s\n' "$boundary" "$1" "$2"; }
fact() { heading fact "$1"; shift; "$@"; }
content() { for f; do [ -f "$f" ] && heading content "$f" && cat "$f"; done; }
mode() { [ -f "$1" ] && heading mode "$1" && stat -Lc %a "$1"; }
present() { for f; do if [ -d "$f" ]; then heading folder "$f"; elif [ -e "$f" ] || [ -L "$f" ]; then heading present "$f"; fi; done; }
space() { f=.$1; while [ ! -e "$f" ]; do f=${f%/*}; done; heading space "$1"; df -Pk "$PWD/$f"; }
unit() { fact "unit $1" systemctl cat "$1" && { fact "active $1" systemctl is-active "$1"; fact "enabled $1" systemctl is-enabled "$1"; }; }
`

// survey is what a host has answered so far.
type survey struct {
	facts map[string]string
	files fstest.MapFS
	disks map[string]Disk
	asked []string
}

func newSurvey() *survey {
	return &survey{facts: map[string]string{}, files: fstest.MapFS{}, disks: map[string]Disk{}}
}

// ask gives the lines of script for what an installation needs, and no line twice.
func (s *survey) ask(found k3s.Installation) string {
	var lines []string
	files, folders, marks := found.Needs()
	for _, unit := range k3s.Units {
		lines = append(lines, "unit "+unit)
		files = append(files, "/etc/default/"+unit, "/etc/sysconfig/"+unit, "/etc/systemd/system/"+unit+".service.env")
	}
	for _, name := range files {
		lines = append(lines, "content "+ssh.Quote("."+name))
	}
	for _, name := range folders {
		lines = append(lines, "content "+ssh.Quote("."+name)+"/*")
	}
	for _, name := range marks {
		lines = append(lines, "present "+ssh.Quote("."+name))
	}
	for _, name := range []string{"/", path.Dir(k3s.Program), found.DataDir()} {
		lines = append(lines, "space "+ssh.Quote(name))
	}
	lines = sets.Without(sets.Union(lines), s.asked)
	s.asked = append(s.asked, lines...)
	return strings.Join(lines, "\n")
}

func (s *survey) run(ctx context.Context, shell Shell, script string) error {
	boundary := rand.Text()
	output, err := shell.Read(ctx, fmt.Sprintf("boundary=%s\n%s%s\nheading end ''", boundary, functions, script))
	if err != nil {
		return err
	}
	if !strings.HasSuffix(string(output), boundary+" end \n") {
		return report.Errorf(report.Failed, "%s did not answer as a Linux system does", shell.Address()).WithHint("check that the address is that of the right machine")
	}
	for _, record := range strings.Split(string(output), "\n"+boundary+" ")[1:] {
		heading, body, _ := strings.Cut(record, "\n")
		switch kind, name, _ := strings.Cut(heading, " "); kind {
		case "fact":
			s.facts[name] = body
		case "content", "present":
			s.files[path.Clean(name)] = &fstest.MapFile{Data: []byte(body)}
		case "folder":
			s.files[path.Clean(name)] = &fstest.MapFile{Mode: fs.ModeDir}
		case "mode":
			mode, _ := strconv.ParseUint(strings.TrimSpace(body), 8, 32)
			s.files[name] = &fstest.MapFile{Mode: fs.FileMode(mode).Perm()}
		case "space":
			if row := dfRow.FindStringSubmatch(body); row != nil {
				total, _ := strconv.ParseInt(row[1], 10, 64)
				free, _ := strconv.ParseInt(row[2], 10, 64)
				s.disks[name] = Disk{Free: free << 10, Total: total << 10, Mount: row[3]}
			}
		}
	}
	return nil
}

var (
	dfRow       = regexp.MustCompile(`(?m) ([1-9]\d*) +\d+ +(\d+) +\S+ +(/.*)$`)
	routeSource = regexp.MustCompile(` src (\S+)`)
	// A row of /proc/net/tcp in the state 0A is a listener.
	listener = regexp.MustCompile(`:([0-9A-F]{4}) [0-9A-F]+:0000 0A `)
	// The tables of mounts write these in octal.
	unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\134`, `\`)
)

func (s *survey) word(fact string, index int) string {
	if words := strings.Fields(s.facts[fact]); index < len(words) {
		return words[index]
	}
	return ""
}

func (s *survey) number(fact string) int {
	number, _ := strconv.Atoi(s.word(fact, 0))
	return number
}

func (s *survey) system() *Facts {
	f := &Facts{
		Hostname: strings.ToLower(s.word("hostname", 0)), Arch: architecture(s.word("machine", 0), s.number("bits")),
		PageSize: s.number("pagesize"), Systemd: s.facts["systemd"] != "",
		Mounts: mountPoints(s.facts["mounts"]), Fstab: mountPoints(s.facts["fstab"]), Files: s.files, disks: s.disks,
	}
	if source := routeSource.FindStringSubmatch(s.facts["route"]); source != nil {
		f.IP, _ = netip.ParseAddr(source[1])
	}
	for _, row := range listener.FindAllStringSubmatch(s.facts["sockets"], -1) {
		port, _ := strconv.ParseUint(row[1], 16, 16)
		f.Ports = sets.Add(f.Ports, int(port))
	}
	return f
}

// architecture minds that the 32-bit Raspberry Pi OS boots a 64-bit kernel where it can.
func architecture(machine string, bits int) string {
	switch arm64 := machine == "aarch64" || machine == "arm64"; {
	case arm64 && bits != 32:
		return "arm64"
	case arm64, strings.HasPrefix(machine, "arm"):
		return "arm"
	case machine == "x86_64" && bits != 32:
		return "amd64"
	case machine == "x86_64", machine == "i686":
		return "386"
	}
	return machine
}

// mountPoints reads /proc/mounts or /etc/fstab, and leaves out what is mounted only on request.
func mountPoints(table string) (points []string) {
	for line := range strings.Lines(table) {
		columns := strings.Fields(line)
		if len(columns) >= 4 && columns[0][0] != '#' && path.IsAbs(columns[1]) && !slices.Contains(strings.Split(columns[3], ","), "noauto") {
			points = sets.Add(points, path.Clean(unescape.Replace(columns[1])))
		}
	}
	return points
}
