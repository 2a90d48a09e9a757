package check_test

import (
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func TestFindingsHoldNoVariableOfASecret(t *testing.T) {
	plain := "apiVersion: v1\nkind: Secret\nmetadata: {name: vars, namespace: flux-system}\nstringData: {PIN: x7391}\n"
	repository := installed().with(files{
		home + "/vars.sops.yaml": string(must(secrets.EncryptSecret([]byte(plain), secrets.Rule{Recipients: clusterKey().Recipients()}))),
		home + "/apps.yaml":      syncOf("apps", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"),
		"apps/note.yaml":         objectOf("v1 ConfigMap ns-${PIN}/note"),
	})
	expect(t, check.Run(repository.render(true), check.Options{HaveKey: true}), "error missing-namespace: ns-***")
}
