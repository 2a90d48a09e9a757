# One of restic's snapshots, as its ID, its time and its tags.
def snapshot:
	(.tags // [] | map(split("=") | {key: .[0], value: (.[1] // true)}) | from_entries)
	+ {id, time, seconds: (.time[:19] + "Z" | fromdateiso8601)};

# All of them. One whose base has been forgotten is no longer good.
def snapshots: map(snapshot) | map(.id) as $ids | map(if .base and (.base | IN($ids[]) | not) then del(.good) else . end);
