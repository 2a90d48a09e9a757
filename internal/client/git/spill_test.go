package git

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
)

func TestPhotosLeaveMemoryAndComeBackWhole(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	photo := func() []byte {
		content := make([]byte, maxBinaryInMemory*3/4)
		_, _ = random.Read(content) // It never fails.
		return content
	}
	contents := [][]byte{photo(), photo(), bytes.Repeat([]byte("kind: Secret\n"), maxBinaryInMemory/8), photo()}

	for folder, spills := range map[string][]bool{"": {false, true, false, true}, "missing": {false, false, false, false}} {
		temporary := t.TempDir()
		t.Setenv("TMPDIR", filepath.Join(temporary, folder))
		storage := newSpillingStorage()
		for i, content := range contents {
			blob := &plumbing.MemoryObject{}
			blob.SetType(plumbing.BlobObject)
			_, _ = blob.Write(content) // It appends to memory.
			hash, err := storage.SetEncodedObject(blob)
			if err != nil {
				t.Fatal(err)
			}
			reader, err := storage.Objects[hash].Reader()
			if err != nil {
				t.Fatal(err)
			}
			read, err := io.ReadAll(reader)
			if _, spilled := storage.Objects[hash].(*spilledBlob); err != nil || spilled != spills[i] || !bytes.Equal(read, content) {
				t.Errorf("TMPDIR %q, file %d: spilled: %t; the same: %t; error: %v", folder, i, spilled, bytes.Equal(read, content), err)
			}
		}
		if names, _ := os.ReadDir(temporary); len(names) > 0 {
			t.Errorf("the temporary file has a name: %v", names)
		}
		if storage.file != nil {
			if onDisk, _ := io.ReadAll(storage.file); len(onDisk) == 0 || bytes.Contains(onDisk, contents[1][:64]) {
				t.Errorf("the temporary file has %d bytes, which must be ciphertext", len(onDisk))
			}
		}
	}
}

func TestALongAnswerComesBackWhole(t *testing.T) {
	for _, size := range []int{0, 5, maxBinaryInMemory, 2*maxBinaryInMemory + 1} {
		sent := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent) // It never fails.
		var end lastBytes
		answer, err := spool(io.TeeReader(bytes.NewReader(sent), &end))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(answer); err != nil || !bytes.Equal(got, sent) || !bytes.Equal(end, sent[max(0, size-4):]) {
			t.Errorf("%d bytes came back as %d, ending in %x: %v", size, len(got), []byte(end), err)
		}
	}
}
