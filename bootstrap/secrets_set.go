package bootstrap

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// SetSecretOptions are the options of SetSecret.
type SetSecretOptions struct {
	AmendOptions
	Namespace, Name string
	// Type is that of a new Secret, such as kubernetes.io/tls. It may be empty.
	Type string
	// Values reach the cluster byte for byte. The Secret's other keys stay.
	Values map[string][]byte
}

// SetSecret commits values of a Secret, encrypted, where Flux will apply them:
// in the file that defines it, or else in a new one.
func SetSecret(ctx context.Context, opts SetSecretOptions) (Result, error) {
	if err := opts.validate(); err != nil {
		return Result{Changes: []Change{}}, err
	}
	return amend(ctx, opts.upOptions(), func(ctx context.Context, u *up) (amendment, error) {
		secret := wantedSecret{Ref: secretRef(opts.Namespace, opts.Name), kind: opts.Type, values: map[string][]byte{}}
		for key, value := range opts.Values {
			secret.values[key] = append([]byte{}, value...) // nil would remove the key.
		}
		if err := u.setSecret(ctx, secret); err != nil {
			return amendment{}, err
		}
		inGit := secret.in(u.draft.Tree())
		for _, value := range secret.values {
			// Masking a value that is also a name would garble the report.
			if !strings.Contains(inGit.File+" "+secret.String(), strings.TrimSpace(string(value))) {
				u.conceal(string(value))
			}
		}
		made := amendment{awaited: []report.Ref{inGit.Owner.Ref}, secrets: []report.Ref{secret.Ref}, keys: sortedKeys(opts.Values)}
		return made, u.guardGitAccess(ctx, secret)
	})
}

// guardGitAccess refuses to commit a git credential that does not work. Flux
// would apply it, and could then not fetch the commit that mends it.
func (u *up) guardGitAccess(ctx context.Context, secret wantedSecret) error {
	if ref, named := u.gitSecret(); !named || ref != secret.Ref || !u.followsGit() {
		return nil
	}
	err := u.tryAsFlux(ctx, git.AuthFromSecret(bytesOf(secret.in(u.draft.Tree()).Unstructured)))
	// If the present one fails too, the host may only be out of this machine's reach.
	if err == nil || !turnedDown(err) && u.tryAsFlux(ctx, u.live.gitAuth) != nil {
		return nil
	}
	return report.Errorf(report.Refused, "Flux reads git with %s, which would no longer open %s", secret.Ref, u.sourceURL()).
		WithDetails(err.Error()).
		WithHint("check the value; `pilotlight up` takes a new token or key without committing it")
}

// validate quotes nothing, since a value may have been typed in the wrong place.
func (o SetSecretOptions) validate() error {
	var errs []error
	if len(validation.IsDNS1123Label(o.Namespace))+len(validation.IsDNS1123Subdomain(o.Name)) > 0 {
		errs = append(errs, usage("the Secret is not named as NAMESPACE/NAME", "use lowercase letters, digits and hyphens, as in vpn/auth"))
	}
	if len(o.Values) == 0 {
		errs = append(errs, usage("there is no value to set", "give a KEY, --from-file, or a --from-env-file with a line KEY=value"))
	}
	if slices.ContainsFunc(sortedKeys(o.Values), func(key string) bool { return len(validation.IsConfigMapKey(key)) > 0 }) {
		errs = append(errs, usage("a Secret's key has only letters, digits, '-', '_' and '.'",
			"give the key alone: its value comes from the prompt, standard input or a file"))
	}
	return errors.Join(append(errs, checkSecretType(o.Type))...)
}

// wantedSecret is what a Secret is to hold, among other keys.
type wantedSecret struct {
	report.Ref
	kind   string
	values map[string][]byte
	// labels, annotations and the former values are those of a Secret that was made by hand.
	labels, annotations map[string]string
	former              map[string][]byte
}

func (s wantedSecret) in(t *tree.Tree) *tree.Object {
	return t.Find("", kindSecret, s.Namespace, s.Name)
}

// arrives reports whether Flux would give the cluster exactly these values.
func (s wantedSecret) arrives(t *tree.Tree) bool {
	inGit := s.in(t)
	if inGit == nil || inGit.Sealed || !inGit.Encrypted {
		return false
	}
	applied := valuesOf(inGit.Unstructured)
	return !slices.ContainsFunc(sortedKeys(s.values), func(key string) bool {
		value, found := applied[key]
		return !found || value != string(s.values[key])
	})
}

func (u *up) setSecret(ctx context.Context, secret wantedSecret) error {
	if slices.Contains(u.draft.Tree().KeySecrets(), secret.Ref) {
		return report.Errorf(report.Refused, "%s holds the key that Flux decrypts with", secret.Ref).
			WithHint("change that key with `pilotlight secrets rotate`")
	}
	u.draft.Because("Set " + strings.Join(sortedKeys(secret.values), ", ") + " in the " + secret.String())
	inGit := secret.in(u.draft.Tree())
	if inGit == nil {
		return u.addSecret(ctx, secret)
	}
	if err := secret.guardValid(text(inGit.Unstructured, "type"), bytesOf(inGit.Unstructured)); err != nil {
		return err
	}
	file, _ := fs.ReadFile(u.draft.FS(), inGit.File) // The tree was rendered from it.
	if readable := secrets.ReadableValues(file); len(readable) > 0 {
		u.warn(inGit.File+" leaves "+strings.Join(readable, ", ")+" readable, so the commit encrypts every value", formerValuesHint)
	} else if secret.arrives(u.draft.Tree()) {
		return nil
	}
	if err := u.editSecret(inGit, secret); err != nil || secret.arrives(u.draft.Tree()) {
		return err
	}
	return report.Errorf(report.Refused, "a patch overrides the values of %s in %s", secret.Ref, inGit.File).
		WithHint("change the value where it is set, with the sops program")
}

const formerValuesHint = "git's history keeps its former values, so change those too"

func errGenerated(secret report.Ref, product *tree.Object) error {
	return report.Errorf(report.Refused, "%s is generated by %s", secret, product.File).
		WithHint("change the generator's input, with the sops program if it is encrypted")
}

func errImmutable(secret report.Ref) error {
	return report.Errorf(report.Refused, "%s is immutable", secret).WithHint("put the new value in a Secret of another name")
}

func (u *up) editSecret(inGit *tree.Object, secret wantedSecret) error {
	_, decrypts := u.draft.Tree().KeySecret(inGit.Owner)
	switch {
	case !decrypts:
		return report.Errorf(report.Refused, "%s defines %s, and %s does not decrypt it", inGit.File, secret.Ref, inGit.Owner).WithHint(decryptionHint)
	case inGit.Generator != nil:
		return report.Errorf(report.Refused, "%s generates %s", inGit.Generator.Ref(), secret.Ref).WithHint("change its inputs in %s", inGit.File)
	case draft.IsGenerated(inGit):
		return errGenerated(secret.Ref, inGit)
	case inGit.Object["immutable"] == true:
		return errImmutable(secret.Ref)
	case inGit.Encrypted:
		return u.draft.SetSecret(inGit, u.keys, secret.values)
	}
	return u.encryptInPlace(inGit, secret)
}

// encryptInPlace sets the values of a Secret that git has in the clear.
func (u *up) encryptInPlace(inGit *tree.Object, secret wantedSecret) error {
	rule, err := u.ruleFor(inGit.File)
	if err != nil {
		return err
	}
	if err := u.draft.Encrypt(inGit.File, rule); err != nil {
		return err
	}
	if err := u.draft.SetSecret(inGit, u.key.Merge(u.keys), secret.values); err != nil {
		return err
	}
	if u.anotherClusterDecrypts(inGit.File) {
		return report.Errorf(report.Refused, "%s is in the clear, and another cluster that reads it may lack this one's key", inGit.File).
			WithHint("encrypt it for both with the sops program, and run the command again")
	}
	u.warn(inGit.File+" was in the clear, and is encrypted from now on", formerValuesHint)
	return nil
}

const decryptionHint = "add decryption: {provider: sops, secretRef: {name: sops-age}} to the Kustomization's spec"
