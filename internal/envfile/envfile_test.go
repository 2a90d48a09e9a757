package envfile

import (
	"fmt"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"a=1\nb.c=x=y # z \n":                  `map["a":"1" "b.c":"x=y # z "] [] <nil>`,
		"# Title\r\n \r\n  export a=1\r\nb=\r": `map["a":"1" "b":""] [] <nil>`,
		"a=\"${B}\"\nb='c'":                    `map["a":"\"${B}\"" "b":"'c'"] [a b] <nil>`,
		"a=1\nhunter2\n":                       `map[] [] line 2 is neither KEY=value nor a # comment`,
		"a = hunter2\n":                        `map[] [] line 1 is neither KEY=value nor a # comment`,
		"a=1\n\na=2\n":                         `map[] [] line 3 sets a key for the second time`,
	} {
		values, quoted, err := Parse(text)
		if got := fmt.Sprintf("%q %v %v", values, quoted, err); got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}
