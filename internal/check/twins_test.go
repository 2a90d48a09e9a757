package check_test

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/check/twins"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

func allTwins() []twins.Twin {
	return must(twins.All(twins.Setting{
		Path: home, Recipient: clusterKey().Recipients()[0], Charts: "oci://registry.example.com/charts", Downloads: "https://downloads.example.com",
	}))
}

// The lab runs the same twins through the real controllers.
func TestTwins(t *testing.T) {
	proven := map[string]bool{}
	for _, twin := range allTwins() {
		proven[twin.Rule] = true
		t.Run(twin.Name, func(t *testing.T) {
			repository := installed().with(twin.Files)
			if twin.Late {
				repository[instanceFile] += twins.Lockdown
			}
			findings := slices.DeleteFunc(check.Run(repository.render(true), check.Options{HaveKey: true}), func(f check.Finding) bool {
				return f.Rule == check.RuleNotChecked && strings.Contains(f.Message, "reboot-daemon")
			})
			if !twin.Broken {
				expect(t, findings)
				return
			}
			findings = slices.DeleteFunc(findings, func(f check.Finding) bool { return f.Rule == check.RuleSuspended })
			expect(t, findings, "error "+twin.Rule+": "+twin.Finding)
			for _, f := range findings {
				if want := path.Join(twin.Dir(), twin.File); f.File != want || f.Line == 0 || f.Fix == "" || f.BlocksRoot {
					t.Errorf("got %+v, want a fix and a line of %s", f, want)
				}
				if subject := strings.ToLower(f.Subject.Kind) + "/" + f.Subject.Namespace + "/" + f.Subject.Name; f.Rule != check.RuleDependencyCycle && twin.Flux != "" && subject != twin.Object {
					t.Errorf("the subject is %s, want %s", subject, twin.Object)
				}
			}
		})
	}
	for _, rule := range []string{
		check.RuleMissingPath, check.RuleBuildFailed, check.RuleDuplicateObject, check.RuleUnsetVariable, check.RuleMissingSource,
		check.RuleMissingDependency, check.RuleDependencyCycle, check.RuleMissingHealthTarget, check.RuleRemovedAPI,
		check.RuleMissingNamespace, check.RuleCRDOrder, check.RuleMissingCRD, check.RuleMissingSecret, check.RuleNoDecryption, check.RuleWrongKey,
		check.RuleMissingObject, check.RuleAccessDenied, check.RuleChartFailed,
	} {
		if !proven[rule] {
			t.Errorf("%s has no twins", rule)
		}
	}
}

func TestOneFaultHidesNoOther(t *testing.T) {
	repository, broken := installed(), 0
	all := slices.DeleteFunc(allTwins(), func(twin twins.Twin) bool { return twin.Late })
	for _, twin := range all {
		repository = repository.with(twin.Files)
	}
	findings := check.Run(repository.render(true), check.Options{HaveKey: true})
	for _, twin := range all {
		found := slices.ContainsFunc(findings, func(f check.Finding) bool { return strings.HasPrefix(f.File, twin.Dir()+"/") && f.Rule == twin.Rule })
		if found != twin.Broken {
			t.Errorf("%s: found %s: %t", twin.Name, twin.Rule, found)
		}
		if found {
			broken++
		}
	}
	if again := check.Run(repository.render(true), check.Options{HaveKey: true}); broken == 0 || !slices.Equal(findings, again) {
		t.Errorf("%d faults found, and a second run differs:\n%v\n%v", broken, findings, again)
	}
}

func TestOwnFilesGiveNoFinding(t *testing.T) {
	for _, c := range []struct{ server, account string }{
		{manifests.DefaultNetBirdManagementURL, ""},
		{"https://netbird.example.com", ""},
		{manifests.DefaultNetBirdManagementURL, "kustomize-controller"},
	} {
		place := manifests.Addon{Dir: home + "/addons/netbird", ServiceAccount: c.account}
		parts := must(netbird.New(netbird.Wanted{}).Recipe().Render(place, map[string]string{
			"chart": manifests.DefaultNetBirdChart, "version": manifests.DefaultNetBirdVersion, "management-url": c.server, "cluster-name": "home",
		}))
		repository := installed()
		for _, file := range must(place.Assemble("netbird", parts...)) {
			repository[file.Path] = string(file.Content)
		}
		repository[place.Dir+"/app/api-key.sops.yaml"] = encrypted("netbird", manifests.NetBirdSecret, clusterKey().Recipients()[0])
		for _, withKey := range []bool{false, true} {
			result := check.Examine(repository.render(withKey), check.Options{HaveKey: withKey, NetBirdURL: c.server})
			expect(t, result.Detailed)
			if result.Kustomizations != 2 || result.HelmReleases != 2 {
				t.Errorf("counted %d Kustomizations and %d HelmReleases, want 2 of each", result.Kustomizations, result.HelmReleases)
			}
		}
	}
}
