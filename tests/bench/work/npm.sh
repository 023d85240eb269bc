# shellcheck shell=bash disable=SC2154 # run.sh sets $inputs
work() {
	cp "$inputs/package.json" .
	npm install --offline --no-audit --no-fund --no-update-notifier
}

check() {
	expect "$(<"$inputs/answer")" node -p 'require("part0")'
}
