package main

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/ui"
)

func addRehearsalFlags(flags *pflag.FlagSet, opts *bootstrap.RehearsalOptions) {
	flags.BoolVar(&opts.Enabled, "rehearse", false, "try a recovery on a throwaway cluster, and write nothing anywhere else")
	flags.StringVar(&opts.Ref, "ref", "", "the branch, commit or pull request `ref` to rehearse (default the branch's head)")
	flags.StringSliceVar(&opts.Include, "include", nil, "an `object` that a rehearsal is to run with its real network and storage, as KIND/NAMESPACE/NAME")
	flags.BoolVar(&opts.VerifyBackup, "verify-backup", false, "in a rehearsal, restore each volume of the backup where no app sees it, and read it back")
}

func printRehearsal(out *ui.UI, rehearsal bootstrap.Rehearsal, passed bool, took time.Duration) {
	var rows [][]string
	list := func(label string, entries []bootstrap.Rehearsed) {
		for _, entry := range entries {
			row := []string{label, entry.String()}
			if entry.Reason != "" {
				row = append(row, entry.Reason)
			}
			rows = append(rows, row)
		}
	}
	list("up", rehearsal.Up)
	list("restored", rehearsal.Restored)
	list("placeholder", rehearsal.Placeholders)
	list("held", rehearsal.Held)
	list("not proven", rehearsal.NotProven)
	list("failed", rehearsal.Failed)
	out.Println("")
	out.Columns(rows)

	verdict := "passed"
	if !passed {
		verdict = "failed"
	}
	out.Println(fmt.Sprintf("\nThe rehearsal of %.8s %s after %s: %d up, %d held, %d not proven.", rehearsal.Commit, verdict,
		took.Round(100*time.Millisecond), len(rehearsal.Up), len(rehearsal.Held), len(rehearsal.NotProven)))
	if rehearsal.Isolated {
		out.Println("Workloads reached nothing beyond the cluster, unless they were included.")
	} else {
		out.Println("The cluster was not seen to enforce NetworkPolicies, so only included workloads were started.")
	}
	switch files := len(rehearsal.Decrypted); {
	case files == 1:
		out.Println("The age key opens 1 encrypted file.")
	case files > 1:
		out.Println(fmt.Sprintf("The age key opens %d encrypted files.", files))
	}
}
