# shellcheck shell=bash disable=SC2154 # run.sh sets $inputs
work() {
	cp -r "$inputs"/. .
	git init -q .
	git add -A
	git -c user.name=a -c user.email=a@example.com commit -qm first
	for file in test_1*.py; do
		sed -i 's/^def test_/def test_renamed_/' "$file"
		grep -c renamed "$file" | cut -c 1-8
	done >"$HOME/counts"
	python3 -m compileall -q .
}

check() {
	expect "$(wc -l <"$HOME/counts")" grep -c '^diff' <(git diff)
	expect "" sed -n '/^0$/p' "$HOME/counts"
	expect "$(git ls-files '*.py' | wc -l)" grep -c pyc <(ls __pycache__)
}
