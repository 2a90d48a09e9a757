# Whether all these locks are of pods of this cluster that no longer run. A lock
# names its pod as its host. Workers have the cluster in their names, and a run
# leaves a report as it starts.

def host: .spec.hostname // .metadata.name;

$pods[0].items as $pods
| [$pods[] | select(.status.phase | IN("Succeeded", "Failed") | not) | host] as $running
| ([$pods[] | host] + [$reports[0].items[].data.report | fromjson | .run]) as $known
| all(.[].hostname; (IN($known[]) or startswith("backup-\($cluster[:8])-")) and (IN($running[]) | not))
