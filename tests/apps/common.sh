# shellcheck shell=bash
# What the scripts here start with. Each does real work with one program, as root, and checks the result.
set -euo pipefail

if ! grep -qs kordon /proc/version; then
	echo "$0 adds users and packages, so it runs only in a sandbox: ./dev test-apps" >&2
	exit 1
fi
cd "$(mktemp -d)"
chmod 755 .
trap 'echo "$0:$LINENO: failed: $BASH_COMMAND" >&2' ERR

# expect TEXT COMMAND...: the command succeeds and prints exactly this.
expect() {
	local got
	got=$("${@:2}")
	[ "$got" = "$1" ] || { echo "${*:2}: printed '$got', not '$1'" >&2 && false; }
}

# holds FILE PATTERN...: each pattern matches a line of the file.
holds() {
	local pattern
	for pattern in "${@:2}"; do
		grep -qE -e "$pattern" "$1" || { echo "no '$pattern' in:" && cat "$1" && false; } >&2
	done
}

# eventually COMMAND...: the command succeeds within a minute.
eventually() {
	local deadline=$((SECONDS + 60))
	until "$@" >/dev/null 2>&1 || ((SECONDS > deadline)); do sleep 0.05; done
	"$@" >/dev/null
}

# as USER COMMAND...
as() {
	setpriv --reuid "$1" --regid "$(id -g "$1")" --init-groups "${@:2}"
}
