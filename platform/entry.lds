/* The stub and the shim are position-independent code and nothing else. */
SECTIONS
{
	. = 0x1000;
	.text : { *(.text .text.*) offers_end = .; }
	/DISCARD/ : { *(.note*) *(.eh_frame) }
}
