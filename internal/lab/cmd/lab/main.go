// Command lab is the program behind scripts/lab.sh.
package main

import (
	"fmt"
	"os"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

const usage = `usage: scripts/lab.sh exec -- CMD...   run CMD in a fresh lab
       scripts/lab.sh wipe             inside exec: replace the cluster with an empty one`

// labFailed is the status that env(1) and timeout(1) use for a failure of their own.
const labFailed = 125

func main() {
	var (
		status int
		err    error
	)
	switch args := os.Args[1:]; {
	case len(args) > 2 && args[0] == "exec" && args[1] == "--":
		status, err = lab.Exec(args[2:])
	case len(args) == 1 && args[0] == "wipe":
		err = lab.Wipe()
	default:
		fmt.Fprintln(os.Stderr, usage)
		status = 2
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		status = labFailed
	}
	os.Exit(status)
}
