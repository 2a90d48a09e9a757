package envfile

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestRead(t *testing.T) {
	for text, want := range map[string]string{
		"a=1\nb.c=x=y \n": `map["a":"1" "b.c":"x=y"]`,
		"\ufeff# Title\r\n \r\n  export a=1\r\nb=\r": `map["a":"1" "b":""]`,
		`A="two words"`:                      `map["A":"two words"]`,
		"A=admin  # note\nB= # note":         `map["A":"admin" "B":""]`,
		"A=a#b\nB=#c\nC=two words\nD = d":    `map["A":"a#b" "B":"#c" "C":"two words" "D":"d"]`,
		`A="a # b" # "note"` + "\nB=' c ' #": `map["A":"a # b" "B":" c "]`,
		"A=\"${B}\"\nB='$C'\nC=pa$$word`id`": "map[\"A\":\"${B}\" \"B\":\"$C\" \"C\":\"pa$$word`id`\"]",
		`A="a\nb\t\"c\"\\n\$d\e"`:            `map["A":"a\nb\t\"c\"\\n$d\\e"]`,
		`A='a\nb "c"'` + "\n" + `B=a\nb`:     `map["A":"a\\nb \"c\"" "B":"a\\nb"]`,
		`A='C:\'` + "\n" + `B='it\'s'`:       `map["A":"C:\\" "B":"it's"]`,
		`A=it's "so"`:                        `map["A":"it's \"so\""]`,
		"A=\"1\r\n# 2\r\nB=3\"\r\nC='4\n\n'": `map["A":"1\n# 2\nB=3" "C":"4\n\n"]`,
		"A=YQ==\nB=\"\"\nC=\"=\"":            `map["A":"YQ==" "B":"" "C":"="]`,
		"USER=postgres\nPWD=\napiKey=":       `map["PWD":"" "USER":"postgres" "apiKey":""]`,

		"a=1\nhunter2\n":                  "line 2 is neither KEY=value nor a # comment",
		"a='1\n2'\nhunter 2=3\n":          "line 3 is neither KEY=value nor a # comment",
		"a=1\n\na=2\n":                    "line 3 sets a key for the second time",
		"a=\"hunter2\nb=1\n":              "line 1 has a quote that is not closed, or text after the closing one",
		"a=\"hunter2\nb=\"1\"\n":          "line 1 has a quote that is not closed, or text after the closing one",
		"a='hunter'2\n":                   "line 1 has a quote that is not closed, or text after the closing one",
		"a=c2VjcmV0\naHVudGVyMg==\n":      "line 2 looks like the end of a wrapped base64 value",
		"a=c2VjcmV0\n  aHVudGVyMjM=\nb=1": "line 2 looks like the end of a wrapped base64 value",
		"a=\naHVudGVyMjM=\n":              "line 2 looks like the end of a wrapped base64 value",
	} {
		values, err := Read(text)
		got := fmt.Sprintf("%q", values)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestNoPartOfWrappedBase64BecomesAName(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for size := 58; size < 2000; size++ {
		secret := make([]byte, size)
		_, _ = random.Read(secret)
		for _, width := range []int{64, 76} {
			var lines []string
			for rest := base64.StdEncoding.EncodeToString(secret); rest != ""; rest = rest[min(width, len(rest)):] {
				lines = append(lines, rest[:min(width, len(rest))])
			}
			wrapped := strings.Join(lines, "\n")
			if _, err := Read("KEY=" + lines[0] + "\n" + lines[len(lines)-1]); err == nil {
				t.Fatalf("the last line of %q is taken for a name", wrapped)
			}
			if values, err := Read(`KEY="` + wrapped + `"`); err != nil || string(values["KEY"]) != wrapped {
				t.Fatalf("%q in quotes gives %q, %v", wrapped, values, err)
			}
		}
	}
}
