package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/lab/loopback"
	"github.com/pilotlight-sh/pilotlight/internal/lab/netbirdapi"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// upScene is a scene in which a bare `pilotlight up` works, up to its last write.
type upScene struct {
	scene
	netBird *netbirdapi.Server
}

func startUpScene(t *testing.T, world pipelinetest.World) upScene {
	t.Helper()
	s := upScene{scene: startScene(t, world)}
	var err error
	if s.netBird, err = netbirdapi.Serve(loopback.NewHost(), s.PublicAuthority(), log.New(io.Discard, "", 0)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.netBird.Stop)
	t.Setenv("PILOTLIGHT_WAIT", "none")
	t.Setenv("PILOTLIGHT_OPERATOR_CHART", s.OperatorChart)
	t.Setenv("PILOTLIGHT_NETBIRD_MANAGEMENT_URL", s.netBird.URL())
	if !world.Keys.Empty() {
		writeFile(t, s.KeyFile, string(world.Keys.Marshal()))
	}
	return s
}

func (s upScene) pilotlight(args ...string) *pipelinetest.Outcome {
	s.t.Helper()
	return s.pilotlightUntil(s.t.Context(), args...)
}

// pilotlightUntil gives an Outcome that has Changes only with -o json.
func (s upScene) pilotlightUntil(ctx context.Context, args ...string) *pipelinetest.Outcome {
	s.t.Helper()
	return s.Observe(func(events report.Sink) ([]report.Change, error) {
		stdout, stderr, code := output(ctx, args)
		events.Say(report.Info, "%s%s", stdout, stderr)
		var result bootstrap.Result
		_ = json.Unmarshal([]byte(stdout), &result) // It may be text.
		if code == 0 {
			return result.Changes, nil
		}
		text, hint, _ := strings.Cut(stderr, "hint: ")
		return result.Changes, report.Errorf(report.Code(code), "%s", text).WithHint("%s", hint)
	})
}

func output(ctx context.Context, args []string) (stdout, stderr string, code int) {
	var out, errs bytes.Buffer
	code = run(ctx, args, strings.NewReader(""), &out, &errs)
	return out.String(), errs.String(), code
}
