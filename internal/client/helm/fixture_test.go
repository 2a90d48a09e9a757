package helm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// archiveOf packs the chart "demo".
func archiveOf(t *testing.T, version string, files map[string]string) []byte {
	t.Helper()
	folder := fstest.MapFS{"demo/Chart.yaml": {Data: []byte("apiVersion: v2\nname: demo\nappVersion: v7\nversion: " + version)}}
	for name, text := range files {
		folder["demo/"+name] = &fstest.MapFile{Data: []byte(text), Mode: fs.ModePerm}
	}
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	packed := tar.NewWriter(zipped)
	if err := errors.Join(packed.AddFS(folder), packed.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

// wantProblem checks the exit status and the words of all that the user sees.
func wantProblem(t *testing.T, err error, code report.Code, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", words)
	}
	problem := report.Split(err)[0]
	text := strings.Join(append([]string{problem.Error(), problem.Hint}, problem.Details...), "\n")
	if problem.Code != code || problem.Hint == "" || strings.Contains(text, "hunter2") {
		t.Errorf("want exit status %d, a hint and no secret; got %d:\n%s", code, problem.Code, text)
	}
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}
