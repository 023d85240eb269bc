/* The guest's structures for ptrace and core files. */
#pragma once

#include "sentry/guest.h"

struct abi_user_regs {
	uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
	uint64_t orig_rax, rip, cs, rflags, rsp, ss, fs_base, gs_base, ds, es, fs, gs;
};
_Static_assert(sizeof(struct abi_user_regs) == 216, "user_regs_struct");

/* Of `struct user`, which PTRACE_PEEKUSER addresses. */
#define ABI_USER_BYTES 912
#define ABI_USER_DEBUG_REGISTERS 848
#define ABI_FXSAVE_BYTES 512

struct abi_call_info {
	uint8_t stop, padding[3];
	uint32_t architecture;
	uint64_t rip, rsp;
	union {
		struct {
			uint64_t number, arguments[6];
			uint32_t filter_data;
		} entry;
		struct {
			int64_t result;
			uint8_t failed;
		} exit;
	};
};
_Static_assert(sizeof(struct abi_call_info) == 88, "ptrace_syscall_info");

struct abi_peek_request {
	uint64_t offset;
	uint32_t flags;
	int32_t count;
};
_Static_assert(sizeof(struct abi_peek_request) == 16, "ptrace_peeksiginfo_args");

struct abi_core_thread {
	int32_t signo, code, error;
	int16_t current_signal, padding;
	uint64_t pending, blocked;
	int32_t tid, parent, group, session;
	struct abi_timeval user_time, system_time, children_user_time, children_system_time;
	struct abi_user_regs regs;
	int32_t has_fpu, end_padding;
};
_Static_assert(sizeof(struct abi_core_thread) == 336, "elf_prstatus");

struct abi_core_process {
	char state, state_letter, zombie, nice, padding[4];
	uint64_t flags;
	uint32_t uid, gid;
	int32_t pid, parent, group, session;
	char name[16], arguments[80];
};
_Static_assert(sizeof(struct abi_core_process) == 136, "elf_prpsinfo");
