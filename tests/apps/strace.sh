#!/bin/bash
# strace follows a shell's children, and makes a call fail.
. ./common.sh

echo hello >note
strace -f -o log sh -c 'cat note missing | wc -c; exit 3' || [ $? = 3 ]
holds log 'execve\(".*/wc"' 'openat\(AT_FDCWD, "missing", O_RDONLY' '= -1 ENOENT' '"hello\\n"' SIGCHLD 'exited with 3'
strace -o /dev/null -e inject=unlinkat:error=EROFS rm note 2>log || true
holds log 'Read-only file system'
[ -e note ]
