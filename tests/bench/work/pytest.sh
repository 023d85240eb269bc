# shellcheck shell=bash disable=SC2154 # run.sh sets $inputs
work() {
	cp -r "$inputs"/. .
	pytest -q --basetemp "$HOME/tmp"
}

check() {
	expect 1 grep -c "^$(<answer) passed in" "$HOME/log"
}
