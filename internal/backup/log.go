package backup

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// entry is a line of a script's log. One of its fields is set.
type entry struct {
	Progress *Progress       `json:"progress"`
	Failure  *Failure        `json:"failure"`
	Result   json.RawMessage `json:"result"`
	Snapshot *resticSnapshot `json:"snapshot"`
	Report   *Report         `json:"report"`
	Touched  bool            `json:"touched"`
	Sealed   string          `json:"sealed"`
}

// entriesIn passes over the lines that the shell or a tool has written.
func entriesIn(lines []string) (entries []entry) {
	for _, line := range lines {
		var e entry
		if json.Unmarshal([]byte(line), &e) == nil {
			entries = append(entries, e)
		}
	}
	return entries
}

// Progress says that a script has moved on.
type Progress struct {
	// Stage is secrets, uploading, copying, pausing, pruning, restoring, verifying, waiting-for-lock or waiting-for-run.
	Stage string `json:"stage"`
	// Claim is NAMESPACE/NAME, or empty.
	Claim string `json:"claim"`
	// Done and Total are bytes. If Total is 0, Done only shows that something moves.
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

// ReadProgress reads a line of a log, if it is about progress.
func ReadProgress(line string) (Progress, bool) {
	if entries := entriesIn([]string{line}); len(entries) == 1 && entries[0].Progress != nil {
		return *entries[0].Progress, true
	}
	return Progress{}, false
}

// Cause is why a script has failed.
type Cause string

// The causes that the scripts tell apart.
const (
	NoRepository  Cause = "no-repository"
	WrongPassword Cause = "wrong-password"
	Unreachable   Cause = "unreachable"
	Denied        Cause = "denied"
	StoreFull     Cause = "store-full"
	Locked        Cause = "locked"
	SameDisk      Cause = "same-disk"
	NoRoom        Cause = "no-room"
	Damaged       Cause = "damaged"
	Interrupted   Cause = "interrupted"
	API           Cause = "api"
	Other         Cause = "other"
)

var causes = map[Cause]struct{ fault, hint string }{
	NoRepository:  {"the store holds no restic repository", "check the address, and that the bucket or the NAS is still there and mounted; `pilotlight add backup` creates a new one"},
	WrongPassword: {"the password does not open the repository in the store", "it may be another cluster's: give this one a folder of its own, or put the right password back in git"},
	Unreachable:   {"the store cannot be reached", "check the address, and that the cluster's pods can connect to it"},
	Denied: {"the store refuses the login, or is not trusted", "check that the bucket or folder exists, that the login may read, write and delete there, " +
		"and the server's certificate or host key; `pilotlight add backup --update --repository-env-file FILE` changes the login"},
	StoreFull:   {"the store is full", "make room in it, or raise its quota; the snapshots that it holds are unharmed"},
	Locked:      {"another program holds a lock on the repository", "try again when it has finished; the lock of one that has died ends after 30 minutes"},
	SameDisk:    {"the store is on the same disk as the data that it is to outlive", "mount the NAS on every node, or choose a store on another machine"},
	NoRoom:      {"the node's disk has too little room", "free some space on it, or use a larger one"},
	Damaged:     {"the repository is damaged", "restore an earlier snapshot, or copy the store aside before you try `restic repair`, which deletes what is damaged"},
	Interrupted: {"the backup's pod was stopped before it had finished", "run it again"},
	API:         {"the backup's pod cannot use the Kubernetes API", "check the add-on's RBAC, and any policy that covers the namespace " + Namespace},
	Other:       {"the backup's pod failed", "see its log, in the namespace " + Namespace},
}

// Failure is what a script says when it gives up.
type Failure struct {
	Cause Cause `json:"cause"`
	// Message has the evidence, often in restic's words.
	Message string `json:"message"`
}

func (f *Failure) known() Cause {
	if _, ok := causes[f.Cause]; ok {
		return f.Cause
	}
	return Other
}

func (f *Failure) Error() string { return causes[f.known()].fault }

// Err adds the evidence and the next step.
func (f *Failure) Err() error {
	err := report.Errorf(report.Failed, "%w", f).WithHint("%s", causes[f.known()].hint)
	if f.Message != "" {
		err = err.WithDetails(strings.Split(f.Message, "\n")...)
	}
	return err
}

// CauseOf gives the cause that a script has named, or "" for any other error.
func CauseOf(err error) Cause {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure.Cause
	}
	return ""
}

// ReadFailure gives the failure in a log, or nil.
func ReadFailure(lines []string) error {
	for _, e := range entriesIn(lines) {
		if e.Failure != nil {
			return e.Failure.Err()
		}
	}
	return nil
}

// readResult does not take a log that ends early for a success.
func readResult(lines []string, result any) error {
	if err := ReadFailure(lines); err != nil {
		return err
	}
	for _, e := range entriesIn(lines) {
		if e.Result != nil {
			return json.Unmarshal(e.Result, result)
		}
	}
	return endedEarly(lines)
}

func endedEarly(lines []string) error {
	var said []string
	for _, line := range lines {
		if !strings.HasPrefix(line, "{") {
			said = append(said, line)
		}
	}
	return report.Errorf(report.Failed, "the backup's pod ended without a result").WithDetails(said[max(0, len(said)-5):]...).WithHint("run the command again")
}
