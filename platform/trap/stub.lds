/* The stub is position-independent code and nothing else. */
ENTRY(bootstrap)
SECTIONS
{
	. = 0x1000;
	.text : { *(.text) }
	/DISCARD/ : { *(.note*) *(.eh_frame) }
}
