#!/bin/bash
# ps, top, free, lsblk, lsof, lslocks and psutil describe the sandbox, and a process that holds a locked file.
. ./common.sh

flock --no-fork held sleep 600 &
sleeper=$!
eventually grep sleep "/proc/$sleeper/comm"
expect "$$ sleep 600" bash -c "ps -o ppid=,args= -p $sleeper | xargs"
top -b -n 1 >log
holds log "^ *$sleeper root .* sleep$"
free >log
holds log "^Mem: +$(awk '/^MemTotal/ { print $2 }' /proc/meminfo) "
expect "" lsblk
lsof -p "$sleeper" >log
holds log "3rW +REG .* $PWD/held" 'txt +REG .*/sleep$' 'mem +REG .*/libc.so'
expect "$sleeper FLOCK WRITE $PWD/held" lslocks --raw --noheadings -o PID,TYPE,MODE,PATH

/usr/bin/python3 -W error - "$sleeper" <<'END'
import os
import socket
import sys

import psutil

sleeper = psutil.Process(int(sys.argv[1])).as_dict()
assert [name for name, value in sleeper.items() if value is None] == ["terminal"], sleeper
assert os.path.abspath("held") in [file.path for file in sleeper["open_files"]]
assert sleeper["memory_info"].rss > 0 and sleeper["status"] == "sleeping"
assert 0 < psutil.virtual_memory().available < psutil.virtual_memory().total
assert psutil.cpu_count() == len(psutil.cpu_times(percpu=True)) == os.cpu_count()
assert psutil.swap_memory().total == 0 and psutil.cpu_stats() and psutil.boot_time()
assert "/dev/shm" in [partition.mountpoint for partition in psutil.disk_partitions(all=True)]
with socket.create_server(("127.0.0.1", 8080)):
    assert [(entry.laddr.port, entry.status) for entry in psutil.Process().connections()] == [(8080, "LISTEN")]
assert psutil.net_if_stats()["lo"].isup and "lo" in psutil.net_io_counters(pernic=True)
assert "127.0.0.1" in [entry.address for entry in psutil.net_if_addrs()["lo"]]
END
