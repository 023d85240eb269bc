#!/bin/bash
# Runs one step of a load, inside a sandbox: run.sh LOAD prepare|measure
# LOAD.sh defines `work`, which is timed, and `check`, which tests its result. Both run in an empty folder, and find what
# generate.py has made in $inputs. `measure` prints the milliseconds, or $figure if the load sets that.
set -eEu -o pipefail
export LC_ALL=C.UTF-8 PATH=/usr/sbin:/usr/bin:/bin
here=$(dirname "$0")
inputs=$here/$1

expect() {
	local found
	found=$("${@:2}")
	[ "$found" = "$1" ] || {
		echo "${*:2} gave '$found', not '$1'" >&2
		false
	}
}

if [ "$2" = prepare ]; then
	exec python3 -B "$here/generate.py" "$1" "$inputs"
fi

# shellcheck disable=SC1090 # each is checked on its own
. "$here/$1.sh"
HOME=$(mktemp -d /var/tmp/work.XXXXXX)
export HOME
trap 'rm -rf "$HOME"' EXIT
trap 'tail -n 30 "$HOME/log" >&2' ERR
mkdir "$HOME/project"
cd "$HOME/project"
start=${EPOCHREALTIME/./}
work >"$HOME/log"
took=$(((${EPOCHREALTIME/./} - start) / 1000))
check
echo "${figure:-$took}"
