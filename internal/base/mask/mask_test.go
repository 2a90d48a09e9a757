package mask

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestText(t *testing.T) {
	for _, test := range []struct{ value, message, want string }{
		{"*Zebra7Quartz9", "yaml: unknown anchor 'Zebra7Quartz9' referenced", "yaml: unknown anchor '***' referenced"},
		{"*zebra", "yaml: unknown anchor 'zebra' referenced", "yaml: unknown anchor '***' referenced"},
		{"73914628", "got &value.valueUnstructured{Value:73914628}", "got &value.valueUnstructured{Value:***}"},
		{"73914628", "got 7.3914628e+07 at line 12", "got *** at line 12"},
		{"0x1F2A9", "got 127657", "got ***"},
		{"01234567", "got 342391", "got ***"},
		{"7391462812345678901234567", "got 7.391462812345679e+24", "got ***"},
		{"Zebra7Quartz9", "cannot unmarshal `Zebra7Q...`", "cannot unmarshal `***...`"},
		{"Zebra7Quartz9", "image zebra7quartz9 not found", "image *** not found"},
		{"Zebra7Quartz9", `"dbZebra7Quartz9x" is invalid`, `"db***x" is invalid`},
		{"Zebra7Quartz9", "data: WmVicmE3UXVhcnR6OQ==", "data: ***"},
		{"say \"it\"\tnow", `value "say \"it\"\tnow"`, `value "***"`},
		{"one\ntwo\n", "value onetwo", "value ***"},
		{"correct horse: battery", `unknown field "correct horse"`, `unknown field "*** ***"`},
		{"admin", "admin is no administrator", "*** is no administrator"},

		{"my-secret-password", "put Secret a/b in git with `pilotlight secrets set`", "put Secret a/b in git with `pilotlight secrets set`"},
		{"true", "wait: true", "wait: true"},
		{"1", "1 of 1 pods ready", "1 of 1 pods ready"},
	} {
		if got := Of(test.value).Text(test.message); got != test.want {
			t.Errorf("%q in %q:\n got %q\nwant %q", test.value, test.message, got, test.want)
		}
	}
}

func TestQuotations(t *testing.T) {
	for message, want := range map[string]string{
		"yaml: unknown anchor 'x1' referenced":                                       "yaml: unknown anchor '***' referenced",
		".data.pin: expected string, got &value.valueUnstructured{Value:42}\nmore":   ".data.pin: expected string, got ***\nmore",
		`spec.host: Invalid value: "a \" b": must be a name, port: Invalid value: 7`: "spec.host: Invalid value: ***: must be a name, port: Invalid value: ***",
		"cannot unmarshal !!str `abc` into int":                                      "cannot unmarshal !!str `***` into int",
		`Invalid value: "rehearsal-placeholder": must be a name`:                     `Invalid value: "rehearsal-placeholder": must be a name`,
		`secret "db" not found`:                                                      `secret "db" not found`,
	} {
		if got := Quotations(message); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLeaves(t *testing.T) {
	got := Leaves("db: {password: hunter22, pin: 73914628, hosts: [a.example.com], none: }")
	if slices.Sort(got); !slices.Equal(got, []string{"73914628", "a.example.com", "hunter22"}) {
		t.Errorf("got %q", got)
	}
	if got := Leaves("hunter22"); !slices.Equal(got, []string{"hunter22"}) {
		t.Errorf("got %q", got)
	}
}

// The parser that Flux uses reads passwords as Flux substitutes them, unquoted.
func TestWhatTheParserSays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	signs := strings.Split(`* & ! !!int { } [ ] : , ' " # % @ | > ? - <<:`, " ")
	sign := func() string { return signs[random.IntN(len(signs))] + strings.Repeat(" ", random.IntN(2)) }
	leaks := 0
	for range 2000 {
		parts := []string{fmt.Sprintf("Zq%dx", random.IntN(1e6)), fmt.Sprintf("Wk%dv", random.IntN(1e6))}
		value := sign() + parts[0] + sign() + parts[1] + sign()
		data, err := yaml.YAMLToJSON([]byte("password: " + value))
		message := fmt.Sprint(err, string(data))
		for _, part := range parts {
			if strings.Contains(message, part) {
				leaks++
			}
			if masked := Of(value).Text(message); strings.Contains(masked, part) {
				t.Fatalf("%q shows in %q", value, masked)
			}
		}
	}
	if leaks == 0 {
		t.Error("the parser quoted nothing, so nothing was tested")
	}
}
