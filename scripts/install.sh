#!/bin/sh
# Installs a release of pilotlight, after checking it against the release's checksums.
set -eu

usage() {
	cat <<EOF
usage: install.sh [--version VERSION] [--dir FOLDER] [--from URL]

  --version  the release, such as v1.2.3 (default latest)
  --dir      where to put the program (default /usr/local/bin)
  --from     a mirror of $releases
EOF
}

fail() {
	printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
	exit 1
}

read_options() {
	version=latest dir=/usr/local/bin releases=https://github.com/pilotlight-sh/pilotlight/releases
	while [ $# -gt 0 ]; do
		case $1 in
		--version) version=${2-} ;;
		--dir) dir=${2-} ;;
		--from) releases=${2-} ;;
		-h | --help) usage && exit ;;
		*) fail "unknown option $1" "the options are --version, --dir and --from, each followed by a space and its value" ;;
		esac
		[ -n "${2-}" ] || fail "$1 needs a value" "see --help"
		shift 2
	done
	case $version in
	latest) release=${releases%/}/latest/download ;;
	*) release=${releases%/}/download/v${version#v} ;;
	esac
}

choose_archive() {
	system=$(uname -sm)
	case $system in
	"Linux x86_64") platform=linux_amd64 ;;
	"Linux aarch64") platform=linux_arm64 ;;
	"Linux armv7l" | "Linux armv8l") platform=linux_armv7 ;;
	"Darwin x86_64") platform=darwin_amd64 ;;
	"Darwin arm64") platform=darwin_arm64 ;;
	*) fail "this script has no build for $system" "for Windows, take the .zip from $releases; elsewhere, build it with Go" ;;
	esac
	archive=pilotlight_$platform.tar.gz
}

download() {
	curl --fail --silent --show-error --location --proto-redir =https --retry 3 --output "$work/$1" "$release/$1" ||
		fail "cannot download $release/$1" "check the version, the network and the clock, and that curl is installed"
}

sha256() {
	case $platform in
	darwin_*) shasum -a 256 ;;
	*) sha256sum ;;
	esac
}

verify() {
	want=$(tr -d '\r' <"$work/checksums.txt" | awk -v name="$archive" '$2 == name { print $1 }')
	[ -n "$want" ] || fail "$release/checksums.txt does not list $archive" "choose another release; nothing was installed"
	got=$(sha256 <"$work/$archive")
	[ "${got%% *}" = "$want" ] ||
		fail "$archive has the SHA-256 ${got%% *}, and the release says $want" "try again; nothing was installed"
}

main() {
	read_options "$@"
	choose_archive
	# The work is done beside the program, so that one rename replaces it.
	work=$(mkdir -p -- "$dir" && mktemp -d -- "$dir/.pilotlight.XXXXXX") ||
		fail "cannot write to $dir" "run this with sudo, or add --dir ~/.local/bin"
	trap 'rm -rf -- "$work"' EXIT
	trap 'exit 1' HUP INT TERM

	download checksums.txt
	download "$archive"
	verify
	tar -xzOf - pilotlight <"$work/$archive" >"$work/pilotlight"
	chmod 755 "$work/pilotlight"
	installed=$("$work/pilotlight" version) ||
		fail "the program does not run from $dir" "choose another --dir; nothing was installed"
	mv -f -- "$work/pilotlight" "$dir/"

	printf 'Installed in %s: %s\n' "$dir" "$installed"
	[ "$(command -v pilotlight)" = "${dir%/}/pilotlight" ] || printf 'To run it by name, put %s first in PATH.\n' "$dir"
}

# Last, so that a script whose download broke off does nothing.
main "$@"
