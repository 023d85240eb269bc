#!/bin/bash
# Makes a Debian package of the programs in a build folder, leaves it there, and prints its path.
set -euo pipefail
umask 022

build=$(realpath "${1:?Usage: $0 BUILD-FOLDER}")
top=$(dirname "$0")/..
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
docs=$stage/usr/share/doc/kordon

make -s -C "$build" install DESTDIR="$stage" prefix=/usr >/dev/null
# The symbols stay, for the backtrace of a crash.
strip --strip-debug "$stage"/usr/bin/* "$stage"/usr/libexec/kordon/*
gzip -9n "$stage"/usr/share/man/man1/*
install -m 644 -t "$docs" "$top"/docs/*

# kordon and the sentry are static, and carry these.
linked=(libc6-dev libjson-c-dev libmd-dev zlib1g-dev libzstd-dev libseccomp-dev)
# So does the warden, where llhttp comes only as source.
if [[ -f $build/libllhttp.a ]]; then
	linked+=(node-llhttp)
fi
{
	echo "Kordon is under the Apache License 2.0: see /usr/share/common-licenses/Apache-2.0."
	for package in "${linked[@]}"; do
		printf '\nIt is linked with %s, whose notice follows.\n\n' "$package"
		cat "/usr/share/doc/$package/copyright"
	done
} >"$docs/copyright"

# The other helpers need shared libraries. The tool that names their packages wants to be in a source package.
mkdir "$stage/debian" "$stage/DEBIAN"
touch "$stage/debian/control"
mapfile -t dynamic < <(find "$stage/usr/libexec/kordon" -type f ! -name kordon-sentry)
depends=$(cd "$stage" && dpkg-shlibdeps --warnings=0 -O "${dynamic[@]}" | sed 's/^shlibs:Depends=//')
rm -r "$stage/debian"

version=$("$build/kordon" --version | sed -n '1s/.* version //p')
cat >"$stage/DEBIAN/control" <<END
Package: kordon
Version: $version
Architecture: amd64
Maintainer: ${DEBFULLNAME:-Kordon maintainers} <${DEBEMAIL:-root@localhost}>
Section: admin
Priority: optional
Installed-Size: $(du -sk "$stage/usr" | cut -f 1)
Built-Using: $(dpkg-query -W -f '${source:Package} (= ${source:Version}), ' "${linked[@]}" | sed 's/, $//')
Depends: $depends
Recommends: ca-certificates
Enhances: docker.io, podman, containerd
Description: sandbox that runs programs on a Linux kernel in user space
 Kordon runs code that nobody has reviewed, and answers its system calls
 itself. It is a command for single programs, and an OCI runtime for
 container engines. To add it to Docker, run "kordon install".
END
chmod 755 "$stage"
dpkg-deb --root-owner-group --build "$stage" "$build/kordon_${version}_amd64.deb" >/dev/null
echo "$build/kordon_${version}_amd64.deb"
