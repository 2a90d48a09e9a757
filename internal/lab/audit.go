package lab

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

// auditPolicy logs every write, and the user's reads too. It never logs a body.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  - {level: Metadata, users: ["system:admin"]}
  - {level: None, users: ["system:apiserver"]}
  - {level: Metadata, verbs: [create, update, patch, delete, deletecollection]}
`

// Request is one line of the API server's audit log.
type Request struct {
	Verb      string    `json:"verb"`
	URI       string    `json:"requestURI"`
	UserAgent string    `json:"userAgent"`
	Received  time.Time `json:"requestReceivedTimestamp"`
	Object    struct {
		Group       string `json:"apiGroup"`
		Resource    string `json:"resource"`
		Subresource string `json:"subresource"`
		Namespace   string `json:"namespace"`
		Name        string `json:"name"`
	} `json:"objectRef"`
	Response struct {
		Code int `json:"code"`
	} `json:"responseStatus"`
}

func (r Request) String() string { return fmt.Sprintf("%s %s: %d", r.Verb, r.URI, r.Response.Code) }

// IsWrite reports whether the request asked to change something. A dry run does
// not, nor does an access review, which is a question sent as a create.
func (r Request) IsWrite() bool {
	if uri, err := url.ParseRequestURI(r.URI); err == nil && uri.Query().Has("dryRun") {
		return false
	}
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb) &&
		!strings.HasSuffix(r.Object.Resource, "reviews")
}

// Requests returns the finished requests of every client whose user agent starts
// with prefix, oldest first. The log runs on through a wipe.
func (l *Lab) Requests(prefix string) []Request {
	l.t.Helper()
	data, err := os.ReadFile(l.path("audit.log"))
	l.must(err)
	var requests []Request
	// The last line may be half written.
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var request Request
		l.must(json.Unmarshal(line, &request))
		if strings.HasPrefix(request.UserAgent, prefix) {
			requests = append(requests, request)
		}
	}
	return requests
}

// Writes returns pilotlight's writes so far, oldest first, the refused ones too.
func (l *Lab) Writes() []Request {
	l.t.Helper()
	return slices.DeleteFunc(l.Requests("pilotlight"), func(r Request) bool { return !r.IsWrite() })
}

// WritesDuring returns the writes that pilotlight makes while f runs.
func (l *Lab) WritesDuring(f func()) []Request {
	l.t.Helper()
	before := len(l.Writes())
	f()
	return l.Writes()[before:]
}
