# The Secrets that a rebuild would lack. It reads the lists of Secrets,
# GitRepositories and Kustomizations. SavesSecret, in secrets.go, is the same rule.

def is_credential:
	(.type | IN("kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token", "helm.sh/release.v1"))
	or (.metadata.name | test("\\.node-password\\.(k3s|rke2)$"))
	or any(.data // {} | to_entries[]; (.key | endswith(".agekey")) or (.value // "" | @base64d | contains("AGE-SECRET-KEY-")));

# Git may hold only an empty shell, which a pod or a controller fills.
def is_in_git:
	.metadata
	| (.labels["kustomize.toolkit.fluxcd.io/name"] or .labels["resourceset.fluxcd.controlplane.io/name"])
	and (.annotations["kustomize.toolkit.fluxcd.io/ssa"] // "" | ascii_downcase | IN("ifnotpresent", "merge") | not)
	and .annotations["secret-generator.v1.mittwald.de/autogenerate-generated-at"] == null;

# A certificate is made again too, but its issuer allows that only so often.
def is_made_again:
	.metadata
	| any(.ownerReferences[]?; .kind != "Certificate")
	or any(.labels + .annotations // {} | keys[]; IN(
		"cert-manager.io/next-private-key", "cert-manager.io/allow-direct-injection",
		"objectset.rio.cattle.io/hash", "listener.cattle.io/fingerprint", "reconcile.external-secrets.io/data-hash",
		"reflector.v1.k8s.emberstack.com/reflected-at", "replicator.v1.mittwald.de/replicated-at"));

map(.items) as [$secrets, $sources, $kustomizations]
| [$sources[], $kustomizations[] | [.metadata.namespace, .spec.secretRef.name // .spec.decryption.secretRef.name]] as $flux
| {apiVersion: "v1", kind: "List", items: [
	$secrets[]
	| select(.metadata.namespace != $own and (.metadata.annotations["pilotlight.sh/backup"] // "" | ascii_downcase) != "false")
	| select(([.metadata.namespace, .metadata.name] | IN($flux[])) or is_credential or is_in_git or is_made_again | not)
	| {apiVersion: "v1", kind: "Secret", type, immutable, data, metadata: (.metadata | {namespace, name, labels, annotations})}
	| del(.metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"])
	| del(.. | nulls)
]}
