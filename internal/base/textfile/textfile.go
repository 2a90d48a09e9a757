// Package textfile undoes what editors and shells on Windows do to a text file.
package textfile

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8 with no byte order mark.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // It replaces what is invalid.
	return text
}

// DecodeString is Decode that does not copy a text which needs no change.
func DecodeString(data string) string {
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), data) // Likewise.
	return text
}

// Clean is Decode that also ends each line with LF alone.
func Clean(data []byte) []byte { return bytes.ReplaceAll(Decode(data), []byte("\r\n"), []byte("\n")) }

// TrimMark is for a file whose real reader, such as git, does not decode UTF-16.
func TrimMark(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }
