// Command lab is the program behind scripts/lab.sh.
package main

import (
	"fmt"
	"os"
	"strconv"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
)

const usage = `usage: scripts/lab.sh exec -- CMD...   run CMD in a fresh lab
       scripts/lab.sh wipe             inside exec: replace the cluster with an empty one
       scripts/lab.sh flash [N...]     inside exec: make all hosts blank, or only these
       scripts/lab.sh trust            inside exec: write the hosts' keys to the known-hosts file`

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
	case len(args) == 1 && (args[0] == "wipe" || args[0] == "trust"):
		err = lab.Send(lab.Order{Verb: args[0]})
	case len(args) > 0 && args[0] == "flash":
		err = flash(args[1:])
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

func flash(numbers []string) error {
	order := lab.Order{Verb: "flash"}
	for _, text := range numbers {
		number, err := strconv.Atoi(text)
		if err != nil {
			return fmt.Errorf("flash takes the numbers of hosts, and %q is none", text)
		}
		order.Hosts = append(order.Hosts, number)
	}
	return lab.Send(order)
}
