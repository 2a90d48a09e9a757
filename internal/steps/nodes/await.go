package nodes

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/retry"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	// startTime allows for a first start on an SD card.
	startTime = 5 * time.Minute
	// maxCrashes allows for a server that has to try again to join etcd.
	maxCrashes = 3
)

var polls = retry.Policy{FirstPause: 50 * time.Millisecond, LongestPause: time.Second}

func (j *job) awaitAPI(ctx context.Context, t *task) error {
	return t.await(ctx, []string{"active", "activating"}, func(ctx context.Context) error { return j.reach(ctx, t.host) })
}

func (j *job) awaitNode(ctx context.Context, t *task) error {
	return t.await(ctx, []string{"active"}, func(ctx context.Context) error {
		object, err := j.living.Get(ctx, "v1", nodeRef(t.Name))
		switch node := asNode(object); {
		case err != nil:
			return err
		case node == nil:
			return errors.New("the cluster has no such Node")
		case node.Status.NodeInfo.KubeletVersion != t.version:
			return fmt.Errorf("its Node has the version %q", node.Status.NodeInfo.KubeletVersion)
		case !isUp(node, j.wanted.bringsNetwork()):
			return errors.New("its Node is not Ready")
		}
		return nil
	})
}

// await waits until the unit is in one of the states, and lacks finds nothing missing.
func (t *task) await(ctx context.Context, states []string, lacks func(context.Context) error) error {
	waiting, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	var missing, lost error
	firstCount := -1
	_ = polls.Do(waiting, func() (again bool, _ time.Duration) { // What is missing says more than that time is up.
		state, crashes, err := t.unitState(waiting)
		if err != nil {
			lost = err
			return false, 0
		}
		if firstCount < 0 {
			firstCount = crashes
		}
		if missing = fmt.Errorf("the unit %s is %s", t.unit(), state); slices.Contains(states, state) {
			missing = lacks(waiting)
		}
		return missing != nil && state != "failed" && crashes-firstCount < maxCrashes, 0
	})
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case lost != nil && (waiting.Err() == nil || missing == nil):
		return lost
	case missing != nil:
		return t.explain(context.WithoutCancel(ctx), missing)
	}
	return nil
}

func (t *task) unitState(ctx context.Context) (state string, crashes int, err error) {
	properties, err := t.conn.Read(ctx, "systemctl show -p ActiveState,NRestarts "+t.unit())
	for line := range strings.Lines(string(properties)) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), "="); name {
		case "ActiveState":
			state = value
		case "NRestarts":
			crashes, _ = strconv.Atoi(value) // Without the count, only the time limit ends the wait.
		}
	}
	return state, crashes, err
}

// causes are what k3s says in its journal, and what to do about it.
var causes = []struct {
	says *regexp.Regexp
	hint string
}{
	{regexp.MustCompile(`flag provided but not defined|invalid value|[Ii]nvalid .*(cidr|CIDR)|unknown flag`), "correct that setting in git, and run the command again"},
	{regexp.MustCompile(`critical configuration`), "give this server the same network and encryption settings as the others"},
	{regexp.MustCompile(`memory cgroup`), "add cgroup_enable=memory to the kernel's command line, and reboot the host"},
	{regexp.MustCompile(`address already in use`), "stop the program that has that port"},
	{regexp.MustCompile(`no space left`), "make room on the host's disk"},
	{regexp.MustCompile(`password rejected`), "delete the Node of that name with kubectl, and run the command again"},
	{regexp.MustCompile(`different token`), "give the token that the datastore was made with, in the file of --k3s-config"},
	{regexp.MustCompile(`failed to get CA certs|connection refused|no route to host`), "see that no firewall stands between the nodes"},
}

var complaint = regexp.MustCompile(`level=(error|fatal)|^Error:|^Incorrect Usage`)

// explain quotes the last complaints in the journal.
func (t *task) explain(ctx context.Context, missing error) error {
	const shown = 5
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	journal, _ := t.conn.Read(ctx, "journalctl -u "+t.unit()+" -n 200 -o cat -q --no-pager") // The failure stands without it.
	lines := sets.Without(strings.Split(string(journal), "\n"), []string{""})
	if complaints := sets.Where(lines, complaint.MatchString); len(complaints) > 0 {
		lines = complaints
	}
	lines = sets.Union(lines[max(0, len(lines)-shown):])

	hint := "read `journalctl -u " + t.unit() + "` on the host, and then run the command again"
	for _, cause := range slices.Backward(causes) {
		if slices.ContainsFunc(lines, cause.says.MatchString) {
			hint = cause.hint
		}
	}
	return report.Errorf(report.Failed, "k3s does not come up on %s: %v", t.Name, missing).WithDetails(lines...).WithHint("%s", hint)
}
