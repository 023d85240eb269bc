# shellcheck shell=bash disable=SC2154 # run.sh sets $inputs
url=http://127.0.0.1:8080/page.html

work() {
	cat >nginx.conf <<END
user root;
worker_processes 2;
pid nginx.pid;
events {}
http {
	access_log access.log;
	sendfile on;
	server { listen 127.0.0.1:8080; root $inputs; }
}
END
	nginx -p "$PWD" -e error.log -c nginx.conf
	curl -sSf -o page.html $url
	wrk --threads 2 --connections 32 --duration 2s --timeout 10s $url
	kill "$(<nginx.pid)"
}

check() {
	cmp page.html "$inputs/page.html" >&2
	expect "" sed -En '/Non-2xx|Socket errors/p' "$HOME/log"
	expect "" cat error.log
	local answered
	answered=$(awk '/ requests in / { print $1 }' "$HOME/log")
	[ "$(grep -c '" 200 ' access.log)" -ge "$answered" ]
	# shellcheck disable=SC2034 # run.sh prints it
	figure=$(awk '/^Requests.sec:/ { printf "%d", 50000 * 1000 / $2 }' "$HOME/log")
}
