package alerts

import (
	"io"
	"strings"
	"testing"
)

func TestEachServiceGetsItsOwnRequest(t *testing.T) {
	const address = "https://hooks.example.com/x"
	for service, want := range map[string]string{
		"ntfy":     address + " pilotlight: failures of the cluster home",
		"discord":  address + ` {"content":"pilotlight:`,
		"slack":    address + ` {"text":"pilotlight:`,
		"telegram": `https://api.telegram.org/bot1:a/sendMessage {"chat_id":"-100","message_thread_id":"7","text":"pilotlight:`,
		"webhook":  address + ` {"involvedObject":{"kind":"Alert","name":"alerts"},"message":"pilotlight:`,
	} {
		request, err := trial(t.Context(), map[string]string{"to": service, "address": address, "bot-token": "1:a", "chat": "-100:7"}, "home")
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(request.Body)
		if got := request.URL.String() + " " + string(body); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s", service, got)
		}
	}
}
