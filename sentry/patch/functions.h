/* Lists the functions of an ELF file, which is untrusted, so that code is decoded from true starts. */
#pragma once

#include "platform/base/hostfile.h"

struct function_sink {
	/* Both are positions in the file. */
	void (*found)(struct function_sink *sink, uint64_t offset, uint64_t length);
	/* Set by the sink when it needs no further source. */
	bool satisfied;
};

/* The executable segment that holds the file position `offset`. */
MUST_USE bool find_code_segment(struct hostfile *file, uint64_t offset, struct span *segment);

/* Tries the unwind table, then symbol tables and Go's function table, for the segment with `offset`. */
void list_functions(struct hostfile *file, uint64_t offset, struct function_sink *sink);

/* False if the range passes the end of the file. */
MUST_USE bool read_file_part(struct hostfile *file, uint64_t offset, void *to, size_t length);
