# shellcheck shell=busybox
# Lists the files of a volume, one a line:
#
#   TYPE OWNER MODE SIZE MTIME INODE CTIME ./PATH
#
# TYPE is d, f, or o for other. In PATH, backslashes and line breaks are escaped.

# This file is in a volume from a restore's first write until it is verified.
# shellcheck disable=SC2034
marker=.pilotlight-restore

# stat_files SCOPE reads what is directly in the folders that SCOPE lists, or all if it is empty.
stat_files() {
	local format='%f %u:%g %a %s %Y %i %Z %z %n//'
	if [ -z "$1" ]; then
		find . -path ./lost+found -prune -o -exec stat -c "$format" {} +
	else
		stat -c "$format" .
		# shellcheck disable=SC2016 # The inner shell expands them.
		with_paths sh -c 'find "$@" -mindepth 1 -maxdepth 1 ! -path ./lost+found -exec stat -c "$0" {} +' "$format" <"$1"
	fi
}

# list_files FOLDER LISTING [SCOPE] also writes LISTING.recent, with the files that
# changed in the last two seconds: on a coarse clock they may change again and look the same.
list_files() {
	: >"$2.recent"
	{ cd "$1" && stat_files "${3:-}" || true; } 2>"$2.errors" |
		awk -v since="$(($(date +%s) - 2))" -v recent="$2.recent" '
			{
				fields = $2 " " $3 " " $4 " " $5 " " $6 " " $7 substr($9, 9)
				kind = substr($1, 1, 1)
				changed = $7 + 0
				path = escaped(substr($0, index($0, " .") + 1))
				while (substr(path, length(path) - 1) != "//" && (getline) > 0) path = path "\\n" escaped($0)
				path = substr(path, 1, length(path) - 2)

				# A folder may have become a link since find saw it. Nothing is reached through a link.
				depth = split(path, names, "/")
				if (kind == "c" || (depth > 1 && !(substr(path, 1, length(path) - length(names[depth]) - 1) in folders))) next
				if (kind == "4") folders[path] = 1
				line = (kind == "4" ? "d" : kind == "8" ? "f" : "o") " " fields " " path
				print line
				if (changed >= since) print line >recent
			}
			function escaped(text) {
				if (index(text, "\\")) gsub(/\\/, "&&", text)
				return text
			}' >"$2" && [ -s "$2" ] && only_vanished "$2.errors"
}

# only_vanished ERRORS: nothing went wrong but that the app deleted files meanwhile.
only_vanished() { ! grep -Eivq 'no such file or directory|not a directory' "$1"; }

# with_paths COMMAND... runs a command on the escaped paths that it reads.
with_paths() { tr '\n' '\0' | xargs -0 -r printf '%b\0' | xargs -0 -r "$@"; }

# types_and_paths LISTING
types_and_paths() { cut -d ' ' -f 1,8- "$1"; }

count_files() { awk '$1 == "f" { files++ } END { print files + 0 }' "$1"; }

count_bytes() { awk '$1 == "f" { bytes += $4 } END { printf "%.0f\n", bytes }' "$1"; }

# size_tags LISTING ROOM
size_tags() { echo "files=$(count_files "$1"),bytes=$(count_bytes "$1"),room=$2"; }
