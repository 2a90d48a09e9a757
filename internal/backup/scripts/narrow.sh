# shellcheck shell=busybox
# A volume may have more files than can be listed in a pause. Then only its busy
# folders are, and a full listing afterwards proves that the rest stood still.
# In $notes/$claim:
#
#   busy   the lines of all that has changed so far
#   scope  the folders that hold any of that, parents first
#   full   the last full listing, while `listing` has only what is in scope

: "${notes:?}" "${claim=}"

scope_functions='
	function path_of(line) { return substr(line, index(line, " .") + 1) }
	function parent(path,  names, depth) {
		depth = split(path, names, "/")
		return depth == 1 ? path : substr(path, 1, length(path) - length(names[depth]) - 1)
	}'

# lines_in_scope LISTING 1, or 0 for the others.
lines_in_scope() {
	awk -v wanted="$2" "$scope_functions"'
		NR == FNR { scope[$0] = 1; next }
		(parent(path_of($0)) in scope) == wanted' "$notes/$claim/scope" "$1"
}

narrow() {
	local at=$notes/$claim
	awk -v changes="$at/busy" "$scope_functions"'
		BEGIN {
			busy["."] = 1
			while ((getline line <changes) > 0) for (path = path_of(line); !(path in busy); path = parent(path)) busy[path] = 1
		}
		$1 == "d" && path_of($0) in busy { print path_of($0) }' "$at/listing" >"$at/scope" &&
		mv "$at/listing" "$at/full" && lines_in_scope "$at/full" 1 | sort >"$at/listing"
}

# widen makes `listing` a full one again, in the order of the last, and notes
# in `strayed` what has changed out of scope.
widen() {
	local at=$notes/$claim
	list_files "/volumes/$claim" "$at/next" && lines_in_scope "$at/full" 0 >"$at/before" && lines_in_scope "$at/next" 0 >"$at/after" || return
	{
		cmp "$at/before" "$at/after" 2>&1
		# What was in a folder at the edge of the scope may have come and gone.
		awk "$scope_functions"'NR == FNR { scope[$0] = 1; next } $1 == "d" && !(path_of($0) in scope)' "$at/scope" "$at/new"
	} >"$at/strayed"
	awk "$scope_functions"'
		FILENAME == ARGV[1] { scope[$0] = 1; next }
		FILENAME == ARGV[2] { now[path_of($0)] = $0; next }
		{ path = path_of($0) }
		!(parent(path) in scope) { print; next }
		path in now { print now[path]; delete now[path] }
		END { for (path in now) print now[path] }' "$at/scope" "$at/listing" "$at/full" >"$at/next" &&
		mv "$at/next" "$at/listing" && rm "$at/scope" || return
	# For another attempt: these were copied without being flushed.
	cat "$at/new" >>"$at/listing.recent" && cat "$at/new" >>"$at/busy"
}

stayed_in_scope() { [ ! -s "$notes/$claim/strayed" ]; }
