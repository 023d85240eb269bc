/* Pipes and FIFOs. */
#pragma once

#include "fs/file.h"

/* `flags` may hold O_NONBLOCK and O_DIRECT. ends[0] reads and ends[1] writes. */
MUST_USE int pipe_new(uint32_t flags, struct file *ends[2]);

/* The open op of every S_IFIFO inode, an anonymous pipe's too. May sleep until the other end opens. */
MUST_USE int fifo_open(struct inode *inode, struct file *file);
