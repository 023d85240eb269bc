/* Lays the vDSO out as one read-only segment that starts with its own ELF headers. */
SECTIONS
{
	HIDDEN(vdso_data = . - 4096);
	. = SIZEOF_HEADERS;
	.hash : { *(.hash) } :image
	.gnu.hash : { *(.gnu.hash) }
	.dynsym : { *(.dynsym) }
	.dynstr : { *(.dynstr) }
	.gnu.version : { *(.gnu.version) }
	.gnu.version_d : { *(.gnu.version_d) }
	.dynamic : { *(.dynamic) } :image :dynamic
	.rodata : { *(.rodata*) } :image
	.eh_frame_hdr : { *(.eh_frame_hdr) } :image :unwind
	.eh_frame : { KEEP(*(.eh_frame)) } :image
	.text : { *(.text*) }
	/DISCARD/ : { *(.note*) *(.comment) }
}

PHDRS
{
	image PT_LOAD FLAGS(5) FILEHDR PHDRS;
	dynamic PT_DYNAMIC FLAGS(4);
	unwind PT_GNU_EH_FRAME;
}

/* The version that libraries and runtimes ask for. */
VERSION
{
	LINUX_2.6 {
	global:
		__vdso_clock_gettime; clock_gettime;
		__vdso_gettimeofday; gettimeofday;
		__vdso_time; time;
		__vdso_clock_getres; clock_getres;
		__vdso_getcpu; getcpu;
	local: *;
	};
}
