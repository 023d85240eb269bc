/* The limits of Linux's own asynchronous I/O, for /proc/sys/fs. */
#pragma once

#include "platform/base/base.h"

#define AIO_EVENTS_MAX 65536u

/* What all contexts have asked for together. */
uint32_t aio_events_reserved(void);
