# shellcheck shell=bash disable=SC2154 # run.sh sets $inputs
work() {
	python3 -m venv --without-pip venv
	pip3 --python venv/bin/python install --disable-pip-version-check --no-index --find-links "$inputs" part0
}

check() {
	expect "$(<"$inputs/answer")" venv/bin/python -c 'import part0; print(part0.total())'
}
