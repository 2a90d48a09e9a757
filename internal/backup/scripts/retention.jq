# Which snapshots to forget. The caller includes snapshot.jq: jq 1.8.2 crashes on a module that includes another.

def days: . * 86400;

# Of snapshots that are newest first, the last of each of the latest $count periods that have any.
def last_of_each(period; $count): [group_by(.seconds | period)[][0]] | sort_by(.seconds)[-$count:][];

# What stays of the snapshots of one claim, or of the Secrets.
def kept($run; $now):
	sort_by(.seconds, .time) | reverse
	| map(select(.good and (.["before-restore"] | not))) as $good
	| ($good
		| last_of_each(. / (1 | days) | floor; 7),
			# 1 January 1970 was a Thursday, and a week starts on Monday.
			last_of_each((. + (3 | days)) / (7 | days) | floor; 4),
			last_of_each(todate[:7]; 6),
			(.[] | select(.run == $run or .seconds > $now - (1 | days)))),
	(map(select(.["before-restore"])) | .[:1][], (.[] | select(.seconds > $now - (30 | days)))),
	# A claim that got no good snapshot keeps its latest live one, which is better than nothing.
	(map(select(.["before-restore"] | not))[:1][] | select(.good | not));

# The IDs to forget among all the snapshots. Each claim and volume is counted by
# itself, so that a new, empty one never ages out the data of the one before it.
def forgettable($cluster; $run; $now):
	map(select(.cluster == $cluster and (.kind | IN("volume", "secrets"))))
	| [group_by([.kind, .["claim-uid"], .["volume-uid"], .emptied])[] | kept($run; $now)] as $kept
	| [$kept[] | select(.good) | .run] as $runs
	| map(select(.kind != "secrets" or (.run | IN($runs[]) | not)) | .id) - [$kept[] | .id, .base];
