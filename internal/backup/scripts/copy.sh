# shellcheck shell=busybox
# Keeps a local copy of what changes in a claim's volume, /volumes/$claim. The
# copy is $copies/$claim, and what is known about it is in the folder $notes/$claim:
#
#   listing  the volume, as the live snapshot and the copy together hold it
#   changed  is there once the volume has changed since the live snapshot began
#   whole    is there if the copy has all the files, and so needs no live snapshot
#
# A function that fails leaves a reason and its detail in $notes/problem.

: "${copies:?}" "${notes:?}" "${claim=}"

# Up to these sizes a busy volume is copied whole, which makes it one plain snapshot.
whole_bytes=2147483648
whole_entries=20000

problem() {
	echo "$1 $2" >"$notes/problem"
	return 1
}

# list_volume NAME
list_volume() {
	local listing=$notes/$claim/$1 scope=$notes/$claim/scope
	if [ -e "$scope" ]; then
		list_files "/volumes/$claim" "$listing" "$scope" && sort -o "$listing" "$listing"
	else
		list_files "/volumes/$claim" "$listing"
	fi || problem unreadable "$(head -n 1 "$listing.errors")"
}

# find_changes compares the listing `next` with the last, and writes what is
# `gone` or outdated, and what is `new`.
find_changes() {
	local at=$notes/$claim
	: >"$at/gone" && : >"$at/new" || return
	{ diff -a -U 0 "$at/listing" "$at/next" || [ $? = 1 ]; } |
		awk -v recent="$at/listing.recent" -v gone="$at/gone" -v new="$at/new" '
			BEGIN { while ((getline line <recent) > 0) doubtful[line] = 1 }
			/^-[dfo] / { delete doubtful[substr($0, 2)]; was(substr($0, 2)) }
			/^\+[dfo] / { is(substr($0, 2)) }
			END {
				for (line in doubtful) { was(line); is(line) }
				for (path in old) if (old[path] != "d" || !(path in folders)) print path >gone
			}
			function was(line) { old[path_of(line)] = substr(line, 1, 1) }
			function is(line) {
				print line >new
				if (substr(line, 1, 1) == "d") folders[path_of(line)] = 1
			}
			function path_of(line) { return substr(line, index(line, " .") + 1) }'
}

has_changes() { [ -s "$notes/$claim/gone" ] || [ -s "$notes/$claim/new" ]; }

# new_paths TYPES
new_paths() { awk -v types="$1" 'index(types, $1)' "$notes/$claim/new" | cut -d ' ' -f 8-; }

# A write to a mapped file changes its timestamps only if the page was clean.
# Once the changed files are flushed, each further write shows.
flush_changes() { (cd "/volumes/$claim" && new_paths f | with_paths sync 2>/dev/null) || true; }

copy_all_if_small() {
	local at=$notes/$claim bytes
	bytes=$(count_bytes "$at/next")
	if [ ! -e "$at/changed" ] && [ "$(wc -l <"$at/next")" -le $whole_entries ] &&
		[ "$bytes" -le $whole_bytes ] && [ "$bytes" -le $(($(spare_bytes "$copies") / 2)) ]; then
		cp "$at/next" "$at/new" && : >"$at/whole"
	fi
}

copy_changes() {
	local at=$notes/$claim copy=$copies/$claim bytes spare
	: >"$at/changed" && mkdir -p "$copy" && (cd "$copy" && with_paths rm -rf <"$at/gone") || return
	bytes=$(count_bytes "$at/new") spare=$(spare_bytes "$copies")
	[ "$bytes" -le "$spare" ] ||
		problem no-room "$(mebibytes "$bytes") changed, and the node can spare $(mebibytes "$spare")" || return
	(cd "$copy" && new_paths d | with_paths mkdir -p) || return
	(cd "/volumes/$claim" && new_paths fo | with_paths cp -a --parents -t "$copy") 2>"$at/errors" ||
		{ [ -s "$at/errors" ] && only_vanished "$at/errors"; } || problem unreadable "$(head -n 1 "$at/errors")"
}

accept_listing() { mv "$notes/$claim/next" "$notes/$claim/listing" && mv "$notes/$claim/next.recent" "$notes/$claim/listing.recent"; }

# finish_copy gives the copy's folders their owners, modes and times.
finish_copy() {
	local at=$notes/$claim
	list_files "$copies/$claim" "$at/copied" || return
	[ ! -e "$at/whole" ] || [ "$(wc -l <"$at/copied")" = "$(wc -l <"$at/listing")" ] ||
		problem unreadable 'the copy lacks files' || return
	awk '$1 != "d" { next }
		{ path = substr($0, index($0, " .") + 1) }
		NR == FNR { copied[path] = 1; next }
		path in copied { print $2; print $3; print "@" $5; print path }' "$at/copied" "$at/listing" | (
		# shellcheck disable=SC2016 # The inner shell expands them.
		cd "$copies/$claim" && with_paths -n 400 sh -ec '
			while [ $# -gt 0 ]; do chown "$1" "$4"; chmod "$2" "$4"; touch -d "$3" "$4"; shift 4; done' sh
	)
}
