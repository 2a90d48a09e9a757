package credential

import (
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// FluxTokenFlag is the flag that a run is for want of when only a found token
// could let Flux read.
const FluxTokenFlag = "flux-token-file"

// Name marks the writes of a plan as giving Flux the credential, and returns the plan.
func Name(changes plan.Plan, credential report.Credential) plan.Plan {
	for _, change := range changes {
		for i := range change.Writes {
			change.Writes[i].Credential = credential
		}
	}
	return changes
}

// Named returns the credential that the writes give Flux, or the zero one.
func Named(writes []report.Change) report.Credential {
	write, _ := sets.Find(writes, func(write report.Change) bool { return write.Credential.Kind != "" })
	return write.Credential
}

// Committed names the credential that a file of the repository holds.
func Committed(file string) report.Credential {
	return report.Credential{Kind: report.Committed, Description: "the credential that is committed in " + file}
}

// NewDeployKey names a key that pilotlight makes.
func NewDeployKey(goesWithToken bool) report.Credential {
	description := "a new deploy key, which can only read this repository"
	if goesWithToken {
		description += "; keep the token that adds it, since GitHub deletes the two together"
	}
	return report.Credential{Kind: report.DeployKey, Description: description}
}

// Refusal says why the offer has nothing for the source. foundIn names the
// variable in which pilotlight found a token for itself, if it did.
func (o Offer) Refusal(source Source, held State, foundIn string) error {
	problem := report.Errorf(report.Refused, "Flux needs a credential to read %s, and none is given for it", source.URL)
	switch held {
	case Working:
		problem = report.Errorf(report.Refused, "the options ask to replace the credential that Flux reads %s with, and give none that suits", source.URL)
	case Dead:
		problem = report.Errorf(report.Refused, "the credential that Flux reads %s with no longer works, and no other is given for it", source.URL)
	}
	switch {
	case source.AsApp:
		return problem.WithDetails("git tells Flux to read as a GitHub App").
			WithHint("pass --github-app-id, --github-app-installation-owner and --github-app-private-key-file")
	case source.URL.IsSSH() && held == Dead:
		return problem.WithHint("have a new key made with --deploy-key, or pass one with --private-key-file; GitHub deletes a deploy key together with the token that added it")
	case source.URL.IsSSH() && held == Working:
		return problem.WithHint("SSH takes no token: pass a key with --private-key-file, or leave out --flux-token-file and --replace-flux-credential")
	case o.Auth.App != nil && !source.URL.IsSSH():
		return problem.WithHint("Flux reads as a GitHub App only if its source in git has `provider: github`")
	case foundIn != "" && !source.URL.IsSSH():
		return report.ForWantOf(FluxTokenFlag, problem.WithDetails("the token in "+foundIn+" was only found, so it stays out of the cluster").
			WithHint(`give Flux a read-only token with --flux-token-file or, on a real cluster, a read-only key with --deploy-key; to give it this token, set PILOTLIGHT_GIT_TOKEN="$%s"`, foundIn))
	case held == Missing:
		if _, err := (git.Auth{}).SecretData(source.URL); err != nil {
			return err // It names the flags for this kind of address.
		}
	}
	return problem.WithHint("pass a token with --flux-token-file or --token-file")
}
