package kube

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func object(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

func TestIsReady(t *testing.T) {
	for status, want := range map[string]bool{
		`{}`: false,
		`{conditions: [{type: Ready, status: "True", observedGeneration: 2}]}`:  true,
		`{conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`:  false,
		`{conditions: [{type: Ready, status: "False", observedGeneration: 2}]}`: false,
		`{conditions: [{type: Ready, status: "True"}], observedGeneration: 1}`:  false,
		`{conditions: [{type: Ready, status: "True"}]}`:                         true,
	} {
		if got := IsReady(object(t, `{apiVersion: v1, kind: A, metadata: {generation: 2}, status: `+status+`}`)); got != want {
			t.Errorf("%s: got %t", status, got)
		}
	}
	if IsReady(nil) {
		t.Error("an absent object is ready")
	}
}

func TestErrorsQuoteNoSecretValue(t *testing.T) {
	ref := report.Ref{Kind: "Secret", Namespace: "apps", Name: "db"}
	for _, answer := range []error{
		apierrors.NewBadRequest(`cannot unmarshal "hunter2"`),
		apierrors.NewInternalError(errors.New(`admission webhook "policy" denied the request: hunter2 is weak`)),
		apierrors.NewInternalError(errors.New(schemaMismatch + ": got hunter2")),
	} {
		wantProblem(t, writeFailure("apply", ref, answer), report.Failed, "Secret apps/db")
	}
	_, err := normalized(object(t, `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: [hunter2]}}`))
	wantProblem(t, err, report.Refused, "Secret db", "stringData")
}
