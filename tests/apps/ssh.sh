#!/bin/bash
# ssh logs in to sshd on loopback with a key, gets a terminal, and copies a file.
. ./common.sh

useradd --create-home --password '*' ann
ssh-keygen -q -t ed25519 -N '' -f host
ssh-keygen -q -t ed25519 -N '' -f client
install -D -o ann client.pub ~ann/.ssh/authorized_keys
mkdir -p /run/sshd
/usr/sbin/sshd -f /dev/null -h "$PWD/host" -o ListenAddress=127.0.0.1:2222 -o 'Subsystem sftp internal-sftp' -E /dev/stderr
echo "[127.0.0.1]:2222 $(cat host.pub)" >known
printf '%s\n' 'HostName 127.0.0.1' 'Port 2222' 'User ann' 'IdentityFile client' 'UserKnownHostsFile known' >config

eventually ssh -F config server true
expect ann ssh -F config server whoami
ssh -F config -tt server tty >log
holds log '^/dev/pts/[0-9]'
head -c 5M /dev/urandom >data
scp -F config data server:
cmp data ~ann/data
