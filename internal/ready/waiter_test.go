package ready

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// stillCluster answers lists and watches, in the test's process, for objects that never change.
type stillCluster struct {
	docs []doc
	// The server is away from down until up.
	down, up time.Time
}

func (c stillCluster) RoundTrip(request *http.Request) (*http.Response, error) {
	answer, now := httptest.NewRecorder(), time.Now()
	answer.Header().Set("Content-Type", "application/json")
	if !now.Before(c.down) && now.Before(c.up) {
		answer.WriteHeader(http.StatusServiceUnavailable)
		return answer.Result(), nil
	}
	if request.URL.Query().Has("watch") {
		events, server := io.Pipe()
		context.AfterFunc(request.Context(), func() { _ = server.Close() })
		if now.Before(c.down) {
			time.AfterFunc(c.down.Sub(now), func() { _ = server.Close() })
		}
		return &http.Response{StatusCode: http.StatusOK, Header: answer.Header(), Body: events}, nil
	}

	list, items := map[string]any{"apiVersion": "v1", "kind": "List"}, []any{}
	if strings.Contains(request.Header.Get("Accept"), "as=PartialObjectMetadata") {
		list = map[string]any{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList"}
	}
	for _, d := range c.docs {
		if resource := path.Base(request.URL.Path); d.GetKind() == kindCRD && resource == crdKind.resource {
			items = append(items, d.Object)
		} else if k := kindOf(d.GetKind()); k != nil && k.resource == resource {
			items = append(items, d.Object)
		}
	}
	list["items"] = items
	err := json.NewEncoder(answer).Encode(list)
	return answer.Result(), err
}

// Wait runs on synctest's clock here, so its grace periods take no time.
func TestWaitEndsWhenItShould(t *testing.T) {
	installing := func(trouble doc) []doc {
		return fleet(chart("one"), webRelease().busy("Running 'install' action"), deployment("web").by(helmGroup, "web"), trouble)
	}
	for name, test := range map[string]struct {
		docs            []doc
		down, up, ended time.Duration
		limit           time.Duration
		failure         string
	}{
		"a ready cluster":               {docs: fleet(), limit: time.Hour},
		"after an outage":               {docs: fleet(), up: 30 * time.Second, limit: time.Hour, ended: 30 * time.Second},
		"an image that does not exist":  {docs: installing(pod("web", "ErrImagePull", "not found")), limit: time.Hour, ended: briefly, failure: "cannot pull"},
		"a pod that keeps crashing":     {docs: installing(crashing("web")), limit: time.Hour, ended: long, failure: "keeps crashing"},
		"a time limit that comes first": {docs: installing(crashing("web")), limit: time.Minute, ended: time.Minute, failure: "keeps crashing"},
		"a webhook that blocks the operator's pod": {
			docs:  []doc{instance(), deployment(operator).condition("ReplicaFailure", "True", "FailedCreate", webhookError)},
			limit: time.Hour, ended: aWhile, failure: "mpod.example.com",
		},
		"no verdict on old news": {
			docs: installing(pod("web", "ErrImagePull", "not found")), down: 5 * time.Second, up: time.Minute,
			limit: time.Hour, ended: time.Minute, failure: "cannot pull",
		},
		"an outage until the time limit": {
			docs: installing(crashing("web")), down: 5 * time.Second, up: time.Hour, limit: time.Minute, ended: time.Minute, failure: "cannot read",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(start))
				server := stillCluster{test.docs, start.Add(test.down), start.Add(test.up)}
				for _, k := range verdictKinds {
					server.docs = append(server.docs, crd(k.crd()))
				}
				ctx, cancel := context.WithTimeout(t.Context(), test.limit)
				defer cancel()
				snapshot, err := Wait(plan.AllowWrites(ctx), &rest.Config{Host: "http://127.0.0.1", Transport: server}, Options{Revision: head})

				if took := time.Since(start); took < test.ended || took > test.ended+longestPause+time.Second {
					t.Errorf("ended after %v, want %v", took, test.ended)
				}
				if test.failure == "" && (err != nil || !snapshot.Ready) {
					t.Errorf("got %v and %+v, want a ready cluster", err, snapshot)
				}
				if test.failure != "" && (report.CodeOf(err) != report.NotReady || !strings.Contains(err.Error(), test.failure)) {
					t.Errorf("got %v with status %d, want %q", err, report.CodeOf(err), test.failure)
				}
			})
		})
	}
}
