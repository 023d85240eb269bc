"""Chooses how --strace shows each argument: a name from `enum show` in sentry/call_info.h."""

from call_table import REGISTERS, Call

BY_TYPE = {
    "fd": "INT", "dirfd": "DIRFD", "pid": "INT", "signal": "SIGNAL", "clock": "CLOCK", "i32": "INT", "u32": "UINT",
    "i64": "LONG", "u64": "ULONG", "size": "ULONG", "mode": "MODE", "flags": "HEX", "flags64": "LONG_HEX",
    "gptr_str": "STRING", "gptr_timespec": "TIMESPEC", "gptr_sigset": "SIGSET",
}

# Where the type does not say enough: CALL.POSITION, counted from 0.
EXCEPTIONS = {
    "BUFFER": "write.1 pwrite64.1 sendto.1 sethostname.0 setdomainname.0",
    "BUFFER_OUT": "read.1 pread64.1 recvfrom.1 readlink.1 readlinkat.2 getrandom.0",
    "STRING_OUT": "getcwd.0",
    "IOVEC": "writev.1 pwritev.1 pwritev2.1",
    "IOVEC_OUT": "readv.1 preadv.1 preadv2.1",
    "ARGV": "execve.1 execveat.2",
    "TIMESPEC_OUT": "clock_gettime.1 clock_getres.1 sched_rr_get_interval.1",
    "SIGSET_OUT": "rt_sigprocmask.2 rt_sigpending.0",
    "FD_PAIR_OUT": "pipe.0 pipe2.0 socketpair.3",
    "STATUS_OUT": "wait4.1",
    "POINTER": "nanosleep.1 clock_nanosleep.3 utimensat.2 futex.3",
    "HEX": "ioctl.1 arch_prctl.0",
    "LONG_HEX": "ioctl.2",
    "OPEN_FLAGS": "open.1 openat.2",
    "FILE_FLAGS": "pipe2.1 dup3.2 epoll_create1.0 timerfd_create.1 signalfd4.3 inotify_init1.0 accept4.3",
    "AT_FLAGS": "newfstatat.3 statx.2 linkat.4 fchownat.4 utimensat.3 execveat.4 fchmodat2.3 unlinkat.2",
    "ACCESS": "access.1 faccessat.2 faccessat2.2",
    "PROT": "mmap.2 mprotect.2 pkey_mprotect.2",
    "MAP_FLAGS": "mmap.3",
    "CLONE_FLAGS": "clone.0 unshare.0",
    "WHENCE": "lseek.2",
    "FCNTL": "fcntl.1",
    "FUTEX_OP": "futex.1",
    "MASK_HOW": "rt_sigprocmask.0",
}
BY_POSITION = {position: show for show, positions in EXCEPTIONS.items() for position in positions.split()}

RESULTS = {"mmap": "ADDRESS", "mremap": "ADDRESS", "brk": "ADDRESS", "exit": "NEVER", "exit_group": "NEVER"}


def argument_formats(call: Call) -> list[str]:
    if not call.has_handler and not call.arguments:
        return ["LONG_HEX"] * len(REGISTERS)
    return [BY_POSITION.get(f"{call.name}.{position}", BY_TYPE.get(argument.kind, "POINTER"))
            for position, argument in enumerate(call.arguments)]


def result_format(call: Call) -> str:
    return RESULTS.get(call.name, "NUMBER")
