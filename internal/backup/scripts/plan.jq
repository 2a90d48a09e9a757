# Decides which claims are backed up, and in which groups. It reads the lists of
# namespaces, nodes, claims, volumes, pods and VolSync's sources.

def key: "\(.metadata.namespace)/\(.metadata.name)";
def wish: .metadata.annotations["pilotlight.sh/backup"] // "" | ascii_downcase;
def by(f): map({key: f, value: .}) | from_entries;

# LeftAlone, in claims.go, is the same rule.
def left_alone($namespace; $volume; $volsync):
	if .metadata.namespace == $own then "own"
	elif ([wish, ($namespace | wish)] | map(select(. != ""))[0]) == "false" then "opted-out"
	elif .spec.volumeMode == "Block" then "block"
	elif .metadata.labels["cnpg.io/cluster"] then "cloudnative-pg"
	elif $volsync or .metadata.labels["app.kubernetes.io/created-by"] == "volsync" then "volsync"
	elif any(.metadata.ownerReferences[]?; .kind == "Pod") then "ephemeral"
	elif .metadata.annotations["pilotlight.sh/restoring"] then "restoring"
	elif ($volume.spec.nfs or ($volume.spec.csi.driver // "" | test("nfs|smb")))
		and $volume.metadata.annotations["pv.kubernetes.io/provisioned-by"] == null then "outlives"
	elif $volume.spec.hostPath.type | IN("File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice") then "not-a-folder"
	else null end;

# Pausing one of these could stall the volume that is being copied, or the node.
def is_storage_or_network:
	(.metadata.namespace | test("^(kube-system|(longhorn|rook-ceph|openebs|piraeus|democratic-csi|metallb|cilium|calico|tigera|kube-flannel|kube-vip)(-.*)?)$"))
	or (.spec.priorityClassName | IN("system-node-critical", "system-cluster-critical"))
	or any(.spec.containers[]; any(.volumeMounts[]?; .mountPropagation == "Bidirectional")
		or (.image | test("nfs-(server|provisioner|ganesha)|longhorn|/ceph|seaweedfs|juicefs|gluster")));

def mounts($claim): [.spec.volumes[]? | select(.persistentVolumeClaim.claimName == $claim)];

def writes($claim):
	[mounts($claim)[] | select(.persistentVolumeClaim.readOnly | not) | .name] as $names
	| any(.spec | (.containers + .initContainers)[].volumeMounts[]?; (.name | IN($names[])) and (.readOnly | not));

def admits($node):
	.spec.nodeAffinity.required.nodeSelectorTerms
	| . == null or any(.[];
		all(.matchExpressions[]?; .operator != "In" or (.values as $values | $node.metadata.labels[.key] | IN($values[])))
		and all(.matchFields[]?; .values as $values | $node.metadata.name | IN($values[])));

# Where a volume's files are: in a folder of a node, or wherever the kubelet has mounted them for a pod.
def place($users; $nodes):
	. as $volume
	| (.spec.local.path // .spec.hostPath.path) as $folder
	| if $folder then
		[$nodes[] | select(. as $node | $volume | admits($node)) | .metadata.name] as $possible
		| {$folder, node: ($users[0].spec.nodeName // ($possible | select(length == 1)[0]) // null)}
		# The copy is made on the volume's own disk, which is seldom the slower one.
		| if $volume.metadata.annotations["pv.kubernetes.io/provisioned-by"] then .scratch = ($folder | sub("[^/]+/*$"; ".pilotlight-backup")) else . end
		| if .node == null and $possible == [] then .lost = true else . end
	else
		(first($users[] | select(.status.phase == "Running")) // null) as $pod
		| (first(.spec | keys[] | select(IN("csi", "nfs", "iscsi", "fc"))) // null) as $plugin
		| if $pod and $plugin then {
			node: $pod.spec.nodeName,
			folder: "/var/lib/kubelet/pods/\($pod.metadata.uid)/volumes/kubernetes.io~\($plugin)/\(.metadata.name)\(if $plugin == "csi" then "/mount" else "" end)"
		} else {} end
	end;

def bytes:
	capture("^(?<number>[0-9.]+)(?<unit>[kKMGTP]?)") as {$number, $unit}
	| ($number | tonumber) * ({k: 1e3, K: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15}[$unit] // 1);

# Claims that one pod writes to are of one instant, and so are in one group.
def groups:
	reduce .[] as $claim ([];
		map(select(.node == $claim.node and any(.claims[].writers[]; IN($claim.writers[])))) as $joined
		| . - $joined + [{node: $claim.node, claims: ([$joined[].claims[]] + [$claim])}])
	| map(.node as $node | ([.claims[].writers[]] | unique) as $writers
		| .unpaused = (
			first($writers[] | select(.vital) | "the pod \(.key) provides storage or networking, and is never paused")
			// first($writers[] | select(.node != $node) | "pods on several nodes write to it, and cannot be paused at once")
			// if $writers == [] then "no pod has it mounted for writing, so there is none to pause" else "" end)
		| .pods = if .unpaused == "" then [$writers[].uid] else [] end
		| del(.claims[].writers))
	# A first upload of terabytes must not keep the small databases waiting.
	| sort_by([.claims[].size] | add);

map(.items) as [$namespaces, $nodes, $claims, $volumes, $pods, $sources]
| ($namespaces | by(.metadata.name)) as $namespaces
| ($volumes | by(.metadata.name)) as $volumes
| [$nodes[] | select(any(.status.conditions[]?; .type == "Ready" and .status == "True")) | .metadata.name] as $ready
| [$pods[] | select(.spec.nodeName and (.status.phase | IN("Running", "Pending")))] as $pods
| $claims | map(
	.metadata as {$namespace, $name, $uid}
	| $volumes[.spec.volumeName // ""] as $volume
	| ([wish, ($namespaces[$namespace] | wish)] | map(select(. != ""))[0] == "live") as $live
	| [$pods[] | select(.metadata.namespace == $namespace and mounts($name) != [])] as $users
	| (left_alone($namespaces[$namespace]; $volume; any($sources[]; .metadata.namespace == $namespace and .spec.sourcePVC == $name))
		// if .status.phase != "Bound" or $volume == null then "unbound" else null end) as $reason
	| {key: key, $namespace, claim: $name, $uid} + if $reason then {state: "skipped", $reason} else
		($volume | place($users; $nodes)) as $place
		| if $place.lost then {state: "failed", reason: "node-down", detail: "its node is no longer in the cluster"}
		elif $place.node == null then {state: "skipped", reason: "unmounted"}
		elif $place.node | IN($ready[]) | not then {state: "failed", reason: "node-down", detail: "the node \($place.node) is not ready"}
		else $place + {
			size: (.spec.resources.requests.storage // "0" | bytes),
			writers: [$users[] | select(($live | not) and writes($name)) | {key: key, uid: .metadata.uid, node: .spec.nodeName, vital: is_storage_or_network}],
			tags: (["claim=\(key)", "kind=volume", "claim-uid=\($uid)", "volume-uid=\($volume.metadata.uid)",
				(.metadata.annotations["pilotlight.sh/restored-from"] | values | select(test("\\A[0-9a-f]+\\z")) | "restored-from=\(.)"),
				(.metadata.annotations["pilotlight.sh/emptied"] | values | select(test("\\A[0-9]+\\z")) | "emptied=\(.)"),
				(select($live) | "live")] | join(","))
		} end
	end)
| {claims: map({key, namespace, claim, uid, state, reason, detail}), groups: (map(select(.state == null)) | groups)}
