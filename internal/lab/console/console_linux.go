package console

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

const patience = 5 * time.Minute

// Console is the user's side of a pseudo-terminal.
type Console struct {
	// TTY is the program's side.
	TTY *os.File

	t    testing.TB
	user *os.File
	seen string
	// awaited is how much of seen the earlier calls of Await have passed.
	awaited int
}

// Open makes a terminal that lasts as long as the test.
func Open(t testing.TB) *Console {
	t.Helper()
	c := &Console{t: t}
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	c.must(err)
	c.user = os.NewFile(uintptr(fd), "ptmx")
	c.must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	c.must(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 200}))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	c.must(err)
	c.TTY, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	c.must(err)
	t.Cleanup(func() { c.must(errors.Join(c.user.Close(), c.TTY.Close())) })
	return c
}

// Await reads until one of the texts is shown, after whatever was awaited before. It returns the first that is.
func (c *Console) Await(texts ...string) string {
	c.t.Helper()
	c.must(c.user.SetReadDeadline(time.Now().Add(patience)))
	wanted := regexp.MustCompile(strings.Join(sets.Map(texts, regexp.QuoteMeta), "|"))
	for buffer := make([]byte, 4096); !wanted.MatchString(c.seen[c.awaited:]); {
		n, err := c.user.Read(buffer)
		if err != nil {
			c.t.Fatalf("%v, with no %q in:\n%s", err, texts, c.seen)
		}
		c.seen += string(buffer[:n])
	}
	unread := c.seen[c.awaited:]
	found := wanted.FindStringIndex(unread)
	c.awaited += found[1]
	return unread[found[0]:found[1]]
}

// Type presses keys: \r is Enter, and \x03 is Ctrl-C.
func (c *Console) Type(keys string) {
	c.t.Helper()
	_, err := c.user.WriteString(keys)
	c.must(err)
}

// Seen is all that Await has read.
func (c *Console) Seen() string { return c.seen }

// Echoes reports whether the terminal shows what is typed, as a shell expects.
func (c *Console) Echoes() bool {
	c.t.Helper()
	state, err := unix.IoctlGetTermios(int(c.TTY.Fd()), unix.TCGETS)
	c.must(err)
	return state.Lflag&unix.ECHO != 0
}

func (c *Console) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}
