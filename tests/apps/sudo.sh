#!/bin/bash
# sudo runs what its rules allow as root, on a pty of its own too, and refuses the rest.
. ./common.sh

useradd --create-home ann
echo ann:secret | chpasswd
rm -f /etc/sudoers
printf '%s\n' 'Defaults use_pty' 'ann ALL = NOPASSWD: /usr/bin/id, PASSWD: /usr/bin/whoami' >/etc/sudoers
chmod 440 /etc/sudoers
expect 0 as ann sudo -n id -u
as ann script -qec 'sudo -n id' /dev/null >log
holds log 'uid=0.root'
expect root as ann sudo -S whoami <<<secret
as ann sudo -S touch /forbidden <<<secret 2>log || true
holds log 'not allowed'
[ ! -e /forbidden ]
