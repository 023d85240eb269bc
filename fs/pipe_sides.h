/* What a pipe consists of, for pipe.c and the code that saves it. */
#pragma once

#include "fs/file.h"
#include "fs/pipering.h"

#define PIPE_LARGEST_SIZE (2 * GIB)

struct pipe_side {
	uint32_t files;
	uint64_t opens; /* ever, so that a partner that came and went is noticed */
};

struct pipe {
	struct pipe_ring ring;
	/* Held by a splice while the other file's op, which may block, works on the ring. */
	struct sleeplock splicing;
	struct waitq queue;
	struct waitq openers;
	struct pipe_side readers, writers;
	bool anonymous;
};

extern const struct file_ops pipe_ops;
