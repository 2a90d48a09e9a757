package git

import (
	"bytes"
	"crypto/cipher"
	"io"
	"math"
)

// spool reads an answer to its end, so that a failure comes from the transport
// and not from the middle of a pack. The rest of a long one waits in a temporary
// file like that of a spillingStorage.
func spool(answer io.Reader) (io.Reader, error) {
	start, err := io.ReadAll(io.LimitReader(answer, maxBinaryInMemory))
	if err != nil || len(start) < maxBinaryInMemory {
		return bytes.NewReader(start), err
	}
	var storage spillingStorage
	if storage.open() != nil {
		rest, err := io.ReadAll(answer)
		return io.MultiReader(bytes.NewReader(start), bytes.NewReader(rest)), err
	}
	rest := spilledBlob{file: storage.file, key: storage.key}
	_, err = io.Copy(rest.file, cipher.StreamReader{S: rest.keystream(), R: answer})
	return io.MultiReader(bytes.NewReader(start), cipher.StreamReader{S: rest.keystream(), R: io.NewSectionReader(rest.file, 0, math.MaxInt64)}), err
}

// lastBytes keeps the end of what is written to it, as much as a flush packet takes.
type lastBytes []byte

func (l *lastBytes) Write(p []byte) (int, error) {
	const kept = 4
	*l = append(*l, p[max(0, len(p)-kept):]...)
	*l = (*l)[max(0, len(*l)-kept):]
	return len(p), nil
}
