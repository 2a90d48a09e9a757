# The pods for a group of claims: a watchdog, if anything may be paused, and the worker.
# They take their image, scripts and store from the run's own pod.

def host_path($name; $path; $type): {$name, hostPath: {$path, $type}};
def mount($name): {$name, mountPath: "/\($name)"};

# The default AppArmor and SELinux profiles keep a container from the processes and files of others.
def may(capabilities): {
	capabilities: {drop: ["ALL"], add: [capabilities]}, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true,
	seccompProfile: {type: "RuntimeDefault"}, appArmorProfile: {type: "Unconfined"}, seLinuxOptions: {type: "spc_t"}
};

. as $group
| $self[0] as $run
| $run.spec.containers[0] as $container

| def pod($pod; $shared; $volumes; $settings): {
	apiVersion: "v1", kind: "Pod",
	metadata: {
		name: $pod, labels: {"pilotlight.sh/backup-worker": "true"},
		ownerReferences: [{apiVersion: "v1", kind: "Pod", name: $run.metadata.name, uid: $run.metadata.uid}]
	},
	spec: {
		nodeName: $group.node, hostPID: true,
		# The first that matches counts: any taint will do, but a node that dies must not keep the run waiting.
		tolerations: [
			("not-ready", "unreachable" | {key: "node.kubernetes.io/\(.)", operator: "Exists", effect: "NoExecute", tolerationSeconds: 300}),
			{operator: "Exists"}
		],
		restartPolicy: "Never", activeDeadlineSeconds: $seconds,
		automountServiceAccountToken: false, enableServiceLinks: false,
		imagePullSecrets: $run.spec.imagePullSecrets, dnsConfig: $run.spec.dnsConfig, hostAliases: $run.spec.hostAliases,
		volumes: ([$run.spec.volumes[] | select(.name | IN($shared[]))] + [host_path("pauses"; "/run/pilotlight-backup"; "DirectoryOrCreate")] + $volumes),
		containers: [$settings + {name: "backup", image: $container.image}
			| .volumeMounts += [$container.volumeMounts[] | select(.name | IN($shared[]))] + [mount("pauses")]]
	}
};

(select(.pods != []) | pod("\($name)-watchdog"; ["scripts"]; []; {
	command: ["sh", "/scripts/watchdog.sh", $name],
	securityContext: may("KILL")
})),

pod($name; ["scripts", "store", "tmp", "repository"];
	[
		host_path("cache"; "/var/lib/pilotlight-backup/cache"; "DirectoryOrCreate"),
		host_path("scratch"; first(.claims[].scratch | values) // "/var/lib/pilotlight-backup/scratch"; "DirectoryOrCreate"),
		(.claims | to_entries[] | host_path("volume-\(.key)"; .value.folder; "Directory"))
	];
	{
		command: (["sh", "/scripts/worker.sh"] + [.claims[].tags]),
		env: ($container.env + ({TAGS: $tags, PODS: (.pods | join(" ")), UNPAUSED: .unpaused, RESTIC_PROGRESS_FPS: "0.2"}
			| to_entries | map({name: .key, value}))),
		volumeMounts: [mount("cache"), mount("scratch"),
			(.claims | to_entries[] | {name: "volume-\(.key)", mountPath: "/volumes/\(.value.key)", readOnly: true})],
		securityContext: may("KILL", "DAC_OVERRIDE", "CHOWN", "FOWNER", "FSETID", "MKNOD")
	})
