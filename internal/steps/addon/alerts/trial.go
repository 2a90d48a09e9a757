package alerts

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
)

// client follows no redirect, since the address is a secret.
var client = &http.Client{
	Timeout:       10 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// planTrial sends a message before the commit, so that a wrong address is found now and not on the night of a failure.
func (a *alerts) planTrial(e *addon.Edit) plan.Plan {
	service := e.Values["to"]
	return change.One("Send a test message to "+service, report.Create, report.Ref{Kind: "TestMessage", Name: service}, func(ctx plan.WriteContext) error {
		request, err := trial(ctx, e.Values, e.ClusterName())
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if a.tried = true; err != nil {
			// The error would quote the address.
			e.Warn("this machine cannot reach "+request.URL.Host+", so the address is untried", "that is fine if only the cluster can reach it; if not, check the address")
			return ctx.Err()
		}
		defer func() { _ = response.Body.Close() }()
		if response.StatusCode/100 != 2 {
			return report.Errorf(report.Refused, "%s did not take a test message (%s)", request.URL.Host, response.Status).
				WithHint("check the address, or for Telegram the token and the chat; nothing was committed")
		}
		return nil
	})
}

// trial makes the request that a service takes for a plain message.
func trial(ctx context.Context, values map[string]string, cluster string) (*http.Request, error) {
	text := "pilotlight: failures of the cluster " + cluster + " will be reported here."
	address, fields := values["address"], map[string]any{}
	switch values["to"] {
	case "ntfy":
		return http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewBufferString(text))
	case "discord":
		fields["content"] = text
	case "slack":
		fields["text"] = text
	case "telegram":
		address, fields["text"] = "https://api.telegram.org/bot"+values["bot-token"]+"/sendMessage", text
		var thread string
		if fields["chat_id"], thread, _ = strings.Cut(values["chat"], ":"); thread != "" {
			fields["message_thread_id"] = thread
		}
	default: // A webhook gets the shape of Flux's events.
		fields = map[string]any{
			"involvedObject": map[string]string{"kind": "Alert", "name": name}, "metadata": map[string]string{"cluster": cluster},
			"severity": "info", "reason": "Test", "message": text, "timestamp": time.Now().UTC().Format(time.RFC3339), "reportingController": "pilotlight",
		}
	}
	body, _ := json.Marshal(fields) // Text always encodes.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err == nil {
		request.Header.Set("Content-Type", "application/json")
	}
	return request, err
}
