package secrets_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"gopkg.in/ini.v1"

	"github.com/pilotlight-sh/pilotlight/secrets"
)

var formats = []secrets.Format{secrets.YAML, secrets.JSON, secrets.Dotenv, secrets.INI, secrets.Binary}

func seeds(quick uint64) uint64 {
	if os.Getenv("SOAK") == "1" {
		return 30 * quick
	}
	return quick
}

type generator struct {
	*rand.Rand
	// pieces make up each text.
	pieces []string
}

var (
	linePieces = []string{"x", "007", "1e3", "true", "no", "null", "a: b", "=", "é✓", "-", "{}", "$HOME", "2024-01-01"}
	allPieces  = append([]string{" ", "\t", "\n", "\n", "\r\n", "#", `"`, "'", `\`, "\x00", "\u2028"}, linePieces...)
)

func (g generator) text(pieces []string) string {
	var text strings.Builder
	for range g.IntN(5) {
		text.WriteString(pieces[g.IntN(len(pieces))])
	}
	return text.String()
}

func (g generator) fields(depth int) map[string]any {
	fields := map[string]any{}
	for range 1 + g.IntN(3) {
		choices := []any{g.text(g.pieces), g.text(g.pieces), g.IntN(100), 0.5, true, nil, []any{g.text(g.pieces), 1}}
		if depth > 0 {
			choices = append(choices, g.fields(depth-1), g.fields(depth-1))
		}
		fields[[]string{"data", "a", "b_unencrypted", "c d"}[g.IntN(4)]] = choices[g.IntN(len(choices))]
	}
	return fields
}

// file returns a plain file, and a rule for it that has no recipients yet.
func (g generator) file(format secrets.Format) ([]byte, secrets.Rule) {
	rule := []secrets.Rule{{}, {EncryptedRegex: "^data$"}, {UnencryptedRegex: "^a$", MACOnlyEncrypted: true}}[g.IntN(3)]
	switch format {
	case secrets.YAML, secrets.JSON:
		return must(json.Marshal(g.fields(2))), rule
	case secrets.Dotenv:
		return fmt.Appendf(nil, "# note\na=%s\ndata=%s\n", g.text(linePieces), g.text(linePieces)), rule
	case secrets.INI:
		return fmt.Appendf(nil, "[s]\na = %s\ndata = %s\n", g.text(linePieces), g.text(linePieces)), rule
	}
	data := make([]byte, g.IntN(200))
	for i := range data {
		data[i] = byte(g.Uint32())
	}
	return data, rule
}

// wantSameContent ignores layout, which sops does not keep.
func wantSameContent(t *testing.T, format secrets.Format, got, want []byte) {
	t.Helper()
	content := func(data []byte) (value any) {
		switch format {
		case secrets.YAML:
			must(0, yaml.Unmarshal(data, &value))
		case secrets.JSON:
			must(0, json.Unmarshal(data, &value))
		case secrets.INI:
			return must(ini.Load(data)).Section("s").KeysHash()
		default:
			return string(data)
		}
		return value
	}
	if !reflect.DeepEqual(content(got), content(want)) {
		t.Errorf("%s: got %q, want %q", format, got, want)
	}
}

func TestRandomFilesSurviveEncryptionAndRotation(t *testing.T) {
	for seed := range seeds(100) {
		g := generator{rand.New(rand.NewPCG(seed, 0)), allPieces}
		for _, format := range formats {
			plain, rule := g.file(format)
			rule.Recipients = home.Recipients()
			data, err := secrets.Encrypt(plain, format, rule)
			if err == nil {
				data, err = home.Reencrypt(data, format, backup.Recipients())
			}
			if err == nil {
				data, err = backup.Decrypt(data, format)
			}
			if err != nil {
				t.Fatalf("seed %d, %s %q: %v", seed, format, plain, err)
			}
			wantSameContent(t, format, data, plain)
		}
	}
}

func FuzzTextStaysExact(f *testing.F) {
	for _, seed := range []string{"", "007", "\n", "\ta\nb", " a\nb\n\n", "a \nb", "\u2028", "<<"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		plain := fmt.Appendf(nil, "a: [%[1]q]\nb_unencrypted: %[1]q\n", strings.ToValidUTF8(text, ""))
		data := must(secrets.Encrypt(plain, secrets.YAML, home.rule()))
		wantSameContent(t, secrets.YAML, must(home.Decrypt(data, secrets.YAML)), plain)
	})
}

func FuzzDecrypt(f *testing.F) {
	for i, format := range formats {
		f.Add([]byte(encrypt(format, home.rule())), uint(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, i uint) {
		format := formats[i%uint(len(formats))]
		_, isSopsFile := secrets.Inspect(data, format)
		_, err := home.Decrypt(data, format)
		if err == nil && !isSopsFile || err != nil && strings.Contains(err.Error(), password) {
			t.Errorf("Inspect says %t, Decrypt %v", isSopsFile, err)
		}
	})
}
