package restore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// AddHolds names each held claim in a status. One that keeps an app from starting is also
// its first cause. It also works after a watch has ended, and where there is no Flux.
func AddHolds(ctx context.Context, cluster *kube.Client, status *report.Snapshot, events report.Sink) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if err := describeHolds(ctx, cluster, status); err != nil {
		events.Say(report.Debug, "cannot tell which claims are held: %v", err)
	}
	if len(status.Objects) == 0 {
		for _, held := range status.Holds {
			events.Send(held.AsWarning())
		}
	}
}

func describeHolds(ctx context.Context, cluster *kube.Client, status *report.Snapshot) error {
	record, err := hold.Read(ctx, cluster)
	if len(record.Claims) == 0 {
		return err
	}
	present, err := readStorage(ctx, cluster)
	if err != nil {
		return err
	}
	var causes []report.Cause
	for _, held := range record.Claims {
		claim, _ := present.find(held)
		entry := report.Hold{Ref: held.Ref(), Reason: string(held.Reason),
			Message: "its pods wait until it has " + awaited(held), Hint: "`pilotlight up` finishes the restore; with --no-restore, it starts the claim empty"}
		switch {
		case held.Reason == hold.Replace:
			entry.Hint = fmt.Sprintf("unless it is still running, `pilotlight backup restore %s --at %.8s` finishes the restore", held, held.Snapshot.ID)
		case claim == nil:
			entry.Message = "it does not exist; if it is made, its pods wait until it has " + awaited(held)
			entry.Hint = "`pilotlight up` then restores it; `pilotlight up --no-restore` ends the hold"
		case held.Reason == hold.Rebuild && isBound(claim):
			entry.Message, entry.Hint = "it has its data, and its volume is kept even if Helm deletes the claim", "`pilotlight up` ends the hold once the app is ready"
		}
		status.Holds = append(status.Holds, entry)
		if claim != nil && (held.Reason != hold.Rebuild || !isBound(claim)) {
			causes = append(causes, report.Cause{Ref: entry.Ref, Health: report.Progressing, Message: "it is held: " + entry.Message, Hint: entry.Hint})
		}
	}
	status.Causes, status.Ready = slices.Insert(status.Causes, 0, causes...), status.Ready && len(causes) == 0
	return nil
}
