# shellcheck shell=bash disable=SC2154 # run.sh sets $inputs
work() {
	cp -r "$inputs"/. .
	GOPROXY=off go build -o app
}

check() {
	expect "$(<answer)" ./app
}
