#!/bin/bash
# apt-get installs a package and its dependency from a mirror on loopback, then purges them.
. ./common.sh

package() {
	mkdir -p "$1"/{DEBIAN,usr/bin} mirror
	printf '%s\n' "Package: $1" "Version: 1.0" "Architecture: all" "Depends: $2" \
		"Maintainer: Nobody <nobody@example.com>" "Description: test" >"$1/DEBIAN/control"
	printf '#!/bin/sh\n%s\n' "$3" >"$1/usr/bin/$1"
	printf '#!/bin/sh\n%s\n' "$1 >/etc/$1.configured" >"$1/DEBIAN/postinst"
	chmod 755 "$1/usr/bin/$1" "$1/DEBIAN/postinst"
	dpkg-deb --build "$1" mirror
}
package kordon-word dash 'echo hello'
package kordon-greeter kordon-word 'kordon-word | tr a-z A-Z'
(cd mirror && dpkg-scanpackages . | gzip >Packages.gz)
/usr/bin/python3 -m http.server --bind 127.0.0.1 --directory mirror 8080 &
eventually bash -c ': </dev/tcp/127.0.0.1/8080'

rm -rf /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] http://127.0.0.1:8080/ ./' >/etc/apt/sources.list
echo 'Acquire::http::Proxy::127.0.0.1 "DIRECT";' >/etc/apt/apt.conf.d/99direct
apt-get update
apt-get -y install kordon-greeter
expect HELLO kordon-greeter
expect HELLO cat /etc/kordon-greeter.configured
expect "" dpkg --verify kordon-greeter kordon-word
apt-get -y purge kordon-word
[ ! -e /usr/bin/kordon-greeter ]
