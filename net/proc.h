/* The network's part of /proc. */
#pragma once

#include "fs/pseudo.h"

/* What /proc/PID/net and /proc/sys/net hold. */
extern const struct pseudo_entry proc_net[], proc_sys_net[];
